// An optimizer is a dozen cheap operations on each weight, and ONNX Runtime would make a pass over memory for each.
// So a graph is cut in two: a head for ONNX Runtime, and an elementwise tail that updates each weight in one loop.
import { unique } from '../../../../common/collections.ts';
import { sizeOf } from '../../../../tensors/arrays.ts';
import { type Graph, inOrder, type Operation, resultsOf } from '../../../ir/graph.ts';
import { canAssemble, type Loop } from './assembler.ts';

export interface PlannedLoop extends Loop {
  size: number;
  /** The variables that its results overwrite. Without them, each result has a place of its own. */
  variables?: string[];
}

export interface Plan {
  /** What ONNX Runtime computes. */
  head: Operation[];
  /** These run next, in order. */
  loops: PlannedLoop[];
  /** The writes that no loop makes. They are copied last. */
  copies: Graph['writes'];
}

function isScalar({ shape }: Operation): boolean {
  return sizeOf(shape) === 1;
}

/** How many elements a loop over this operation has. */
function lengthOf(operation: Operation): number {
  return sizeOf((operation.op === 'Sum' ? operation.inputs[0] : operation).shape);
}

function canLoop(operation: Operation, weightSizes: ReadonlySet<number>): boolean {
  const size = lengthOf(operation);
  if (!canAssemble(operation) || !(size === 1 || weightSizes.has(size))) return false;
  if (operation.op === 'Sum') return isScalar(operation);
  return operation.inputs.every((input) => isScalar(input) || sizeOf(input.shape) === size);
}

/** The operations that can be looped, and that the head does not need. A constant can be in both. */
function tailOf(graph: Graph): Set<Operation> {
  const weightSizes = new Set(Object.values(graph.writes).map(({ shape }) => sizeOf(shape)));
  const [tail, needed] = [new Set<Operation>(), new Set<Operation>()];
  for (const operation of inOrder(graph).reverse()) {
    const isFree = operation.op === 'Fill' || !needed.has(operation);
    if (isFree && canLoop(operation, weightSizes)) tail.add(operation);
    else for (const input of operation.inputs) needed.add(input);
  }
  return tail;
}

/** A loop reads scalars and what is outside the tail. Whatever else it needs, it computes itself. */
function loopFor(result: Operation, tail: ReadonlySet<Operation>): PlannedLoop {
  const [reached, operands] = [new Set([result]), new Set<Operation>()];
  for (const operation of reached) {
    const isStored = operation !== result && isScalar(operation) && operation.op !== 'Fill';
    if (isStored || !tail.has(operation)) operands.add(operation);
    else for (const input of operation.inputs) reached.add(input);
  }
  return { size: lengthOf(result), results: [result], operands: [...operands] };
}

/** Joins the loops that share a variable or a tensor, so that each is read once, and before it is overwritten. */
function joined(loops: readonly PlannedLoop[]): PlannedLoop[] {
  const tiesOf = ({ variables = [], operands }: PlannedLoop): unknown[] => [
    ...variables,
    ...operands
      .filter((each) => !isScalar(each))
      .map((each) => (each.op === 'Variable' ? each.attributes.name : each)),
  ];
  const byTie = new Map<unknown, PlannedLoop>();
  for (const loop of loops) {
    const parts = [...unique(tiesOf(loop).flatMap((tie) => byTie.get(tie) ?? [])), loop];
    const whole: PlannedLoop = {
      size: loop.size,
      results: parts.flatMap(({ results }) => results),
      variables: parts.flatMap(({ variables = [] }) => variables),
      operands: unique(parts.flatMap(({ operands }) => operands)),
    };
    for (const tie of tiesOf(whole)) byTie.set(tie, whole);
  }
  return unique(byTie.values());
}

export function planWithoutTail(graph: Graph): Plan {
  return { head: unique(resultsOf(graph)), loops: [], copies: graph.writes };
}

export function planWithTail(graph: Graph): Plan {
  const tail = tailOf(graph);
  const writes = Object.entries(graph.writes);
  const inPlace = writes.filter(([, value]) => tail.has(value) && !isScalar(value));
  const copies = Object.fromEntries(writes.filter((write) => !inPlace.includes(write)));
  const kept = new Set(resultsOf({ outputs: graph.outputs, writes: copies }));

  // Only the last loops change variables, so that all the others see them as they were.
  const stored = [...tail]
    .reverse()
    .filter((each) => kept.has(each) || (isScalar(each) && each.op !== 'Fill'));
  const loops = [
    ...stored.map((result) => loopFor(result, tail)),
    ...joined(inPlace.map(([name, value]) => ({ ...loopFor(value, tail), variables: [name] }))),
  ];
  const read = loops.flatMap(({ operands }) => operands).filter(({ op }) => op !== 'Variable');
  return { head: unique([...kept, ...read]).filter((each) => !tail.has(each)), loops, copies };
}
