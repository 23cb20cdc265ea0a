// Runs' metrics as one tidy list, with seeds and folds reduced to their mean and deviation.
import { filterEntries, groupBy, mean, sampleDeviation, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import { matches } from '../common/patterns.ts';
import { hasEnded } from '../engine/node-type.ts';
import { type Ending, type Matrix, REPEATS } from '../expressions/axes.ts';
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

function chosen(all: readonly Measurement[], patterns: readonly string[]): Measurement[] {
  const picked = patterns.flatMap((pattern) => {
    const found = all.filter((each) => matches(pattern, each.node) || matches(pattern, nameOf(each)));
    if (found.length > 0) return found;
    const advice = suggestion(pattern, unique(all.map(nameOf)));
    throw new UserError(`--only ${pattern} matches no metric. ${advice}`);
  });
  return unique(picked);
}

function reduced(group: readonly Measurement[]): Measurement {
  const tally = (ending: Ending): number | undefined =>
    group.filter((each) => each[ending]).length || undefined;
  const { stoppedAfter } = group.find(({ stopped }) => stopped) ?? {};
  const endings = { diverged: tally('diverged'), stopped: tally('stopped'), stoppedAfter };
  const measured = group.filter(({ count }) => count > 0);
  const finished = measured.filter(({ stopped }) => !stopped);
  const taken = finished.length > 0 ? finished : measured;
  if (taken.length < 2) return { ...(taken[0] ?? group[0]), over: undefined, ...endings };
  const values = taken.map(({ value }) => value);
  // The mean of equal numbers may round to another one.
  const value = unique(values).length === 1 ? values[0] : mean(values);
  return { ...group[0], value, std: sampleDeviation(values, value), count: values.length, ...endings };
}

type Reading = Pick<Measurement, 'metric' | 'value' | 'count' | 'epoch' | Ending | 'stoppedAfter'>;

/** `names` are the metrics that the node's other copies report, for which a copy that diverged is listed too. */
function readingsOf(node: ViewNode, names: readonly string[], epochs?: boolean): Reading[] {
  const valuesOf = (step?: ViewStep): Reading[] =>
    Object.entries(step?.metrics ?? {}).map(([metric, value]) => ({
      metric,
      value,
      count: 1,
      epoch: epochs ? step?.epoch : undefined,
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
  const all: Measurement[] = [];
  for (const [index, view] of views.entries()) {
    const label = isRepeated(view.label) ? `${view.run?.id ?? view.label} (${index + 1})` : view.label;
    const run = views.length > 1 ? label : undefined;
    for (const [name, copies] of groupBy(view.nodes, (node) => node.name)) {
      const names = unique(copies.flatMap((copy) => Object.keys(lastResult(copy)?.metrics ?? {})));
      for (const copy of copies) {
        const over = REPEATS.filter((axis) => !seeds && axis in copy.matrix);
        const matrix = filterEntries(copy.matrix, (_, axis) => !over.includes(axis));
        for (const { metric, epoch, ...reading } of readingsOf(copy, names, epochs))
          all.push({ node: name, metric, run, matrix, drawn: copy.drawn, epoch, ...reading, over });
      }
    }
  }
  const groups = groupBy(only ? chosen(all, only) : all, (each) =>
    JSON.stringify([each.node, each.metric, each.run, pointOf(each.matrix), each.epoch]),
  );
  return [...groups.values()].map(reduced);
}
