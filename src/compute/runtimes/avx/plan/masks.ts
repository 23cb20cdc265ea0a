// Joins the drawing of equal masks, so that the threads can share it. The backward pass keeps them all in any case.
import { chunks, groupBy } from '../../../../common/collections.ts';
import type { KernelSpec } from '../kernels/index.ts';
import type { Step } from './calls.ts';

const MOST_AT_ONCE = 32;

export function withMasksJoined(steps: readonly Step[]): Step[] {
  const masks = steps.filter(({ calls }) => calls[0]?.kernel.type === 'mask');
  const equal = groupBy(masks, ({ calls }) => JSON.stringify(calls[0].kernel));
  const replacements = new Map(masks.map((step): [Step, Step[]] => [step, []]));
  for (const group of [...equal.values()].flatMap((all) => chunks(all, MOST_AT_ONCE))) {
    const calls = group.flatMap((step) => step.calls);
    const { type, spec } = calls[0].kernel as KernelSpec<'mask'>;
    const [reads, writes] = [calls.flatMap((call) => call.reads), calls.flatMap((call) => call.writes)];
    const kernel = { type, spec: { ...spec, masks: calls.length } };
    replacements.set(group[0], [{ ...group[0], calls: [{ kernel, reads, writes }] }]);
  }
  return steps.flatMap((step) => replacements.get(step) ?? step);
}
