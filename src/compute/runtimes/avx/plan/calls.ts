// What a graph is lowered to: calls of kernels on places in memory.
import { unique } from '../../../../common/collections.ts';
import type { KernelSpec } from '../kernels/index.ts';
import type { Place, Storage } from './views.ts';

export interface Call {
  kernel: KernelSpec;
  /** The kernel's operands are these and then those. */
  reads: Place[];
  writes: Place[];
  /** What it reads only where it writes, element for element. Its results may take that memory. */
  mayOverwrite?: Storage[];
}

/** The calls that compute one or more operations. They stay together when the order changes. */
export interface CallGroup {
  /** For the profile. */
  name: string;
  calls: Call[];
}

export function writesOf({ calls }: CallGroup): Storage[] {
  return unique(calls.flatMap(({ writes }) => writes.map(({ storage }) => storage))).filter(
    ({ source }) => !source,
  );
}

export function readsOf(group: CallGroup): Storage[] {
  const own = writesOf(group);
  const reads = group.calls.flatMap((call) => call.reads.map(({ storage }) => storage));
  return unique(reads).filter((storage) => !own.includes(storage));
}
