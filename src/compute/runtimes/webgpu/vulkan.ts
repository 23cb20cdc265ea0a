// Asks Vulkan which adapters there are. The WebGPU provider computes through it on Linux, and does not say on which.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type Koffi from 'koffi';
import { range, unique } from '../../../common/collections.ts';
import { setNativeVariable } from '../../../common/environment.ts';
import { UserError } from '../../../common/errors.ts';
import { requireOwn } from '../../../common/package.ts';
import { statIfPresent } from '../../../common/walk.ts';
import type { Gpu } from '../provider.ts';

/** By VkPhysicalDeviceType. */
const KINDS = ['other', 'integrated', 'discrete', 'virtual', 'software'] as const;
/** The order in which WebGPU lists adapters. */
const FASTEST_FIRST: Adapter['kind'][] = ['discrete', 'integrated', 'software', 'virtual', 'other'];
const NVIDIA = 0x10de;

export interface Adapter extends Required<Gpu> {
  /** For an NVIDIA GPU: as CUDA writes it, without the dashes. */
  cudaId?: string;
  /** Its driver's manifest, and its place in WebGPU's list of that driver's adapters. */
  driver?: { file: string; index: number; count: number };
}

export function fastestFirst(adapters: readonly Adapter[]): Adapter[] {
  return adapters.toSorted((a, b) => FASTEST_FIRST.indexOf(a.kind) - FASTEST_FIRST.indexOf(b.kind));
}

/** The second is the older name. */
const DRIVER_VARIABLES = ['VK_DRIVER_FILES', 'VK_ICD_FILENAMES'];

/** The drivers that the user wants in place of the system's. */
export function namedDrivers(): string | undefined {
  return DRIVER_VARIABLES.map((name) => process.env[name]).find(Boolean);
}

/** Where Vulkan's loader looks. */
function driverFiles(): string[] {
  const { HOME = '', XDG_CONFIG_HOME, XDG_CONFIG_DIRS, XDG_DATA_HOME, XDG_DATA_DIRS } = process.env;
  const roots = [
    ...[XDG_CONFIG_HOME || join(HOME, '.config'), XDG_CONFIG_DIRS || '/etc/xdg', '/etc'],
    ...[XDG_DATA_HOME || join(HOME, '.local/share'), XDG_DATA_DIRS || '/usr/local/share:/usr/share'],
  ];
  const usual = roots.flatMap((paths) => paths.split(':')).map((root) => join(root, 'vulkan/icd.d'));
  const places = namedDrivers()?.split(':') ?? [
    ...(process.env.VK_ADD_DRIVER_FILES?.split(':') ?? []),
    ...usual,
  ];
  const filesIn = (place: string): string[] =>
    statIfPresent(place)?.isDirectory()
      ? readdirSync(place)
          .sort()
          .map((name) => join(place, name))
      : [place];
  return unique(places.flatMap(filesIn)).filter((file) => file.endsWith('.json') && statIfPresent(file));
}

/** Has Vulkan load no other driver, until the function that it gives is called. */
export function useDriver(file: string): () => void {
  const before = DRIVER_VARIABLES.map((name) => [name, process.env[name]] as const);
  for (const name of DRIVER_VARIABLES) setNativeVariable(name, file);
  return () => {
    for (const [name, value] of before) setNativeVariable(name, value);
  };
}

function loadVulkan(): ReturnType<typeof Koffi.load> {
  let koffi: typeof Koffi;
  try {
    koffi = requireOwn('koffi');
  } catch {
    throw new UserError(
      'The optional dependency koffi is missing. Install pipe again, with its optional ones.',
    );
  }
  try {
    return koffi.load('libvulkan.so.1');
  } catch {
    throw new UserError(
      "Vulkan's loader is missing. Install it: on Debian and Ubuntu, the package is libvulkan1.",
    );
  }
}

/** Room for one of Vulkan's structures, which starts with its type and a pointer to the next. */
function structure(type: number, next = 0n): Buffer {
  const bytes = Buffer.alloc(1024);
  bytes.writeUInt32LE(type);
  bytes.writeBigUInt64LE(next, 8);
  return bytes;
}

/** Each driver is asked by itself, so that an adapter's driver is known. The offsets are those of vulkan_core.h. */
export function vulkanAdapters(): Adapter[] {
  const vulkan = loadVulkan();
  const { address } = requireOwn('koffi') as typeof Koffi;
  const create = vulkan.func('int vkCreateInstance(void *info, void *allocator, _Out_ uint64_t *instance)');
  const destroy = vulkan.func('void vkDestroyInstance(uint64_t instance, void *allocator)');
  const enumerate = vulkan.func(
    'int vkEnumeratePhysicalDevices(uint64_t instance, void *count, void *devices)',
  );
  const propertiesOf = vulkan.func('void vkGetPhysicalDeviceProperties2(uint64_t device, void *properties)');

  function describe(device: bigint): Adapter {
    const ids = structure(1000071004);
    const properties = structure(1000059001, address(ids));
    propertiesOf(device, properties);
    return {
      name: properties.toString('utf8', 36, properties.indexOf(0, 36)),
      kind: KINDS[properties.readUInt32LE(32)] ?? 'other',
      cudaId: properties.readUInt32LE(24) === NVIDIA ? `GPU${ids.toString('hex', 16, 32)}` : undefined,
    };
  }

  function adaptersOf(file: string): Adapter[] {
    const [application, info, instance] = [structure(0), structure(1), [0n]];
    // Vulkan 1.1, which WebGPU needs too.
    application.writeUInt32LE((1 << 22) | (1 << 12), 44);
    info.writeBigUInt64LE(address(application), 24);
    if (create(info, null, instance) !== 0) return [];
    const devices = new BigUint64Array(64);
    const found = Uint32Array.of(devices.length);
    const count = enumerate(instance[0], found, devices) === 0 ? found[0] : 0;
    const adapters = fastestFirst(range(count).map((at) => describe(devices[at])));
    destroy(instance[0], null);
    return adapters.map((adapter, index) => ({ ...adapter, driver: { file, index, count } }));
  }

  const adapters = driverFiles().flatMap((file) => {
    const restore = useDriver(file);
    try {
      return adaptersOf(file);
    } finally {
      restore();
    }
  });
  // One driver may have a manifest in two folders.
  const identityOf = ({ name, driver }: Adapter): string => `${name} ${driver?.index}`;
  return [...new Map(adapters.map((adapter) => [identityOf(adapter), adapter])).values()];
}
