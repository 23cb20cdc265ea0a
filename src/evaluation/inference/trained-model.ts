// A trained model, as programs and plugins' nodes use it for inference.
import { AsyncResource } from 'node:async_hooks';
import PQueue from 'p-queue';
import { mapValues, remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed, shapeText, suggestion } from '../../common/format.ts';
import type { Choice } from '../../common/registry.ts';
import { check, sentenceOf } from '../../common/schema.ts';
import type { Program, Runtime } from '../../compute/program.ts';
import { type Column, inputsOf } from '../../data/columns.ts';
import { readers } from '../../data/formats/index.ts';
import { type Paths, readUnlabelled } from '../../data/loading/unlabelled.ts';
import { layerNames, type Network, outputNamed } from '../../models/network.ts';
import { openForInference } from '../../models/sessions.ts';
import { copyOf, type NdArray, type NdArrays, type Shape, sameShape, sizeOf } from '../../tensors/arrays.ts';
import { defaultBatchSize } from './batch-size.ts';
import type { Prediction } from './predictions.ts';
import { predictorFor, type WritingOptions } from './predictors.ts';

/** A model that writes text does so greedily, and for at most 128 tokens, unless it is told otherwise. */
export interface PredictOptions extends WritingOptions {
  /** Which of several heads. */
  head?: string;
  batchSize?: number;
  /** How the files are read, as `format` in a pipeline. Default: the built-in format that suits them. */
  format?: string | { type: string; [option: string]: unknown };
  onWarning?(message: string): void;
}

export interface Model {
  /** The shape of one sample, by input. An axis of any length, such as a text's, is -1. */
  inputs: Record<string, Shape>;
  /** For a classifier of samples or of pixels, in the order of its outputs. */
  classes?: string[];
  weights: NdArrays;
  /** The raw output for a batch that is already prepared, or with `layer` that layer's. */
  forward(batch: NdArray | NdArrays, options?: { head?: string; layer?: string }): Promise<NdArray>;
  /**
   * Reads files, folders or tables as the training data was read, and predicts for each sample in them.
   * A model with several inputs takes a path for each, by its name. In a list, `{text}` is a text in place of a file.
   */
  predict(paths: string | Paths, options?: PredictOptions): AsyncIterable<Prediction>;
  close(): void;
}

function shapeOf(column: Column): Shape {
  return 'shape' in column ? column.shape : [-1];
}

/** `previous` is what a decoder reads, `segments` and `second` belong to a pair of texts, and `targets` is left out. */
function checkedBatch(given: NdArray | NdArrays, inputs: Model['inputs']): NdArrays {
  const ports = Object.keys(inputs);
  const { targets: _, ...batch } = ArrayBuffer.isView(given.values)
    ? { [ports[0] ?? 'previous']: given as NdArray }
    : (given as NdArrays);
  for (const [port, { shape, dtype, values }] of Object.entries(batch)) {
    if (['previous', 'segments', 'second'].includes(port)) continue;
    if (!ports.includes(port))
      throw new UserError(`The model has no input "${port}". It has: ${listed(ports)}.`);
    const wanted = [shape[0], ...inputs[port].map((length, axis) => (length < 0 ? shape[axis + 1] : length))];
    const type = port === 'tokens' ? 'int32' : 'float32';
    if (sameShape(shape, wanted) && dtype === type && values.length === sizeOf(shape)) continue;
    const found = `${values.length} ${dtype} values of shape ${shapeText(shape)}`;
    throw new UserError(
      `The input ${port} takes ${type} of shape [batch, ${inputs[port].join(', ')}], not ${found}.`,
    );
  }
  return batch;
}

function readFormat(format: unknown): Choice {
  const checked = check(readers.schema, format);
  if (checked.complaints) throw new UserError(`In the format: ${sentenceOf(checked.complaints[0])}`);
  return checked.value;
}

/** Passes each warning on only the first time. */
function once(warn: PredictOptions['onWarning']): (message: string) => void {
  const given = new Set<string>();
  return (message) => void (given.has(message) || (given.add(message) && warn?.(message)));
}

export function openModel(
  network: Network,
  weights: NdArrays,
  runtime: Runtime,
  conventions = network.definition.conventions,
): Model {
  const { definition } = network;
  const session = openForInference(runtime, network, weights);
  // A model of each frame takes a video of any length, and predicts no classes.
  const { eachFrame } = network.body;
  const inputs = Object.fromEntries(
    inputsOf(definition).map(([port, column]) => [
      port,
      eachFrame ? shapeOf(column).with(0, -1) : shapeOf(column),
    ]),
  );
  // Bound, so that `predict` sees the plugins that are in use now, wherever it is called from.
  const formatOf = AsyncResource.bind(readFormat);
  const programs = new Map<string, Program>();
  // A session runs one call at a time, and a server may ask for several.
  const queue = new PQueue({ concurrency: 1 });

  const forward: Model['forward'] = async (batch, { head, layer } = {}) => {
    const layers = layerNames(network.layers);
    if (layer !== undefined && !layers.includes(layer))
      throw new UserError(`The model has no layer "${layer}". ${suggestion(layer, layers)}`);
    const output = network.outputs[outputNamed(network, head)];
    const program = remember(programs, JSON.stringify([head, layer]), () => (tensors, effects) => {
      const pass = network.pass(effects);
      const result = output.forward(tensors, pass);
      return { result: layer === undefined ? result : pass.activations[layer] };
    });
    const checked = checkedBatch(batch, inputs);
    return queue.add(async () => copyOf((await session.run(program, checked)).result));
  };

  const { targets } = definition;
  let copies: NdArrays | undefined;
  return {
    inputs,
    classes:
      (targets?.kind === 'classes' || targets?.kind === 'masks') && !eachFrame ? targets.names : undefined,
    // A copy, since the session reads the arrays themselves. Few callers want it, and it doubles the memory.
    get weights() {
      copies ??= mapValues(weights, copyOf);
      return copies;
    },
    forward,
    async *predict(paths, options = {}) {
      const { head, batchSize = defaultBatchSize(definition), format, onWarning, ...writing } = options;
      const warn = once(onWarning);
      const predict = predictorFor({ session, network, output: outputNamed(network, head), warn }, writing);
      const reading = {
        batchSize,
        format: format === undefined ? undefined : formatOf(format),
        conventions,
        warn,
      };
      for await (const read of readUnlabelled(
        typeof paths === 'string' ? [paths] : paths,
        definition,
        reading,
      )) {
        const answers = await queue.add(() => predict(read));
        for (const [at, { name, row }] of read.samples.entries()) yield { sample: name, row, ...answers[at] };
      }
    },
    close: () => session.close(),
  };
}
