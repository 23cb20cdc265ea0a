// There is no global generator. Each stream is named by (seed, purpose, position),
// so a draw never depends on what was drawn before it, in this process or another.
import { createHash } from 'node:crypto';
import { range } from './collections.ts';

export type RandomKey = readonly (string | number)[];

/** Gives the next number of its stream, uniform in [0, 1). */
export type Random = () => number;

/** The sfc32 generator, started from a hash of the key. */
export function randomStream(...key: RandomKey): Random {
  const hash = createHash('sha256').update(JSON.stringify(key)).digest();
  const state = Int32Array.from([0, 4, 8, 12], (offset) => hash.readInt32LE(offset));
  return () => {
    const word = (state[0] + state[1] + state[3]) | 0;
    state[0] = state[1] ^ (state[1] >>> 9);
    state[1] = state[2] + (state[2] << 3);
    state[2] = ((state[2] << 21) | (state[2] >>> 11)) + word;
    state[3] += 1;
    return (word >>> 0) / 2 ** 32;
  };
}

export function uniform(random: Random, low: number, high: number): number {
  return low + (high - low) * random();
}

/** A whole number from 0 up to, but not including, `limit`. */
export function below(random: Random, limit: number): number {
  return Math.floor(random() * limit);
}

export function normal(random: Random): number {
  return Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
}

/** Marsaglia and Tsang's method. */
function gamma(random: Random, shape: number): number {
  if (shape < 1) return gamma(random, shape + 1) * (1 - random()) ** (1 / shape);
  const d = shape - 1 / 3;
  for (;;) {
    const x = normal(random);
    const v = (1 + x / Math.sqrt(9 * d)) ** 3;
    if (v > 0 && Math.log(1 - random()) < (x * x) / 2 + d - d * v + d * Math.log(v)) return d * v;
  }
}

export function symmetricBeta(random: Random, alpha: number): number {
  const [a, b] = [gamma(random, alpha), gamma(random, alpha)];
  // Both draws underflow for a tiny alpha, where the distribution is a coin toss between 0 and 1.
  return a + b > 0 ? a / (a + b) : Math.round(random());
}

export function shuffled<T>(random: Random, values: readonly T[]): T[] {
  const result = [...values];
  for (let last = result.length - 1; last > 0; last--) {
    const other = below(random, last + 1);
    const moved = result[last];
    result[last] = result[other];
    result[other] = moved;
  }
  return result;
}

export function permutation(random: Random, length: number): number[] {
  return shuffled(random, range(length));
}
