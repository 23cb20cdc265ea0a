// What every report is made from: a recorded run, or a pipeline as the store has it now.
import { join } from 'node:path';
import { groupBy } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { isPlainObject } from '../common/identity.ts';
import { withoutVersions } from '../common/registry.ts';
import type { Verdict } from '../engine/claims.ts';
import type { Pipeline } from '../engine/node-type.ts';
import type { Run } from '../engine/run.ts';
import { readCheckedJson } from '../engine/store/records.ts';
import type { Store } from '../engine/store/store.ts';
import type { RecordedRun } from './records/catalogue.ts';
import { pipelineName } from './records/folders.ts';
import { type Outcome, outcomeOf } from './records/info.ts';
import {
  type NodeResult,
  nodeResults,
  type Results,
  type StepResult,
  stepResult,
} from './records/results.ts';

export type ViewStep = StepResult & Outcome;

export interface ViewNode extends NodeResult {
  steps: ViewStep[];
}

export interface View {
  pipeline: string;
  /** What the user calls it. */
  label: string;
  store: Store;
  run?: RecordedRun;
  /** Each comes after the nodes that it needs. */
  nodes: ViewNode[];
  claims: Verdict[];
}

function withTheirSteps(nodes: readonly NodeResult[], steps: readonly ViewStep[]): ViewNode[] {
  const byNode = groupBy(steps, ({ node }) => node);
  return nodes.map((node) => ({ ...node, steps: byNode.get(node.id) ?? [] }));
}

export function viewOfRun(store: Store, run: RecordedRun): View {
  const results = readCheckedJson<Results>(join(run.folder, 'results.json'));
  if (!results)
    throw new UserError(`The results of the run ${run.id} are missing or damaged, in ${run.folder}.`);
  const steps = results.steps.map((step): ViewStep => {
    const unlisted: Outcome = { status: step.made ? 'cached' : 'unknown' };
    const outcome = Object.hasOwn(run.outcomes, step.id) ? run.outcomes[step.id] : unlisted;
    const isCutOff = outcome.status === 'running' && run.state !== 'running';
    return { ...step, ...(isCutOff ? { status: 'skipped', reason: 'the run was killed' } : outcome) };
  });
  const nodes = withTheirSteps(results.nodes, steps);
  return { pipeline: run.pipeline, label: run.name ?? run.id, store, run, nodes, claims: results.claims };
}

export function viewOfStatus(store: Store, pipeline: Pipeline, { steps, claims }: Run): View {
  const name = pipelineName(pipeline.file);
  const shown = steps.map((step) => ({ ...stepResult(store, step), ...outcomeOf(step) }));
  const nodes = withTheirSteps(nodeResults(pipeline), shown);
  return { pipeline: name, label: name, store, nodes, claims };
}

/** The last of a node's steps that has a result. */
export function lastResult({ steps }: ViewNode): ViewStep | undefined {
  return steps.findLast(({ made }) => made);
}

/** The digests of the files that its steps read, by their paths as written. */
export function filesRead({ nodes }: Pick<View, 'nodes'>): Map<string, string> {
  return new Map(nodes.flatMap(({ steps }) => steps.flatMap(({ files }) => Object.entries(files))));
}

/** Nested options under their dotted paths, such as `optimizer.lr`. A list of plain values stays whole. */
export function flatten(value: unknown, path = ''): [path: string, value: unknown][] {
  const isNested = isPlainObject(value) || (Array.isArray(value) && value.some(isPlainObject));
  if (!isNested) return value === undefined ? [] : [[path, value]];
  return Object.entries(value).flatMap(([name, item]) => flatten(item, path ? `${path}.${name}` : name));
}

export function plainOptions({ options }: NodeResult): [path: string, value: unknown][] {
  return flatten(withoutVersions(options));
}
