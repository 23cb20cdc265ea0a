// Follows the samples of a batch through a traced graph, to tell whether one's result depends on another's.
import { range } from '../../common/collections.ts';
import { type Shape, sizeOf } from '../../tensors/arrays.ts';
import { type Graph, inOrder, isOneOf, type Operation, resultsOf } from '../ir/graph.ts';
import { ELEMENTWISE, REDUCTIONS } from '../ir/ops.ts';

/** The value at flat index i comes from `samples[floor(i / stride) % samples.length]`. So a reshape changes nothing. */
interface Layout {
  stride: number;
  samples: readonly number[];
}

/** `common` values depend on no sample, `mixed` ones on several, and `lost` ones went a way that cannot be followed. */
export type Origin = Layout | 'common' | 'mixed' | 'lost';

/** The axis along which an operation's input has its samples. */
interface Place extends Layout {
  axis: number;
  /** How many entries of the axis belong together. */
  run: number;
}

const isLayout = (origin: Origin): origin is Layout => typeof origin === 'object';
const strideOf = (shape: Shape, axis: number): number => sizeOf(shape.slice(axis + 1));
const greatestDivisor = (a: number, b: number): number => (b === 0 ? a : greatestDivisor(b, a % b));

/** In its shortest form, so that equal layouts look equal. */
function layoutOf(along: readonly number[], stride: number): Layout {
  const run = along.reduce(
    (found, sample, at) => (sample === along[at - 1] ? found : greatestDivisor(found, at)),
    along.length,
  );
  const all = along.filter((_, at) => at % run === 0);
  const repeats = (length: number): boolean =>
    all.length % length === 0 && all.every((sample, at) => sample === all[at % length]);
  const samples = all.slice(0, range(all.length + 1).find(repeats));
  return { stride: samples.length > 1 ? stride * run : 1, samples };
}

function placeOf(layout: Layout, shape: Shape): Place | undefined {
  const { stride, samples } = layout;
  const holds = (length: number, axis: number): boolean =>
    stride % strideOf(shape, axis) === 0 &&
    (length * strideOf(shape, axis)) % (stride * samples.length) === 0;
  const axis = shape.findIndex(holds);
  return axis < 0 ? undefined : { ...layout, axis, run: stride / strideOf(shape, axis) };
}

/** The sample of each entry of an axis. Nothing if the samples lie along another. */
function along(origin: Origin, shape: Shape, axis: number): number[] | undefined {
  if (!isLayout(origin)) return undefined;
  const { samples } = origin;
  const place = samples.length === 1 ? { axis, run: 1 } : placeOf(origin, shape);
  if (place?.axis !== axis) return undefined;
  return range(shape[axis]).map((at) => samples[Math.floor(at / place.run) % samples.length]);
}

/** The origin of a result that combines these values element by element. */
function joined(origins: readonly Origin[]): Origin {
  const layouts = origins.filter(isLayout);
  const differs = ({ stride, samples }: Layout): boolean =>
    stride !== layouts[0].stride || `${samples}` !== `${layouts[0].samples}`;
  if (origins.includes('mixed') || layouts.some(differs)) return 'mixed';
  return origins.includes('lost') ? 'lost' : (layouts[0] ?? 'common');
}

/** What becomes of an input whose samples lie along this axis: the result's axis that has them, or why none has. */
function destination(target: Operation, input: number, axis: number): number | 'mixed' | 'lost' {
  const { op, shape, inputs, attributes } = target;
  const rank = inputs[input].shape.length;
  const aligned = axis + shape.length - rank;
  if (op === 'Broadcast' || isOneOf(target, ELEMENTWISE)) return aligned;
  if (isOneOf(target, REDUCTIONS)) return target.attributes.axes.includes(axis) ? 'mixed' : axis;
  if (attributes && 'window' in attributes) return input === 0 && axis === 0 ? 0 : 'lost';
  switch (op) {
    case 'Softmax':
      return axis === rank - 1 ? 'mixed' : axis;
    case 'Transpose':
      return attributes.axes.indexOf(axis);
    case 'BatchMatMul': {
      if (input === 2) return shape.length - 1;
      const summed = rank - (attributes.transpose[input] ? 2 - input : 1 + input);
      return axis === summed ? 'mixed' : axis < rank - 2 ? aligned : shape.length - 2 + input;
    }
    case 'GatherV2': {
      const gathered = attributes.axis;
      if (input === 1) return gathered + axis;
      return axis === gathered ? 'lost' : axis < gathered ? axis : aligned;
    }
    case 'PadV2':
      return shape[axis] === inputs[0].shape[axis] ? axis : 'lost';
    case 'Concat':
      return axis === attributes.axis ? 'lost' : axis;
    case 'Slice':
    case 'Reverse':
    case 'Tile':
    case 'OneHot':
      return axis;
    default:
      return 'lost';
  }
}

/** The samples along the result's axis, if the operation picks or reorders entries of it. */
function rearranged(
  { op, shape, inputs, attributes }: Operation,
  { axis, run, samples }: Place,
): number[] | undefined {
  const sampleAt = (at: number): number => samples[Math.floor(at / run) % samples.length];
  const length = inputs[0].shape[axis];
  if (op === 'Slice' && shape[axis] < length)
    return range(shape[axis]).map((at) => sampleAt(at + attributes.offsets[axis]));
  if (op === 'Reverse' && attributes.axes.includes(axis)) return range(length).map(sampleAt).reverse();
  const indices = op === 'GatherV2' && attributes.axis === axis ? inputs[1] : undefined;
  if (indices?.op === 'Constant' && indices.shape.length === 1)
    return Array.from(indices.attributes.values, sampleAt);
  return undefined;
}

function carried(target: Operation, input: number, origin: Origin): Origin {
  if (!isLayout(origin) || origin.samples.length === 1 || target.op === 'Reshape') return origin;
  const place = placeOf(origin, target.inputs[input].shape);
  if (!place) return 'lost';
  const picked = rearranged(target, place);
  if (picked) return layoutOf(picked, strideOf(target.shape, place.axis));
  const axis = destination(target, input, place.axis);
  if (typeof axis !== 'number') return axis;
  return { samples: place.samples, stride: place.run * strideOf(target.shape, axis) };
}

function originOf(target: Operation, origins: readonly Origin[]): Origin {
  const { op, shape, inputs, attributes } = target;
  if (op === 'SumOverRanks') return 'common';
  if (op === 'Concat' && !origins.includes('mixed')) {
    const axis = attributes.axis;
    const parts = origins.map((origin, input) => along(origin, inputs[input].shape, axis));
    if (parts.every((part) => part !== undefined)) return layoutOf(parts.flat(), strideOf(shape, axis));
    if (parts.some(Boolean)) return 'lost';
  }
  return joined(origins.map((origin, input) => carried(target, input, origin)));
}

/** The origin of each of the graph's results. An input has the samples along its first axis, if that is `count` long. */
export function originsOf(graph: Graph, count: number): Origin[] {
  const known = new Map<Operation, Origin>();
  const originAt = (each: Operation): Origin => known.get(each) as Origin;
  for (const each of inOrder(graph)) {
    const isBatch = each.op === 'Input' && each.shape[0] === count;
    known.set(
      each,
      isBatch ? layoutOf(range(count), strideOf(each.shape, 0)) : originOf(each, each.inputs.map(originAt)),
    );
  }
  return resultsOf(graph).map(originAt);
}

/** Sums over ranks are not counted, since they see the whole batch however it is shared. */
export function mixesSamples(graph: Graph, count: number): boolean {
  const isOutOfOrder = (origin: Origin): boolean =>
    isLayout(origin) && `${origin.samples}` !== `${range(count)}`;
  return originsOf(graph, count).some((origin) => origin === 'mixed' || isOutOfOrder(origin));
}
