// The registry of runtimes. Outside a runtime's own folder, only this file names it.
import { remember } from '../../common/collections.ts';
import { isGpu } from '../../common/devices.ts';
import { UserError } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import type { Runtime } from '../program.ts';
import { avx } from './avx/index.ts';
import { onnx } from './onnx/index.ts';
import type { Notify, RuntimeProvider } from './provider.ts';
import { reference } from './reference/index.ts';
import { tensorflow } from './tensorflow/index.ts';
import { webgpu } from './webgpu/index.ts';

const PROVIDERS = { avx, onnx, tensorflow, webgpu, reference };

export type RuntimeName = keyof typeof PROVIDERS;

export const RUNTIME_NAMES = Object.keys(PROVIDERS) as RuntimeName[];

/** The fastest of those that come with pipe and run on this machine. It needs nothing of the process that it runs in. */
export function defaultRuntime(): RuntimeName {
  return avx.isAvailable() ? 'avx' : 'onnx';
}

/** The others are checked against it. */
export const REFERENCE_RUNTIME: RuntimeName = 'reference';
/** On the CPU, `auto` takes it when it is available. */
const PREFERRED_RUNTIME: RuntimeName = 'tensorflow';
/** For a GPU, `auto` takes it where it is set up and works, and otherwise the next. */
const CUDA_RUNTIME: RuntimeName = 'tensorflow';
/** It needs no set-up, and no variables that a process must start with. */
const ANY_GPU_RUNTIME: RuntimeName = 'webgpu';
export const GPU_RUNTIMES = [CUDA_RUNTIME, ANY_GPU_RUNTIME];

export function providerOf(name: string): RuntimeProvider {
  if (Object.hasOwn(PROVIDERS, name)) return PROVIDERS[name as RuntimeName];
  throw new UserError(`There is no runtime "${name}". ${suggestion(name, ['auto', ...RUNTIME_NAMES])}`);
}

/** What `auto` means on the CPU. A runtime that is kept for the GPU cannot also compute on the CPU in the same worker. */
function automaticOnCpu(device: string | undefined): RuntimeName {
  const isKept = offeredRuntime('auto', device) === PREFERRED_RUNTIME;
  return !isKept && PROVIDERS[PREFERRED_RUNTIME].isAvailable() ? PREFERRED_RUNTIME : defaultRuntime();
}

/** The runtime that `--runtime` and `--device` ask for. Loads nothing. */
export function chooseRuntime(wanted: string, device?: string): string {
  if (wanted === 'auto') {
    if (!isGpu(device)) return automaticOnCpu(device);
    const cuda = PROVIDERS[CUDA_RUNTIME].gpu;
    return cuda?.isPresent() && cuda.passesTrial?.() ? CUDA_RUNTIME : ANY_GPU_RUNTIME;
  }
  const { gpu } = providerOf(wanted);
  if (isGpu(device) && !gpu)
    throw new UserError(`The ${wanted} runtime runs on the CPU only. For a GPU, leave out --runtime.`);
  if (device === 'cpu' && gpu?.isRequired)
    throw new UserError(`The ${wanted} runtime runs on a GPU only. For the CPU, leave out --runtime.`);
  return wanted;
}

/** The same for a process that has started already, and so cannot be given the variables that choose a CUDA device. */
export function chooseInProcess(wanted: string | undefined, device: string | undefined): string {
  const unnamed = isGpu(device) ? ANY_GPU_RUNTIME : defaultRuntime();
  const chosen = chooseRuntime(
    wanted === undefined || (wanted === 'auto' && device) ? unnamed : wanted,
    device,
  );
  if (chosen !== CUDA_RUNTIME || device === undefined) return chosen;
  throw new UserError(
    `The ${chosen} runtime takes the GPU that CUDA_VISIBLE_DEVICES shows when the program starts. Leave out \`device\` or \`runtime\`.`,
  );
}

/** What `auto` will probably mean for a GPU on another machine, which has the last word. */
export function gpuRuntimeElsewhere(): RuntimeName {
  return PROVIDERS[CUDA_RUNTIME].isAvailable() ? CUDA_RUNTIME : ANY_GPU_RUNTIME;
}

/** The runtime whose GPU large models may take unasked. Only CUDA is offered, since a user has set that up for the purpose. */
export function offeredRuntime(wanted: string, device: string | undefined): RuntimeName | undefined {
  const isOffered = wanted === 'auto' && device === undefined && PROVIDERS[CUDA_RUNTIME].gpu?.isPresent();
  return isOffered ? CUDA_RUNTIME : undefined;
}

/** The variables that a worker must start with: one set for each GPU, or one for the CPU. */
export function workerEnvironments(
  name: string,
  device?: string,
  offered?: string,
): Record<string, string>[] {
  const providers = (offered ? [name, offered] : [name]).map(providerOf);
  const globals = Object.values(PROVIDERS).map(({ globalEnvironment }) => globalEnvironment);
  const common = Object.assign({}, ...globals, ...providers.map((provider) => provider.environment()));
  const devices = providers.find(({ gpu }) => gpu)?.gpu?.environments(device) ?? [{}];
  return devices.map((own) => ({ ...common, ...own }));
}

const loaded = new Map<string, Promise<Runtime>>();

/** Hands the profile the timings that the runtimes still hold. */
export async function flushProfiles(): Promise<void> {
  for (const runtime of loaded.values()) (await runtime).flushProfile?.();
}

/** A process loads a runtime once, so that its compiled programs serve every later epoch. */
export function loadRuntime(
  name: string,
  threads: number,
  notify: Notify,
  ownsProcess = false,
  device = process.env.PIPE_DEVICE || undefined,
): Promise<Runtime> {
  return remember(loaded, `${name} ${threads} ${device}`, async () => {
    const provider = providerOf(name);
    const runtime = await provider.load(threads, notify, ownsProcess, device);
    const open: Runtime['open'] = (variables, options) => {
      if (options?.gradientCheckpointing && !runtime.checkpointsGradients) {
        throw new UserError(
          `Gradient checkpointing needs avx or the native onnx runtime, and this is ${runtime.name}. Use --runtime ${defaultRuntime()}, or remove \`gradientCheckpointing\`.`,
          ['gradientCheckpointing'],
        );
      }
      if (!options?.precision || provider.supportsBfloat16) return runtime.open(variables, options);
      const advice = `Use --runtime ${PREFERRED_RUNTIME}, or remove \`precision\`.`;
      throw new UserError(`The ${name} runtime cannot compute in bfloat16. ${advice}`, ['precision']);
    };
    return { ...runtime, open, roundsAlike: provider.roundsAlike };
  });
}
