// Writes ONNX nodes. Asking for the same node or constant twice gives the same one,
// which is how a convolution and its filter's gradient come to share their columns.
import { remember } from '../../../common/collections.ts';
import { canonical, digestOf } from '../../../common/identity.ts';
import { ARRAY_TYPES, bytesOf, type DType, type Shape } from '../../../tensors/arrays.ts';
import { type Attribute, type Constant, ELEMENT_TYPES, type ElementType, type Model } from './model.ts';

/** The name of a tensor in the model being built. */
export type Value = string;

export interface Builder {
  model: Model;
  machine: Machine;
  node(op: string, inputs: readonly Value[], attributes?: Record<string, Attribute>): Value;
  /** Cuts a vector into parts of these lengths. */
  split(x: Value, lengths: readonly number[]): Value[];
  constant(tensor: Omit<Constant, 'name'>): Value;
  scalar(value: number, dtype?: DType): Value;
  /** A constant list of int64, as ONNX takes shapes and axes. */
  integers(values: readonly number[]): Value;
  reshape(x: Value, shape: Shape): Value;
  cast(x: Value, dtype: ElementType): Value;
  /** Notes a value's shape, so that reshaping it to that shape adds no node. */
  shaped(x: Value, shape: Shape): Value;
}

export interface Machine {
  /** The channels in a block of ONNX Runtime's direct convolutions, if it has them for this processor. */
  block?: number;
  /** It has no operator that adds more than two tensors. */
  addsInPairs?: boolean;
}

export function createBuilder(machine: Machine = {}): Builder {
  const model: Model = { inputs: [], outputs: [], constants: [], nodes: [] };
  const known = new Map<string, Value>();
  const reshapedFrom = new Map<Value, Value>();
  const shapes = new Map<Value, string>();

  const node: Builder['node'] = (op, inputs, attributes = {}) =>
    remember(known, canonical([op, inputs, attributes]), () => {
      const output = `${op}_${model.nodes.length}`;
      model.nodes.push({ op, inputs, output, attributes });
      return output;
    });
  const constant: Builder['constant'] = (tensor) =>
    remember(known, canonical([tensor.dtype, tensor.shape, digestOf(bytesOf(tensor.values))]), () => {
      const name = `constant_${model.constants.length}`;
      model.constants.push({ ...tensor, name });
      return name;
    });
  const integers: Builder['integers'] = (values) =>
    constant({ shape: [values.length], dtype: 'int64', values: BigInt64Array.from(values, BigInt) });

  return {
    model,
    machine,
    node,
    constant,
    integers,
    split(x, lengths) {
      const inputs = [x, integers(lengths)];
      const namesAfter = (first: Value): Value[] => lengths.slice(1).map((_, at) => `${first}_${at + 1}`);
      const first = remember(known, canonical(['Split', inputs]), () => {
        const output = `Split_${model.nodes.length}`;
        model.nodes.push({ op: 'Split', inputs, output, others: namesAfter(output), attributes: {} });
        return output;
      });
      return [first, ...namesAfter(first)];
    },
    scalar: (value, dtype = 'float32') =>
      constant({ shape: [], dtype, values: ARRAY_TYPES[dtype].of(value) }),
    cast: (x, dtype) => node('Cast', [x], { to: ELEMENT_TYPES[dtype] }),
    shaped(x, shape) {
      shapes.set(x, `${shape}`);
      return x;
    },
    reshape(x, shape) {
      const source = reshapedFrom.get(x) ?? x;
      if (shapes.get(source) === `${shape}`) return source;
      const result = node('Reshape', [source, integers(shape)]);
      reshapedFrom.set(result, source);
      return result;
    },
  };
}
