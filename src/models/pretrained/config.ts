// Options that the config.json files of many families have.
import * as z from 'zod';
import { positive, shareBelowOne } from '../../common/schema.ts';
import { tf } from '../../compute/tf.ts';
import type { Module } from '../blueprint.ts';
import { ACTIVATIONS, withKernel } from '../layers/modules.ts';

const geluByTanh: Module = (x, pass) => {
  const scale = Math.sqrt(2 / Math.PI);
  const inner = tf.mul(x, tf.add(tf.mul(tf.square(x), 0.044715 * scale), scale));
  return withKernel(pass, 'GeluByTanh', [x], tf.mul(tf.mul(x, 0.5), tf.add(tf.tanh(inner), 1)));
};

const silu: Module = (x) => tf.mul(x, tf.sigmoid(x));

/** By their names in transformers. */
export const HIDDEN_ACTIVATIONS = {
  relu: ACTIVATIONS.relu,
  gelu: ACTIVATIONS.gelu,
  gelu_new: geluByTanh,
  gelu_pytorch_tanh: geluByTanh,
  silu,
  swish: silu,
};

export type ActivationName = keyof typeof HIDDEN_ACTIVATIONS;

export function activationOption(fallback: ActivationName) {
  const names = Object.keys(HIDDEN_ACTIVATIONS) as [ActivationName];
  return z.enum(names).default(fallback).describe('The feed-forward layers use this function.');
}

export function dropoutOption(fallback: number, of: string) {
  return shareBelowOne.default(fallback).describe(`This share of ${of} is dropped.`);
}

export function epsOption(fallback: number) {
  return positive.default(fallback).describe('Norms add this to the variance.');
}

export function tiedOption(fallback: boolean) {
  return z.boolean().default(fallback).describe('The token table is the output layer too.');
}

export const initializerRange = positive
  .default(0.02)
  .describe('Fresh weights are drawn with this standard deviation.');

/** For a setting that changes what transformers computes, and of which pipe has just one value. */
export function only<const Value extends string | number | boolean | null>(value: Value) {
  return z
    .literal(value)
    .default(value as never)
    .describe('No other value is supported.');
}
