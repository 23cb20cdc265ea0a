// An order of samples in which the classes take turns.
import { chunks, range } from '../../common/collections.ts';
import { type RandomKey, randomStream, shuffled } from '../../common/random.ts';
import { byLabel } from '../splits/holdout.ts';

/**
 * The samples of pass number `pass`, which are as many as the split has. Each class goes through all of its samples
 * before it repeats one, and goes on in the next pass where it stopped. Without a `key`, nothing is shuffled.
 */
export function balancedOrder(labels: ArrayLike<number>, pass: number, key?: RandomKey): number[] {
  const classes = byLabel(range(labels.length), labels);
  const current = classes.map((samples) => ({ cycle: -1, samples }));
  const order = range(labels.length).map((index) => {
    const place = pass * labels.length + index;
    const [own, taken] = [place % classes.length, Math.floor(place / classes.length)];
    const cycle = Math.floor(taken / classes[own].length);
    if (key && current[own].cycle !== cycle)
      current[own] = { cycle, samples: shuffled(randomStream(...key, 'class', own, cycle), classes[own]) };
    return current[own].samples[taken % classes[own].length];
  });
  if (!key) return order;
  // With more classes than a batch holds, the same ones would otherwise always meet.
  const random = randomStream(...key, 'turns', pass);
  return chunks(order, classes.length).flatMap((turn) => shuffled(random, turn));
}
