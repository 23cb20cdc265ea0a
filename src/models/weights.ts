// Initialises, counts and selects a model's weights.
import { mapValues, sum } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { bytesText, counted, grouped } from '../common/format.ts';
import { matching } from '../common/patterns.ts';
import { randomStream } from '../common/random.ts';
import {
  deferred,
  ints,
  loaded,
  type MaybeDeferred,
  type NdArray,
  type Spec,
  sizeOf,
  zeros,
} from '../tensors/arrays.ts';
import { parametersIn, type WeightSpec } from './blueprint.ts';

/** Each weight has a random stream of its own, so that adding a layer does not change the others' initial values. */
export function freshWeight({ name, shape, dtype, initialiser }: WeightSpec, seed: number): NdArray {
  const weight = zeros(shape, dtype);
  const random = randomStream(seed, 'weight', name);
  for (let at = 0; at < weight.values.length; at++) weight.values[at] = initialiser(random);
  return weight;
}

/** A quantized weight counts as many parameters as it had before. */
export function parameterCount(weights: readonly WeightSpec[]): number {
  return sum(weights.map(parametersIn));
}

/** The runtimes and TensorFlow.js count a tensor's elements in 32 bits. */
const MOST_ELEMENTS = 2 ** 31 - 1;

export function checkSize(weights: readonly WeightSpec[]): void {
  const large = weights.find(({ shape }) => sizeOf(shape) > MOST_ELEMENTS);
  if (!large) return;
  const size = sizeOf(large.shape);
  throw new UserError(
    `${large.name} has ${counted(size, 'number')}, which take ${bytesText(4 * size)} in float32. ` +
      `The limit for one tensor is ${grouped(MOST_ELEMENTS)} numbers. Make the model smaller.`,
  );
}

export function trainableShare(weights: readonly WeightSpec[], trainable: Record<string, number>): number {
  return parameterCount(weights.filter(({ name }) => name in trainable)) / parameterCount(weights);
}

/** The count as it goes into a key. It is undefined for a model with no quantized or fixed weights, whose old keys hold. */
export function countForKey(weights: readonly WeightSpec[]): number | undefined {
  return weights.some(({ parameters }) => parameters !== undefined) ? parameterCount(weights) : undefined;
}

/** Stored weights as a session takes them. The runtimes have no uint8, so bytes become int32. */
export function asVariables(weights: MaybeDeferred): MaybeDeferred {
  return mapValues(weights, (weight) => {
    if (weight.dtype !== 'uint8') return weight;
    return deferred({ ...weight, dtype: 'int32' }, () => ints(weight.shape, loaded(weight).values));
  });
}

/** The shapes and types of those variables, by name. */
export function variableSpecs(weights: readonly WeightSpec[]): Record<string, Spec> {
  const specOf = ({ shape, dtype }: WeightSpec): Spec => ({
    shape,
    dtype: dtype === 'uint8' ? 'int32' : dtype,
  });
  return Object.fromEntries(weights.map((weight) => [weight.name, specOf(weight)]));
}

/** Throws a UserError for a pattern that matches none of the weights. */
export function matchingSpecs(patterns: readonly string[], weights: readonly WeightSpec[]): WeightSpec[] {
  const names = weights.map(({ name }) => name);
  const matched = new Set(matching(patterns, names));
  return weights.filter(({ name }) => matched.has(name));
}
