// Chooses among the epochs of a past run's series.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import { parseReference } from '../../common/links.ts';
import type { Direction } from '../../common/schema.ts';
import type { Output } from '../../engine/store/records.ts';
import { builtInDirection } from '../../nodes/shared/upstream.ts';
import { ranked } from '../../training/schedules/scores.ts';
import { lastResult, type View, type ViewNode, type ViewStep } from '../view.ts';
import { linkedNode } from './lineage.ts';

export interface EpochChoice {
  epoch?: 'best' | 'last' | 'all' | number;
  /** For `best`: a metric that the run recorded for its epochs, as `NODE.METRIC`. */
  by?: string;
  mode?: Direction;
}

interface Ranking {
  metric: string;
  mode?: Direction;
}

function withWeights(step: ViewStep, weights?: Output): ViewStep {
  return weights ? { ...step, outputs: { ...step.outputs, weights } } : step;
}

/** The checkpoints that chose among the series' epochs by a metric. If the user asked for one of them, that one alone. */
function checkpointsOf(view: View, series: ViewNode, named: ViewNode): ViewNode[] {
  const checkpoints = view.nodes.filter(
    (node) =>
      node.type === 'checkpoint' &&
      node.options.metric &&
      linkedNode(view, node, node.options.model) === series,
  );
  return checkpoints.includes(named) ? [named] : checkpoints;
}

/** What the checkpoints chose, which may be an epoch's moving average. Nothing if the run did not get so far. */
function chosenBy(checkpoints: readonly ViewNode[], series: ViewNode): ViewStep | undefined {
  const results = checkpoints.flatMap((node) => lastResult(node) ?? []);
  if (unique(results.map(({ metrics, outputs }) => `${metrics.epoch} ${outputs.weights?.digest}`)).length > 1)
    throw new UserError(
      `${listed(checkpoints.map(({ id }) => id))} chose different models. Name one with --model, or a metric with --by.`,
    );
  const [result] = results;
  const step = result && series.steps.find(({ epoch }) => epoch === result.metrics.epoch);
  return step && withWeights(step, result.outputs.weights);
}

/** How the run itself judged its epochs. */
function ownRanking(view: View, series: ViewNode, [checkpoint]: readonly ViewNode[]): Ranking {
  const given = checkpoint?.options ?? series.options.earlyStopping;
  if (given) return given as unknown as Ranking;
  // Never a node that scores another split, which may be the test set.
  const [validation, other] = view.nodes.filter(
    (node) => node.series === series.id && node.type === 'validate' && node.options.split === 'valid',
  );
  if (validation && !other) return { metric: `${validation.name}.loss` };
  throw new UserError(`Nothing in it says which epoch of ${series.id} is the best. Name a metric with --by.`);
}

/** As with `checkpoint`, the weights that are passed on are those that were scored. */
function bestBy(view: View, series: ViewNode, { metric, mode }: Ranking): ViewStep {
  const { name, member = '' } = parseReference(metric) ?? {};
  const evaluators = view.nodes.filter((node) => node.series === series.id);
  const [scorer, other] = evaluators.filter((node) => node.name === name);
  const scores = (scorer?.steps ?? []).flatMap(({ epoch, metrics }) =>
    epoch && Object.hasOwn(metrics, member) ? { epoch, value: metrics[member] } : [],
  );
  if (scores.length === 0) {
    const known = evaluators.flatMap((node) =>
      Object.keys(lastResult(node)?.metrics ?? {}).map((each) => `${node.name}.${each}`),
    );
    throw new UserError(
      `It has no ${metric} for the epochs of ${series.id}. It has: ${listed(unique(known))}.`,
    );
  }
  if (other) throw new UserError(`${name} is swept, so ${metric} has several values for each epoch.`);
  const direction = mode ?? builtInDirection(member.split('.').at(-1) as string);
  if (!direction)
    throw new UserError(
      `pipe does not know whether a higher ${metric} is better. Add --by ${metric} with --mode max or min.`,
    );
  const epoch = ranked(scores, direction)[0]?.epoch;
  const step = series.steps.find((each) => each.epoch === epoch && each.made);
  if (!step) throw new UserError(`${metric} was NaN at every epoch of ${series.id}, so none is the best.`);
  return scorer.options.useEma ? withWeights(step, step.outputs.ema) : step;
}

function bestEpoch(view: View, series: ViewNode, named: ViewNode, { by, mode }: EpochChoice): ViewStep {
  if (by !== undefined) return bestBy(view, series, { metric: by, mode });
  const checkpoints = checkpointsOf(view, series, named);
  return chosenBy(checkpoints, series) ?? bestBy(view, series, ownRanking(view, series, checkpoints));
}

/** Throws a UserError that says why the series has no such epoch. */
export function chooseEpochs(view: View, series: ViewNode, named: ViewNode, choice: EpochChoice): ViewStep[] {
  const { epoch = 'last' } = choice;
  const finished = series.steps.filter(({ made }) => made);
  if (epoch === 'all') return finished;
  if (epoch === 'last') return finished.slice(-1);
  if (epoch === 'best') return [bestEpoch(view, series, named, choice)];
  const step = finished.find((each) => each.epoch === epoch);
  if (step) return [step];
  throw new UserError(`${series.id} has only ${counted(finished.length, 'epoch')}.`);
}
