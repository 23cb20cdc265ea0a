// What a store holds of a pipeline, for the commands that run nothing.
import type { Pipeline } from '../engine/node-type.ts';
import { type Run, runPipeline } from '../engine/run.ts';
import { readHistory } from '../engine/store/history.ts';
import type { Store } from '../engine/store/store.ts';
import { computeOptions } from './compute.ts';

export function statusOf(pipeline: Pipeline, store: Store): Promise<Run> {
  return runPipeline(pipeline, { mode: 'status', store, ...computeOptions({}), keepGoing: true });
}

/** The keys of a pipeline's steps. One that waits on a stale step may well turn out cached, so its last key counts. */
export async function keysOf(pipeline: Pipeline, store: Store): Promise<string[]> {
  const { steps } = await statusOf(pipeline, store);
  const history = readHistory(store, pipeline.file);
  return steps.flatMap(({ id, key }) => key ?? history.steps[id]?.key ?? []);
}
