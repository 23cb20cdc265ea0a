// Writes TensorFlow nodes. Asking for the same node twice gives the same one.

import { remember } from '../../../common/collections.ts';
import { canonical, digestOf } from '../../../common/identity.ts';
import { ARRAY_TYPES, bytesOf, type DType, ints, type NdArray, type Shape } from '../../../tensors/arrays.ts';
import type { SessionOptions } from '../../program.ts';
import type { Attribute, ElementType, Node } from './saved-model.ts';

/** The name of a tensor in the graph being built. */
export type Value = string;

export interface Builder {
  nodes: Node[];
  node(op: string, inputs: readonly Value[], attributes?: Record<string, Attribute>): Value;
  /** A node whose type attribute `T` is `type`, as most have. */
  typed(
    op: string,
    inputs: readonly Value[],
    type: ElementType,
    attributes?: Record<string, Attribute>,
  ): Value;
  constant(tensor: NdArray): Value;
  scalar(value: number, dtype?: DType): Value;
  integers(values: readonly number[]): Value;
  reshape(x: Value, shape: Shape, type?: ElementType): Value;
  cast(x: Value, from: ElementType, to: ElementType): Value;
  /** A matrix product or convolution of `operands`, in the session's precision. */
  product(operands: readonly Value[], make: (operands: Value[], type: ElementType) => Value): Value;
}

/** `scope` starts every name, so that several programs can share a graph. */
export function createBuilder(scope: string, { precision }: SessionOptions): Builder {
  const nodes: Node[] = [];
  const known = new Map<string, Value>();
  const add = (identity: unknown, node: Omit<Node, 'name'>): Value =>
    remember(known, canonical(identity), () => {
      const name = `${scope}/${nodes.length}`;
      nodes.push({ name, ...node });
      return name;
    });

  const node: Builder['node'] = (op, inputs, attributes = {}) =>
    add([op, inputs, attributes], { op, inputs, attributes });
  const typed: Builder['typed'] = (op, inputs, type, attributes) =>
    node(op, inputs, { T: { type }, ...attributes });
  const constant: Builder['constant'] = (tensor) =>
    add([tensor.dtype, tensor.shape, digestOf(bytesOf(tensor.values))], {
      op: 'Const',
      inputs: [],
      attributes: { dtype: { type: tensor.dtype }, value: { tensor } },
    });
  const integers: Builder['integers'] = (values) => constant(ints([values.length], values));
  const cast: Builder['cast'] = (x, from, to) =>
    from === to ? x : node('Cast', [x], { SrcT: { type: from }, DstT: { type: to } });

  return {
    nodes,
    node,
    typed,
    constant,
    integers,
    cast,
    scalar: (value, dtype = 'float32') =>
      constant({ shape: [], dtype, values: ARRAY_TYPES[dtype].of(value) }),
    reshape: (x, shape, type = 'float32') => typed('Reshape', [x, integers(shape)], type),
    product(operands, make) {
      const type = precision ?? 'float32';
      const converted = operands.map((operand) => cast(operand, 'float32', type));
      return cast(make(converted, type), type, 'float32');
    },
  };
}
