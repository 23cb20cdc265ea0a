import { probe } from '../probe.ts';
import type { RuntimeProvider } from '../provider.ts';
import { MOST_WORKSPACE_BYTES } from './limits.ts';
import { setUp, VERSION, whyNoNativeBuild } from './setup.ts';
import { NO_TELEMETRY } from './telemetry.ts';

export const onnx: RuntimeProvider = {
  changesRounding: true,
  mostBytesInPlace: MOST_WORKSPACE_BYTES,
  versions: { onnxruntime: VERSION },
  // A plugin may load ONNX Runtime before pipe does, or on another runtime.
  globalEnvironment: NO_TELEMETRY,
  // glibc would give each large tensor back to the system, and fault it in again for the next update.
  environment: () => ({ MALLOC_MMAP_THRESHOLD_: `${2 ** 25}`, MALLOC_TRIM_THRESHOLD_: `${2 ** 28}` }),
  isAvailable: () => true,
  async load(threads, notify, ownsProcess) {
    const { loadLibrary } = await import('./library.ts');
    const library = loadLibrary(threads, ownsProcess, notify);
    // This loads a first model, so that subnormal numbers are flushed from here on.
    await library.machine();
    return (await import('./runtime.ts')).onnxRuntime(library);
  },
  async loadForProbe() {
    const { nativeLibrary, nativePackage } = await import('./library.ts');
    const { onnxRuntime } = await import('./runtime.ts');
    return { runtime: onnxRuntime(nativeLibrary(1)), version: nativePackage().env.versions.node };
  },
  diagnose() {
    const { version, problem } = probe('onnx');
    if (!problem) return { works: true, version, device: 'cpu' };
    const unsupported = whyNoNativeBuild();
    return {
      works: true,
      version: `${VERSION} (WebAssembly)`,
      device: 'cpu',
      problem: unsupported ?? `The faster native build does not load: ${problem}`,
      fix: unsupported ? undefined : 'pipe setup onnx',
    };
  },
  setUp: (notify) => `ONNX Runtime ${setUp(notify).version} runs natively.`,
};
