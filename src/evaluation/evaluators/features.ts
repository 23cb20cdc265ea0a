// What a layer gives for every sample of a split, as one row each.
import { chunks, range, sum } from '../../common/collections.ts';
import type { Program, Session } from '../../compute/program.ts';
import { tf } from '../../compute/tf.ts';
import { collator } from '../../data/batching/collate.ts';
import { labelsOf, type Split } from '../../data/splits/split.ts';
import { MAIN_OUTPUT } from '../../models/definition.ts';
import { flatten, globalAvgPool } from '../../models/layers/modules.ts';
import { FEATURES, type Network } from '../../models/network.ts';
import { concatRows, copyOf, type NdArray } from '../../tensors/arrays.ts';
import type { Labelled } from './evaluator.ts';

const BATCH_SIZE = 128;

export interface FeatureSource {
  session: Session;
  network: Network;
  layer?: string;
  onProgress(done: number, total: number): void;
}

/** A layer's output is flattened, or averaged over its positions if their number varies. */
export async function readSamples(
  { session, network, layer = FEATURES, onProgress }: FeatureSource,
  splits: readonly Split[],
): Promise<Labelled[]> {
  const outputs = Object.entries(network.outputs);
  const [, output] = outputs.find(([name]) => layer === `heads.${name}`) ?? outputs[0];
  const program: Program = (inputs, effects) => {
    const pass = network.pass(effects);
    const result = output.forward(inputs, pass);
    const seen = layer === MAIN_OUTPUT ? result : pass.activations[layer];
    const varies = (network.layers.get(layer) ?? output.shape).includes(-1);
    return { features: tf.cast((varies ? globalAvgPool : flatten)(seen, pass), 'float32') };
  };
  const total = sum(splits.map(({ count }) => Math.ceil(count / BATCH_SIZE)));
  const labelled: Labelled[] = [];
  let done = 0;
  for (const split of splits) {
    const collate = collator(split, { inputs: network.definition.inputs });
    const parts: NdArray[] = [];
    for (const samples of chunks(range(split.count), BATCH_SIZE)) {
      const batch = collate(split, samples);
      parts.push(copyOf((await session.run(program, batch)).features));
      onProgress(++done, total);
    }
    labelled.push({ features: concatRows(parts), labels: labelsOf(split) });
  }
  return labelled;
}
