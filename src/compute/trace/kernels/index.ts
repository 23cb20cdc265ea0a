// The TensorFlow.js kernels that can be traced.
import { algebraComposites, algebraKernels } from './algebra.ts';
import { imageComposites } from './images.ts';
import type { Composite, Kernel } from './kernel.ts';
import { layoutComposites, layoutKernels } from './layout.ts';
import { pointwiseComposites, pointwiseKernels } from './pointwise.ts';
import { windowKernels } from './windows.ts';

export const KERNELS: Readonly<Record<string, Kernel>> = {
  ...pointwiseKernels,
  ...layoutKernels,
  ...algebraKernels,
  ...windowKernels,
};

export const COMPOSITES: Readonly<Record<string, Composite>> = {
  ...pointwiseComposites,
  ...layoutComposites,
  ...algebraComposites,
  ...imageComposites,
};
