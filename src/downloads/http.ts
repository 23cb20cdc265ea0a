// Fetches a URL into a file. A broken transfer is tried again, from where it broke if the server allows.
import { createWriteStream } from 'node:fs';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { errorCode, UserError } from '../common/errors.ts';
import {
  causeOf,
  isPermanent,
  isTemporary,
  proxyNote,
  type Response,
  request,
  retryAfterMs,
} from '../common/http/client.ts';
import { shownUrl } from '../common/links.ts';
import { statIfPresent } from '../common/walk.ts';
import { checkRoom, PastLimit } from './limits.ts';

const SILENCE_MS = 60_000;
const RETRIES = { retries: 3, minTimeout: 250, factor: 4 };

export interface Transfer {
  url: string;
  path: string;
  signal: AbortSignal;
  authorization?: string;
  silenceMs?: number;
  /** The error for a refusal that the caller knows the meaning of. */
  explain?(response: Response): UserError | undefined;
  onProgress(done: number, total: number | undefined): void;
  onRetry(cause: string): void;
}

/** The server's answer is no, and may be another after `retryMs`. */
class Refusal extends Error {
  readonly retryMs?: number;

  constructor(response: Response) {
    super(`the server answered ${response.status} ${response.statusText}`);
    this.retryMs = isTemporary(response.status) ? retryAfterMs(response) : undefined;
  }
}

async function receive(
  { path, onProgress }: Transfer,
  { headers, body }: Response,
  from: number,
): Promise<void> {
  const length = headers['content-length'];
  const total = length === undefined ? undefined : from + Number(length);
  // A transfer that starts over frees what the last one took.
  if (total) checkRoom('This download', total - (statIfPresent(path)?.size ?? 0), dirname(path));
  const file = createWriteStream(path, { flags: from > 0 ? 'a' : 'w', flush: true });
  const closed = new Promise<void>((resolve) => file.on('close', resolve));
  let done = from;
  body.on('data', ({ length: size }: Buffer) => {
    done += size;
    onProgress(done, total);
  });
  await pipeline(body, file).finally(() => closed);
}

async function tryOnce(download: Transfer, from: number): Promise<void> {
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), download.silenceMs ?? SILENCE_MS);
  const range = from > 0 ? `bytes=${from}-` : undefined;
  const headers = { 'accept-encoding': 'identity', authorization: download.authorization, range };
  const onProgress: Transfer['onProgress'] = (...progress) => {
    timer.refresh();
    download.onProgress(...progress);
  };
  try {
    await request(
      download.url,
      { headers, signal: AbortSignal.any([download.signal, silence.signal]) },
      (response) => {
        const { status, body } = response;
        // Flushing a large file may take longer than a server may be silent.
        body.once('end', () => clearTimeout(timer));
        const goesOn = status === 206 && response.headers['content-range']?.startsWith(`bytes ${from}-`);
        if (status === 200 || goesOn)
          return receive({ ...download, onProgress }, response, goesOn ? from : 0);
        if (from === 0 || (status !== 206 && status !== 416))
          throw download.explain?.(response) ?? new Refusal(response);
        clearTimeout(timer);
        body.destroy();
        return tryOnce(download, 0);
      },
    );
  } catch (error) {
    throw silence.signal.aborted ? new Error('the server fell silent') : error;
  } finally {
    clearTimeout(timer);
  }
}

function isDiskError(error: unknown): boolean {
  return error instanceof Error && ('path' in error || ['ENOSPC', 'EDQUOT'].includes(errorCode(error) ?? ''));
}

export async function transfer(download: Transfer): Promise<void> {
  const { url, signal } = download;
  const sizeNow = (): number => statIfPresent(download.path)?.size ?? 0;
  const isLocal = (error: unknown): boolean =>
    signal.aborted || isDiskError(error) || error instanceof PastLimit || error instanceof UserError;

  async function shouldRetry({ error }: { error: Error }): Promise<boolean> {
    const askedMs = error instanceof Refusal ? error.retryMs : 0;
    if (isLocal(error) || isPermanent(error) || askedMs === undefined) return false;
    download.onRetry(causeOf(error));
    return sleep(askedMs, true, { signal });
  }

  // A try that gets further than those before it starts the count again.
  async function goOnFrom(furthest: number): Promise<void> {
    const tryOrAdvance = (): Promise<Error | undefined> =>
      tryOnce(download, sizeNow()).then(
        () => undefined,
        (error) => (sizeNow() > furthest ? error : Promise.reject(error)),
      );
    const error = await pRetry(tryOrAdvance, { ...RETRIES, signal, shouldRetry });
    if (error) return (await shouldRetry({ error })) ? goOnFrom(sizeNow()) : Promise.reject(error);
  }

  await goOnFrom(sizeNow()).catch((error) => {
    if (isLocal(error)) throw error;
    throw new UserError(`${shownUrl(url)} could not be downloaded: ${causeOf(error)}${proxyNote(url)}.`);
  });
}
