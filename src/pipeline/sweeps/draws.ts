// Random search: an axis whose value is drawn anew for each trial.
import * as z from 'zod';
import { LIMITS } from '../../common/limits.ts';
import { below, type Random, randomStream, uniform } from '../../common/random.ts';
import { count, countFromZero, positive } from '../../common/schema.ts';
import { child, givenEntries, type Tree } from '../yaml/tree.ts';

export const searchSchema = z.strictObject({
  trials: count.max(LIMITS.nodeCopies).describe('How many times the random axes are drawn.'),
  seed: countFromZero.default(1).describe('Seeds the draws. The top-level `seed` does not.'),
});

export type Search = z.output<typeof searchSchema>;

const bounds = (bound: z.ZodType<number>) =>
  z
    .array(bound)
    .refine(({ length }) => length === 2, 'takes two numbers: [low, high].')
    .refine(([low, high]) => !(low >= high), 'needs its lower bound first, and a higher one after it.')
    .optional();

export const distributionSchema = z
  .strictObject({
    uniform: bounds(z.number()),
    logUniform: bounds(positive),
    integer: bounds(z.int()),
    choice: z.array(z.unknown()).min(1).optional(),
  })
  .refine((given) => Object.keys(given).length === 1, 'An axis takes one distribution.');

export type Distribution = z.output<typeof distributionSchema>;

/** A map of cases holds maps, and a distribution a list. */
export function isDistribution(tree: Tree): boolean {
  return tree.kind === 'map' && givenEntries(tree).some(([, { value }]) => value.kind === 'list');
}

/** To about a thousandth of `width`. That is easier to read, and the same on every machine. */
function rounded(value: number, width: number, [low, high]: readonly number[]): number {
  const decimals = 3 - Math.round(Math.log10(width));
  const short = Number(`${Math.round(value * 10 ** decimals)}e${-decimals}`);
  return Math.min(high, Math.max(low, short));
}

function drawNumber({ uniform: plain, logUniform, integer = [] }: Distribution, random: Random): number {
  if (plain) return rounded(uniform(random, plain[0], plain[1]), plain[1] - plain[0], plain);
  if (!logUniform) return integer[0] + below(random, integer[1] - integer[0] + 1);
  const [low, high] = logUniform.map(Math.log);
  const value = Math.exp(uniform(random, low, high));
  return rounded(value, value * Math.min(3, high - low), logUniform);
}

/** A draw depends only on the seed, the trial, and the axis with its distribution. More trials or axes change none. */
export function draw(
  axis: string,
  distribution: Distribution,
  written: Tree,
  seed: number,
  trial: number,
): Tree {
  const random = randomStream(seed, 'search', axis, JSON.stringify(distribution), trial);
  const { choice } = distribution;
  if (choice) return child(child(written, 'choice'), below(random, choice.length)) as Tree;
  const value = drawNumber(distribution, random);
  return { kind: 'scalar', span: written.span, value, text: String(value) };
}
