// Loads the pipeline of a past run from its record, for the command line and the library alike.
import { availableParallelism } from 'node:os';
import { dirname, relative, resolve } from 'node:path';
import { groupBy } from '../common/collections.ts';
import { suppress, UserError } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { hubName } from '../common/hub-names.ts';
import { findLinks } from '../common/links.ts';
import { statIfPresent } from '../common/walk.ts';
import { offeredRuntime } from '../compute/runtimes/index.ts';
import type { Pipeline, PipelineNode } from '../engine/node-type.ts';
import type { Store } from '../engine/store/store.ts';
import { agree } from '../expressions/axes.ts';
import { NODE_TYPES } from '../nodes/index.ts';
import { type LoadOptions, loadPipeline } from '../pipeline/load.ts';
import { checkFiles } from '../pipeline/path-edges.ts';
import { documentOf } from '../pipeline/source.ts';
import { type PipelineFile, shownPath } from '../pipeline/yaml/files.ts';
import { loadPlugins } from '../plugins/index.ts';
import type { RecordedRun } from '../runs/records/catalogue.ts';
import { bundlesOf, type RecordedSource, readSource, sourcePath } from '../runs/records/source.ts';
import { filesRead, lastResult, type ViewNode, viewOfRun } from '../runs/view.ts';
import type { ComputeFlags } from './compute.ts';

export interface RerunChanges extends Pick<LoadOptions, 'set' | 'sweep' | 'targets'> {
  /** Takes the input files and the plugins as they are now. */
  currentFiles?: boolean;
}

function sourceOf(store: Store, run: RecordedRun): RecordedSource {
  if (run.evaluated)
    throw new UserError(`${run.id} is an evaluation of other runs. Repeat it with \`pipe eval\`.`);
  const source = readSource(store, run.folder);
  if (source) return source;
  const commit = run.git ? ` as of the commit ${run.git.commit.slice(0, 12)}` : '';
  const command = [shownPath(run.file), ...run.overrides].join(' ');
  throw new UserError(
    `The record of ${run.id} has no pipeline that can be run: an older pipe wrote it, or it is damaged. ` +
      `It was \`pipe run ${command}\`${commit}, and \`pipe diff ${run.id} ${command}\` shows what has changed since.`,
  );
}

function pipelineFileOf(run: RecordedRun, source: RecordedSource, currentFiles = false): PipelineFile {
  const folder = dirname(source.file);
  if (!statIfPresent(folder)?.isDirectory())
    throw new UserError(`The run ${run.id} worked in ${folder}, and there is no such folder now.`);
  const document = documentOf(source, sourcePath(run.folder), folder);
  const plugins = source.plugins.flatMap((name) => {
    const path = resolve(folder, name);
    const isThere = !!statIfPresent(path);
    const compiled = currentFiles && isThere ? undefined : source.code[name]?.compiled;
    if (compiled || isThere) return { path, name: shownPath(path), span: document.span, compiled };
    // It had only listeners.
    if (!source.code[name]) return [];
    throw new UserError(
      `The plugin ${shownPath(path)} is gone. Its code was not recorded, since it quotes a credential.`,
    );
  });
  return { document, files: [source.file], plugins };
}

function checkPlugins(pipeline: Pipeline, { id }: RecordedRun, { code }: RecordedSource): void {
  const changed = bundlesOf(pipeline).filter(
    ({ path, version }) => code[relative(pipeline.folder, path)]?.version !== version,
  );
  if (changed.length === 0) return;
  throw new UserError(
    `${listed(changed.map(({ name }) => name))}, or a package or a file that it loads, has changed since the run ${id}. Restore that, or add --current-files.`,
  );
}

/** The inputs that were inferred for this copy. One that the run did not have gets those that the others had in common. */
function inferredFor({ matrix }: PipelineNode, past: readonly ViewNode[]): string[] {
  const finished = past.filter(lastResult);
  const alike = finished.filter((copy) => agree(copy.matrix, matrix));
  const lists = (alike.length > 0 ? alike : finished).map((copy) => lastResult(copy)?.inferred ?? []);
  return lists[0]?.filter((path) => lists.every((list) => list.includes(path))) ?? [];
}

/** Makes the nodes read what the run read: the same bytes in files, and the same commits of the Hub's models. */
function pinInputs(pipeline: Pipeline, store: Store, run: RecordedRun): void {
  // A run that was killed at its start has no results.
  const view = suppress(() => viewOfRun(store, run));
  const byName = groupBy(view?.nodes ?? [], ({ name }) => name);
  for (const [name, copies] of groupBy(pipeline.nodes, (node) => node.name)) {
    const past = byName.get(name) ?? [];
    const files = Object.fromEntries(filesRead({ nodes: past }));
    for (const node of copies)
      node.pinned = { files, inferred: node.inferred ? inferredFor(node, past) : [] };
  }
  for (const { link } of pipeline.nodes.flatMap(({ options }) => findLinks(options, 'path')))
    if (link.hub) link.hub = { ...link.hub, commit: link.hub.commit ?? run.hubCommits?.[hubName(link.hub)] };
}

const pathOf = (text: string): string =>
  text
    .split('=', 1)[0]
    .trim()
    .replace(/^(params|nodes)\./, '');

export function loadRecorded(store: Store, run: RecordedRun, changes: RerunChanges): Pipeline {
  const { set = [], sweep = [], targets = [], currentFiles } = changes;
  const source = sourceOf(store, run);
  // A new value for an axis takes the place of its sweep.
  const given = [...set, ...sweep].map(pathOf);
  const isKept = (text: string): boolean => !given.includes(pathOf(text));
  const options: LoadOptions = {
    set,
    sweep: [...source.sweep.filter(isKept), ...sweep],
    targets: targets.length > 0 ? targets : source.targets,
    store: store.folder,
    allowMissingFiles: !currentFiles,
    loadPlugins,
  };
  const pipeline = loadPipeline(source.file, NODE_TYPES, options, pipelineFileOf(run, source, currentFiles));
  if (!currentFiles) {
    // A model's definition is read from its files even if its step is cached.
    checkFiles(pipeline.nodes.filter(({ type }) => type.type === 'buildModel'));
    checkPlugins(pipeline, run, source);
    pinInputs(pipeline, store, run);
  }
  const earlier = run.overrides.filter(
    (text) => text.startsWith('--set ') && isKept(text.slice('--set '.length)),
  );
  return { ...pipeline, overrides: [...earlier, ...pipeline.overrides] };
}

/** The runtime, the device and the threads decide the rounding, so they are the run's unless others are given. */
export function computeFlagsOf(
  run: RecordedRun,
  given: ComputeFlags,
): Pick<ComputeFlags, 'runtime' | 'device' | 'threads'> {
  // Only the default count is divided among replicas.
  const wasDefault = run.threads === run.hardware.cores && run.threads === availableParallelism();
  const mayHaveTakenGpu = run.isAutomatic && offeredRuntime('auto', run.device);
  return {
    runtime: given.runtime ?? (mayHaveTakenGpu ? 'auto' : run.runtime),
    device: given.device ?? (given.runtime === undefined ? run.device : undefined),
    threads: given.threads ?? (wasDefault ? undefined : run.threads),
  };
}
