// Decides which tensors are stored. All others are terms, and are computed anew in each loop that reads them.
import { unique } from '../../../../common/collections.ts';
import { type Graph, isOneOf, type Operation, resultsOf } from '../../../ir/graph.ts';
import { isPointwise } from '../kernels/pointwise.ts';
import { isView, partsOf, type Term } from './terms.ts';

export const VIEW_OPS = ['Reshape', 'Broadcast', 'Tile', 'Transpose', 'Reverse', 'Slice'] as const;
/** Besides the elementwise ones, these take terms. */
const LOOP_OPS = ['Sum', 'Max', 'Min', 'Concat', 'PadV2'] as const;

/** A term that several loops read is computed in each of them only up to this many parts. */
const MOST_REPEATED = 16;
const MOST_PARTS = 64;

export interface Readers {
  /** Those of a view count as its input's. */
  count: number;
  /** One of them is a kernel that reads only from memory, or the caller. */
  needsMemory: boolean;
}

export function readersOf(graph: Graph, operations: readonly Operation[]): Map<Operation, Readers> {
  const readers = new Map(operations.map((each) => [each, { count: 0, needsMemory: false }]));
  const add = (input: Operation, { count, needsMemory }: Readers): void => {
    const known = readers.get(input) as Readers;
    known.count += count;
    known.needsMemory ||= needsMemory;
  };
  for (const result of resultsOf(graph)) add(result, { count: 1, needsMemory: true });
  for (const each of operations.toReversed()) {
    const needsMemory = !isPointwise(each.op) && !isOneOf(each, LOOP_OPS);
    const reader = isOneOf(each, VIEW_OPS) ? (readers.get(each) as Readers) : { count: 1, needsMemory };
    for (const input of unique(each.inputs)) add(input, reader);
  }
  return readers;
}

/** A term of one large tensor costs no more reading than its stored result would. */
export function isWorthStoring(term: Term, { count, needsMemory }: Readers): boolean {
  const parts = partsOf(term);
  if (needsMemory || parts.length > MOST_PARTS) return true;
  const large = parts.filter(isView).filter(({ axes }) => axes.every(({ stride }) => stride !== 0));
  return (
    count > 1 && (unique(large.map(({ storage }) => storage)).length > 1 || parts.length > MOST_REPEATED)
  );
}
