// For the flags that name a file to write: `predict --to`, `report --output` and `export --to`.

import { dirname, resolve } from 'node:path';
import { UserError } from '../common/errors.ts';
import { graphOf } from '../common/graph.ts';
import { statIfPresent } from '../common/walk.ts';
import { newRunId } from '../engine/run.ts';
import type { Store } from '../engine/store/store.ts';
import type { WriteContext } from '../engine/user-files.ts';
import type { PipelineFlags } from './flags.ts';
import { load, storeFor } from './load.ts';
import { warn } from './terminal/log.ts';

export function contextOfFolder(store: Store, folder: string, sources: string[] = []): WriteContext {
  return { store, project: { folder: resolve(folder), sources, graph: graphOf([]) }, run: newRunId(), warn };
}

export async function contextOfPipeline(file: string, flags: PipelineFlags): Promise<WriteContext> {
  const pipeline = await load(file, flags, { allowMissingFiles: true });
  return { store: storeFor(flags, pipeline), project: pipeline, run: newRunId(), warn };
}

/** The pipeline of a past run, as far as it can still be loaded. */
export async function contextOfRun(store: Store, file: string): Promise<WriteContext> {
  try {
    if (statIfPresent(file)) return await contextOfPipeline(file, { store: store.folder });
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
  }
  return contextOfFolder(store, dirname(file), [file]);
}
