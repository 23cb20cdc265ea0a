// Whether a step takes a GPU that nobody asked for.
import { remember } from '../../common/collections.ts';
import type { Workload } from '../../common/devices.ts';
import { grouped } from '../../common/format.ts';
import type { Gpu, Notify, RuntimeProvider } from './provider.ts';

/**
 * An update is hundreds of dispatches, each of which takes a GPU tens of microseconds to start.
 * A CPU has updated a smaller model by then.
 */
export const FEWEST_PARAMETERS = 10e6;

/** An integrated GPU is seldom faster than the cores beside it, and a software adapter never. */
const WORTH_TAKING: Gpu['kind'][] = ['discrete', 'apple'];

/** A step's memory is estimated for a CPU, which updates in place and reuses more. */
const MEMORY_MARGIN = 2;

/** Gives a step's runtime, out of those on offer. It gives nothing for a step that stays on the CPU, and tries a GPU only once. */
export function gpuChooser(
  offered: Record<string, RuntimeProvider>,
): (workload: Workload, notify: Notify) => string | undefined {
  const gpus = new Map<string, Gpu | undefined>();
  const gpuOf = (name: string): Gpu | undefined => remember(gpus, name, () => offered[name].gpu?.tried());
  const names = Object.keys(offered);

  return ({ parameters, bytes, precision, gradientCheckpointing }, notify) => {
    if (precision) return names.find((name) => offered[name].supportsBfloat16);
    if (gradientCheckpointing || parameters < FEWEST_PARAMETERS) return undefined;
    const chosen = names.find((name) => {
      const gpu = gpuOf(name);
      return gpu && WORTH_TAKING.includes(gpu.kind) && MEMORY_MARGIN * bytes() <= (gpu.bytes ?? Infinity);
    });
    if (chosen) {
      const where = `${gpuOf(chosen)?.name ?? 'the GPU'}, through ${chosen}`;
      notify(
        `Models of ${grouped(FEWEST_PARAMETERS)} parameters or more run on ${where}. --device cpu keeps them off it.`,
      );
    }
    return chosen;
  };
}
