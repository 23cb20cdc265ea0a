// What a layer gives for every sample of a split, as one row each.

import { join } from 'node:path';
import { range, sum } from '../../common/collections.ts';
import type { Program, Session } from '../../compute/program.ts';
import { tf } from '../../compute/tf.ts';
import { collator } from '../../data/batching/collate.ts';
import { labelsOf, type Split } from '../../data/splits/split.ts';
import { MAIN_OUTPUT } from '../../models/definition.ts';
import { flatten, globalAvgPool } from '../../models/layers/modules.ts';
import { FEATURES, type Network, type Output } from '../../models/network.ts';
import { type NdArray, type Shape, sizeOf } from '../../tensors/arrays.ts';
import {
  type FeaturePlan,
  planFeatures,
  type Refusal,
  type SplitOutline,
} from '../../training/features/plan.ts';
import type { AddFeatures } from '../../training/features/shards.ts';
import { CHUNK_SIZE, type Labelled } from './evaluator.ts';
import { keepInScratchFile } from './feature-file.ts';

const BATCH_SIZE = 128;
/** 128 MiB of floats. */
const MOST_IN_BLOCK = 2 ** 25;

export interface FeatureSource {
  session: Session;
  network: Network;
  layer?: string;
  onProgress(done: number, total: number): void;
}

function sourceOf(network: Network, layer: string): { name: string; output: Output; shape: Shape } {
  const outputs = Object.entries(network.outputs);
  const [name, output] = outputs.find(([each]) => layer === `heads.${each}`) ?? outputs[0];
  return { name, output, shape: network.layers.get(layer) ?? output.shape };
}

/** Whether `readSamples` can start from the stored outputs of the frozen layers. */
export function planProbeFeatures(
  { network, layer = FEATURES }: FeatureSource,
  changing: string[],
  split: SplitOutline,
): FeaturePlan | Refusal {
  const reading = { output: sourceOf(network, layer).name, layers: [layer], changing };
  return planFeatures(network, reading, { inputs: network.definition.inputs }, split);
}

/** The most samples whose features, or whose logits, or whose similarities to a chunk of others, are held at once. */
export function blockSizeFor(network: Network, classes: number, layer = FEATURES): number {
  const { shape } = sourceOf(network, layer);
  const width = sizeOf(shape.includes(-1) ? shape.slice(-1) : shape);
  return Math.ceil(MOST_IN_BLOCK / Math.max(width, classes, CHUNK_SIZE));
}

/** A layer's output is flattened, or averaged over its positions if their number varies. It is written into `folder`. */
export async function readSamples(
  { session, network, layer = FEATURES, onProgress }: FeatureSource,
  splits: readonly Split[],
  folder: string,
  addFeatures: readonly (AddFeatures | undefined)[] = [],
): Promise<Labelled[]> {
  const { output, shape } = sourceOf(network, layer);
  const program: Program = (inputs, effects) => {
    const pass = network.pass(effects, { stored: inputs });
    const result = output.forward(inputs, pass);
    const seen = layer === MAIN_OUTPUT ? result : pass.activations[layer];
    const varies = shape.includes(-1);
    return { features: tf.cast((varies ? globalAvgPool : flatten)(seen, pass), 'float32') };
  };
  const total = sum(splits.map(({ count }) => Math.ceil(count / BATCH_SIZE)));
  let done = 0;
  async function* batchesOf(split: Split, add: AddFeatures = (batch) => batch): AsyncGenerator<NdArray> {
    const collate = collator(split, { inputs: network.definition.inputs });
    for (let first = 0; first < split.count; first += BATCH_SIZE) {
      const samples = range(Math.min(BATCH_SIZE, split.count - first)).map((row) => first + row);
      const batch = add(collate(split, samples), samples);
      yield (await session.run(program, batch)).features;
      onProgress(++done, total);
    }
  }
  const labelled: Labelled[] = [];
  for (const [index, split] of splits.entries())
    labelled.push(
      await keepInScratchFile(
        join(folder, `${index}`),
        batchesOf(split, addFeatures[index]),
        labelsOf(split),
      ),
    );
  return labelled;
}
