// A process has one WebGPU device, on the adapter that was asked for first.
import { gpuIndexOf, noSuchGpu } from '../../../common/devices.ts';
import { UserError } from '../../../common/errors.ts';
import { canonical } from '../../../common/identity.ts';
import type { Runtime } from '../../program.ts';
import { openAdapter, usableAdapters } from './adapters.ts';
import { webgpuRuntime } from './runtime.ts';
import type { Adapter } from './vulkan.ts';

let opened: { adapter: Adapter; runtime: Promise<Runtime> } | undefined;

/** `device` is `gpu` or `gpu:N`. Also gives how many adapters there are to choose from. */
export function adapterFor(device: string): { adapter: Adapter; count: number } {
  const adapters = usableAdapters();
  const adapter = adapters[gpuIndexOf(device) ?? 0];
  if (!adapter) throw noSuchGpu(device, adapters.length);
  return { adapter, count: adapters.length };
}

export function runtimeOn(adapter: Adapter): Promise<Runtime> {
  opened ??= { adapter, runtime: openAdapter(adapter).then((device) => webgpuRuntime(device, adapter.name)) };
  if (canonical(opened.adapter) === canonical(adapter)) return opened.runtime;
  throw new UserError(`This process already computes on ${opened.adapter.name}, and can use only one GPU.`);
}
