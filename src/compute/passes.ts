// Rewrites that make a traced graph cheaper. Dead code needs none: a graph is only what its results reach.
import { mapValues, remember } from '../common/collections.ts';
import { sameShape } from './arrays.ts';
import { type Graph, inOrder, type Operation, signature } from './graph.ts';
import { ARITHMETIC, COMPARISONS } from './kernels.ts';
import { broadcastShape, fill, operation } from './operations.ts';

/** Gives a cheaper equal of an operation, or nothing. `uses` counts an input's readers. */
type Rule = (target: Operation, uses: (input: Operation) => number) => Operation | undefined;

const LAYOUT_OPS = ['Reshape', 'Transpose', 'Reverse', 'Tile', 'Slice', 'Broadcast'];
const NO_OP_AT_SAME_SHAPE = ['Reshape', 'Tile', 'Slice', 'Broadcast', 'PadV2', 'Concat', 'Sum', 'Mean'];

const dropNoOp: Rule = ({ op, inputs, shape }) =>
  NO_OP_AT_SAME_SHAPE.includes(op) && sameShape(inputs[0].shape, shape) ? inputs[0] : undefined;

const mergeReshapes: Rule = (target) =>
  target.op === 'Reshape' && target.inputs[0].op === 'Reshape'
    ? { ...target, inputs: target.inputs[0].inputs }
    : undefined;

const foldFill: Rule = (target) => {
  const [x] = target.inputs;
  if (x?.op !== 'Fill') return undefined;
  const keepsValue = LAYOUT_OPS.includes(target.op) || (target.op === 'Cast' && target.dtype === 'float32');
  return keepsValue ? fill(target, x.attributes.value as number) : undefined;
};

function isFillOf(value: number, { op, attributes }: Operation): boolean {
  return op === 'Fill' && attributes.value === value;
}

/** The gradients of sum and mean multiply by an activation-sized tensor of ones. */
const dropNeutralOperand: Rule = (target) => {
  const neutral = { Multiply: 1, Add: 0 }[target.op];
  if (neutral === undefined) return undefined;
  const at = target.inputs.findIndex((input) => isFillOf(neutral, input));
  return at < 0 ? undefined : operation('Broadcast', [target.inputs[1 - at]], target);
};

/** Computes on the small tensor and broadcasts the result, rather than the other way round. */
const delayBroadcast: Rule = (target) => {
  if (!ARITHMETIC.includes(target.op) && !COMPARISONS.includes(target.op)) return undefined;
  const inputs = target.inputs.map((input) => {
    if (input.op === 'Broadcast') return input.inputs[0];
    const isLargeFill = input.op === 'Fill' && input.shape.length > 0;
    return isLargeFill ? fill({ shape: [], dtype: input.dtype }, input.attributes.value as number) : input;
  });
  if (inputs.every((input, index) => input === target.inputs[index])) return undefined;
  const small = { ...target, inputs, shape: broadcastShape(inputs.map((input) => input.shape)) };
  return operation('Broadcast', [small], target);
};

/** A bias becomes the third input of the product before it, which saves a pass over the activations. */
const fuseBias: Rule = (target, uses) => {
  if (target.op !== 'Add') return undefined;
  const [product, bias] = target.inputs;
  const isProduct = product.op === 'Conv2D' || (product.op === 'BatchMatMul' && product.shape.length === 2);
  const fits = sameShape(bias.shape, product.shape.slice(-1));
  if (!isProduct || !fits || product.inputs.length > 2 || uses(product) > 1) return undefined;
  return { ...product, inputs: [...product.inputs, bias] };
};

/** Applies the rules to every operation, and merges operations that are the same. */
function rewrite(graph: Graph, rules: readonly Rule[]): Graph {
  const operations = inOrder(graph);
  const readers = new Map<Operation, number>();
  const results = [...Object.values(graph.outputs), ...Object.values(graph.writes)];
  for (const read of [...operations.flatMap(({ inputs }) => inputs), ...results]) {
    readers.set(read, (readers.get(read) ?? 0) + 1);
  }

  const ids = new Map<Operation, number>();
  const bySignature = new Map<string, Operation>();
  const uses = new Map<Operation, number>();
  const settle = (target: Operation): Operation => {
    if (ids.has(target)) return target;
    const candidate = { ...target, inputs: target.inputs.map(settle) };
    for (const rule of rules) {
      const cheaper = rule(candidate, (input) => uses.get(input) ?? 0);
      if (cheaper) return settle(cheaper);
    }
    const name = signature(candidate, (input) => ids.get(input));
    const settled = remember(bySignature, name, () => candidate);
    remember(ids, settled, () => ids.size);
    return settled;
  };

  const replacements = new Map<Operation, Operation>();
  const replaced = (old: Operation): Operation => replacements.get(old) as Operation;
  for (const old of operations) {
    const replacement = settle({ ...old, inputs: old.inputs.map(replaced) });
    replacements.set(old, replacement);
    uses.set(replacement, (uses.get(replacement) ?? 0) + (readers.get(old) ?? 0));
  }
  return { outputs: mapValues(graph.outputs, replaced), writes: mapValues(graph.writes, replaced) };
}

export function simplify(graph: Graph): Graph {
  const cleaned = rewrite(graph, [dropNoOp, mergeReshapes, foldFill, dropNeutralOperand, delayBroadcast]);
  // Fusing comes second, since it must know how many readers are left.
  return rewrite(cleaned, [fuseBias]);
}
