// Gradient checkpointing runs some groups a second time, with the same kernels, and so changes no bit.
import { remember } from '../../../../common/collections.ts';
import { checkpointedOrder } from '../../../passes/checkpointing.ts';
import { WORD } from '../kernels/kernel.ts';
import { type CallGroup, readsOf, writesOf } from './calls.ts';
import type { Place, Storage } from './views.ts';

/** `scale` names the input that multiplies every gradient. The groups that update variables stay at the end. */
export function checkpointed(
  groups: readonly CallGroup[],
  outputs: readonly Storage[],
  writes: readonly Storage[],
  scale: string,
): CallGroup[] {
  const isScale = ({ source }: Storage): boolean =>
    typeof source === 'object' && source.op === 'Input' && source.attributes.name === scale;
  const scaled = groups.flatMap(readsOf).find(isScale);
  if (!scaled) return [...groups];

  const updated = new Set(writes);
  const isUpdate = (group: CallGroup): boolean =>
    [...readsOf(group), ...writesOf(group)].some((each) => updated.has(each));
  for (const group of groups)
    if (isUpdate(group)) for (const storage of writesOf(group)) updated.add(storage);
  const [updates, others] = [groups.filter(isUpdate), groups.filter((group) => !isUpdate(group))];

  const [names, storages] = [new Map<Storage, string>(), new Map<string, Storage>()];
  function nameOf(storage: Storage): string {
    const name = remember(names, storage, () => `${names.size}`);
    storages.set(name, storage);
    return name;
  }
  const order = checkpointedOrder({
    nodes: others.map((group) => ({
      group,
      name: group.name,
      op_type: group.name,
      input: readsOf(group).map(nameOf),
      output: writesOf(group).map(nameOf),
    })),
    outputs: [...outputs, ...updates.flatMap(readsOf)].map(nameOf),
    scale: nameOf(scaled),
    bytesOf: (name) => WORD * (storages.get(name)?.size ?? 0),
  });

  const reordered = order.map(({ group, input, output }): CallGroup => {
    const [before, after] = [
      [...readsOf(group), ...writesOf(group)],
      [...input, ...output],
    ];
    const renamed = (storage: Storage): Storage =>
      before.includes(storage)
        ? remember(storages, after[before.indexOf(storage)], () => ({ ...storage }))
        : storage;
    const moved = (place: Place): Place => ({ ...place, storage: renamed(place.storage) });
    const calls = group.calls.map((call) => ({
      ...call,
      reads: call.reads.map(moved),
      writes: call.writes.map(moved),
      mayOverwrite: call.mayOverwrite?.map(renamed),
    }));
    return { ...group, calls };
  });
  return [...reordered, ...updates];
}
