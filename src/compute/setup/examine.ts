// Loads a runtime into this process, and has it compute something.
import { requireOwn } from '../../common/package.ts';
import { floats } from '../../tensors/arrays.ts';
import type { Runtime } from '../program.ts';
import { nativeLibrary, nativePackage } from '../runtimes/onnx/library.ts';
import { onnxRuntime } from '../runtimes/onnx/runtime.ts';
import { configure } from '../runtimes/tensorflow/binding.ts';
import { tensorflowRuntime } from '../runtimes/tensorflow/runtime.ts';
import { tf } from '../tf.ts';

export interface Finding {
  version?: string;
  device?: 'cpu' | 'gpu';
  problem?: string;
}

async function multiply(runtime: Runtime): Promise<void> {
  const session = runtime.open({ weight: floats([2, 1], [3, 4]) });
  const { y } = await session.run(({ x }, { read }) => ({ y: tf.matMul(x, read('weight')) }), {
    x: floats([1, 2], [1, 2]),
  });
  if (y.values[0] !== 11) throw new Error(`it computed ${y.values[0]} for 1 × 3 + 2 × 4`);
}

/** `binding` is the native module of the tensorflow runtime. */
export async function examine(runtime: string, binding: string): Promise<Finding> {
  if (runtime === 'onnx') {
    await multiply(onnxRuntime(nativeLibrary(1)));
    return { version: nativePackage().env.versions.node, device: 'cpu' };
  }
  configure(1);
  const loaded = requireOwn(binding);
  await multiply(tensorflowRuntime(loaded));
  return { version: loaded.TF_Version, device: loaded.isUsingGpuDevice() ? 'gpu' : 'cpu' };
}
