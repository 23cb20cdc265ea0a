// An ONNX model as plain data, and its protobuf encoding. Field numbers are those of onnx.proto.

import { unique } from '../../../common/collections.ts';
import { encodeMessage, type Field, field, repeated } from '../../../common/protobuf.ts';
import { bytesOf, type DType, type Shape, type Values } from '../../../tensors/arrays.ts';

export type ElementType = DType | 'int64';

export const ELEMENT_TYPES: Record<ElementType, number> = {
  float32: 1,
  uint8: 2,
  int32: 6,
  int64: 7,
  bool: 9,
};

/** A bare number is an integer attribute. */
export type Attribute = number | string | readonly number[] | { float: number };

export interface Node {
  /** `Relu`, or with its domain: `com.microsoft.FusedMatMul`. */
  op: string;
  inputs: readonly string[];
  output: string;
  attributes: Record<string, Attribute>;

  /** The graph operation that it is part of, for profiles. */
  origin?: string;
}

export interface Constant {
  name: string;
  shape: Shape;
  dtype: ElementType;
  values: Values | BigInt64Array;
}

export interface Port {
  name: string;
  /** Left out where ONNX Runtime can work it out. */
  type?: { shape: readonly (number | string)[]; dtype: ElementType };
}

export interface Model {
  inputs: Port[];
  outputs: Port[];
  constants: Constant[];
  nodes: Node[];
}

const IR_VERSION = 9;
const OPSET = 20;

function attributeFields([name, value]: [string, Attribute]): Field[] {
  const typed = (type: number, content: Field[]): Field[] => [field(1, name), ...content, field(20, type)];
  if (typeof value === 'number') return typed(2, [field(3, value)]);
  if (typeof value === 'string') return typed(3, [field(4, value)]);
  return 'float' in value ? typed(1, [field(2, value)]) : typed(7, repeated(8, value));
}

function domainOf({ op }: Node): string {
  return op.slice(0, Math.max(0, op.lastIndexOf('.')));
}

function nodeFields(node: Node): Field[] {
  const { op, inputs, output, attributes, origin } = node;
  const encoded = Object.entries(attributes).map(attributeFields);
  return [
    ...repeated(1, inputs),
    field(2, output),
    field(3, origin ? `${origin}/${output}` : output),
    field(4, op.slice(op.lastIndexOf('.') + 1)),
    ...repeated(5, encoded),
    field(7, domainOf(node)),
  ];
}

function constantFields({ name, shape, dtype, values }: Constant): Field[] {
  return [...repeated(1, shape), field(2, ELEMENT_TYPES[dtype]), field(8, name), field(9, bytesOf(values))];
}

function portFields({ name, type }: Port): Field[] {
  if (!type) return [field(1, name)];
  const dimensions = type.shape.map((length) => [field(typeof length === 'string' ? 2 : 1, length)]);
  const tensorType = [field(1, ELEMENT_TYPES[type.dtype]), field(2, repeated(1, dimensions))];
  return [field(1, name), field(2, [field(1, tensorType)])];
}

export function encodeModel(model: Model): Uint8Array {
  const graph = [
    ...repeated(1, model.nodes.map(nodeFields)),
    field(2, 'pipe'),
    ...repeated(5, model.constants.map(constantFields)),
    ...repeated(11, model.inputs.map(portFields)),
    ...repeated(12, model.outputs.map(portFields)),
  ];
  return encodeMessage([
    field(1, IR_VERSION),
    field(7, graph),
    ...unique(['', ...model.nodes.map(domainOf)]).map((domain) =>
      field(8, [field(1, domain), field(2, domain ? 1 : OPSET)]),
    ),
  ]);
}
