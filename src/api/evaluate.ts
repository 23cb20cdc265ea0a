// Evaluates the models of past runs, for the command line and the library alike.
import { resolve } from 'node:path';
import { groupBy, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { parseReference, type Reference } from '../common/links.ts';
import type { Direction } from '../common/schema.ts';
import type { Pipeline } from '../engine/node-type.ts';
import type { Store } from '../engine/store/store.ts';
import type { Matrix } from '../expressions/axes.ts';
import { NODE_TYPES } from '../nodes/index.ts';
import { type LoadOptions, loadPipeline, nodesNamed, readPipeline } from '../pipeline/load.ts';
import { loadPlugins } from '../plugins/index.ts';
import type { RunReport } from '../plugins/run-report.ts';
import type { Measurement } from '../runs/metrics.ts';
import { type Graft, graft, type ModelChoice } from '../runs/past/graft.ts';
import { type Found, findModels, isUnfinished, type Omission, type Request } from '../runs/past/models.ts';
import { chooseRuns } from '../runs/past/runs.ts';
import { differingSettings, pastMeasurements } from '../runs/past/table.ts';
import { viewOfStatus } from '../runs/view.ts';
import { type Finished, type RunFlags, runWith } from './run.ts';

/** Which models of which runs. Each is the flag of `pipe eval` of that name. */
export interface PastChoice {
  /** As `--run`. */
  runs?: readonly string[];
  where?: readonly string[];
  since?: Date;
  before?: Date;
  /** As `--model`. */
  models?: readonly string[];
  epoch?: 'best' | 'last' | 'all' | number;
  by?: string;
  mode?: Direction;
  only?: string[];
  seeds?: boolean;
}

export interface EvaluationReport extends RunReport {
  /** `run` is the run's id, and `settings` are those in which the models differ. */
  models: { run: string; name?: string; node: string; epochs: number[]; settings: Matrix }[];
  metrics: Measurement[];
  leftOut: Omission[];
}

export interface Evaluated extends Finished {
  /** Throws a UserError if `only` matches no metric. */
  measurements(): Measurement[];
  report(): Promise<EvaluationReport>;
}

function modelNamed(text: string): Reference {
  const reference = parseReference(text);
  if (reference && reference.member === undefined) return reference;
  throw new UserError(`--model takes a node, such as train, train@3 or train[lr=0.1], and not "${text}".`);
}

function modelChoiceOf({
  models = [],
  by,
  mode,
  epoch = by === undefined ? undefined : 'best',
}: PastChoice): ModelChoice {
  if (by !== undefined && epoch !== 'best')
    throw new UserError(`--by chooses the best epoch, so it does not go with --epoch ${epoch}.`);
  if (by !== undefined && parseReference(by)?.member === undefined)
    throw new UserError(`--by takes NODE.METRIC, such as valid.accuracy, and not "${by}".`);
  if (mode && by === undefined) throw new UserError('--mode needs --by.');
  const references = unique(models).map(modelNamed);
  const pinned = references.find((reference) => reference.epoch !== undefined);
  if (pinned && epoch !== undefined)
    throw new UserError(`--model ${pinned.text} names an epoch already. Remove that, or --epoch.`);
  if (unique(references.map(({ name }) => name)).length < references.length)
    throw new UserError(
      '--model names one node twice. Choose among its copies with --where, and its epochs with --epoch.',
    );
  return { models: references.length > 0 ? references : undefined, epoch, by, mode };
}

function noModelError({ leftOut }: Found, { where = [] }: PastChoice): UserError {
  const reasons = leftOut.slice(0, 10).map(({ run, reason }) => `\n  ${run}: ${reason}`);
  const fits = where.length > 0 ? ` where ${where.join(' and ')}` : '';
  return new UserError(`None of the runs has a model to evaluate${fits}.${reasons.join('')}`);
}

interface Grafted extends Graft, Found {
  pipeline: Pipeline;
}

function loadGrafted(file: string, store: Store, options: LoadOptions, choice: PastChoice): Grafted {
  const modelChoice = { ...modelChoiceOf(choice), targets: options.targets };
  const read = readPipeline(file, options);
  let [found, grafted] = [{} as Found, {} as Graft];

  function find(requests: Request[]): Found['models'] {
    found = findModels(store, chooseRuns(store, read.files, choice), requests, choice.where);
    if (found.models.length === 0) throw noModelError(found, choice);
    return found.models;
  }
  const rewrite: LoadOptions['rewrite'] = (declarations, optionsOf) => {
    grafted = graft(declarations, optionsOf, modelChoice, find);
    return grafted;
  };
  const pipeline = loadPipeline(file, NODE_TYPES, { ...options, loadPlugins, rewrite }, read);

  const used = new Set(pipeline.nodes.map(({ id }) => id));
  for (const [id, { recorded, model }] of grafted.standIns) {
    pipeline.graph.node(id).recorded = recorded;
    if (used.has(id)) continue;
    const reason = `No copy of an evaluating node agrees with ${model.node.id} on the axes that they share.`;
    found.leftOut.push({ run: recorded.run, reason });
    grafted.standIns.delete(id);
  }
  return { ...found, ...grafted, pipeline };
}

/** A model that cannot be evaluated fails its own steps, and the others go on. */
export async function evaluatePast(
  file: string,
  store: Store,
  options: LoadOptions,
  flags: PastChoice & RunFlags,
): Promise<Evaluated> {
  const { pipeline, standIns, targets, leftOut } = loadGrafted(resolve(file), store, options, flags);
  const models = unique([...standIns.values()].map(({ model }) => model));
  const warn = (message: string): void => flags.listener?.({ kind: 'notice', message });
  for (const [reason, own] of groupBy(leftOut, (each) => each.reason))
    warn(
      `${listed(
        own.map(({ run }) => run),
        4,
      )}: ${reason} So it is left out.`,
    );
  for (const { view, node } of models.filter(isUnfinished))
    warn(`The run ${view.run.id} did not finish ${node.id}, so only the epochs that it has are chosen from.`);

  const forced = flags.force?.find((name) =>
    nodesNamed(name, pipeline.copies).some(({ recorded }) => recorded),
  );
  if (forced)
    throw new UserError(
      `${forced} is taken from the past runs, and cannot be forced. \`pipe rerun\` trains one again.`,
    );

  const { mode: _, ...runFlags } = flags;
  const run = await runWith('run', pipeline, store, { ...runFlags, train: false, keepGoing: true });
  const names = targets.map((text) => parseReference(text)?.name ?? text);
  const measurements = (): Measurement[] =>
    pastMeasurements(viewOfStatus(store, pipeline, run), standIns, names, flags);
  const settingsOf = differingSettings(models);
  const described = models.map((model) => ({
    run: model.view.run.id,
    name: model.view.run.name,
    node: model.node.id,
    epochs: model.steps.flatMap(({ epoch }) => epoch ?? []),
    settings: settingsOf(model),
  }));
  return {
    ...run,
    measurements,
    report: async () => ({ ...(await run.report()), models: described, metrics: measurements(), leftOut }),
  };
}
