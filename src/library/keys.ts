import type { Pipeline } from '../engine/node-type.ts';
import { runPipeline } from '../engine/run.ts';
import { readHistory } from '../engine/store/history.ts';
import type { Store } from '../engine/store/store.ts';
import { computeOptions } from './compute.ts';

/** The keys of a pipeline's steps. One that waits on a stale step may well turn out cached, so its last key counts. */
export async function keysOf(pipeline: Pipeline, store: Store): Promise<string[]> {
  const { steps } = await runPipeline(pipeline, {
    mode: 'status',
    store,
    ...computeOptions({}),
    keepGoing: true,
  });
  const history = readHistory(store, pipeline.file);
  return steps.flatMap(({ id, key }) => key ?? history.steps[id]?.key ?? []);
}
