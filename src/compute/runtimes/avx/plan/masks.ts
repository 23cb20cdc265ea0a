// Joins the drawing of equal masks, so that the threads can share it. The backward pass keeps them all in any case.
import { chunks, groupBy } from '../../../../common/collections.ts';
import type { KernelSpec } from '../kernels/index.ts';
import type { CallGroup } from './calls.ts';

const MOST_AT_ONCE = 32;

export function withMasksJoined(groups: readonly CallGroup[]): CallGroup[] {
  const masks = groups.filter(({ calls }) => calls[0]?.kernel.type === 'mask');
  const equal = groupBy(masks, ({ calls }) => JSON.stringify(calls[0].kernel));
  const replacements = new Map(masks.map((group): [CallGroup, CallGroup[]] => [group, []]));
  for (const some of [...equal.values()].flatMap((all) => chunks(all, MOST_AT_ONCE))) {
    const calls = some.flatMap((group) => group.calls);
    const { type, spec } = calls[0].kernel as KernelSpec<'mask'>;
    const [reads, writes] = [calls.flatMap((call) => call.reads), calls.flatMap((call) => call.writes)];
    const kernel = { type, spec: { ...spec, masks: calls.length } };
    replacements.set(some[0], [{ ...some[0], calls: [{ kernel, reads, writes }] }]);
  }
  return groups.flatMap((group) => replacements.get(group) ?? group);
}
