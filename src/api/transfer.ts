// Moves a pipeline's results to or from a remote, and runs nothing. Unlike a run, it fails if the remote does.
import PQueue from 'p-queue';
import { allOf } from '../common/collections.ts';
import type { Listener } from '../engine/events.ts';
import { isDone, type Pipeline, type Step } from '../engine/node-type.ts';
import { type Amount, openRemote, type Remote, type RemoteOptions } from '../engine/remote/remote.ts';
import { runPipeline } from '../engine/run.ts';
import { blobState } from '../engine/store/blobs.ts';
import { openLocks } from '../engine/store/locks.ts';
import {
  allKeys,
  type Output,
  readSealedOrNothing,
  recordPath,
  type StepRecord,
} from '../engine/store/records.ts';
import type { Store } from '../engine/store/store.ts';
import { blobsOf } from '../engine/store/trees.ts';
import { nodesNamed } from '../pipeline/load.ts';
import { computeOptions } from './compute.ts';
import { keysOf } from './status.ts';

const AT_ONCE = 16;

export interface Setting {
  store: Store;
  remote: RemoteOptions;
  listener: Listener;
}

export interface Pulled {
  ok: boolean;
  downloaded: Amount;
  /** The ids of the steps that have no result. */
  missing: string[];
  /** Of those whose result lacks some of its bytes. */
  incomplete: string[];
}

async function withRemote<T>(
  { store, remote: options, listener }: Setting,
  use: (remote: Remote) => Promise<T>,
): Promise<T> {
  const warn = (message: string): void => listener({ kind: 'notice', message });
  const remote = openRemote(options, { store, warn, signal: new AbortController().signal });
  try {
    return await use(remote);
  } finally {
    await remote.close();
  }
}

async function forEach<Item>(items: readonly Item[], work: (item: Item) => Promise<void>): Promise<void> {
  const queue = new PQueue({ concurrency: AT_ONCE });
  await allOf(items.map((item) => queue.add(() => work(item))));
}

export async function pushResults(
  setting: Setting,
  pipeline: Pipeline | undefined,
  force: boolean,
): Promise<{ uploaded: Amount; results: number }> {
  const { store } = setting;
  const keys = new Set(pipeline ? await keysOf(pipeline, store) : allKeys(store));
  let results = 0;
  return withRemote(setting, async (remote) => {
    await forEach([...keys], async (key) => {
      const record = readSealedOrNothing<StepRecord>(recordPath(store, key));
      if (!record) return;
      await remote.upload(key, record, force ? 'all' : 'first');
      results++;
    });
    return { uploaded: remote.traffic.uploaded, results };
  });
}

export function pullOutputs(setting: Setting, outputs: readonly Output[]): Promise<void> {
  return withRemote(setting, (remote) => forEach(outputs, remote.download));
}

async function isWhole(store: Store, { outputs }: StepRecord): Promise<boolean> {
  for (const digest of Object.values(outputs).flatMap((output) => blobsOf(store, output)))
    if ((await blobState(store, digest)) !== 'sound') return false;
  return true;
}

export function pullResults(
  setting: Setting,
  pipeline: Pipeline,
  targets: readonly string[],
): Promise<Pulled> {
  const { store, listener } = setting;
  const wanted = new Set(targets.flatMap((name) => nodesNamed(name, pipeline.copies)));
  return withRemote(setting, async (remote) => {
    const { steps, traffic } = await runPipeline(pipeline, {
      ...{ mode: 'pull', store, ...computeOptions({}), keepGoing: true },
      remote: setting.remote,
      listener,
    });
    Object.assign(remote.traffic, traffic);
    const chosen = steps.filter(isDone).filter(({ node }) => wanted.size === 0 || wanted.has(node));
    const incomplete = new Set<Step>();
    const locks = await openLocks(store);
    await forEach(chosen, async (step) => {
      for (const output of Object.values(step.record.outputs)) await remote.download(output);
      if (!(await isWhole(store, step.record))) incomplete.add(step);
    }).finally(locks.leave);
    return {
      ok: steps.every(({ status }) => status !== 'failed'),
      downloaded: remote.traffic.downloaded,
      missing: steps.filter((step) => !isDone(step)).map(({ id }) => id),
      incomplete: chosen.filter((step) => incomplete.has(step)).map(({ id }) => id),
    };
  });
}
