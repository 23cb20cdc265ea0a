// An ONNX model as plain data, and its protobuf encoding.
import { unique } from '../../../common/collections.ts';
import { encoderFor } from '../../../common/protobuf.ts';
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
  /** For an operator that has several outputs: those after the first. */
  others?: readonly string[];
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
  /** The values whose shapes ONNX Runtime notes if it saves the model. */
  described?: Port[];
}

const IR_VERSION = 9;
const OPSET = 20;

/**
 * The parts of onnx.proto that pipe writes. onnxruntime-web ships an encoder of the whole, but that packs lists of
 * numbers, which would change the bytes of exported models.
 */
const encode = encoderFor(`
  syntax = "proto2";
  message ModelProto { optional int64 ir_version = 1; optional GraphProto graph = 7;
    repeated OperatorSetIdProto opset_import = 8; }
  message OperatorSetIdProto { optional string domain = 1; optional int64 version = 2; }
  message GraphProto { repeated NodeProto node = 1; optional string name = 2; repeated TensorProto initializer = 5;
    repeated ValueInfoProto input = 11; repeated ValueInfoProto output = 12; repeated ValueInfoProto value_info = 13; }
  message NodeProto { repeated string input = 1; repeated string output = 2; optional string name = 3;
    optional string op_type = 4; repeated AttributeProto attribute = 5; optional string domain = 7; }
  message AttributeProto { optional string name = 1; optional float f = 2; optional int64 i = 3;
    optional bytes s = 4; repeated int64 ints = 8; optional int32 type = 20; }
  message TensorProto { repeated int64 dims = 1; optional int32 data_type = 2; optional string name = 8;
    optional bytes raw_data = 9; }
  message ValueInfoProto { optional string name = 1; optional TypeProto type = 2; }
  message TypeProto { optional Tensor tensor_type = 1; }
  message Tensor { optional int32 elem_type = 1; optional TensorShapeProto shape = 2; }
  message TensorShapeProto { repeated Dimension dim = 1; }
  message Dimension { oneof value { int64 dim_value = 1; string dim_param = 2; } }
`);
const ATTRIBUTE_TYPES = { float: 1, int: 2, string: 3, ints: 7 };

function attributeProto([name, value]: [string, Attribute]): object {
  if (typeof value === 'number') return { name, type: ATTRIBUTE_TYPES.int, i: value };
  if (typeof value === 'string') return { name, type: ATTRIBUTE_TYPES.string, s: Buffer.from(value) };
  if ('float' in value) return { name, type: ATTRIBUTE_TYPES.float, f: value.float };
  return { name, type: ATTRIBUTE_TYPES.ints, ints: value };
}

function domainOf(op: string): string {
  return op.slice(0, Math.max(0, op.lastIndexOf('.')));
}

function nodeProto({ op, inputs, output, others = [], attributes, origin }: Node): object {
  return {
    input: inputs,
    output: [output, ...others],
    name: origin ? `${origin}/${output}` : output,
    op_type: op.slice(op.lastIndexOf('.') + 1),
    attribute: Object.entries(attributes).map(attributeProto),
    domain: domainOf(op),
  };
}

function tensorProto({ name, shape, dtype, values }: Constant): object {
  return { name, dims: shape, data_type: ELEMENT_TYPES[dtype], raw_data: bytesOf(values) };
}

function valueInfoProto({ name, type }: Port): object {
  if (!type) return { name };
  const dim = type.shape.map((length) =>
    typeof length === 'string' ? { dim_param: length } : { dim_value: length },
  );
  return { name, type: { tensor_type: { elem_type: ELEMENT_TYPES[type.dtype], shape: { dim } } } };
}

export function encodeModel({ nodes, constants, inputs, outputs, described }: Model): Uint8Array {
  const graph = {
    name: 'pipe',
    node: nodes.map(nodeProto),
    initializer: constants.map(tensorProto),
    input: inputs.map(valueInfoProto),
    output: outputs.map(valueInfoProto),
    value_info: described?.map(valueInfoProto),
  };
  const domains = unique(['', ...nodes.map(({ op }) => domainOf(op))]);
  const opsets = domains.map((domain) => ({ domain, version: domain ? 1 : OPSET }));
  return encode('ModelProto', { ir_version: IR_VERSION, graph, opset_import: opsets });
}
