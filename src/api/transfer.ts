// Moves a pipeline's results to or from a remote, and runs nothing. Unlike a run, it fails if the remote does.
import PQueue from 'p-queue';
import { allOf, sum, unique } from '../common/collections.ts';
import { hasEnded, type Pipeline, type Step } from '../engine/node-type.ts';
import { type Amount, openRemote, type RemoteOptions, type Traffic } from '../engine/remote/remote.ts';
import { blobState } from '../engine/store/blobs.ts';
import { allKeys, type Output, readRecord } from '../engine/store/records.ts';
import type { Store } from '../engine/store/store.ts';
import { blobsOf } from '../engine/store/trees.ts';
import { nodesNamed } from '../pipeline/load.ts';
import { keysOf, type RunFlags, runWith } from './run.ts';

const AT_ONCE = 16;

export async function pushResults(
  store: Store,
  pipeline: Pipeline | undefined,
  { force, warn, ...options }: RemoteOptions & { force?: boolean; warn(message: string): void },
): Promise<{ results: number; uploaded: Amount }> {
  const keys = unique(pipeline ? await keysOf(pipeline, store) : allKeys(store));
  const remote = openRemote(options, { store, warn, signal: new AbortController().signal });
  const queue = new PQueue({ concurrency: AT_ONCE });
  async function push(key: string): Promise<number> {
    const record = readRecord(store, key);
    if (record) await remote.upload(key, record, force ? 'all' : 'first');
    return record ? 1 : 0;
  }
  const counts = await allOf(keys.map((key) => queue.add(() => push(key)))).finally(remote.close);
  return { results: sum(counts), uploaded: remote.traffic.uploaded };
}

export interface Pulled {
  ok: boolean;
  downloaded: Amount;
  /** The ids of the steps that have no result. */
  missing: string[];
  /** Of those whose result lacks some of its bytes. */
  incomplete: string[];
}

export async function pullResults(
  store: Store,
  pipeline: Pipeline,
  targets: readonly string[],
  flags: RunFlags,
): Promise<Pulled> {
  const named = new Set(targets.flatMap((name) => nodesNamed(name, pipeline.copies)));
  const outputsOf = ({ node, record }: Step): Output[] =>
    record && (named.size === 0 || named.has(node)) ? Object.values(record.outputs) : [];
  const { ok, steps, traffic } = await runWith('pull', pipeline, store, {
    ...flags,
    remoteReadOnly: true,
    wanted: (all) => all.flatMap(outputsOf),
  });
  const incomplete = new Set<string>();
  for (const step of steps)
    for (const digest of outputsOf(step).flatMap((output) => blobsOf(store, output)))
      if ((await blobState(store, digest)) !== 'sound') incomplete.add(step.id);
  const missing = steps.filter((step) => !step.record && !hasEnded(step)).map(({ id }) => id);
  return { ok, downloaded: (traffic as Traffic).downloaded, missing, incomplete: [...incomplete] };
}
