// Which adapters pipe may compute on, and making the WebGPU provider take one of them.
import { cpus } from 'node:os';
import type Koffi from 'koffi';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { listed } from '../../../common/format.ts';
import { requireOwn } from '../../../common/package.ts';
import { type Device, openDevice, SAFEGUARDS, startedBinding } from './device.ts';
import { type Adapter, fastestFirst, namedDrivers, useDriver, vulkanAdapters } from './vulkan.ts';

const INSTALL_DRIVER =
  "Install the GPU's Vulkan driver: mesa-vulkan-drivers for AMD and Intel. NVIDIA's comes with its driver, and a container needs NVIDIA_DRIVER_CAPABILITIES=all.";

/**
 * The adapters as `--device gpu:N` counts them: NVIDIA's first, as far as `cudaVisible` shows them, and then the fastest kinds.
 * A software adapter counts only if the user has named its driver.
 */
export function usableAmong(all: readonly Adapter[], areNamed: boolean, cudaVisible?: string): Adapter[] {
  const nvidia = all.filter(({ cudaId }) => cudaId);
  const named = (name: string): Adapter | undefined =>
    name.startsWith('GPU-')
      ? nvidia.find(({ cudaId }) => cudaId?.startsWith(name.replaceAll('-', '')))
      : nvidia[Number.parseInt(name, 10)];
  const shown = cudaVisible?.split(',').flatMap((name) => named(name.trim()) ?? []) ?? nvidia;
  const others = all.filter(({ cudaId, kind }) => !cudaId && (areNamed || kind !== 'software'));
  return [...shown, ...fastestFirst(others)];
}

/** Throws, with the cause, if there is none. */
export function usableAdapters(): Adapter[] {
  // Metal has one GPU, which may take two thirds of the machine's memory.
  if (process.platform === 'darwin') return [{ name: cpus()[0].model, kind: 'apple' }];
  const all = vulkanAdapters();
  const usable = usableAmong(all, !!namedDrivers(), process.env.CUDA_VISIBLE_DEVICES);
  if (usable.length > 0) return usable;
  const names = listed(all.map(({ name }) => name));
  if (all.some(({ cudaId }) => cudaId))
    throw new UserError(`CUDA_VISIBLE_DEVICES leaves none of the GPUs that Vulkan finds: ${names}.`);
  const found = all.length > 0 ? `only a software adapter, ${names}` : 'no GPU';
  throw new UserError(`Vulkan finds ${found}. ${INSTALL_DRIVER}`);
}

/** Places in ONNX Runtime's table of C functions. It only ever grows at its end. */
const C_API = { version: 17, errorMessage: 2, createOptions: 10, appendProvider: 216 };

/**
 * Starts the provider on the adapter at this place in WebGPU's list. The Node binding does not pass that option on, so it
 * goes through the C interface. Later sessions share the device that this makes.
 */
export function startOnAdapter(index: number): void {
  startedBinding();
  const koffi: typeof Koffi = requireOwn('koffi');
  const call = (
    table: unknown,
    place: number,
    result: string,
    ...given: [ReturnType<typeof Koffi.out> | string, unknown][]
  ): unknown => {
    const types = given.map(([type]) => type);
    const values = given.map(([, value]) => value);
    return koffi.call(koffi.decode(table, 8 * place, 'void *'), koffi.proto(result, types), ...values);
  };
  const base = koffi.load('libonnxruntime.so.1').func('void *OrtGetApiBase()')();
  const api = call(base, 0, 'void *', ['uint32_t', C_API.version]);
  const options = [null];
  call(api, C_API.createOptions, 'void *', [koffi.out('void **'), options]);
  const settings = {
    ...SAFEGUARDS,
    enableRobustness: `${+SAFEGUARDS.enableRobustness}`,
    adapterIndex: `${index}`,
  };
  const failure = call(
    api,
    C_API.appendProvider,
    'void *',
    ['void *', options[0]],
    ['str', 'WebGPU'],
    ['const char **', Object.keys(settings)],
    ['const char **', Object.values(settings)],
    ['size_t', Object.keys(settings).length],
  );
  if (failure) throw new Error(call(api, C_API.errorMessage, 'str', ['void *', failure]) as string);
}

/** WebGPU sees only this adapter's driver, and so cannot pass over it for a software adapter. */
export async function openAdapter({ driver }: Adapter): Promise<Device> {
  if (!driver) return openDevice();
  const restore = useDriver(driver.file);
  try {
    if (driver.count > 1) startOnAdapter(driver.index);
    return await openDevice();
  } catch (error) {
    if (!errorMessage(error).includes('No supported adapters')) throw error;
    throw new UserError(
      `WebGPU refuses the driver ${driver.file}, which lacks features that it needs. Update the driver.`,
    );
  } finally {
    restore();
  }
}
