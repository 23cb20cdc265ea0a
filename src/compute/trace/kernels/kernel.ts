// What the tables of kernels share.

import { range } from '../../../common/collections.ts';
import type { DType, Shape } from '../../../tensors/arrays.ts';
import type { Operation } from '../../ir/graph.ts';
import type { Pair } from '../../ir/ops.ts';
import { type Tensor, type Tensors, tf } from '../../tf.ts';

export type Shape4 = [number, number, number, number];

/** The attributes that TensorFlow.js passes to its kernels. Each kernel gets only its own. */
export interface KernelAttributes {
  activation?: string;
  alignCorners: boolean;
  alpha: number;
  axis: number;
  batchDims: number;
  begin: number | number[];
  blockShape: number[];
  clipValueMax: number;
  clipValueMin: number;
  constantValue: number;
  crops: Pair[];
  dataFormat?: string;
  depth: number;
  dilations?: number | Pair;
  dim: number;
  dimRoundingMode?: 'floor' | 'round' | 'ceil';
  dims: number | number[];
  dtype: DType;
  exclusive: boolean;
  filterShape: Shape4;
  filterSize: number | Pair;
  halfPixelCenters: boolean;
  inputShape: Shape4;
  keepDims: boolean;
  leakyreluAlpha?: number;
  num: number;
  numOrSizeSplits: number | number[];
  numSegments: number;
  offValue: number;
  onValue: number;
  pad: 'same' | 'valid' | number;
  paddings: Pair[];
  perm: number[];
  reductionIndices: number;
  reps: number[];
  reverse: boolean;
  shape: number[];
  size: number | number[];
  start: number;
  step: number;
  stop: number;
  strides: number | Pair;
  transposeA: boolean;
  transposeB: boolean;
  value: number;
  varianceEpsilon?: number;
}

/** A kernel, as operations of the graph. */
export type Kernel = (
  inputs: Record<string, Operation>,
  attributes: KernelAttributes,
) => Operation | Operation[];

/** A kernel, as other TensorFlow.js operations. No runtime needs to know it. */
export type Composite = (inputs: Tensors, attributes: KernelAttributes) => Tensor;

export function axesOf(axis: number | number[] | undefined, shape: Shape): number[] {
  return tf.util.parseAxisParam(axis ?? range(shape.length), [...shape]).sort((a, b) => a - b);
}
