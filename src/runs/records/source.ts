// source.yaml and source.json: what `pipe rerun` needs of a run, besides its results.
import { dirname, join, relative, resolve } from 'node:path';
import { quotesCredential } from '../../common/credentials.ts';
import { isWithin } from '../../common/paths.ts';
import type { Pipeline, PipelineSource } from '../../engine/node-type.ts';
import { readCheckedJson, toCheckedJson } from '../../engine/store/records.ts';
import { projectFolder, readIfPresent, type Store } from '../../engine/store/store.ts';
import type { Compiled } from '../../pipeline/yaml/files.ts';
import type { Bundle } from '../../plugins/bundle.ts';
import { replaceFile } from './folders.ts';

/** A record says what ran. And runs with the same results share files, so an edit of one would reach them all. */
export const READ_ONLY = 0o444;

export interface RecordedSource extends PipelineSource {
  /** The pipeline's file. Where the store lies in the project it is relative to that, so that the two can move together. */
  file: string;
  /** By path, for the plugins that have components or node types. The code of one that quotes a credential is not kept. */
  code: Record<string, { version: string; compiled?: Compiled }>;
}

export function bundlesOf({ plugins }: Pipeline): Bundle[] {
  return (plugins?.code ?? []) as Bundle[];
}

export const sourcePath = (folder: string): string => join(folder, 'source.yaml');

export function writeSource(store: Store, pipeline: Pipeline, folder: string): void {
  if (!pipeline.source) return;
  const { yaml, ...rest } = pipeline.source();
  const entries = bundlesOf(pipeline).map(({ path, version, code, sourceMap, requests }) => [
    relative(pipeline.folder, path),
    { version, compiled: quotesCredential(code) ? undefined : { code, sourceMap, requests } },
  ]);
  const movesWithStore = isWithin(projectFolder(dirname(pipeline.file)), store.folder);
  const file = movesWithStore ? relative(store.folder, pipeline.file) : pipeline.file;
  replaceFile(sourcePath(folder), yaml, READ_ONLY);
  replaceFile(
    join(folder, 'source.json'),
    toCheckedJson({ ...rest, file, code: Object.fromEntries(entries) }),
    READ_ONLY,
  );
}

/** Nothing if the record has none, or if it is damaged. Its `file` is absolute. */
export function readSource(store: Store, folder: string): RecordedSource | undefined {
  const rest = readCheckedJson<RecordedSource>(join(folder, 'source.json'));
  const yaml = readIfPresent(sourcePath(folder));
  return rest && yaml ? { ...rest, yaml, file: resolve(store.folder, rest.file) } : undefined;
}
