// What each step of a pipeline was when it last had a result. It explains why a step is stale, and guides `pipe gc`; no result depends on it.
import { relative } from 'node:path';
import { filterEntries, remember } from '../../common/collections.ts';
import { hashOf, sameValue } from '../../common/identity.ts';
import { mapLinks } from '../../common/links.ts';
import { hasEnded, type Pipeline, type PipelineNode, type Step } from '../node-type.ts';
import { readCheckedJson, writeCheckedJson } from './records.ts';
import { namesIn, pathIn, type Store } from './store.ts';

export interface History {
  /** By step id. `options` names an entry below. */
  steps: Record<string, { key: string; options: string }>;
  options: Record<string, unknown>;
  /** The key of each node's final step in its last complete run. */
  latest: Record<string, string>;
}

function historyPath(store: Store, pipelineFile: string): string {
  return pathIn(store, 'history', `${hashOf(relative(store.folder, pipelineFile))}.json`);
}

export function readHistory(store: Store, pipelineFile: string): History {
  return readCheckedJson<History>(historyPath(store, pipelineFile)) ?? { steps: {}, options: {}, latest: {} };
}

export function allHistories(store: Store): History[] {
  return namesIn(pathIn(store, 'history')).flatMap(
    (name) => readCheckedJson<History>(pathIn(store, 'history', name)) ?? [],
  );
}

/** A node's options and seed, with references as they were typed. */
export function asWritten(node: PipelineNode): Record<string, unknown> {
  return { ...(mapLinks(node.options, ({ text }) => text) as object), seed: node.seed };
}

export async function updateHistory(
  store: Store,
  { file: pipelineFile, isWhole }: Pipeline,
  steps: readonly Step[],
  before: History,
): Promise<void> {
  const names = new Map<PipelineNode, string>();
  const written: History['options'] = {};
  function storeOptions(node: PipelineNode): string {
    const value = asWritten(node);
    const name = hashOf(value).slice(0, 16);
    written[name] = value;
    return name;
  }
  const done = steps.flatMap(({ id, key, node, record }) =>
    record && key ? [[id, { key, options: remember(names, node, () => storeOptions(node)) }] as const] : [],
  );
  const reached = steps.filter((step) => !hasEnded(step));
  const finals = [...new Map(reached.map((step) => [step.node.id, step]))].flatMap(([id, { key, record }]) =>
    record && key ? [[id, key] as const] : [],
  );
  const present = new Set(steps.map(({ node }) => node.id));
  const latestAfter = ({ latest }: History): History['latest'] => ({
    ...filterEntries(latest, (_, id) => !isWhole || present.has(id)),
    ...Object.fromEntries(finals),
  });
  const isKnown = done.every(
    ([id, { key, options }]) => before.steps[id]?.key === key && before.steps[id].options === options,
  );
  if (isKnown && sameValue(latestAfter(before), before.latest)) return;

  // Read again, since another run may have written it meanwhile.
  const current = readHistory(store, pipelineFile);
  const allSteps = { ...current.steps, ...Object.fromEntries(done) };
  const used = new Set(Object.values(allSteps).map((entry) => entry.options));
  const history: History = {
    steps: allSteps,
    options: filterEntries({ ...current.options, ...written }, (_, name) => used.has(name)),
    latest: latestAfter(current),
  };
  await writeCheckedJson(store, historyPath(store, pipelineFile), history);
}
