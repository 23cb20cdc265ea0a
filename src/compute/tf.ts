import type * as TensorFlow from '@tensorflow/tfjs';
import { requireOwn } from '../common/package.ts';

import { overrideGradients } from './trace/gradient-overrides.ts';
import { checkNoDraw } from './trace/refusals.ts';

export type Tensor = TensorFlow.Tensor;
export type Tensors = Record<string, Tensor>;

let loaded: typeof TensorFlow | undefined;
let uses = 0;

/** Whether `action` needs TensorFlow.js, even if that is loaded already. */
export function usesTf(action: () => void): boolean {
  const before = uses;
  action();
  return uses > before;
}

function load(): typeof TensorFlow {
  // Plugins switch source maps on. This library's are slow to read, and would hide which frames are its own.
  const { sourceMapsEnabled } = process;
  process.setSourceMapsEnabled(false);
  const library: typeof TensorFlow = requireOwn('@tensorflow/tfjs');
  process.setSourceMapsEnabled(sourceMapsEnabled);
  // Silences the advice to install tfjs-node. `enableProdMode` would also drop the shape checks' warnings.
  library.env().set('IS_NODE', false);
  library.setBackend('cpu');
  overrideGradients(library);
  return library;
}

/**
 * TensorFlow.js, loaded when it is first used. That lets a component keep its schema and its
 * mathematics in one file, while reading a pipeline loads no tensor library.
 */
export const tf: typeof TensorFlow = new Proxy({} as typeof TensorFlow, {
  get(_, name: keyof typeof TensorFlow) {
    checkNoDraw(name);
    uses++;
    loaded ??= load();
    return loaded[name];
  },
});
