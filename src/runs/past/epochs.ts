// Chooses among the epochs of a past run's series.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import { parseReference } from '../../common/links.ts';
import type { Direction } from '../../common/schema.ts';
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
  /** The epoch that a checkpoint chose by it. */
  chosen?: number;
}

/** How the run itself judged its epochs. `named` is the node that the user asked for. */
function ownRanking(view: View, series: ViewNode, named: ViewNode): Ranking {
  const checkpoints = view.nodes.filter(
    (node) =>
      node.type === 'checkpoint' &&
      node.options.metric &&
      linkedNode(view, node, node.options.model) === series,
  );
  const deciding = checkpoints.includes(named) ? [named] : checkpoints;
  const epochs = deciding.map((node) => lastResult(node)?.metrics.epoch);
  if (unique(epochs).length > 1)
    throw new UserError(
      `${listed(deciding.map(({ id }) => id))} chose different epochs. Name one with --model, or a metric with --by.`,
    );
  if (deciding.length > 0) return { ...(deciding[0].options as unknown as Ranking), chosen: epochs[0] };
  if (series.options.earlyStopping) return series.options.earlyStopping as Ranking;
  // Never a node that scores another split, which may be the test set.
  const [validation, other] = view.nodes.filter(
    (node) => node.series === series.id && node.type === 'validate' && node.options.split === 'valid',
  );
  if (validation && !other) return { metric: `${validation.name}.loss` };
  throw new UserError(`Nothing in it says which epoch of ${series.id} is the best. Name a metric with --by.`);
}

/** As with `checkpoint`, the weights that are passed on are those that were scored. */
function bestEpoch(view: View, series: ViewNode, { metric, mode, chosen }: Ranking): ViewStep {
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
  if (other && !chosen)
    throw new UserError(`${name} is swept, so ${metric} has several values for each epoch.`);
  const direction = mode ?? builtInDirection(member.split('.').at(-1) as string);
  if (!direction && !chosen)
    throw new UserError(
      `pipe does not know whether a higher ${metric} is better. Add --by ${metric} with --mode max or min.`,
    );
  const epoch = chosen ?? ranked(scores, direction as Direction)[0]?.epoch;
  const step = series.steps.find((each) => each.epoch === epoch && each.made);
  if (!step) throw new UserError(`${metric} was NaN at every epoch of ${series.id}, so none is the best.`);
  return scorer.options.useEma ? { ...step, outputs: { ...step.outputs, weights: step.outputs.ema } } : step;
}

/** Throws a UserError that says why the series has no such epoch. */
export function chooseEpochs(view: View, series: ViewNode, named: ViewNode, choice: EpochChoice): ViewStep[] {
  const { epoch = 'last', by, mode } = choice;
  const finished = series.steps.filter(({ made }) => made);
  if (epoch === 'all') return finished;
  if (epoch === 'last') return finished.slice(-1);
  if (epoch === 'best')
    return [
      bestEpoch(view, series, by === undefined ? ownRanking(view, series, named) : { metric: by, mode }),
    ];
  const step = finished.find((each) => each.epoch === epoch);
  if (step) return [step];
  throw new UserError(`${series.id} has only ${counted(finished.length, 'epoch')}.`);
}
