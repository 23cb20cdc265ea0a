import * as z from 'zod';
import { sum } from '../common/collections.ts';
import { nodeLink } from '../common/links.ts';
import { patterns } from '../common/patterns.ts';
import { randomStream } from '../common/random.ts';
import { type Definition, withoutThresholds } from '../models/definition.ts';
import { networkOf } from '../models/network.ts';
import { quantizable, quantizers, weightAsRows } from '../models/quantization/quantizers.ts';
import { rowShape } from '../models/quantization/storage.ts';
import { loaded, type MaybeDeferred, sizeOf } from '../tensors/arrays.ts';
import { bytesFor } from '../tensors/memory.ts';
import { defineNode } from './define.ts';
import { modelFiles, readNetwork, storedTensors } from './shared/running.ts';
import { definitionToChange, modelInputs, modelOutline } from './shared/upstream.ts';

const options = z.strictObject({
  model: nodeLink('model').describe('The model to quantize.'),
  method: quantizers.schema.prefault('int8').describe('How the weights are packed.'),
  weights: patterns.optional().describe('Default: every matrix, filter and table that the method can take.'),
});

type Options = z.output<typeof options>;
type Quantizing = Omit<Options, 'model'>;

/** The weights to pack, and the definition of the model that has them packed. */
function quantized(definition: Definition, { method, weights }: Quantizing) {
  const quantizer = quantizers.create(method);
  const specs = quantizable(networkOf(definition).weights, quantizer, weights);
  const packed = Object.fromEntries(specs.map((spec) => [spec.name, quantizer.scheme(...rowShape(spec))]));
  return {
    specs,
    definition: withoutThresholds({ ...definition, packed: { ...definition.packed, ...packed } }),
  };
}

export const quantize = defineNode<Options, Quantizing & { seed: number }>({
  type: 'quantize',
  description:
    'Stores weights in fewer bytes. Reports `bytes`, the size of the file, and `compression`, relative to float32.',
  offers: 'model',
  runsIn: 'worker',
  seeded: true,
  options,

  async outline(node, plan) {
    const definition = await definitionToChange(plan, node.options.model);
    const packed = definition && quantized(definition, node.options).definition;
    return modelOutline(packed, { bytes: 'min', compression: 'max' });
  },

  action: ({ options: { model, ...rest }, seed }, stepOf) => ({
    options: { ...rest, seed },
    inputs: modelInputs(stepOf(model)),
  }),

  async run(step) {
    const { method, seed } = step.options;
    const { specs, definition } = quantized(readNetwork(step).definition, step.options);
    const weights: MaybeDeferred = storedTensors(step, 'weights');
    for (const spec of specs) {
      const parts = quantizers
        .create(method)
        .quantize(weightAsRows(loaded(weights[spec.name]), spec), randomStream(seed, 'quantize', spec.name));
      delete weights[spec.name];
      for (const [suffix, part] of Object.entries(parts)) weights[`${spec.name}.${suffix}`] = part;
    }
    const outputs = await step.write(modelFiles(weights, definition));
    const plainBytes =
      4 * sum(networkOf({ ...definition, packed: undefined }).weights.map(({ shape }) => sizeOf(shape)));
    const packedBytes = bytesFor(Object.values(weights));
    return { outputs, metrics: { bytes: outputs.weights.size, compression: plainBytes / packedBytes } };
  },
});
