// Every request that pipe makes over HTTP. Not with fetch(), which takes no proxy, refuses some ports,
// and unpacks a .gz that is served as an encoding, which changes its checksum.
import { once, setMaxListeners } from 'node:events';
import { Agent, type IncomingHttpHeaders } from 'node:http';
import { Agent as SecureAgent } from 'node:https';
import { join } from 'node:path';
import { unescape as percentDecoded } from 'node:querystring';
import type { Readable } from 'node:stream';
import type { HttpsOptions } from 'got';
import { errorCode, errorMessage, suppress, UserError } from '../errors.ts';
import { manifest, packageFolder, requireOwn } from '../package.ts';
import { proxyFor } from './proxies.ts';

const MOST_REDIRECTS = 10;
const LONGEST_PAUSE_MS = 60_000;

export interface Request {
  method?: 'GET' | 'HEAD' | 'POST' | 'PUT';
  headers: Record<string, string | undefined>;
  body?: string | Buffer;
  tls?: HttpsOptions;
  followsRedirects?: boolean;
  signal: AbortSignal;
}

export interface Response {
  status: number;
  statusText: string;
  headers: IncomingHttpHeaders;
  body: Readable;
}

export function libraries(): typeof import('./libraries.ts') {
  return requireOwn(join(packageFolder, 'dist', 'http.cjs'));
}

export interface Agents {
  http: Agent;
  https: SecureAgent;
  /** Ends their connections. */
  close(): void;
}

/** They connect directly or through a proxy, as the environment says for each address. */
export function openAgents(keepAlive = false): Agents {
  const { ProxyAgent } = libraries();
  // Only this ends a connection on which a proxy has yet to answer.
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const direct = { httpAgent: new Agent({ keepAlive }), httpsAgent: new SecureAgent({ keepAlive }) };
  const getProxyForUrl = (url: string): string => proxyFor(new URL(url))?.href ?? '';
  const options = { ...direct, getProxyForUrl, signal: closing.signal };
  // Only direct connections are kept here: on a reused one, http-proxy-agent leaves the host out of a request.
  const http = Object.assign(new ProxyAgent(options), { keepAlive });
  const https = new ProxyAgent({ ...options, keepAlive });
  return {
    http,
    https,
    close() {
      for (const each of [http, https, ...Object.values(direct)]) each.destroy();
      closing.abort();
    },
  };
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`;
}

/** Credentials in the URL win over those in the headers. Neither follow a redirect to another origin. */
export async function request<Result>(
  address: string,
  { method, headers, body, tls = {}, followsRedirects = true, signal }: Request,
  read: (response: Response) => Promise<Result>,
): Promise<Result> {
  const url = new URL(address);
  const [user, password] = [url.username, url.password].map((part) => percentDecoded(part));
  const authorization = user || password ? basicAuthorization(user, password) : headers.authorization;
  Object.assign(url, { username: '', password: '' });
  const { close, ...agent } = openAgents();
  const stream = libraries().got.stream(url, {
    method: method ?? 'GET',
    headers: { 'user-agent': `pipe/${manifest.version}`, ...headers, authorization },
    body,
    signal,
    https: tls,
    agent,
    decompress: false,
    throwHttpErrors: false,
    followRedirect: followsRedirects,
    maxRedirects: MOST_REDIRECTS,
    hooks: {
      beforeRedirect: [
        // got compares only the host and the port as written, and so would send them from https: on to http:.
        (next) => {
          if (new URL(next.url as URL).origin !== url.origin) delete next.headers.authorization;
        },
      ],
    },
  });
  try {
    const [answer] = await once(stream, 'response');
    const { statusCode: status, statusMessage: statusText } = answer;
    return await read({ status, statusText, headers: answer.headers, body: stream });
  } finally {
    stream.on('error', () => undefined).destroy();
    close();
  }
}

/** Whether the same request may get another answer later. */
export function isTemporary(status: number): boolean {
  return status >= 500 || status === 408 || status === 429;
}

/** How long the server asks to be left alone. */
export function retryAfterMs({ headers }: Pick<Response, 'headers'>): number {
  return Math.min(LONGEST_PAUSE_MS, 1000 * (Number(headers['retry-after']) || 0));
}

/** Why a request got no answer, or only part of one. */
export function causeOf(error: unknown): string {
  const code = errorCode(error);
  if (code === 'ECONNRESET') return 'the connection broke';
  if (code === 'ERR_TOO_MANY_REDIRECTS') return `it redirects more than ${MOST_REDIRECTS} times`;
  return errorMessage(error) || String(code);
}

/** Failures that another try would only repeat. */
export function isPermanent(error: unknown): boolean {
  if ((error as Error).cause instanceof UserError) return true;
  return /REDIRECTS|UNSUPPORTED_PROTOCOL|INVALID_URL|CERT|VERIFY/.test(errorCode(error) ?? '');
}

/** For the end of a message about a failure, since the proxy may be its cause. */
export function proxyNote(address: string): string {
  // If the proxy's variable is malformed, the message says so already.
  const proxy = suppress(() => proxyFor(new URL(address)));
  return proxy ? `, through the proxy ${proxy.host}` : '';
}
