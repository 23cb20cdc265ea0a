import { describe } from 'vitest';
import { loadRuntime, providerOf } from '../../src/compute/runtimes/index.ts';
import { nativeLibrary, wasmLibrary } from '../../src/compute/runtimes/onnx/library.ts';
import { onnxRuntime } from '../../src/compute/runtimes/onnx/runtime.ts';

export const HAS_TENSORFLOW = providerOf('tensorflow').isAvailable();

/** `npm run test:webgpu` sets it. */
export const TESTS_WEBGPU = !!process.env.PIPE_TEST_WEBGPU;

export const RUNTIMES = [
  'onnx',
  'reference',
  ...(HAS_TENSORFLOW ? ['tensorflow'] : []),
  ...(TESTS_WEBGPU ? ['webgpu'] : []),
];

export const runtimeNamed = (name) => loadRuntime(name, 1, console.error);
const COMPILED = {
  onnx: () => onnxRuntime(nativeLibrary(2)),
  'onnx as WebAssembly': () => onnxRuntime(wasmLibrary(1)),
  tensorflow: () => runtimeNamed('tensorflow'),
  ...(TESTS_WEBGPU && { webgpu: () => runtimeNamed('webgpu') }),
};

/** Declares the same tests for each compiled runtime. They get a function that loads it. */
export function onEachCompiledRuntime(declare) {
  for (const [name, load] of Object.entries(COMPILED)) {
    let loaded;
    const skip = name === 'tensorflow' && !HAS_TENSORFLOW;
    describe.skipIf(skip)(`on ${name}`, () => declare(async () => (loaded ??= load())));
  }
}
