import { describe } from 'vitest';
import { lanesOfProcessor } from '../../src/compute/runtimes/avx/processor.ts';
import { defaultRuntime, loadRuntime, providerOf } from '../../src/compute/runtimes/index.ts';

const LANES = lanesOfProcessor();
const avxWith = async (lanes) =>
  (await import('../../src/compute/runtimes/avx/runtime.ts')).avxRuntime({ lanes, threads: 2 });

export const HAS_TENSORFLOW = providerOf('tensorflow').isAvailable();

/** `npm run test:webgpu` sets it. */
export const TESTS_WEBGPU = !!process.env.PIPE_TEST_WEBGPU;

export const DEFAULT_RUNTIME = defaultRuntime();

export const RUNTIMES = [
  ...(LANES ? ['avx'] : []),
  'onnx',
  'reference',
  ...(HAS_TENSORFLOW ? ['tensorflow'] : []),
  ...(TESTS_WEBGPU ? ['webgpu'] : []),
];

export const runtimeNamed = (name) => loadRuntime(name, 1, console.error);
async function onnxWith(build, threads) {
  const libraries = await import('../../src/compute/runtimes/onnx/library.ts');
  return (await import('../../src/compute/runtimes/onnx/runtime.ts')).onnxRuntime(libraries[build](threads));
}

const COMPILED = {
  ...(LANES && { 'avx with AVX2': () => avxWith(8) }),
  ...(LANES === 16 && { 'avx with AVX-512': () => avxWith(16) }),
  onnx: () => onnxWith('nativeLibrary', 2),
  'onnx as WebAssembly': () => onnxWith('wasmLibrary', 1),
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
