// An optimizer is a dozen operations on each weight, and each is a dispatch that takes longer to start than to run.
// So the weights that are updated alike are joined into one vector, updated together, and cut apart again.
import { chunks, groupBy, mapValues, remember, sum, unique } from '../../../common/collections.ts';
import { sizeOf } from '../../../tensors/arrays.ts';
import { type Graph, inOrder, isOneOf, type Operation, signature } from '../../ir/graph.ts';
import { concat, elementwise, operation, reshape, slice } from '../../ir/operations.ts';
import { ELEMENTWISE } from '../../ir/ops.ts';
import { type Rule, rewrite } from '../../ir/rewrite.ts';
import type { Builder, Value } from '../onnx/builder.ts';

/** A tensor of more numbers keeps a GPU busy by itself, and copying it would only add work. */
const LARGEST_PACKED = 2 ** 20;
const LARGEST_PACK = 2 ** 23;
/** Every adapter gives a shader eight buffers, and one is the input. */
const MOST_PARTS = 7;

const lengthOf = ({ shape }: Operation): number => sizeOf(shape);
const isPackable = (each: Operation): boolean =>
  each.dtype === 'float32' && lengthOf(each) > 1 && lengthOf(each) <= LARGEST_PACKED;

function joined(tensors: readonly Operation[]): Operation {
  return concat(
    tensors.map((each) => reshape(each, [-1])),
    0,
  );
}

/** Those that would be alone in a pack are left out. */
function packsOf<Item>(items: readonly Item[], sizeOfItem: (item: Item) => number): Item[][] {
  const packs: Item[][] = [];
  let room = 0;
  for (const item of items) {
    if (sizeOfItem(item) > room) [packs[packs.length], room] = [[], LARGEST_PACK];
    packs[packs.length - 1].push(item);
    room -= sizeOfItem(item);
  }
  return packs.filter((pack) => pack.length > 1);
}

function termsOf(total: Operation): Operation[] {
  const isCompound = isOneOf(total, ['Add', 'Reshape']);
  return isCompound ? total.inputs.flatMap(termsOf) : [total];
}

/** The tensor whose squares this sums, if it is worth packing and is not a pack. */
function squaredIn({ op, inputs: [square] }: Operation): Operation | undefined {
  const tensor = op === 'Sum' && square.op === 'Square' ? square.inputs[0] : undefined;
  return tensor && isPackable(tensor) && tensor.op !== 'Concat' ? tensor : undefined;
}

/** The norm of all gradients together. */
const packNorm: Rule = (target) => {
  if (target.op !== 'Sqrt' || lengthOf(target) !== 1) return undefined;
  const terms = termsOf(target.inputs[0]);
  const places = terms.flatMap((term, at) => (squaredIn(term) ? at : []));
  const tensorAt = (at: number): Operation => squaredIn(terms[at]) as Operation;
  const packs = packsOf(places, (at) => lengthOf(tensorAt(at)));
  if (packs.length === 0) return undefined;
  const sums = packs.map((pack) => {
    const whole = joined(pack.map(tensorAt));
    return operation('Sum', [operation('Square', [whole], whole)], { ...whole, shape: [1] }, { axes: [0] });
  });
  const packed = new Set(packs.flat());
  const total = [...terms.filter((_, at) => !packed.has(at)), ...sums]
    .map((term) => reshape(term, target.shape))
    .reduce((before, term) => elementwise('Add', [before, term], 'float32'));
  return { ...target, inputs: [total] };
};

/** The elementwise operations that lead only to writes, in order. */
function tailOf(graph: Graph): Operation[] {
  const needed = new Set(Object.values(graph.outputs));
  const tail: Operation[] = [];
  for (const each of inOrder(graph).reverse()) {
    const isAlike = (input: Operation): boolean =>
      input.dtype === 'float32' && [1, lengthOf(each)].includes(lengthOf(input));
    const isInTail =
      !needed.has(each) && isOneOf(each, ELEMENTWISE) && isPackable(each) && each.inputs.every(isAlike);
    if (isInTail) tail.push(each);
    else for (const input of each.inputs) needed.add(input);
  }
  return tail.reverse();
}

/** The operations of the tail that belong together, as those do that update one weight and its slots. */
function updatesIn(tail: readonly Operation[]): Operation[][] {
  const leaders = new Map(tail.map((each) => [each, each]));
  const leaderOf = (each: Operation): Operation => {
    const next = leaders.get(each) as Operation;
    return next === each ? each : leaderOf(next);
  };
  for (const each of tail)
    for (const input of each.inputs) if (leaders.has(input)) leaders.set(leaderOf(input), each);
  return [...groupBy(tail, leaderOf).values()];
}

/** Equal for updates that do the same, with the same scalars, to different tensors. */
function formOf(
  update: readonly Operation[],
  scalars: Map<Operation, number>,
  written: Set<Operation>,
): string {
  const tensors = unique([...update, ...update.flatMap(({ inputs }) => inputs)]);
  const idOf = (input: Operation): number =>
    lengthOf(input) === 1 ? -1 - remember(scalars, input, () => scalars.size) : tensors.indexOf(input);
  return update.map((each) => `${signature({ ...each, shape: [] }, idOf)} ${written.has(each)}`).join('\n');
}

export interface Packed {
  graph: Graph;
  /** For each slice that takes a tensor out of a pack: the lengths of all in that pack, and its place among them. */
  parts: Map<Operation, { lengths: number[]; place: number }>;
}

/** It must be the last pass, since another would replace the operations that `parts` names. */
export function packed(unpacked: Graph): Packed {
  const graph = rewrite(unpacked, [packNorm]);
  const [scalars, written] = [new Map<Operation, number>(), new Set(Object.values(graph.writes))];
  const alike = groupBy(updatesIn(tailOf(graph)), (update) => formOf(update, scalars, written));
  const packs = [...alike.values()].flatMap((updates) => packsOf(updates, ([first]) => lengthOf(first)));

  const parts: Packed['parts'] = new Map();
  const replacements = new Map<Operation, Operation>();
  for (const updates of packs) {
    const lengths = updates.map(([first]) => lengthOf(first));
    const together = new Map<Operation, Operation>();
    for (const [step, first] of updates[0].entries()) {
      const inputs = first.inputs.map((input, side) =>
        lengthOf(input) === 1
          ? reshape(input, [])
          : remember(together, input, () => joined(updates.map((update) => update[step].inputs[side]))),
      );
      const whole = { ...first, inputs, shape: [sum(lengths)] };
      together.set(first, whole);
      for (const [place, update] of written.has(first) ? updates.entries() : []) {
        const part = slice(whole, [sum(lengths.slice(0, place))], [lengths[place]]);
        parts.set(part, { lengths, place });
        replacements.set(update[step], reshape(part, update[step].shape));
      }
    }
  }
  const writes = mapValues(graph.writes, (value) => replacements.get(value) ?? value);
  return { graph: { ...graph, writes }, parts };
}

/** One of the parts of a pack. The builder shares the nodes, so that a dispatch makes several parts at once. */
export function partOf(b: Builder, pack: Value, lengths: readonly number[], place: number): Value {
  if (lengths.length === 1) return pack;
  let size = 1;
  while (size * MOST_PARTS < lengths.length) size *= MOST_PARTS;
  const groups = chunks(lengths, size);
  const group = Math.floor(place / size);
  return partOf(b, b.split(pack, groups.map(sum))[group], groups[group], place % size);
}
