// Which GPUs a run may use. Nothing here loads a runtime, so a run with nothing to do stays instant.
import { existsSync, readdirSync } from 'node:fs';
import { range } from './collections.ts';
import { UserError } from './errors.ts';
import { counted } from './format.ts';

/** What decides whether a step gains from a GPU. */
export interface Workload {
  parameters: number;
  precision?: string;
  gradientCheckpointing?: boolean;
}

/** As CUDA names them. A batch system narrows them through CUDA_VISIBLE_DEVICES. */
export function visibleGpus(): string[] {
  const named = process.env.CUDA_VISIBLE_DEVICES;
  if (named !== undefined)
    return named.split(',').flatMap((name) => (/^\s*(-|$|NoDevFiles)/.test(name) ? [] : name.trim()));
  if (process.platform !== 'linux') return [];
  const files = readdirSync('/dev');
  // Under WSL, one device file stands for the GPU.
  const count = files.filter((name) => /^nvidia\d+$/.test(name)).length || +files.includes('dxg');
  return range(count).map(String);
}

/** Whether there may be a GPU of any make. Only its driver can say whether it computes. */
export function hasGraphicsDevice(): boolean {
  if (process.platform === 'darwin') return true;
  const rendersOn = (name: string): boolean => name.startsWith('renderD');
  return (
    visibleGpus().length > 0 ||
    existsSync('/dev/dxg') ||
    (existsSync('/dev/dri') && readdirSync('/dev/dri').some(rendersOn))
  );
}

/** Throws unless `--device` is well formed. */
export function isGpu(device: string | undefined): boolean {
  if (device === undefined || device === 'cpu') return false;
  if (/^gpu(:\d+)?$/.test(device)) return true;
  throw new UserError(`There is no device "${device}". Give cpu, gpu, or one GPU such as gpu:0.`);
}

/** The N of `gpu:N`. */
export function gpuIndexOf(device: string): number | undefined {
  return device.includes(':') ? Number(device.split(':')[1]) : undefined;
}

export function noSuchGpu(device: string, count: number): UserError {
  return new UserError(
    `There is no ${device}: this machine shows ${counted(count, 'GPU')}, numbered from 0.`,
  );
}

/** The NVIDIA GPUs that `--device` asks for, out of those there are. None for `cpu`. */
export function gpusFor(device: string, gpus: readonly string[]): string[] {
  if (!isGpu(device)) return [];
  if (gpus.length === 0)
    throw new UserError(
      `--device ${device} needs an NVIDIA GPU on this runtime, and none is visible. \`pipe doctor\` says more.`,
    );
  const index = gpuIndexOf(device);
  if (index === undefined) return [...gpus];
  if (index < gpus.length) return [gpus[index]];
  throw noSuchGpu(device, gpus.length);
}
