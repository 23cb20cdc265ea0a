// Runs' metrics as one tidy list, with seeds reduced to their mean and deviation.
import { filterEntries, groupBy, mean, sampleDeviation, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import { matches } from '../common/patterns.ts';
import type { Matrix } from '../expressions/axes.ts';
import { pointOf } from './records/folders.ts';
import { lastResult, type View } from './view.ts';

export interface Measurement {
  node: string;
  metric: string;
  /** There when several runs are compared. */
  run?: string;
  /** Its place in the sweep. */
  matrix: Matrix;
  /** There when every epoch is listed. */
  epoch?: number;
  /** The mean, where there are several seeds. */
  value: number;
  /** The sample deviation, over n − 1. */
  std?: number;
  count: number;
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
  if (group.length === 1) return group[0];
  const values = group.map(({ value }) => value);
  // The mean of equal numbers may round to another one.
  const value = unique(values).length === 1 ? values[0] : mean(values);
  return { ...group[0], value, std: sampleDeviation(values, value), count: values.length };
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
    for (const node of view.nodes) {
      const matrix = filterEntries(node.matrix, (_, axis) => seeds || axis !== 'seed');
      for (const step of epochs ? node.steps : [lastResult(node)]) {
        const epoch = epochs ? step?.epoch : undefined;
        for (const [metric, value] of Object.entries(step?.metrics ?? {}))
          all.push({ node: node.name, metric, run, matrix, epoch, value, count: 1 });
      }
    }
  }
  const groups = groupBy(only ? chosen(all, only) : all, (each) =>
    JSON.stringify([each.node, each.metric, each.run, pointOf(each.matrix), each.epoch]),
  );
  return [...groups.values()].map(reduced);
}
