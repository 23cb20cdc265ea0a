// The HTTP client, its proxy support and the Hub's client. They are built into a file of their own, which is loaded
// at the first request.
export { listFiles } from '@huggingface/hub';
export { got } from 'got';
export { ProxyAgent } from 'proxy-agent';
