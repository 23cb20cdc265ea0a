// Fetches a URL into a file. A broken transfer is tried again, from where it broke if the server allows.
// Not with fetch(), which unpacks a .gz that is served as an encoding, and so changes its checksum.
import { createWriteStream } from 'node:fs';
import { get as getHttp, type IncomingMessage } from 'node:http';
import { get as getHttps } from 'node:https';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, errorMessage, UserError } from '../../common/errors.ts';
import { shownUrl } from '../../common/links.ts';
import { manifest } from '../../common/package.ts';
import { statIfPresent } from '../../common/walk.ts';

const MOST_REDIRECTS = 10;
const SILENCE_MS = 60_000;
/** Before each new try. A try that got further than the ones before it does not count. */
const PAUSES_MS = [250, 1000, 4000];
const LONGEST_PAUSE_MS = 60_000;

export interface Transfer {
  url: string;
  path: string;
  signal: AbortSignal;
  onProgress(done: number, total: number | undefined): void;
  onRetry(cause: string): void;
}

/** The server's answer is no, and may be another after `retryMs`. */
class Refusal extends Error {
  readonly retryMs?: number;

  constructor(message: string, retryMs?: number) {
    super(message);
    this.retryMs = retryMs;
  }
}

function request(url: URL, from: number, signal: AbortSignal): Promise<IncomingMessage> {
  const headers = {
    'user-agent': `pipe/${manifest.version}`,
    'accept-encoding': 'identity',
    ...(from > 0 && { range: `bytes=${from}-` }),
  };
  return new Promise((resolve, reject) => {
    const get = url.protocol === 'https:' ? getHttps : getHttp;
    const sent = get(url, { headers, signal, agent: false, timeout: SILENCE_MS }, resolve);
    sent.on('error', reject).on('timeout', () => sent.destroy(new Error('the server fell silent')));
  });
}

async function respond(start: string, from: number, signal: AbortSignal): Promise<IncomingMessage> {
  let url = new URL(start);
  for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
    const response = await request(url, from, signal);
    const { statusCode: status = 0, statusMessage, headers } = response;
    if (status === 200 || (status === 206 && headers['content-range']?.startsWith(`bytes ${from}-`)))
      return response;
    response.destroy();
    if (from > 0 && (status === 206 || status === 416)) return respond(start, 0, signal);
    if (status < 300 || status >= 400 || !headers.location) {
      const mayPass = status >= 500 || status === 408 || status === 429;
      const askedMs = Math.min(LONGEST_PAUSE_MS, 1000 * (Number(headers['retry-after']) || 0));
      throw new Refusal(`the server answered ${status} ${statusMessage}`, mayPass ? askedMs : undefined);
    }
    url = new URL(headers.location, url);
    if (!/^https?:$/.test(url.protocol)) throw new Refusal(`it redirects to a ${url.protocol} address`);
  }
  throw new Refusal(`it redirects more than ${MOST_REDIRECTS} times`);
}

async function tryOnce({ url, path, signal, onProgress }: Transfer, from: number): Promise<void> {
  const response = await respond(url, from, signal);
  let done = response.statusCode === 206 ? from : 0;
  const length = response.headers['content-length'];
  const total = length === undefined ? undefined : done + Number(length);
  const file = createWriteStream(path, { flags: done > 0 ? 'a' : 'w', flush: true });
  const closed = new Promise<void>((resolve) => file.on('close', resolve));
  response.on('data', ({ length: size }: Buffer) => {
    done += size;
    onProgress(done, total);
  });
  await pipeline(response, file).finally(() => closed);
}

function isDiskError(error: unknown): boolean {
  return error instanceof Error && ('path' in error || ['ENOSPC', 'EDQUOT'].includes(errorCode(error) ?? ''));
}

export async function transfer(job: Transfer): Promise<void> {
  const sizeNow = (): number => statIfPresent(job.path)?.size ?? 0;
  for (let [failures, furthest] = [0, 0]; ; failures++) {
    try {
      return await tryOnce(job, sizeNow());
    } catch (error) {
      if (job.signal.aborted || isDiskError(error)) throw error;
      if (sizeNow() > furthest) [failures, furthest] = [0, sizeNow()];
      const cause =
        errorCode(error) === 'ECONNRESET' ? 'the connection broke' : errorMessage(error) || errorCode(error);
      const askedMs = error instanceof Refusal ? error.retryMs : 0;
      if (askedMs === undefined || failures >= PAUSES_MS.length)
        throw new UserError(`${shownUrl(job.url)} could not be downloaded: ${cause}.`);
      job.onRetry(String(cause));
      await sleep(Math.max(askedMs, PAUSES_MS[failures]), undefined, { signal: job.signal });
    }
  }
}
