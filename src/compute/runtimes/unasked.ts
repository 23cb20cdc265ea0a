// Whether a step takes a GPU that nobody asked for.
import type { Workload } from '../../common/devices.ts';
import { grouped } from '../../common/format.ts';
import type { Notify, RuntimeProvider } from './provider.ts';

/**
 * An update is hundreds of dispatches, each of which takes a GPU tens of microseconds to start.
 * A CPU has updated a smaller model by then.
 */
export const FEWEST_PARAMETERS = 10e6;

/** Gives the runtime for a step that takes its GPU, and nothing for one that stays on the CPU. It tries the GPU only once. */
export function gpuChooser(
  name: string,
  { gpu }: RuntimeProvider,
): (workload: Workload, notify: Notify) => string | undefined {
  let works: boolean | undefined;
  return ({ parameters, precision, gradientCheckpointing }, notify) => {
    // No other runtime has that precision. Without a GPU that works, this one computes on the CPU.
    if (precision) return name;
    if (gradientCheckpointing || parameters < FEWEST_PARAMETERS) return undefined;
    works ??= !!gpu?.passesTrial?.();
    notify(
      works
        ? `Models of ${grouped(FEWEST_PARAMETERS)} parameters or more run on the GPU, through ${name}. --device cpu keeps them off it.`
        : `The ${name} runtime cannot use the GPU, so this runs on the CPU. \`pipe doctor\` says why, and tries again.`,
    );
    return works ? name : undefined;
  };
}
