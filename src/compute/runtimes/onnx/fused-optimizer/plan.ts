// An optimizer is a dozen cheap operations on each weight, and ONNX Runtime would make a pass over memory for each.
// So the elementwise operations at the end of a graph are taken from it, and fused into one loop for each weight.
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
  onnxResults: Operation[];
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

/** The operations that can be looped, and that ONNX Runtime's part does not need. A constant can be in both. */
function fusedOperations(graph: Graph): Set<Operation> {
  const weightSizes = new Set(Object.values(graph.writes).map(({ shape }) => sizeOf(shape)));
  const [fused, needed] = [new Set<Operation>(), new Set<Operation>()];
  for (const operation of inOrder(graph).reverse()) {
    const isFree = operation.op === 'Fill' || !needed.has(operation);
    if (isFree && canLoop(operation, weightSizes)) fused.add(operation);
    else for (const input of operation.inputs) needed.add(input);
  }
  return fused;
}

/** A loop reads scalars and what is not fused. Whatever else it needs, it computes itself. */
function loopFor(result: Operation, fused: ReadonlySet<Operation>): PlannedLoop {
  const [reached, operands] = [new Set([result]), new Set<Operation>()];
  for (const operation of reached) {
    const isStored = operation !== result && isScalar(operation) && operation.op !== 'Fill';
    if (isStored || !fused.has(operation)) operands.add(operation);
    else for (const input of operation.inputs) reached.add(input);
  }
  return { size: lengthOf(result), results: [result], operands: [...operands] };
}

/** Joins the loops that share a variable or a tensor, so that each is read once, and before it is overwritten. */
function joined(loops: readonly PlannedLoop[]): PlannedLoop[] {
  const sharedBy = ({ variables = [], operands }: PlannedLoop): unknown[] => [
    ...variables,
    ...operands
      .filter((each) => !isScalar(each))
      .map((each) => (each.op === 'Variable' ? each.attributes.name : each)),
  ];
  const byShared = new Map<unknown, PlannedLoop>();
  for (const loop of loops) {
    const parts = [...unique(sharedBy(loop).flatMap((shared) => byShared.get(shared) ?? [])), loop];
    const whole: PlannedLoop = {
      size: loop.size,
      results: parts.flatMap(({ results }) => results),
      variables: parts.flatMap(({ variables = [] }) => variables),
      operands: unique(parts.flatMap(({ operands }) => operands)),
    };
    for (const shared of sharedBy(whole)) byShared.set(shared, whole);
  }
  return unique(byShared.values());
}

export function unfusedPlan(graph: Graph): Plan {
  return { onnxResults: unique(resultsOf(graph)), loops: [], copies: graph.writes };
}

export function fusedPlan(graph: Graph): Plan {
  const fused = fusedOperations(graph);
  const writes = Object.entries(graph.writes);
  const inPlace = writes.filter(([, value]) => fused.has(value) && !isScalar(value));
  const copies = Object.fromEntries(writes.filter((write) => !inPlace.includes(write)));
  const kept = new Set(resultsOf({ outputs: graph.outputs, writes: copies }));

  // Only the last loops change variables, so that all the others see them as they were.
  const stored = [...fused]
    .reverse()
    .filter((each) => kept.has(each) || (isScalar(each) && each.op !== 'Fill'));
  const loops = [
    ...stored.map((result) => loopFor(result, fused)),
    ...joined(inPlace.map(([name, value]) => ({ ...loopFor(value, fused), variables: [name] }))),
  ];
  const read = loops.flatMap(({ operands }) => operands).filter(({ op }) => op !== 'Variable');
  return { onnxResults: unique([...kept, ...read]).filter((each) => !fused.has(each)), loops, copies };
}
