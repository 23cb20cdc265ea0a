// A TensorFlow graph as plain data, and its encoding as a SavedModel. Field numbers are those of TensorFlow's protos.
import { encodeMessage, type Field, field, repeated } from '../../../common/protobuf.ts';
import { bytesOf, type DType, type NdArray, type Shape } from '../../../tensors/arrays.ts';

export type ElementType = DType | 'bfloat16';

export const ELEMENT_TYPES: Record<ElementType, number> = {
  float32: 1,
  int32: 3,
  uint8: 4,
  bool: 10,
  bfloat16: 14,
};

/** A bare number is an integer. */
export type Attribute =
  | number
  | boolean
  | string
  | { integers: readonly number[] }
  | { float: number }
  | { type: ElementType }
  | { shape: Shape }
  | { tensor: NdArray };

export interface Node {
  name: string;
  op: string;
  /** `name`, `name:1` for a later output, or `^name` for a node that must only have run. */
  inputs: readonly string[];
  attributes: Record<string, Attribute>;
}

export const TAG = 'serve';
/** The version of the graph format that TensorFlow 2.7 wrote. */
const PRODUCER = 898;

function shapeFields(shape: Shape): Field[] {
  return shape.map((length) => field(2, [field(1, length)]));
}

function attributeField(value: Attribute): Field {
  if (typeof value === 'string') return field(2, value);
  if (typeof value === 'number') return field(3, value);
  if (typeof value === 'boolean') return field(5, +value);
  if ('integers' in value) return field(1, repeated(3, value.integers));
  if ('float' in value) return field(4, value);
  if ('type' in value) return field(6, ELEMENT_TYPES[value.type]);
  if ('shape' in value) return field(7, shapeFields(value.shape));
  const { dtype, shape, values } = value.tensor;
  return field(8, [field(1, ELEMENT_TYPES[dtype]), field(2, shapeFields(shape)), field(4, bytesOf(values))]);
}

function nodeFields({ name, op, inputs, attributes }: Node): Field[] {
  const entries = Object.entries(attributes).map(([key, value]) => [
    field(1, key),
    field(2, [attributeField(value)]),
  ]);
  return [field(1, name), field(2, op), ...repeated(3, inputs), ...repeated(5, entries)];
}

/** The bytes of saved_model.pb. */
export function encodeSavedModel(nodes: readonly Node[]): Uint8Array {
  const graph = [...repeated(1, nodes.map(nodeFields)), field(4, [field(1, PRODUCER)])];
  return encodeMessage([field(1, 1), field(2, [field(1, [field(4, TAG)]), field(2, graph)])]);
}
