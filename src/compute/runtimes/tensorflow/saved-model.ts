// A TensorFlow graph as plain data, and its encoding as a SavedModel.
import { mapValues } from '../../../common/collections.ts';
import { encoderFor } from '../../../common/protobuf.ts';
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

/** The parts that pipe writes of TensorFlow's saved_model.proto, and of the files that it imports. */
const encode = encoderFor(`
  syntax = "proto2";
  message SavedModel { optional int64 saved_model_schema_version = 1; repeated MetaGraphDef meta_graphs = 2; }
  message MetaGraphDef { optional MetaInfoDef meta_info_def = 1; optional GraphDef graph_def = 2; }
  message MetaInfoDef { repeated string tags = 4; }
  message GraphDef { repeated NodeDef node = 1; optional VersionDef versions = 4; }
  message VersionDef { optional int32 producer = 1; }
  message NodeDef { optional string name = 1; optional string op = 2; repeated string input = 3;
    map<string, AttrValue> attr = 5; }
  message AttrValue { oneof value { ListValue list = 1; bytes s = 2; int64 i = 3; float f = 4; bool b = 5;
    int32 type = 6; TensorShapeProto shape = 7; TensorProto tensor = 8; } }
  message ListValue { repeated int64 i = 3; }
  message TensorShapeProto { repeated Dim dim = 2; }
  message Dim { optional int64 size = 1; }
  message TensorProto { optional int32 dtype = 1; optional TensorShapeProto tensor_shape = 2;
    optional bytes tensor_content = 4; }
`);

function shapeProto(shape: Shape): object {
  return { dim: shape.map((size) => ({ size })) };
}

function attrValue(value: Attribute): object {
  if (typeof value === 'string') return { s: Buffer.from(value) };
  if (typeof value === 'number') return { i: value };
  if (typeof value === 'boolean') return { b: value };
  if ('integers' in value) return { list: { i: value.integers } };
  if ('float' in value) return { f: value.float };
  if ('type' in value) return { type: ELEMENT_TYPES[value.type] };
  if ('shape' in value) return { shape: shapeProto(value.shape) };
  const { dtype, shape, values } = value.tensor;
  return {
    tensor: { dtype: ELEMENT_TYPES[dtype], tensor_shape: shapeProto(shape), tensor_content: bytesOf(values) },
  };
}

function nodeDef({ name, op, inputs, attributes }: Node): object {
  return { name, op, input: inputs, attr: mapValues(attributes, attrValue) };
}

/** The bytes of saved_model.pb. */
export function encodeSavedModel(nodes: readonly Node[]): Uint8Array {
  const graph = { node: nodes.map(nodeDef), versions: { producer: PRODUCER } };
  const metaGraph = { meta_info_def: { tags: [TAG] }, graph_def: graph };
  return encode('SavedModel', { saved_model_schema_version: 1, meta_graphs: [metaGraph] });
}
