// Computes a split's features, and reads them into batches. The batches in which they are computed follow from the split
// alone, so their bytes are the same whoever asks for them, and whenever.
//
// A shard holds a run of samples. Each has its cuts' float32 values end to end, without padding. After them comes each
// sample's offset in the file, as a float64.
import { fstatSync, readSync } from 'node:fs';
import { chunks, range } from '../../common/collections.ts';
import type { Program, Session } from '../../compute/program.ts';
import { type Tensors, tf } from '../../compute/tf.ts';
import { batchesByLength, compacted } from '../../data/batching/by-length.ts';
import { type Batch, collator } from '../../data/batching/collate.ts';
import { hasOwnIds, paddingOf } from '../../data/columns.ts';
import type { Split } from '../../data/splits/split.ts';
import { featureInput, type Mode, type Network } from '../../models/network.ts';
import { sharedProgram } from '../../models/programs.ts';
import { bytesOf, type NdArray, rowOf, sizeOf, type Values, zeros } from '../../tensors/arrays.ts';
import type { FrozenCut } from './cuts.ts';
import type { FeaturePlan } from './plan.ts';

/** Raise it when the features come to have other bytes. */
export const FEATURES_VERSION = 2;

/** A shard is what a stopped run loses, and takes a CPU about half a minute. Each is an open file, so there are only so many. */
const SHARD_OPERATIONS = 2 ** 41;
const MOST_SHARDS = 256;
const BATCH_OPERATIONS = 2 ** 35;

/** Gives a batch of these samples its features. */
export type AddFeatures = (batch: Batch, samples: readonly number[]) => Batch;

function samplesIn(operations: number, plan: FeaturePlan): number {
  return 2 ** Math.max(0, Math.floor(Math.log2(operations / plan.operations)));
}

export function shardSize(plan: FeaturePlan, { count }: Split): number {
  return Math.max(samplesIn(SHARD_OPERATIONS, plan), Math.ceil(count / MOST_SHARDS));
}

function featureProgram(network: Network, { output, cuts }: FeaturePlan): Program {
  const names = cuts.map(({ name }) => name);
  return sharedProgram(network, ['features', output, names], () => (inputs, effects) => {
    const values: Tensors = {};
    const onCut: Mode['onCut'] = ({ name }, value) => {
      if (names.includes(name)) values[name] = tf.clone(value);
    };
    network.outputs[output].forward(inputs, network.pass(effects, { onCut }));
    return values;
  });
}

/** The tokens of one sample's text, without its padding. */
function lengthOf(batch: Batch, text: string, row: number, { columns }: FeaturePlan): number {
  const padding = paddingOf(text === 'previous' ? columns.targets : columns.inputs.tokens);
  return rowOf(batch[text], row).findLastIndex((token) => token !== padding) + 1;
}

/** The part of a cut's array that belongs to one sample, and is not padding. */
function valuesOf(
  array: NdArray,
  row: number,
  { along, shape }: FrozenCut,
  batch: Batch,
  plan: FeaturePlan,
): Values {
  const values = rowOf(array, row);
  return along ? values.subarray(0, lengthOf(batch, along, row, plan) * sizeOf(shape)) : values;
}

function* batchesOf(plan: FeaturePlan, split: Split, samples: number[]): Generator<[number[], Batch]> {
  const { columns, texts } = plan;
  const collate = collator(split, columns);
  const inOrder = chunks(samples, Math.min(256, samplesIn(BATCH_OPERATIONS, plan)));
  if (Object.values(columns.inputs).some(({ kind }) => kind !== 'text')) {
    for (const some of inOrder) yield [some, collate(split, some)];
    return;
  }
  // Texts go by length, or a single long one would have hundreds padded to its size.
  const lengths = inOrder.flatMap((some) => {
    const batch = collate(split, some);
    return some.map((_, row) => Math.max(...texts.map((text) => lengthOf(batch, text, row, plan))));
  });
  const canCompact = hasOwnIds(columns.inputs.tokens ?? columns.targets);
  for (const places of batchesByLength(lengths)) {
    const some = places.map((place) => samples[place]);
    const batch = collate(split, some);
    yield [some, canCompact ? compacted(batch, columns) : batch];
  }
}

/** A shard's bytes. `samples` are consecutive, and `onBatch` hears how many of them each batch held. */
export async function* computeShard(
  session: Session,
  network: Network,
  plan: FeaturePlan,
  split: Split,
  samples: number[],
  onBatch: (samples: number) => void,
): AsyncGenerator<Uint8Array> {
  const program = featureProgram(network, plan);
  const offsets = new Float64Array(samples.length);
  let end = 0;
  for (const [some, batch] of batchesOf(plan, split, samples)) {
    const results = await session.run(program, batch);
    for (const [row, sample] of some.entries()) {
      const bytes = Buffer.concat(
        plan.cuts.map((cut) => bytesOf(valuesOf(results[cut.name], row, cut, batch, plan))),
      );
      offsets[sample - samples[0]] = end;
      end += bytes.length;
      yield bytes;
    }
    onBatch(some.length);
  }
  yield bytesOf(offsets);
}

/** `files` are the shards, open and checked. Padding gets zeros. */
export function featureReader(plan: FeaturePlan, split: Split, files: readonly number[]): AddFeatures {
  const size = shardSize(plan, split);
  const offsets = chunks(range(split.count), size).map(({ length }, shard) => {
    const some = new Float64Array(length);
    readSync(files[shard], some, 0, some.byteLength, fstatSync(files[shard]).size - some.byteLength);
    return some;
  });
  return (batch, samples) => {
    const arrays = plan.cuts.map(({ along, shape }) =>
      zeros([samples.length, ...(along ? [batch[along].shape[1]] : []), ...shape]),
    );
    for (const [row, sample] of samples.entries()) {
      const shard = Math.floor(sample / size);
      let position = offsets[shard][sample % size];
      for (const [index, cut] of plan.cuts.entries()) {
        const values = valuesOf(arrays[index], row, cut, batch, plan);
        position += readSync(files[shard], values, 0, values.byteLength, position);
      }
    }
    return {
      ...batch,
      ...Object.fromEntries(plan.cuts.map(({ name }, index) => [featureInput(name), arrays[index]])),
    };
  };
}
