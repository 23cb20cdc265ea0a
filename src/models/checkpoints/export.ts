// A model as files that other programs read.
import { mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { jsonText } from '../../common/text.ts';
import { portableModel } from '../../compute/export/onnx.ts';
import type { Program, Runtime } from '../../compute/program.ts';
import { type Column, hasOwnIds, inputsOf, type Port } from '../../data/columns.ts';
import {
  copyOf,
  deferred,
  loaded,
  type MaybeDeferred,
  type NdArray,
  type NdArrays,
  type Spec,
} from '../../tensors/arrays.ts';
import { bytesFor, checkFileSize } from '../../tensors/memory.ts';
import type { Writable } from '../../tensors/safetensors.ts';
import type { Definition } from '../definition.ts';
import { type Network, networkOf } from '../network.ts';
import { openForInference } from '../sessions.ts';
import { decisionOf, probabilityOf } from '../thresholds.ts';
import { shapeIn, toPyTorch } from './layout.ts';

export interface OnnxOptions {
  /** Default: all of the model's. */
  inputs?: Port[];
  /** The tokens that each text is padded to. */
  length?: number;
}

const DEFAULT_LENGTH = 128;

/** What a decoder has written so far. */
const PREVIOUS = 'previous';

/** What a pair of texts adds to `tokens`. */
const PAIR_INPUTS = { joined: 'segments', apart: 'second' };

/** The inputs of the exported model. */
function columnsFor({ definition, body }: Network, { inputs }: OnnxOptions): Record<string, Column> {
  const chosen = inputsOf(definition).filter(([port]) => inputs?.includes(port) ?? true);
  const { tokens } = definition.inputs;
  const pair = tokens?.kind === 'text' && tokens.pair && { [PAIR_INPUTS[tokens.pair]]: tokens };
  const previous = body.generator && { [PREVIOUS]: definition.targets as Column };
  return { ...Object.fromEntries(chosen), ...pair, ...previous };
}

/** Throws a UserError for options that do not fit the model. */
export function checkOnnxOptions(network: Network, options: OnnxOptions): void {
  const { inputs = [], length } = options;
  const { maxLength = Number.POSITIVE_INFINITY } = network.body;
  const instead = 'Quantize the model, or export it in another format.';
  checkFileSize(bytesFor(network.weights), 'As ONNX, the weights would take', instead);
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

/** A pretrained model can have many thousands of positions, and every text would be padded to all of them. */
function defaultLength({ definition, body }: Network): number {
  const own = [definition.inputs.tokens, definition.targets].find(hasOwnIds)?.own;
  return own ? Math.min(own.maxLength ?? DEFAULT_LENGTH, DEFAULT_LENGTH) : (body.maxLength ?? DEFAULT_LENGTH);
}

/** The ONNX file, and a description of its inputs and outputs with their preprocessing and classes. */
export function asOnnx(
  network: Network,
  weights: NdArrays,
  options: OnnxOptions,
): { model: Uint8Array; description: string } {
  const { length = defaultLength(network) } = options;
  const columns = columnsFor(network, options);
  const { thresholds = {} } = network.definition;
  const decisions = new Map(Object.keys(thresholds).map((output) => [`${output}.prediction`, output]));
  const specOf = (column: Column): Spec => ({
    shape: 'shape' in column ? column.shape : [length],
    dtype: column.kind === 'values' ? 'float32' : 'int32',
  });
  const program: Program = (inputs, effects) => {
    const results = mapValues(network.outputs, (output) => output.forward(inputs, network.pass(effects)));
    for (const [name, output] of decisions)
      results[name] = decisionOf(network, output, results[output]).decided;
    return results;
  };
  const { bytes, inputs, outputs } = portableModel(program, mapValues(columns, specOf), weights);
  const description = {
    inputs: mapValues(inputs, (type, name) => ({ ...type, preprocessing: columns[name] })),
    outputs: mapValues(outputs, (type, name) => {
      const output = decisions.get(name);
      const threshold = output && {
        class: thresholds[output].class,
        probabilities: thresholds[output].logOdds.map(probabilityOf),
      };
      return { ...type, predicts: network.outputs[output ?? name].columns.targets, threshold };
    }),
  };
  return { model: bytes, description: jsonText(description) };
}

/** One weight as the layers get it. Its variables have no name but their endings, so that weights of one shape share a compiled program. */
async function computed(
  network: Network,
  name: string,
  stored: MaybeDeferred,
  runtime: Runtime,
): Promise<NdArray> {
  const variableOf = (tensor: string): string => `weight${tensor.slice(name.length)}`;
  const parts = Object.entries(stored).filter(([each]) => each === name || each.startsWith(`${name}.`));
  const session = openForInference(
    runtime,
    network,
    Object.fromEntries(parts.map(([each, part]) => [variableOf(each), loaded(part)])),
  );
  const program: Program = (_, effects) => ({
    weight: network.pass({ ...effects, read: (each) => effects.read(variableOf(each)) }).weight(name),
  });
  try {
    return copyOf((await session.run(program, {})).weight);
  } finally {
    session.close();
  }
}

/** As a plain PyTorch module of the same structure loads them: LoRA merged in, and quantized weights as floats again. */
export function asPyTorch(
  network: Network,
  stored: MaybeDeferred,
  runtime: () => Promise<Runtime>,
): { weights: Writable; definition: Definition } {
  const { lora: _, packed, ...definition } = network.definition;
  const weights = networkOf(definition).weights.map((spec) => {
    const { name, dtype } = spec;
    const isPlain = !packed?.[name] && !stored[`${name}.lora_a`];
    const load = async (): Promise<NdArray> =>
      toPyTorch(
        isPlain ? loaded(stored[name]) : await computed(network, name, stored, await runtime()),
        spec,
      );
    return [name, deferred({ shape: shapeIn('pytorch', spec), dtype }, load)];
  });
  return { weights: Object.fromEntries(weights), definition };
}
