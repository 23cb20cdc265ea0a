// A run goes on without a remote that fails, and does not wait for an upload until it ends.
import { errorMessage } from '../../common/errors.ts';
import { readRecord, type StepRecord } from '../store/records.ts';
import { RemoteFailure } from './bucket.ts';
import { clearPending, markPending, pendingUploads } from './pending.ts';
import { type Overwrite, openRemote, type Remote, type RemoteContext, type RemoteOptions } from './remote.ts';

const SLOW_MS = 15_000;

/**
 * `run` uploads its results, and those that earlier runs left pending. A cluster's `job` leaves that to the run that submitted it.
 * For `pull`, a failure is no warning, but is thrown by `close`.
 */
export type Role = 'run' | 'job' | 'pull' | 'lookup';

export function bestEffortRemote(options: RemoteOptions, context: RemoteContext, role: Role): Remote {
  const { store, signal, warn } = context;
  const uploads = role === 'run' && !options.isReadOnly;
  const remote = openRemote(options, context);
  const pending: Promise<void>[] = [];
  let failure: RemoteFailure | undefined;

  function doWithout(error: unknown): undefined {
    if (signal.aborted) return;
    if (!(error instanceof RemoteFailure)) throw error;
    const later = uploads ? ' The next run, or `pipe push`, uploads its results.' : '';
    if (!failure && role !== 'pull') warn(`${error.message} The run goes on locally.${later}`);
    failure ??= error;
  }

  function warningIfSlow<T>(message: string, work: Promise<T>): Promise<T> {
    const timer = setTimeout(() => warn(message), SLOW_MS);
    return work.finally(() => clearTimeout(timer));
  }

  async function upload(key: string, record: StepRecord | undefined, overwrite: Overwrite): Promise<void> {
    try {
      if (record) await remote.upload(key, record, overwrite);
      clearPending(store, key);
    } catch (error) {
      if (error instanceof RemoteFailure || signal.aborted) doWithout(error);
      else warn(`A result was not uploaded: ${errorMessage(error)}`);
    }
  }

  async function uploadAll(): Promise<void> {
    await Promise.all(pending);
    const earlier = uploads && !failure && !signal.aborted ? pendingUploads(store) : [];
    await Promise.all(earlier.map(([key, overwrite]) => upload(key, readRecord(store, key), overwrite)));
  }

  return {
    traffic: remote.traffic,
    record: (key) => remote.record(key).catch(doWithout),
    download: (output) =>
      warningIfSlow(`Downloading from ${options.address.text}.`, remote.download(output)).catch(doWithout),
    has: async (digest) => (await remote.has(digest).catch(doWithout)) ?? false,
    read: (digest) => remote.read(digest).catch(doWithout),
    async upload(key, record, overwrite) {
      if (options.isReadOnly) return;
      markPending(store, key, overwrite);
      if (uploads) pending.push(upload(key, record, overwrite));
    },
    async close() {
      await warningIfSlow('Waiting for the uploads. Ctrl-C leaves them to the next run.', uploadAll());
      await remote.close();
      if (failure && role === 'pull') throw failure;
    },
  };
}
