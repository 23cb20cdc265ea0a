// An epoch's curve: the loss, the gradient's norm and the objective's metrics of each update.
import { range, sum, unique } from '../common/collections.ts';
import { floats, type NdArrays } from '../tensors/arrays.ts';
import type { Total, UpdateResult } from './trainer.ts';

/** One update or, in a very long epoch, `updates` of them: their sums and sizes, and their mean norm. */
export interface CurveEntry extends UpdateResult {
  updates?: number;
}

export function updatesIn(curve: readonly CurveEntry[]): number {
  if (curve.length === 0) return 0;
  return (curve.length - 1) * (curve[0].updates ?? 1) + (curve[curve.length - 1].updates ?? 1);
}

const NOTHING: Total = { sum: 0, size: 0 };

function metricNames(curve: readonly CurveEntry[]): string[] {
  return unique(curve.flatMap(({ metrics }) => (metrics ? Object.keys(metrics) : []))).sort();
}

/** Rounded as a saved curve will be, so that a resumed epoch reports the same means. */
export function record(curve: CurveEntry[], result: UpdateResult, stride: number): void {
  const isOpen = updatesIn(curve) % stride > 0;
  const before: CurveEntry = (isOpen && curve.pop()) || { loss: 0, size: 0, norm: 0 };
  const { updates = 0 } = before;
  const entry: CurveEntry = {
    loss: Math.fround(before.loss + result.loss),
    size: Math.fround(before.size + result.size),
    norm: Math.fround((before.norm * updates + result.norm) / (updates + 1)),
  };
  if (stride > 1) entry.updates = updates + 1;
  for (const name of before.metrics || result.metrics ? metricNames([before, result]) : []) {
    const [a, b] = [before, result].map(({ metrics }) => metrics?.[name] ?? NOTHING);
    entry.metrics ??= {};
    entry.metrics[name] = { sum: Math.fround(a.sum + b.sum), size: Math.fround(a.size + b.size) };
  }
  curve.push(entry);
}

export function meanLoss(curve: readonly UpdateResult[]): number {
  return sum(curve.map(({ loss }) => loss)) / sum(curve.map(({ size }) => size));
}

/** NaN for a metric that no update gave. */
export function meanMetric(curve: readonly UpdateResult[], name: string): number {
  const totals = curve.map(({ metrics }) => metrics?.[name] ?? NOTHING);
  return sum(totals.map((total) => total.sum)) / sum(totals.map(({ size }) => size));
}

/** A metric has the columns `NAME.sum` and `NAME.size`. */
export function curveToArrays(curve: readonly CurveEntry[]): NdArrays {
  const column = (read: (entry: CurveEntry) => number) => floats([curve.length], curve.map(read));
  const arrays: NdArrays = {};
  for (const field of ['loss', 'size', 'norm'] as const) arrays[field] = column((entry) => entry[field]);
  if (curve[0]?.updates) arrays.updates = column(({ updates = 1 }) => updates);
  for (const name of metricNames(curve))
    for (const field of ['sum', 'size'] as const)
      arrays[`${name}.${field}`] = column(({ metrics }) => (metrics?.[name] ?? NOTHING)[field]);
  return arrays;
}

export function curveFromArrays({ loss, size, norm, updates, ...others }: NdArrays): CurveEntry[] {
  const names = Object.keys(others).flatMap((column) => /^(.*)\.sum$/.exec(column)?.[1] ?? []);
  const totalAt = (name: string, index: number): [string, Total] => [
    name,
    { sum: others[`${name}.sum`].values[index], size: others[`${name}.size`].values[index] },
  ];
  return range(loss.shape[0]).map((index) => ({
    loss: loss.values[index],
    size: size.values[index],
    norm: norm.values[index],
    ...(updates && { updates: updates.values[index] }),
    ...(names.length > 0 && { metrics: Object.fromEntries(names.map((name) => totalAt(name, index))) }),
  }));
}
