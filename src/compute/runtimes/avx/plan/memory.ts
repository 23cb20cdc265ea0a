// Gives each storage its place. Those that are not needed at the same time share one, and a variable is updated where it lies.
import type { Call, CallGroup } from './calls.ts';
import { loopCalls } from './loops.ts';
import { type Storage, wholeOf } from './views.ts';

/** The working memory is counted in numbers, and each storage starts on a line of the cache. */
const ALIGNMENT = 16;

interface Lifetime {
  first: number;
  last: number;
}

function lifetimesOf(calls: readonly Call[]): Map<Storage, Lifetime> {
  const lifetimes = new Map<Storage, Lifetime>();
  for (const [position, { reads, writes }] of calls.entries())
    for (const { storage } of [...reads, ...writes])
      lifetimes.set(storage, { first: lifetimes.get(storage)?.first ?? position, last: position });
  return lifetimes;
}

const canOverwrite = (call: Call, old: Storage, next: Storage): boolean =>
  old.size === next.size && !!call.mayOverwrite?.includes(old);

export interface Write {
  /** As the program reads it. */
  variable: Storage;
  value: Storage;
}

/**
 * A new value is computed right into its variable if nothing reads the old one afterwards. The others are copied at the end,
 * by the groups that this gives.
 */
export function placeWrites(
  groups: readonly CallGroup[],
  writes: readonly Write[],
): { inPlace: Map<Storage, Storage>; copies: CallGroup[] } {
  const calls = groups.flatMap((group) => group.calls);
  const lifetimes = lifetimesOf(calls);
  const fits = ({ variable, value }: Write): boolean => {
    const [lastRead, written] = [lifetimes.get(variable)?.last ?? -1, lifetimes.get(value)?.first ?? 0];
    return lastRead < written || (lastRead === written && canOverwrite(calls[written], variable, value));
  };
  return {
    inPlace: new Map(writes.filter(fits).map(({ variable, value }) => [value, variable])),
    copies: writes
      .filter((write) => !fits(write))
      .map(({ variable, value }) => ({
        name: 'Copy',
        calls: loopCalls([{ term: wholeOf(value), target: wholeOf(variable) }]),
      })),
  };
}

interface Block {
  offset: number;
  size: number;
  /** When it was given back. */
  freed: number;
}

/** The blocks that are free, in their order. Of those that fit, it takes the one that is most likely still in the cache. */
function allocator() {
  const free: Block[] = [];
  let end = 0;
  return {
    size: (): number => end,
    take(size: number): number {
      const fitting = free.filter((block) => block.size >= size);
      const close = fitting.filter((block) => block.size <= 2 * size);
      const block =
        close.sort((a, b) => b.freed - a.freed)[0] ??
        fitting.sort((a, b) => a.size - b.size)[0] ??
        free.find((each) => each.offset + each.size === end);
      const offset = block?.offset ?? end;
      if (block)
        free.splice(
          free.indexOf(block),
          1,
          ...(block.size > size ? [{ ...block, offset: offset + size, size: block.size - size }] : []),
        );
      end = Math.max(end, offset + size);
      return offset;
    },
    giveBack(given: Block): void {
      const touches = (block: Block): boolean =>
        block.offset + block.size === given.offset || block.offset === given.offset + given.size;
      const joined = [given, ...free.filter(touches)];
      for (const block of joined.slice(1)) free.splice(free.indexOf(block), 1);
      const size = joined.reduce((total, block) => total + block.size, 0);
      free.push({ ...given, offset: Math.min(...joined.map(({ offset }) => offset)), size });
    },
  };
}

/** The offset of each storage that `isTemporary` in the working memory, and the size of that. */
export function placeTemporaries(
  calls: readonly Call[],
  isTemporary: (storage: Storage) => boolean,
): { offsets: Map<Storage, number>; size: number } {
  const lifetimes = lifetimesOf(calls);
  const [memory, offsets] = [allocator(), new Map<Storage, number>()];
  const roomFor = ({ size }: Storage): number => Math.ceil(size / ALIGNMENT) * ALIGNMENT;
  for (const [position, call] of calls.entries()) {
    const temporaries = [...call.reads, ...call.writes].map(({ storage }) => storage).filter(isTemporary);
    const ending = new Set(temporaries.filter((each) => lifetimes.get(each)?.last === position));
    for (const storage of temporaries) {
      if (offsets.has(storage)) continue;
      const old = [...ending].find((each) => canOverwrite(call, each, storage));
      if (old) ending.delete(old);
      offsets.set(storage, old ? (offsets.get(old) as number) : memory.take(roomFor(storage)));
    }
    for (const storage of ending)
      memory.giveBack({ offset: offsets.get(storage) as number, size: roomFor(storage), freed: position });
  }
  return { offsets, size: memory.size() };
}
