// Gradient checkpointing runs some steps a second time, with the same kernels, and so changes no bit.
import { remember } from '../../../../common/collections.ts';
import { checkpointedOrder } from '../../../passes/checkpointing.ts';
import { WORD } from '../kernels/kernel.ts';
import { readsOf, type Step, writesOf } from './calls.ts';
import type { Place, Storage } from './views.ts';

/** `scale` names the input that multiplies every gradient. The steps that update variables stay at the end. */
export function checkpointed(
  steps: readonly Step[],
  outputs: readonly Storage[],
  writes: readonly Storage[],
  scale: string,
): Step[] {
  const isScale = ({ source }: Storage): boolean =>
    typeof source === 'object' && source.op === 'Input' && source.attributes.name === scale;
  const scaled = steps.flatMap(readsOf).find(isScale);
  if (!scaled) return [...steps];

  const updated = new Set(writes);
  const isUpdate = (step: Step): boolean =>
    [...readsOf(step), ...writesOf(step)].some((each) => updated.has(each));
  const updates = steps.filter((step) => isUpdate(step) && writesOf(step).every((each) => updated.add(each)));
  const others = steps.filter((step) => !updates.includes(step));

  const [names, storages] = [new Map<Storage, string>(), new Map<string, Storage>()];
  function nameOf(storage: Storage): string {
    const name = remember(names, storage, () => `${names.size}`);
    storages.set(name, storage);
    return name;
  }
  const order = checkpointedOrder({
    nodes: others.map((step) => ({
      step,
      name: step.name,
      op_type: step.name,
      input: readsOf(step).map(nameOf),
      output: writesOf(step).map(nameOf),
    })),
    outputs: [...outputs, ...updates.flatMap(readsOf)].map(nameOf),
    scale: nameOf(scaled),
    bytesOf: (name) => WORD * (storages.get(name)?.size ?? 0),
  });

  const reordered = order.map(({ step, input, output }): Step => {
    const [before, after] = [
      [...readsOf(step), ...writesOf(step)],
      [...input, ...output],
    ];
    const renamed = (storage: Storage): Storage =>
      before.includes(storage)
        ? remember(storages, after[before.indexOf(storage)], () => ({ ...storage }))
        : storage;
    const moved = (place: Place): Place => ({ ...place, storage: renamed(place.storage) });
    const calls = step.calls.map((call) => ({
      ...call,
      reads: call.reads.map(moved),
      writes: call.writes.map(moved),
      mayOverwrite: call.mayOverwrite?.map(renamed),
    }));
    return { ...step, calls };
  });
  return [...reordered, ...updates];
}
