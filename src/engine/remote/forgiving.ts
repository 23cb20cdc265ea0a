// A run goes on without a remote that fails, and does not wait for an upload until it ends.
import { errorMessage } from '../../common/errors.ts';
import { RemoteFailure } from './bucket.ts';
import { openRemote, type Remote, type RemoteOptions, type Surroundings } from './remote.ts';

/** With `isNeeded`, a failure is not a warning, but is thrown by `close`. */
export function forgivingRemote(options: RemoteOptions, around: Surroundings, isNeeded: boolean): Remote {
  const remote = openRemote(options, around);
  const pending: Promise<void>[] = [];
  const later = options.isReadOnly ? '' : ' `pipe push` uploads the results later.';
  let failure: RemoteFailure | undefined;

  function doWithout(error: unknown): undefined {
    if (around.signal.aborted) return;
    if (!(error instanceof RemoteFailure)) throw error;
    if (!failure && !isNeeded) around.warn(`${error.message} The run goes on locally.${later}`);
    failure ??= error;
  }

  return {
    traffic: remote.traffic,
    record: (key) => remote.record(key).catch(doWithout),
    download: (output) => remote.download(output).catch(doWithout),
    has: async (digest) => (await remote.has(digest).catch(doWithout)) ?? false,
    read: (digest) => remote.read(digest).catch(doWithout),
    async upload(key, record, overwrite) {
      const tell = (error: unknown): void =>
        around.warn(`${record.provenance.step} was not uploaded: ${errorMessage(error)}`);
      pending.push(remote.upload(key, record, overwrite).catch(doWithout).catch(tell));
    },
    async close() {
      await Promise.all(pending);
      await remote.close();
      if (failure && isNeeded) throw failure;
    },
  };
}
