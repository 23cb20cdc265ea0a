// From a name on the command line to a loaded pipeline and its store.
import { join, resolve } from 'node:path';
import { UserError } from '../common/errors.ts';
import { closest } from '../common/format.ts';
import { statIfPresent } from '../common/walk.ts';
import type { Pipeline } from '../engine/node-type.ts';
import { defaultStoreFolder, namesIn, openStore, projectFolder, type Store } from '../engine/store/store.ts';
import { NODE_TYPES } from '../nodes/index.ts';
import { type LoadOptions, loadPipeline, readPipeline } from '../pipeline/load.ts';
import { createParseCache } from '../pipeline/yaml/parse-cache.ts';
import type { PipelineFlags } from './flags.ts';

const pipelineFolders = (): string[] => ['.', 'pipelines', join(projectFolder('.'), 'pipelines')];

export function pipelineNamed(name: string): string | undefined {
  const candidates = pipelineFolders().flatMap((folder) =>
    ['', '.yaml', '.yml', '/pipeline.yaml'].map((ending) => resolve(folder, name + ending)),
  );
  return candidates.find((path) => statIfPresent(path)?.isFile());
}

export function findPipeline(name: string): string {
  const found = pipelineNamed(name);
  if (found) return found;
  const nearby = pipelineFolders()
    .flatMap(namesIn)
    .filter((file) => /\.ya?ml$/.test(file));
  const match = closest(name, nearby);
  throw new UserError(
    `There is no pipeline ${name}, here or in pipelines/. ${match ? `Did you mean "${match}"?` : '`pipe init` writes one to start from.'}`,
  );
}

export async function load(name: string, flags: PipelineFlags, options?: LoadOptions): Promise<Pipeline> {
  const file = findPipeline(name);
  const all = { set: flags.set, sweep: flags.sweep, store: flags.store, ...options };
  const read = readPipeline(file, all);
  const { loadPlugins } = read.plugins.length > 0 ? await import('../plugins/index.ts') : {};
  return loadPipeline(file, NODE_TYPES, { loadPlugins, ...all }, read);
}

export function storeFor(flags: PipelineFlags, pipeline?: Pick<Pipeline, 'folder'>): Store {
  return openStore(flags.store ?? defaultStoreFolder(pipeline?.folder ?? '.'));
}

export async function openPipeline(
  name: string,
  flags: PipelineFlags,
  targets: readonly string[],
  options: LoadOptions = {},
): Promise<{ pipeline: Pipeline; store: Store }> {
  const parses = createParseCache();
  const pipeline = await load(name, flags, { targets, parses, ...options });
  const store = storeFor(flags, pipeline);
  await parses.save(store);
  return { pipeline, store };
}
