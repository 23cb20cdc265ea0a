// Lowers a graph to work: the calls of kernels, and assignments that may still come to share a loop.
import { remember, sum } from '../../../../common/collections.ts';
import { type Shape, sizeOf } from '../../../../tensors/arrays.ts';
import { type Graph, inOrder, isOneOf, type Operation, resultsOf } from '../../../ir/graph.ts';
import type { Reduction } from '../kernels/loop.ts';
import { isPointwise, type Pointwise } from '../kernels/pointwise.ts';
import type { Call } from './calls.ts';
import { isWorthStoring, type Readers, readersOf, VIEW_OPS } from './fusion.ts';
import { borderCalls, fitOneLoop, loopCalls } from './loops.ts';
import { hasKernel, kernelCalls } from './lower-kernels.ts';
import { type Assignment, filled, isView, type Term, viewsOf, withViews } from './terms.ts';
import {
  isContiguous,
  isWhole,
  newView,
  repeated,
  reversed,
  type Storage,
  sliced,
  transposed,
  type View,
  wholeOf,
} from './views.ts';

export type Statement = ({ calls: Call[] } | { assignment: Assignment }) & {
  name: string;
  /** The first output that needs it, such as the loss for the forward pass. The variables' new values come last. */
  firstOutput: number;
};

export interface Lowered {
  /** Each after those that it reads from. */
  work: Statement[];
  /** Each result has a storage of its own, in the order of `resultsOf`. */
  results: Storage[];
}

const REDUCTIONS = { Sum: 'Add', Max: 'Maximum', Min: 'Minimum' } satisfies Record<string, Reduction['op']>;

function viewThrough(operation: Operation<(typeof VIEW_OPS)[number]>, view: View): View | undefined {
  const { op, inputs, shape, attributes } = operation;
  if (op === 'Transpose') return transposed(view, inputs[0].shape, attributes.axes);
  if (op === 'Reverse') return reversed(view, shape, attributes.axes);
  if (op === 'Slice') return sliced(view, inputs[0].shape, attributes.offsets, shape);
  return op === 'Reshape' ? view : repeated(view, inputs[0].shape, shape);
}

export function lower(graph: Graph): Lowered {
  const operations = inOrder(graph);
  const readers = readersOf(graph, operations);
  const [terms, copies] = [new Map<Operation, Term>(), new Map<Operation, View>()];
  const termOf = (operation: Operation): Term => terms.get(operation) as Term;
  const { work, results }: Lowered = { work: [], results: [] };
  const firstOutput = (): number => Math.min(results.length, Object.keys(graph.outputs).length);

  function copy(operation: Operation): View {
    const target = newView(operation.shape);
    work.push({
      name: operation.op,
      firstOutput: firstOutput(),
      assignment: { term: termOf(operation), target },
    });
    return target;
  }

  function stored(operation: Operation): View {
    if (!isView(termOf(operation))) terms.set(operation, copy(operation));
    return termOf(operation) as View;
  }

  const contiguous = (operation: Operation): View =>
    isContiguous(stored(operation)) ? stored(operation) : remember(copies, operation, () => copy(operation));

  /** `change` must work on a contiguous view. A term is stored before it is repeated, and not computed for each copy. */
  function through(input: Operation, size: number, change: (view: View) => View | undefined): Term {
    const isRepeated = size > sizeOf(input.shape) && viewsOf(termOf(input)).length > 0;
    return (
      withViews(isRepeated ? stored(input) : termOf(input), change) ?? (change(contiguous(input)) as View)
    );
  }

  /** The input's own term, if a loop can step through that and the target together. */
  function assignmentOf(input: Operation, target: View, reduction?: Reduction): Assignment {
    const assignment = { term: termOf(input), target, reduction };
    return fitOneLoop([assignment]) ? assignment : { ...assignment, term: contiguous(input) };
  }

  function pointwise({ op, inputs, shape, dtype, attributes }: Operation): Term {
    const operation = { op, attributes, dtype, from: inputs.at(-1)?.dtype ?? dtype } as Pointwise;
    const broadcast = (input: Operation) => (view: View) =>
      sizeOf(input.shape) === sizeOf(shape) ? view : repeated(view, input.shape, shape);
    const term = {
      operation,
      inputs: inputs.map((input) => through(input, sizeOf(shape), broadcast(input))),
    };
    if (fitOneLoop([{ term, target: newView(shape) }])) return term;
    return { operation, inputs: inputs.map((input) => broadcast(input)(contiguous(input)) as View) };
  }

  /** Puts the inputs side by side, or one of them within a border. */
  function assembled({ op, inputs, shape, dtype, attributes }: Operation<'Concat' | 'PadV2'>): View {
    const target = newView(shape);
    const place = (input: Operation, offsets: readonly number[]): Call[] =>
      loopCalls([assignmentOf(input, sliced(target, shape, offsets, input.shape) as View)]);
    const startOf = (nth: number, along: number): Shape =>
      shape.map((_, axis) =>
        axis === along ? sum(inputs.slice(0, nth).map((each) => each.shape[axis])) : 0,
      );
    const calls =
      op === 'Concat'
        ? inputs.flatMap((input, nth) => place(input, startOf(nth, attributes.axis)))
        : [
            ...place(inputs[0], attributes.offsets),
            ...borderCalls(
              target,
              shape,
              attributes.offsets,
              inputs[0].shape,
              filled(attributes.value, dtype),
            ),
          ];
    work.push({ name: op, firstOutput: firstOutput(), calls });
    return target;
  }

  function lowerOne(operation: Operation): Term {
    const { op, inputs, shape, dtype } = operation;
    if (isOneOf(operation, ['Input', 'Variable', 'Constant']))
      return wholeOf({ size: sizeOf(shape), source: operation });
    if (isOneOf(operation, VIEW_OPS))
      return through(inputs[0], sizeOf(shape), (view) => viewThrough(operation, view));
    if (isOneOf(operation, ['Concat', 'PadV2'])) return assembled(operation);
    if (isOneOf(operation, ['Sum', 'Max', 'Min'])) {
      const target = newView(shape);
      const spread = repeated(target, shape, inputs[0].shape) as View;
      const reduces = sizeOf(shape) < sizeOf(inputs[0].shape);
      const assignment = assignmentOf(
        inputs[0],
        spread,
        reduces ? { op: REDUCTIONS[operation.op], dtype } : undefined,
      );
      work.push({ name: op, firstOutput: firstOutput(), assignment });
      return target;
    }
    if (hasKernel(operation)) {
      const { calls, target } = kernelCalls(operation, { stored, contiguous });
      work.push({ name: op, firstOutput: firstOutput(), calls });
      return target;
    }
    if (!isPointwise(op)) throw new Error(`A pass should have removed the operation ${op}.`);
    return pointwise(operation);
  }

  function resultOf(operation: Operation): Storage {
    if (sizeOf(operation.shape) === 0) return { size: 0 };
    const view = stored(operation);
    const isFree = isWhole(view) && !view.storage.source && !results.includes(view.storage);
    return (isFree ? view : copy(operation)).storage;
  }

  const wanted = resultsOf(graph);
  for (const operation of operations) {
    const term = lowerOne(operation);
    terms.set(operation, term);
    const isComputed = isPointwise(operation.op) && operation.op !== 'Fill';
    if (isComputed && isWorthStoring(term, readers.get(operation) as Readers)) stored(operation);
    while (terms.has(wanted[results.length])) results.push(resultOf(wanted[results.length]));
  }
  return { work, results };
}
