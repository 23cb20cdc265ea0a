// A compiled program cannot draw. So a turn is first traced to learn which draws it asks for, and then gets them as inputs.
import { sameValue } from '../../common/identity.ts';
import { below, normal, type Random, type RandomKey, randomStream } from '../../common/random.ts';
import type { Tensor } from '../../compute/tf.ts';
import { untraceable } from '../../compute/trace/refusals.ts';
import { type NdArray, type NdArrays, type Shape, zeros } from '../../tensors/arrays.ts';
import type { Draws } from './objective.ts';

export interface Draw {
  name: string;
  kind: keyof Draws;
  shape: Shape;
  limit?: number;
}

export const drawInput = (name: string): string => `draw ${name}`;

const isCount = (value: unknown): boolean => Number.isInteger(value) && (value as number) > 0;

function problemWith({ name, kind, shape, limit }: Draw, earlier?: Draw): string | undefined {
  if (typeof name !== 'string' || !Array.isArray(shape) || !shape.every(isCount))
    return `A draw needs a name and a shape of whole numbers, such as random.${kind}('noise', [32, 8]).`;
  if (kind === 'integers' && !isCount(limit))
    return 'random.integers needs a limit that is a whole number above 0.';
  if (earlier && !sameValue(earlier, { name, kind, shape, limit }))
    return `There are two different draws called "${name}". Give each its own name.`;
  return undefined;
}

export function drawsFrom(tensorFor: (draw: Draw) => Tensor): Draws {
  const asked = new Map<string, Draw>();
  const drawer =
    (kind: Draw['kind']) =>
    (name: string, shape: Shape, limit?: number): Tensor => {
      const draw = { name, kind, shape, limit };
      const problem = problemWith(draw, asked.get(name));
      if (problem) throw untraceable(problem);
      asked.set(name, draw);
      return tensorFor(draw);
    };
  return { normal: drawer('normal'), uniform: drawer('uniform'), integers: drawer('integers') };
}

const DISTRIBUTIONS: Record<Draw['kind'], (random: Random, limit: number) => number> = {
  normal,
  // With all 32 bits, a float32 could round up to 1.
  uniform: (random) => below(random, 2 ** 24) / 2 ** 24,
  integers: below,
};

export function drawn({ name, kind, shape, limit = 0 }: Draw, key: RandomKey): NdArray {
  const array = zeros(shape, kind === 'integers' ? 'int32' : 'float32');
  const [random, next] = [randomStream(...key, 'draw', name), DISTRIBUTIONS[kind]];
  for (let at = 0; at < array.values.length; at++) array.values[at] = next(random, limit);
  return array;
}

export function drawInputs(draws: readonly Draw[], key: RandomKey): NdArrays {
  return Object.fromEntries(draws.map((draw) => [drawInput(draw.name), drawn(draw, key)]));
}
