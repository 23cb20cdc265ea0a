// What the trackers are given. Each point of a sweep is a run of its own there, with parameters and scalars.

import { groupBy } from '../../common/collections.ts';
import type { Store } from '../../engine/store/store.ts';
import { labelOf } from '../../expressions/axes.ts';
import { bytesIfKept, curveOf, type Picture } from '../outputs.ts';
import { pointOf } from '../records/folders.ts';
import type { NodeResult, StepResult } from '../records/results.ts';
import { plainOptions } from '../view.ts';

const MOST_PIXELS = 4096 * 4096;
/** A PNG's width and height end at this byte. */
const PNG_HEADER = 24;

export type Parameters = Record<string, string | number | boolean>;

export interface Scalar {
  /** The node's name, and then the metric's. */
  path: string[];
  value: number;
  step: number;
}

/** Gives a point's axes, and the options of its nodes and of all their upstream nodes. */
export function parameterFinder(nodes: readonly NodeResult[]): (point: string) => Parameters {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const byPoint = groupBy(nodes, ({ matrix }) => pointOf(matrix));
  return (point) => {
    const own = byPoint.get(point) ?? [];
    const reached = new Set(own);
    for (const { upstream } of reached) for (const id of upstream) reached.add(byId.get(id) as NodeResult);
    const entries = Object.entries(own[0]?.matrix ?? {});
    const copies = groupBy([...reached], ({ name }) => name);
    for (const [name, [node, ...others]] of copies) {
      // A node that gathers a sweep has many copies upstream, whose options have no single value.
      if (others.length > 0) continue;
      for (const [path, value] of plainOptions(node)) entries.push([`${name}.${path}`, value]);
    }
    const simple = entries.map(([name, value]) => [name, typeof value === 'object' ? labelOf(value) : value]);
    return Object.fromEntries(simple);
  };
}

/** A metric's `step` is its epoch. The values under `update` have the number of updates as theirs. */
export function scalarsOf(store: Store, node: string, result: StepResult): Scalar[] {
  const step = result.epoch ?? 0;
  const scalars = Object.entries(result.metrics).map(([name, value]) => ({
    path: [node, name],
    value,
    step,
  }));
  for (const point of curveOf(store, result))
    for (const name of ['loss', 'lr', 'gradNorm'] as const)
      scalars.push({ path: [node, 'update', name], value: point[name], step: point.update });
  return scalars;
}

/** TensorBoard and W&B show no SVG, so that is drawn first. A picture that cannot be read is left out. */
export async function pngOf(store: Store, { kind, digest }: Picture): Promise<Buffer | undefined> {
  try {
    let png = bytesIfKept(store, digest);
    if (png && kind === 'svg') {
      const { default: sharp } = await import('sharp');
      png = await sharp(png, { limitInputPixels: MOST_PIXELS })
        .flatten({ background: 'white' })
        .png()
        .toBuffer();
    }
    return png && png.length >= PNG_HEADER && png.toString('latin1', 1, 4) === 'PNG' ? png : undefined;
  } catch {
    return undefined;
  }
}

/** Gives a filter that lets each step's result pass once. It notes them in `seen`. */
export function unseenFilter(seen = new Set<string>()): (steps: readonly StepResult[]) => StepResult[] {
  return (steps) =>
    steps.filter(({ id, key, made }) => {
      const mark = `${id} ${key} ${made?.finishedAt}`;
      return made && !seen.has(mark) && seen.add(mark);
    });
}
