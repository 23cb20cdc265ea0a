// The interfaces between the code that describes a computation and the runtime that runs it.
import { type RandomKey, randomStream } from '../common/random.ts';
import type { Ranks } from '../common/ranks.ts';
import type { MaybeDeferred, NdArrays, Shape, Values } from '../tensors/arrays.ts';
import type { Tensor, Tensors } from './tf.ts';

/** All that a program may do besides computing its outputs from its inputs. */
export interface Effects {
  /** A variable's value as it was when the call began. */
  read(name: string): Tensor;
  /** Sets a variable, from the next call on. */
  write(name: string, value: Tensor): void;
  /** A fresh random tensor for each call: `value` with the given probability, and otherwise 0. */
  mask(shape: Shape, probability: number, value: number): Tensor;
  /** The sum of a float tensor over the session's ranks. It has no gradient. */
  sumOverRanks(value: Tensor): Tensor;
}

/** TensorFlow.js code that never looks at a tensor's values, so that it can be traced once and run many times. */
export type Program = (inputs: Tensors, effects: Effects) => Tensors;

/** Variables that stay inside the runtime between calls, and the programs that work on them. */
export interface Session {
  set(variables: NdArrays): void;
  /** With `inPlace` a runtime may give its own arrays, which hold until the session next runs or closes. */
  get(names: readonly string[], inPlace?: boolean): NdArrays;
  /**
   * Compiles the program for each new set of input shapes, and runs it. `random` names the call's masks.
   * The result's arrays may be overwritten by the next call of that program.
   */
  run(program: Program, inputs: NdArrays, random?: RandomKey): Promise<NdArrays>;
  close(): void;
}

export interface SessionOptions {
  /** Multiplies matrices and convolves in this format. Weights and everything else stay float32. */
  precision?: 'bfloat16';
  /**
   * Computes activations again in the backward pass, instead of keeping them. It changes no result.
   * `scale` names the input that multiplies every gradient, which tells the backward pass from the forward one.
   */
  gradientCheckpointing?: { scale: string };
  /** The processes that run each program together. */
  ranks?: Ranks;
  /** The variables that nothing writes or sets. A runtime may read their arrays in place, and so make no copy. */
  constants?: readonly string[];
}

export interface Runtime {
  /** For messages. */
  name: string;
  onGpu?: boolean;
  /** The GPU's name, where the library tells it. */
  gpu?: string;
  checkpointsGradients?: boolean;
  /** As its provider says. */
  roundsAlike?: boolean;
  /** A deferred variable is loaded once at most, and is not held besides the runtime's own copy. */
  open(variables: MaybeDeferred, options?: SessionOptions): Session;
  /** Hands the profiler the timings that the runtime still holds. */
  flushProfile?(): void;
}

export interface MaskOptions {
  /** Which of the program's masks this is, counting from 0. */
  index: number;
  probability: number;
  value: number;
}

/** The four words that a mask's generator starts from. */
export function maskSeed(key: RandomKey, index: number): number[] {
  const random = randomStream(...key, 'mask', index);
  return [0, 1, 2, 3].map(() => (random() * 2 ** 32) | 0);
}

/** An element of a mask is kept if its 16 random bits are below this. */
export const maskThreshold = (probability: number): number => Math.round(probability * 2 ** 16);

/**
 * Every runtime's masks have these values, so that all drop the same units. They are as large as the activations,
 * so the generator (sfc32) is written out here, and each of its words serves two elements.
 */
export function fillMask(values: Values, { index, probability, value }: MaskOptions, key: RandomKey): void {
  let [a, b, c, count] = maskSeed(key, index);
  const threshold = maskThreshold(probability);
  const choices = Float32Array.of(0, value);
  for (let at = 0; at < values.length; at += 2) {
    const word = (a + b + count) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + word) | 0;
    count = (count + 1) | 0;
    // The sign bit tells whether a half is below the threshold, with no branch to mispredict.
    values[at] = choices[((word & 0xffff) - threshold) >>> 31];
    if (at + 1 < values.length) values[at + 1] = choices[((word >>> 16) - threshold) >>> 31];
  }
}

/** The mask that `fillMask` gives, with a bit for each element and the first in the lowest. */
export function fillMaskBits(bytes: Uint8Array, { index, probability }: MaskOptions, key: RandomKey): void {
  let [a, b, c, count] = maskSeed(key, index);
  const threshold = maskThreshold(probability);
  for (let at = 0; at < bytes.length; at++) {
    let byte = 0;
    for (let bit = 0; bit < 8; bit += 2) {
      const word = (a + b + count) | 0;
      a = b ^ (b >>> 9);
      b = (c + (c << 3)) | 0;
      c = (((c << 21) | (c >>> 11)) + word) | 0;
      count = (count + 1) | 0;
      byte |= (((word & 0xffff) - threshold) >>> 31) << bit;
      byte |= (((word >>> 16) - threshold) >>> 31) << (bit + 1);
    }
    bytes[at] = byte;
  }
}
