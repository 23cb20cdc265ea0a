// Runs' metrics as one tidy list, with seeds reduced to their mean and deviation.
import { filterEntries, mean, sum, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import type { Matrix } from '../expressions/axes.ts';
import { pointOf } from './records/folders.ts';
import { groupBy, lastResult, type View } from './view.ts';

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

export interface Choices {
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
    const test = new RegExp(`^${pattern.replaceAll(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`, 's');
    const matches = all.filter((each) => test.test(each.node) || test.test(nameOf(each)));
    if (matches.length > 0) return matches;
    throw new UserError(
      `--only ${pattern} matches no metric. ${suggestion(pattern, unique(all.map(nameOf)))}`,
    );
  });
  return unique(picked);
}

function reduced(group: readonly Measurement[]): Measurement {
  if (group.length === 1) return group[0];
  const values = group.map(({ value }) => value);
  // The mean of equal numbers may round to another one.
  const value = unique(values).length === 1 ? values[0] : mean(values);
  const std = Math.sqrt(sum(values.map((each) => (each - value) ** 2)) / (values.length - 1));
  return { ...group[0], value, std, count: values.length };
}

export function measurementsOf(views: readonly View[], { only, epochs, seeds }: Choices = {}): Measurement[] {
  const isRepeated = (label: string): boolean => views.filter((view) => view.label === label).length > 1;
  const all = views.flatMap(({ nodes, label, run: kept }, index) => {
    const run = isRepeated(label) ? `${kept?.id ?? label} (${index + 1})` : label;
    return nodes.flatMap((node) => {
      const matrix = filterEntries(node.matrix, (_, axis) => seeds || axis !== 'seed');
      return (epochs ? node.steps : [lastResult(node)]).flatMap((step) =>
        Object.entries(step?.metrics ?? {}).map(
          ([metric, value]): Measurement => ({
            ...{ node: node.name, metric, run: views.length > 1 ? run : undefined, matrix },
            ...{ epoch: epochs ? step?.epoch : undefined, value, count: 1 },
          }),
        ),
      );
    });
  });
  const groups = groupBy(only ? chosen(all, only) : all, (each) =>
    JSON.stringify([each.node, each.metric, each.run, pointOf(each.matrix), each.epoch]),
  );
  return [...groups.values()].map(reduced);
}
