// A model as files that other programs read.
import { mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { portableModel } from '../../compute/export/onnx.ts';
import type { Program, Runtime } from '../../compute/program.ts';
import { type Column, inputsOf, type Port } from '../../data/columns.ts';
import { copyOf, type NdArrays, type Spec } from '../../tensors/arrays.ts';
import type { Definition } from '../definition.ts';
import { type Network, networkOf } from '../network.ts';
import { asVariables } from '../weights.ts';
import { toPyTorch } from './layout.ts';

export interface OnnxOptions {
  /** Default: all of the model's. */
  inputs?: Port[];
  /** The tokens that each text is padded to. */
  length?: number;
}

const DEFAULT_LENGTH = 128;

/** What a decoder has written so far. */
const PREVIOUS = 'previous';

/** The inputs of the exported model. */
function columnsFor({ definition, body }: Network, { inputs }: OnnxOptions): Record<string, Column> {
  const chosen = inputsOf(definition).filter(([port]) => inputs?.includes(port) ?? true);
  const previous = body.generator && { [PREVIOUS]: definition.targets as Column };
  return { ...Object.fromEntries(chosen), ...previous };
}

/** Throws a UserError for options that do not fit the model. */
export function checkOnnxOptions(network: Network, options: OnnxOptions): void {
  const { inputs = [], length } = options;
  const { maxLength = Number.POSITIVE_INFINITY } = network.body;
  const ports = Object.keys(network.definition.inputs);
  const unknown = inputs.findIndex((port) => !ports.includes(port));
  if (unknown >= 0)
    throw new UserError(
      `The model has no input "${inputs[unknown]}". It has: ${ports.join(', ') || 'none'}.`,
      ['inputs', unknown],
    );
  const clash = Object.keys(network.outputs).find((name) => ports.includes(name));
  if (clash)
    throw new UserError(`The head "${clash}" has the name of an input, which ONNX does not allow.`, [
      'model',
    ]);
  if (length === undefined) return;
  if (Object.values(columnsFor(network, options)).every(({ kind }) => kind !== 'text'))
    throw new UserError('The model reads no text. Remove `length`.', ['length']);
  if (length > maxLength)
    throw new UserError(`The model's maxLength is ${maxLength}. Use at most that.`, ['length']);
}

/** The ONNX file, and a description of its inputs and outputs with their preprocessing and classes. */
export function asOnnx(
  network: Network,
  weights: NdArrays,
  options: OnnxOptions,
): { model: Uint8Array; description: string } {
  const { length = network.body.maxLength ?? DEFAULT_LENGTH } = options;
  const columns = columnsFor(network, options);
  const specOf = (column: Column): Spec => ({
    shape: 'shape' in column ? column.shape : [length],
    dtype: column.kind === 'values' ? 'float32' : 'int32',
  });
  const program: Program = (inputs, effects) =>
    mapValues(network.outputs, (output) => output.forward(inputs, network.pass(effects)));
  const { bytes, inputs, outputs } = portableModel(program, mapValues(columns, specOf), weights);
  const description = {
    inputs: mapValues(inputs, (type, name) => ({ ...type, preprocessing: columns[name] })),
    outputs: mapValues(outputs, (type, name) => ({
      ...type,
      predicts: network.outputs[name].columns.targets,
    })),
  };
  return { model: bytes, description: `${JSON.stringify(description, null, 2)}\n` };
}

/** As a plain PyTorch module of the same structure loads them: LoRA merged in, and quantized weights as floats again. */
export async function asPyTorch(
  network: Network,
  stored: NdArrays,
  runtime: () => Promise<Runtime>,
): Promise<{ weights: NdArrays; definition: Definition }> {
  const { lora, packed, ...definition } = network.definition;
  const specs = networkOf(definition).weights;
  let plain = stored;
  if (lora || packed) {
    const session = (await runtime()).open(asVariables(stored));
    const program: Program = (_, effects) => {
      const pass = network.pass(effects);
      return Object.fromEntries(specs.map(({ name }) => [name, pass.weight(name)]));
    };
    try {
      plain = mapValues(await session.run(program, {}), copyOf);
    } finally {
      session.close();
    }
  }
  return {
    weights: Object.fromEntries(specs.map((spec) => [spec.name, toPyTorch(plain[spec.name], spec)])),
    definition,
  };
}
