// A stage's data as one endless sequence of batches, in which any position can be reached directly.
import { range, sum } from '../../common/collections.ts';
import type { Split } from '../splits/split.ts';
import { type Batching, batchesOfPass } from './index.ts';

export interface Draw {
  /** Which of the stage's data sets it comes from. */
  source: number;
  samples: number[];
}

/**
 * Takes turns by weight, with no chance involved: each batch comes from the source that is furthest behind its share.
 * Yields the source of each position from `from` on, and how many batches it gave before.
 */
export function* interleave(
  weights: readonly number[],
  from: number,
): Generator<[source: number, taken: number], never> {
  if (weights.length === 1) for (let taken = from; ; taken++) yield [0, taken];
  const total = sum(weights);
  const taken = weights.map(() => 0);
  for (let position = 0; ; position++) {
    const deficit = (source: number): number => weights[source] * (position + 1) - taken[source] * total;
    // Among the sources that are behind their share, the one whose next batch is due first is chosen.
    const due = (source: number): number =>
      deficit(source) > 0 ? (taken[source] + 1) / weights[source] : Number.POSITIVE_INFINITY;
    const source = range(weights.length).reduce((best, each) => (due(each) < due(best) ? each : best));
    if (position >= from) yield [source, taken[source]];
    taken[source]++;
  }
}

export interface StreamSource {
  split: Split;
  batching: Batching;
  weight: number;
}

export function* batchStream(
  sources: readonly StreamSource[],
  seed: number,
  from: number,
): Generator<Draw, never> {
  const load = (source: number, pass: number): { pass: number; batches: number[][] } => ({
    pass,
    batches: batchesOfPass(sources[source].split, sources[source].batching, [seed, 'order', source], pass),
  });
  const current = sources.map((_, source) => load(source, 0));
  const order = interleave(
    sources.map(({ weight }) => weight),
    from,
  );
  for (;;) {
    const [source, taken] = order.next().value;
    const perPass = current[source].batches.length;
    const pass = Math.floor(taken / perPass);
    if (current[source].pass !== pass) current[source] = load(source, pass);
    yield { source, samples: current[source].batches[taken % perPass] };
  }
}
