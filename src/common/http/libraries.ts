// The HTTP client and its proxy support. They are built into a file of their own, which is loaded at the first request.
export { got } from 'got';
export { ProxyAgent } from 'proxy-agent';
