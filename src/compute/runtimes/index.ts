import { remember } from '../../common/collections.ts';
import { gpusFor, visibleGpus } from '../../common/devices.ts';
import { UserError } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import type { Runtime } from '../program.ts';
import { hasTensorflow, type TensorflowSetup, tensorflowEnvironment, tensorflowSetup } from './home.ts';
import { NO_TELEMETRY } from './onnx/telemetry.ts';

const NAMES = ['onnx', 'tensorflow', 'reference'] as const;

export type RuntimeName = (typeof NAMES)[number];

function requiredSetup(): TensorflowSetup {
  const setup = tensorflowSetup();
  if (!setup)
    throw new UserError(
      'The tensorflow runtime is not set up. Run `pipe setup tensorflow`, or use --runtime onnx.',
    );
  return setup;
}

export function automaticRuntime(): RuntimeName {
  return hasTensorflow() ? 'tensorflow' : 'onnx';
}

/** The runtime that `--runtime` and `--device` ask for. Loads nothing. */
export function chooseRuntime(wanted: string, device?: string): RuntimeName {
  const wantsGpu = device !== undefined && gpusFor(device, visibleGpus()).length > 0;

  const automatic = wantsGpu ? 'tensorflow' : automaticRuntime();
  const name = wanted === 'auto' ? automatic : NAMES.find((known) => known === wanted);
  if (!name)
    throw new UserError(`There is no runtime "${wanted}". ${suggestion(wanted, ['auto', ...NAMES])}`);
  if (name === 'tensorflow') requiredSetup();
  else if (wantsGpu)
    throw new UserError(`The ${name} runtime runs on the CPU only. For a GPU, use --runtime tensorflow.`);
  return name;
}

/** TensorFlow prints these whatever its log level, and they tell a user nothing. */
export const RUNTIME_NOISE = /^(WARNING: All log messages before absl::InitializeLog|I0000 00:00:)/;

/** glibc would give each large tensor back to the system, and fault it in again for the next update. */
const KEEP_FREED_MEMORY = { MALLOC_MMAP_THRESHOLD_: `${2 ** 25}`, MALLOC_TRIM_THRESHOLD_: `${2 ** 28}` };

/** The variables that a worker must start with: one set for each GPU, or one for the CPU. */
export function workerEnvironments(runtime: RuntimeName, device?: string): Record<string, string>[] {
  // A plugin may load ONNX Runtime before pipe does, or on another runtime.
  if (runtime !== 'tensorflow') return [{ ...NO_TELEMETRY, ...KEEP_FREED_MEMORY }];
  const common = { ...NO_TELEMETRY, ...tensorflowEnvironment(requiredSetup()), PIPE_DEVICE: device ?? '' };
  const gpus = device === undefined ? visibleGpus() : gpusFor(device, visibleGpus());
  return (gpus.length > 0 ? gpus : ['-1']).map((gpu) => ({ ...common, CUDA_VISIBLE_DEVICES: gpu }));
}

async function loadTensorflow(threads: number, notify: (notice: string) => void): Promise<Runtime> {
  const [{ loadBinding }, { tensorflowRuntime }] = await Promise.all([
    import('./tensorflow/binding.ts'),
    import('./tensorflow/runtime.ts'),
  ]);
  const binding = loadBinding(requiredSetup().binding, threads);
  if (visibleGpus().length > 0 && !binding.isUsingGpuDevice()) {
    const problem = `TensorFlow ${binding.TF_Version} cannot use the GPU`;
    if (process.env.PIPE_DEVICE) throw new UserError(`${problem}. \`pipe doctor\` says why.`);
    notify(`${problem}, and runs on the CPU. \`pipe doctor\` says why.`);
  }
  return tensorflowRuntime(binding);
}

const loaded = new Map<string, Promise<Runtime>>();

/** Hands the profile the timings that the runtimes still hold. */
export async function flushProfiles(): Promise<void> {
  for (const runtime of loaded.values()) await (await runtime).flushProfile?.();
}

/** One runtime a process, so that its compiled steps serve every later epoch. Only in a process that pipe owns
 * may it change how the processor rounds. */
export function loadRuntime(
  name: string,
  threads: number,
  notify: (notice: string) => void,
  ownsProcess = false,
): Promise<Runtime> {
  return remember(loaded, `${name} ${threads}`, async () => {
    if (name === 'reference') return (await import('./reference/index.ts')).referenceRuntime();
    if (name === 'tensorflow') return loadTensorflow(threads, notify);
    const [{ onnxRuntime }, { loadLibrary }] = await Promise.all([
      import('./onnx/runtime.ts'),
      import('./onnx/library.ts'),
    ]);
    const library = loadLibrary(threads, ownsProcess, notify);
    // This loads a first model, so that subnormal numbers are flushed from here on.
    await library.machine();
    return onnxRuntime(library);
  });
}
