// A model as ONNX Runtime saves it once it is optimised. What checkpointing need not look into stays as bytes.
import { decoderFor, encoderFor } from '../../../../common/protobuf.ts';
import type { GraphNode } from '../../../passes/checkpointing.ts';

export interface ValueInfo {
  name: string;
  type?: { tensor_type?: { elem_type: number; shape?: { dim: { dim_value: number }[] } } };
}

export interface Graph {
  node: GraphNode[];
  initializer: Uint8Array[];
  input: ValueInfo[];
  output: ValueInfo[];
  value_info: ValueInfo[];
}

const SCHEMA = `
  syntax = "proto2";
  message ModelProto { optional int64 ir_version = 1; optional GraphProto graph = 7; repeated bytes opset_import = 8; }
  message GraphProto { repeated NodeProto node = 1; optional string name = 2; repeated bytes initializer = 5;
    repeated ValueInfoProto input = 11; repeated ValueInfoProto output = 12; repeated ValueInfoProto value_info = 13; }
  message NodeProto { repeated string input = 1; repeated string output = 2; optional string name = 3;
    optional string op_type = 4; repeated bytes attribute = 5; optional string domain = 7; }
  message TensorProto { optional int32 data_type = 2; optional string name = 8; }
  message ValueInfoProto { optional string name = 1; optional TypeProto type = 2; }
  message TypeProto { optional Tensor tensor_type = 1; optional bytes sequence_type = 4; }
  message Tensor { optional int32 elem_type = 1; optional TensorShapeProto shape = 2; }
  message TensorShapeProto { repeated Dimension dim = 1; }
  message Dimension { optional int64 dim_value = 1; }
`;
const [encode, decode] = [encoderFor(SCHEMA), decoderFor(SCHEMA)];

export function graphOf(model: Uint8Array): Graph {
  return (decode('ModelProto', model) as { graph: Graph }).graph;
}

export function withGraph(model: Uint8Array, change: (graph: Graph) => Graph): Uint8Array {
  const decoded = decode('ModelProto', model) as { graph: Graph };
  return encode('ModelProto', { ...decoded, graph: change(decoded.graph) });
}

/** An initializer's name and element type, without its shape. */
export function infoOf(initializer: Uint8Array): ValueInfo {
  const { name, data_type } = decode('TensorProto', initializer) as { name: string; data_type: number };
  return { name, type: { tensor_type: { elem_type: data_type } } };
}
