// The registry of runtimes. Outside a runtime's own folder, only this file names it.
import { remember } from '../../common/collections.ts';
import { gpusFor, visibleGpus } from '../../common/devices.ts';
import { UserError } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import type { Runtime } from '../program.ts';
import { onnx } from './onnx/index.ts';
import type { Notify, RuntimeProvider } from './provider.ts';
import { reference } from './reference/index.ts';
import { tensorflow } from './tensorflow/index.ts';

const PROVIDERS = { onnx, tensorflow, reference };

export type RuntimeName = keyof typeof PROVIDERS;

export const RUNTIME_NAMES = Object.keys(PROVIDERS) as RuntimeName[];

/** It comes with pipe, and needs nothing of the process that it runs in. */
export const FALLBACK_RUNTIME: RuntimeName = 'onnx';
/** `auto` takes it when it is available, or when a GPU is asked for. */
const PREFERRED_RUNTIME: RuntimeName = 'tensorflow';

export function providerOf(name: string): RuntimeProvider {
  if (Object.hasOwn(PROVIDERS, name)) return PROVIDERS[name as RuntimeName];
  throw new UserError(`There is no runtime "${name}". ${suggestion(name, ['auto', ...RUNTIME_NAMES])}`);
}

export function automaticRuntime(needsGpu = false): RuntimeName {
  return needsGpu || PROVIDERS[PREFERRED_RUNTIME].isAvailable() ? PREFERRED_RUNTIME : FALLBACK_RUNTIME;
}

/** The runtime that `--runtime` and `--device` ask for. Loads nothing. */
export function chooseRuntime(wanted: string, device?: string): string {
  const needsGpu = device !== undefined && gpusFor(device, visibleGpus()).length > 0;
  const name = wanted === 'auto' ? automaticRuntime(needsGpu) : wanted;
  if (providerOf(name).supportsGpu || !needsGpu) return name;
  throw new UserError(
    `The ${name} runtime runs on the CPU only. For a GPU, use --runtime ${PREFERRED_RUNTIME}.`,
  );
}

/** The variables that a worker must start with: one set for each GPU, or one for the CPU. */
export function workerEnvironments(name: string, device?: string): Record<string, string>[] {
  const provider = providerOf(name);
  const globals = Object.values(PROVIDERS).map(({ globalEnvironment }) => globalEnvironment);
  const common: Record<string, string> = Object.assign({}, ...globals, provider.environment());
  if (!provider.supportsGpu) return [common];
  const gpus = device === undefined ? visibleGpus() : gpusFor(device, visibleGpus());
  const withGpu = (gpu: string): Record<string, string> => ({
    ...common,
    PIPE_DEVICE: device ?? '',
    CUDA_VISIBLE_DEVICES: gpu,
  });
  return gpus.length > 0 ? gpus.map(withGpu) : [withGpu('-1')];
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
): Promise<Runtime> {
  return remember(loaded, `${name} ${threads}`, async () => {
    const provider = providerOf(name);
    const runtime = await provider.load(threads, notify, ownsProcess);
    const open: Runtime['open'] = (variables, options) => {
      if (options?.gradientCheckpointing && !runtime.checkpointsGradients) {
        throw new UserError(
          `Gradient checkpointing needs the native ${FALLBACK_RUNTIME} runtime, and this is ${runtime.name}. Use --runtime ${FALLBACK_RUNTIME}, or remove \`gradientCheckpointing\`.`,
          ['gradientCheckpointing'],
        );
      }
      if (!options?.precision || provider.supportsBfloat16) return runtime.open(variables, options);
      const advice = `Use --runtime ${PREFERRED_RUNTIME}, or remove \`precision\`.`;
      throw new UserError(`The ${name} runtime cannot compute in bfloat16. ${advice}`, ['precision']);
    };
    return { ...runtime, open };
  });
}
