// Opens a remote on first use, does a few things on it at a time, and repeats what fails for a temporary cause.
import PQueue from 'p-queue';
import pRetry from 'p-retry';
import { mapValues } from '../../common/collections.ts';
import { type Address, type Bucket, RemoteFailure } from './bucket.ts';
import { explainFolder, openFolder } from './folder.ts';
import { explainS3, openS3 } from './s3.ts';

const AT_ONCE = { read: 12, write: 4 };
const RETRIES = { retries: 2, minTimeout: 300, factor: 5 };

export type Access = keyof typeof AT_ONCE;

export interface Connection {
  /** Throws a RemoteFailure once it has given up. Every later call of that kind then fails at once. */
  attempt<T>(access: Access, work: (bucket: Bucket) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

/** Tells what goes wrong at the remote from what goes wrong on this machine, such as a full disk. */
function explained(bucket: Bucket, explain: (error: unknown) => never): Bucket {
  async function* chunksOf(content: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    try {
      yield* content;
    } catch (error) {
      explain(error);
    }
  }
  return {
    get: (name) => bucket.get(name).then((content) => content && chunksOf(content), explain),
    sizeOf: (name) => bucket.sizeOf(name).catch(explain),
    put: (...given) => bucket.put(...given).catch(explain),
    close: bucket.close,
  };
}

export function connect(address: Address, isReadOnly: boolean, signal: AbortSignal): Connection {
  const queues = mapValues(AT_ONCE, (concurrency) => new PQueue({ concurrency }));
  const failures: Partial<Record<Access, RemoteFailure>> = {};
  let opened: Promise<Bucket> | undefined;

  function explain(error: unknown): never {
    signal.throwIfAborted();
    if (error instanceof RemoteFailure) throw error;
    throw 'folder' in address ? explainFolder(error) : explainS3(error);
  }

  async function open(): Promise<Bucket> {
    try {
      const bucket = await ('folder' in address
        ? openFolder(address.folder, !isReadOnly)
        : openS3(address.bucket, address.prefix, signal));
      return explained(bucket, explain);
    } catch (error) {
      opened = undefined;
      return explain(error);
    }
  }

  async function withRetries<T>(access: Access, work: (bucket: Bucket) => Promise<T>): Promise<T> {
    const earlier = (): RemoteFailure | undefined => failures.read ?? failures[access];
    async function tryOnce(): Promise<T> {
      if (earlier()) throw earlier();
      opened ??= open();
      return work(await opened);
    }
    const shouldRetry = ({ error }: { error: Error }): boolean =>
      error instanceof RemoteFailure && !error.isRefusal && !earlier();
    try {
      return await pRetry(tryOnce, { ...RETRIES, signal, shouldRetry });
    } catch (error) {
      if (!(error instanceof RemoteFailure)) throw error;
      // One who may not write can still read.
      failures[error.isRefusal ? access : 'read'] ??= error;
      throw new RemoteFailure(`The remote ${address.text} failed: ${error.message}.`);
    }
  }

  return {
    attempt: (access, work) => queues[access].add(() => withRetries(access, work)),
    close: async () => (await opened?.catch(() => undefined))?.close(),
  };
}
