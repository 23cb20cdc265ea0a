// Runs' metrics as one tidy list, with seeds and folds reduced to their mean and deviation.
import { groupBy, meanOfRepeats, sampleDeviation, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import { matches } from '../common/patterns.ts';
import { hasEnded } from '../engine/node-type.ts';
import { type Ending, type Matrix, REPEATS, withoutRepeats } from '../expressions/axes.ts';
import { pointOf } from './records/folders.ts';
import { lastResult, type View, type ViewNode, type ViewStep } from './view.ts';

export interface Measurement {
  node: string;
  metric: string;
  /** There when several runs are compared. */
  run?: string;
  /** From `pipe eval`: the node of that run whose model was evaluated. */
  model?: string;
  /** Its place in the sweep. */
  matrix: Matrix;
  /** The values that a random search drew for its trial. */
  drawn?: Matrix;
  /** There when every epoch is listed, and from `pipe eval`. */
  epoch?: number;
  /** The mean, where there are several seeds or folds. NaN if all of them diverged. */
  value: number;
  /** The sample deviation, over n − 1. */
  std?: number;
  count: number;
  /** The axes that `value` is the mean over. */
  over?: string[];
  /** There when the mean is of the last values of copies that ended at different epochs: those epochs, in order. */
  epochs?: number[];
  /** How many more copies there are, with no value here: they ended before this epoch, failed, or have yet to run. */
  missing?: number;
  /** How many copies diverged. They are not in `value` or `count`. */
  diverged?: number;
  /** How many were stopped by successive halving. Their last values are taken only if no copy ran to its end. */
  stopped?: number;
  /** The last epoch of those that were stopped. */
  stoppedAfter?: number;
}

export interface MetricOptions {
  /** Patterns for `NODE` or `NODE.METRIC`. */
  only?: string[];
  epochs?: boolean;
  seeds?: boolean;
}

export function nameOf({ node, metric }: Measurement): string {
  return `${node}.${metric}`;
}

function chosen(all: readonly Single[], patterns: readonly string[]): Single[] {
  const picked = patterns.flatMap((pattern) => {
    const found = all.filter((each) => matches(pattern, each.node) || matches(pattern, nameOf(each)));
    if (found.length > 0) return found;
    const advice = suggestion(pattern, unique(all.map(nameOf)));
    throw new UserError(`--only ${pattern} matches no metric. ${advice}`);
  });
  return unique(picked);
}

/** Nothing unless they differ. */
export function mixedEpochs(epochs: readonly (number | undefined)[]): number[] | undefined {
  const known = unique(epochs.filter((epoch) => epoch !== undefined));
  return known.length > 1 ? known.sort((a, b) => a - b) : undefined;
}

/** One copy's value. Its `epochs` holds the one that the value is from, and `copies` counts it and its repeats. */
type Single = Measurement & { copies: number };

function reduced(group: readonly Single[]): Measurement {
  const tally = (ending: Ending): number | undefined =>
    group.filter((each) => each[ending]).length || undefined;
  const { stoppedAfter } = group.find(({ stopped }) => stopped) ?? {};
  const missing = group[0].copies - group.length || undefined;
  const endings = { missing, diverged: tally('diverged'), stopped: tally('stopped'), stoppedAfter };
  const measured = group.filter(({ count }) => count > 0);
  const finished = measured.filter(({ stopped }) => !stopped);
  const taken = finished.length > 0 ? finished : measured;
  const { copies: _, ...first } = taken[0] ?? group[0];
  const epochs = mixedEpochs(taken.flatMap((each) => each.epochs));
  if (taken.length < 2) return { ...first, over: missing ? first.over : undefined, epochs, ...endings };
  const values = taken.map(({ value }) => value);
  const value = meanOfRepeats(values);
  return { ...first, value, std: sampleDeviation(values, value), count: values.length, epochs, ...endings };
}

type Reading = Pick<Measurement, 'metric' | 'value' | 'count' | 'epoch' | 'epochs' | Ending | 'stoppedAfter'>;

/** `names` are the metrics that the node's other copies report, for which a copy that diverged is listed too. */
function readingsOf(node: ViewNode, names: readonly string[], epochs?: boolean): Reading[] {
  const valuesOf = (step?: ViewStep): Reading[] =>
    Object.entries(step?.metrics ?? {}).map(([metric, value]) => ({
      metric,
      value,
      count: 1,
      epoch: epochs ? step?.epoch : undefined,
      epochs: step?.epoch === undefined ? undefined : [step.epoch],
    }));
  const [last, result] = [node.steps.at(-1), lastResult(node)];
  const reached = epochs ? node.steps.flatMap(valuesOf) : valuesOf(result);
  if (!last || !hasEnded(last)) return reached;
  const ending =
    last.status === 'stopped'
      ? { stopped: 1, stoppedAfter: (last.epoch ?? 1) - 1 || undefined }
      : { diverged: 1 };
  if (!epochs && ending.stopped && reached.length > 0) return reached.map((each) => ({ ...each, ...ending }));
  const absent = names.map((metric) => ({
    metric,
    value: Number.NaN,
    count: 0,
    epoch: epochs ? last.epoch : undefined,
    ...ending,
  }));
  return epochs ? [...reached, ...absent] : absent;
}

export function measurementsOf(
  views: readonly View[],
  { only, epochs, seeds }: MetricOptions = {},
): Measurement[] {
  const isRepeated = (label: string): boolean => views.filter((view) => view.label === label).length > 1;
  const all: Single[] = [];
  for (const [index, view] of views.entries()) {
    const label = isRepeated(view.label) ? `${view.run?.id ?? view.label} (${index + 1})` : view.label;
    const run = views.length > 1 ? label : undefined;
    for (const [name, copies] of groupBy(view.nodes, (node) => node.name)) {
      const names = unique(copies.flatMap((copy) => Object.keys(lastResult(copy)?.metrics ?? {})));
      const settingOf = ({ matrix }: ViewNode): Matrix => (seeds ? matrix : withoutRepeats(matrix));
      const repeats = groupBy(copies, (copy) => pointOf(settingOf(copy)));
      for (const copy of copies) {
        const over = REPEATS.filter((axis) => !seeds && axis in copy.matrix);
        const place = { run, matrix: settingOf(copy), drawn: copy.drawn };
        const count = repeats.get(pointOf(place.matrix))?.length ?? 1;
        for (const { metric, epoch, ...reading } of readingsOf(copy, names, epochs))
          all.push({ node: name, metric, ...place, epoch, ...reading, over, copies: count });
      }
    }
  }
  const groups = groupBy(only ? chosen(all, only) : all, (each) =>
    JSON.stringify([each.node, each.metric, each.run, pointOf(each.matrix), each.epoch]),
  );
  return [...groups.values()].map(reduced);
}
