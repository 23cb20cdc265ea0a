// The rewrites that make a traced graph cheaper on any runtime.
import { sameShape, sizeOf } from '../../tensors/arrays.ts';
import { type Graph, isOneOf, type Operation } from '../ir/graph.ts';
import { broadcastShape, elementwise, fill, operation, reshape } from '../ir/operations.ts';
import { BINARY, type FusedOp, type Op } from '../ir/ops.ts';
import { type Rule, rewrite } from '../ir/rewrite.ts';

const LAYOUT_OPS: Op[] = ['Reshape', 'Transpose', 'Reverse', 'Tile', 'Slice', 'Broadcast'];
const NO_OP_AT_SAME_SHAPE: Op[] = ['Reshape', 'Tile', 'Slice', 'Broadcast', 'PadV2', 'Concat', 'Sum', 'Mean'];

const dropNoOp: Rule = ({ op, inputs, shape, attributes }) => {
  if (op === 'Transpose') return attributes.axes.every((axis, at) => axis === at) ? inputs[0] : undefined;
  return NO_OP_AT_SAME_SHAPE.includes(op) && sameShape(inputs[0].shape, shape) ? inputs[0] : undefined;
};

const mergeReshapes: Rule = (target) =>
  target.op === 'Reshape' && target.inputs[0].op === 'Reshape'
    ? { ...target, inputs: target.inputs[0].inputs }
    : undefined;

const foldFill: Rule = (target) => {
  const [x] = target.inputs;
  if (x?.op !== 'Fill') return undefined;
  const keepsValue = LAYOUT_OPS.includes(target.op) || (target.op === 'Cast' && target.dtype === 'float32');
  return keepsValue ? fill(target, x.attributes.value) : undefined;
};

function isFillOf(value: number, { op, attributes }: Operation): boolean {
  return op === 'Fill' && attributes.value === value;
}

/** The gradients of sum and mean multiply by an activation-sized tensor of ones. */
const dropNeutralOperand: Rule = (target) => {
  if (!isOneOf(target, ['Multiply', 'Add'])) return undefined;
  const neutral = target.op === 'Add' ? 0 : 1;
  const at = target.inputs.findIndex((input) => isFillOf(neutral, input));
  return at < 0 ? undefined : operation('Broadcast', [target.inputs[1 - at]], target);
};

/** Computes on the small tensor and broadcasts the result, rather than the other way round. */
const delayBroadcast: Rule = (target) => {
  if (!isOneOf(target, BINARY)) return undefined;
  const inputs = target.inputs.map((input) => {
    if (input.op === 'Broadcast') return input.inputs[0];
    const isLargeFill = input.op === 'Fill' && input.shape.length > 0;
    return isLargeFill ? fill({ shape: [], dtype: input.dtype }, input.attributes.value) : input;
  });
  if (inputs.every((input, index) => input === target.inputs[index])) return undefined;
  const small = { ...target, inputs, shape: broadcastShape(inputs.map((input) => input.shape)) };
  return operation('Broadcast', [small], target);
};

/** ReLU's gradient reads the sign of its output, so that its input need not be kept. */
const findReluGradient: Rule = (target) => {
  const [dy, step] = target.inputs;
  if (target.op !== 'Multiply' || step.op !== 'Step' || step.attributes.alpha || step.dtype !== 'float32')
    return undefined;
  if (!sameShape(step.shape, target.shape)) return undefined;
  const activated = operation('Relu', step.inputs, step);
  return operation('ReluGrad', [operation('Broadcast', [dy], target), activated], target);
};

/** ReLU commutes with a maximum, and has fewer values to work on after it. */
const poolBeforeRelu: Rule = (target) => {
  const [x] = target.inputs;
  if (target.op !== 'MaxPool' || x.op !== 'Relu') return undefined;
  return operation('Relu', [{ ...target, inputs: x.inputs }], target);
};

const poolBeforeReluGradient: Rule = (target) => {
  const [spread, activated] = target.inputs;
  if (target.op !== 'ReluGrad' || spread.op !== 'MaxPoolGrad') return undefined;
  const [dy, x, y] = spread.inputs;
  if (x !== activated || y.op !== 'Relu' || y.inputs[0].op !== 'MaxPool') return undefined;
  return { ...spread, inputs: [operation('ReluGrad', [dy, y], y), x.inputs[0], y.inputs[0]] };
};

/** A pool's gradient only moves values within a channel, so a bias before it can sum the few that went in. */
const sumBeforePoolGradient: Rule = (target) => {
  const [spread] = target.inputs;
  if (target.op !== 'Sum' || spread.op !== 'MaxPoolGrad' || `${target.attributes.axes}` !== '0,1,2')
    return undefined;
  return { ...target, inputs: [spread.inputs[0]] };
};

/**
 * A bias becomes the third input of the product before it, and a convolution takes up any further scale or shift
 * of its channels, such as a batchNorm with stored statistics. Each saves a pass over the activations.
 */
const foldIntoProduct: Rule = (target, uses) => {
  if (!isOneOf(target, ['Add', 'Sub', 'Multiply'])) return undefined;
  const [product, operand] = target.inputs;
  const isMatrix = product.op === 'BatchMatMul' && product.shape.length === 2;
  if (!isMatrix && product.op !== 'Conv2D') return undefined;
  const channels = product.shape[product.shape.length - 1];
  const isByChannel = operand.shape.at(-1) === channels && sizeOf(operand.shape) === channels;
  if (!isByChannel || !sameShape(product.shape, target.shape) || uses(product) > 1) return undefined;

  const [x, weights, bias] = product.inputs;
  const change = reshape(operand, [channels]);
  if (target.op === 'Add' && !bias) return { ...product, inputs: [x, weights, change] };
  if (isMatrix) return undefined;
  const changed = (value: Operation): Operation => elementwise(target.op, [value, change], 'float32');
  const newBias = changed(bias ?? fill(change, 0));
  return { ...product, inputs: [x, target.op === 'Multiply' ? changed(weights) : weights, newBias] };
};

export const LAYOUT_RULES: readonly Rule[] = [dropNoOp, mergeReshapes];

/** `fusions` are those that the runtime has a kernel for. The others fall back to their plain operations. */
export function simplify(graph: Graph, fusions: readonly FusedOp[] = []): Graph {
  const resolveFusion: Rule = (target) => {
    if (target.op !== 'Fusion') return undefined;
    const [plain, ...operands] = target.inputs;
    const { kernel, ...attributes } = target.attributes;
    return fusions.includes(kernel) ? operation(kernel, operands, target, attributes) : plain;
  };
  const cleaned = rewrite(graph, [
    resolveFusion,
    ...LAYOUT_RULES,
    foldFill,
    findReluGradient,
    dropNeutralOperand,
    delayBroadcast,
    poolBeforeRelu,
    poolBeforeReluGradient,
    sumBeforePoolGradient,
  ]);
  // Folding comes second, since it must know how many readers are left.
  return rewrite(cleaned, [...LAYOUT_RULES, foldIntoProduct]);
}
