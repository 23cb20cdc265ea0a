// Which GPUs a run may use. Nothing here loads a runtime, so a run with nothing to do stays instant.
import { readdirSync } from 'node:fs';
import { range } from './collections.ts';
import { UserError } from './errors.ts';
import { counted } from './format.ts';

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

/** The GPUs that `--device` asks for, out of those there are. None for `cpu`. */
export function gpusFor(device: string, gpus: readonly string[]): string[] {
  if (device === 'cpu') return [];
  const [isGpu, index] = /^gpu(?::(\d+))?$/.exec(device) ?? [];
  if (!isGpu) throw new UserError(`There is no device "${device}". Give cpu, gpu, or one GPU such as gpu:0.`);
  if (gpus.length === 0)
    throw new UserError(
      `--device ${device} needs an NVIDIA GPU, and none is visible. \`pipe doctor\` says more.`,
    );
  if (index === undefined) return [...gpus];
  if (Number(index) < gpus.length) return [gpus[Number(index)]];
  throw new UserError(
    `There is no ${device}: this machine shows ${counted(gpus.length, 'GPU')}, numbered from 0.`,
  );
}
