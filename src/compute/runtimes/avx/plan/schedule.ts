// Puts work in order, and joins assignments into loops, so that a tensor is read again while it is still in the cache.
import { remember, unique } from '../../../../common/collections.ts';
import { type CallGroup, readsOf, writesOf } from './calls.ts';
import { fitOneLoop, loopCalls } from './loops.ts';
import type { Lowered, Statement } from './lower.ts';
import { type Assignment, viewsOf } from './terms.ts';
import { countOf, isWhole, type Storage } from './views.ts';

/** More streams than this are more than the processor prefetches. */
const MOST_OPERANDS = 24;

interface Ordered {
  work: Statement;
  reads: Storage[];
  writes: Storage[];
}

function withOperands(work: Statement): Ordered {
  if ('calls' in work) return { work, reads: readsOf(work), writes: writesOf(work) };
  const { term, target } = work.assignment;
  return { work, reads: unique(viewsOf(term).map(({ storage }) => storage)), writes: [target.storage] };
}

const assignmentOf = ({ work }: Ordered): Assignment | undefined =>
  'assignment' in work ? work.assignment : undefined;

/** Whether it can be computed in the loop of the others, element by element. */
function canJoin(next: Assignment, others: readonly Assignment[]): boolean {
  const isAvailable = viewsOf(next.term).every((view) => {
    const writer = others.find(({ target }) => target.storage === view.storage);
    return !writer || (!writer.reduction && isWhole(view));
  });
  const pattern = ({ target }: Assignment): string => JSON.stringify(target.axes);
  const reducesAlike =
    !next.reduction || others.every((other) => !other.reduction || pattern(other) === pattern(next));
  return (
    isAvailable &&
    reducesAlike &&
    countOf(next.target.axes) === countOf(others[0].target.axes) &&
    fitOneLoop([next, ...others])
  );
}

export function schedule({ work, results }: Lowered): CallGroup[] {
  const items = work.map(withOperands);
  const readers = new Map<Storage, Ordered[]>();
  for (const item of items) for (const storage of item.reads) remember(readers, storage, () => []).push(item);
  const readersOf = (storages: readonly Storage[]): Ordered[] =>
    unique(storages.flatMap((each) => readers.get(each) ?? []));

  // Work that leads to no further product, such as a weight's gradient, is done at once, so that what it reads can go.
  const feedsProduct = new Set<Ordered>();
  const isProduct = ({ work }: Ordered): boolean =>
    'calls' in work && work.calls.some(({ kernel }) => kernel.type === 'product');
  for (const item of items.toReversed())
    if (readersOf(item.writes).some((reader) => isProduct(reader) || feedsProduct.has(reader)))
      feedsProduct.add(item);

  const [done, written, needed] = [new Set<Ordered>(), new Set<Storage>(), new Set(results)];
  const isReady = (item: Ordered, { work }: Ordered): boolean =>
    !done.has(item) &&
    item.work.firstOutput === work.firstOutput &&
    item.reads.every((each) => each.source || written.has(each));
  function finish(item: Ordered): Ordered {
    done.add(item);
    for (const storage of item.writes) written.add(storage);
    return item;
  }

  function loopFrom(first: Ordered, { target }: Assignment): Ordered[] {
    const joined = [first];
    for (;;) {
      const operands = unique(joined.flatMap(({ reads, writes }) => [...reads, ...writes]));
      const others = joined.map(assignmentOf) as Assignment[];
      const next = readersOf(operands.filter(({ size }) => size >= countOf(target.axes))).find((item) => {
        const assignment = assignmentOf(item);
        return assignment && isReady(item, first) && canJoin(assignment, others);
      });
      if (!next || operands.length + next.reads.length > MOST_OPERANDS) return joined;
      joined.push(finish(next));
    }
  }

  function groupOf(joined: readonly Ordered[]): CallGroup {
    const [{ work }] = joined;
    if ('calls' in work) return work;
    const isKept = (storage: Storage): boolean =>
      needed.has(storage) || readersOf([storage]).some((reader) => !joined.includes(reader));
    const assignments = joined.map(assignmentOf) as Assignment[];
    const name = unique(joined.map((item) => item.work.name))
      .sort()
      .join(', ');
    const isUsed = assignments.some(({ target }) => isKept(target.storage));
    return { name, calls: isUsed ? loopCalls(assignments, isKept) : [] };
  }

  const groups: CallGroup[] = [];
  for (const start of items) {
    const pending = [start];
    for (let item = pending.pop(); item; item = pending.pop()) {
      if (done.has(item)) continue;
      const assignment = assignmentOf(finish(item));
      const joined = assignment ? loopFrom(item, assignment) : [item];
      groups.push(groupOf(joined));
      const following = readersOf(joined.flatMap(({ writes }) => writes));
      pending.push(...following.filter((each) => isReady(each, start) && !feedsProduct.has(each)).reverse());
    }
  }
  return groups;
}
