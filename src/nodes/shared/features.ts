// Gives a step the features of its model's frozen layers: from the store, or else computed and stored.
import { closeSync } from 'node:fs';
import { chunks, range, remember } from '../../common/collections.ts';
import { type Digest, digestOf, hashOf } from '../../common/identity.ts';
import { manifest } from '../../common/package.ts';
import { phase } from '../../compute/profile.ts';
import type { Runtime, Session, SessionOptions } from '../../compute/program.ts';
import { countLengths, type Split } from '../../data/splits/split.ts';
import type { Step } from '../../engine/node-type.ts';
import { Interrupted } from '../../engine/reasons.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import { makeRoomForFeatures } from '../../engine/store/evict.ts';
import { openFeatures } from '../../engine/store/features.ts';
import { markReading } from '../../engine/store/locks.ts';
import type { Network } from '../../models/network.ts';
import { networkName } from '../../models/programs.ts';
import { openForInference } from '../../models/sessions.ts';
import { bytesOf, loaded, type MaybeDeferred } from '../../tensors/arrays.ts';
import type { EpochSpec } from '../../training/epoch-spec.ts';
import {
  changingIn,
  type FeaturePlan,
  type Refusal,
  type SplitOutline,
} from '../../training/features/plan.ts';
import {
  type AddFeatures,
  computeShard,
  FEATURES_VERSION,
  featureReader,
  shardSize,
} from '../../training/features/shards.ts';
import { readSplit } from '../load-data/splits.ts';
import { originOf } from './origin.ts';
import { sharedWeights } from './resident.ts';
import { progressReporter, runtimeFor } from './running.ts';
import { storedDigest } from './tensor-files.ts';

/**
 * Features change the rounding, and a result under a key of store format 1 must stay as it is.
 * No such key has weights that are stored by tensor, or blocks in evaluation mode.
 */
export function mayUseFeatures(
  isByTensor: boolean | undefined,
  { evalBlocks }: Pick<EpochSpec, 'evalBlocks'>,
): boolean {
  return !!isByTensor || !!evalBlocks;
}

/** For the key of a step that evaluates an epoch: what that epoch changed, if the rest may be read from features. */
export function changedBy({ record }: Step): string[] | undefined {
  if (record?.ingredients.type !== 'trainEpoch' || record.metrics.trainable === 1) return undefined;
  const spec = record.ingredients.options as EpochSpec;
  return mayUseFeatures(record.outputs.weights.inParts, spec) ? changingIn(spec) : undefined;
}

/** A model, and the name of its weights among a step's inputs. */
interface InputModel {
  network: Network;
  weights: string;
}

export interface Features {
  /** Nothing if `plan` refuses. `input` names the split among the step's inputs. Default `model`: the step's own. */
  of(
    input: string,
    plan: (split: SplitOutline) => FeaturePlan | Refusal,
    model?: InputModel,
  ): Promise<AddFeatures | undefined>;
}

const outlines = new WeakMap<Split, SplitOutline>();

function outlineOf(split: Split): SplitOutline {
  const { inputs, count, lengths } = split;
  return remember(outlines, split, () => ({ inputs, count, lengths: lengths && countLengths(lengths) }));
}

function tensorDigest(tensor: MaybeDeferred[string]): Digest {
  return storedDigest(tensor) ?? digestOf(bytesOf(loaded(tensor).values));
}

/** Calls `use` with the features of the step's input `weights`. They can be read until it returns. */
export async function withFeatures<T>(
  step: RunningStep,
  own: Network,
  { precision }: Pick<SessionOptions, 'precision'>,
  use: (features: Features) => Promise<T>,
): Promise<T> {
  const { store, inputs, signal } = step;
  const opened: number[] = [];

  async function open(
    runtime: Runtime,
    input: string,
    plan: FeaturePlan,
    split: Split,
    model: InputModel,
  ): Promise<AddFeatures> {
    const { network } = model;
    const weights = sharedWeights(store, inputs[model.weights], () => true);
    const origin = originOf(runtime, step.settings.threads);
    const computation = [
      FEATURES_VERSION,
      manifest.version,
      origin,
      precision,
      networkName(network),
      plan.fingerprint,
    ];
    const read = [
      inputs[input].digest,
      plan.columns.targets?.kind,
      plan.weights.map((name) => tensorDigest(weights[name])),
    ];
    const name = hashOf([computation, read]);

    const report = progressReporter(step);
    let session: Session | undefined;
    async function* compute(samples: number[]): AsyncIterable<Uint8Array> {
      await makeRoomForFeatures(store, plan.bytes * samples.length, signal);
      session ??= openForInference(runtime, network, weights, precision);
      let done = samples[0];
      yield* computeShard(session, network, plan, split, samples, (count) => {
        if (signal.aborted) throw new Interrupted();
        done += count;
        report({ done, total: split.count, of: 'features' });
      });
    }
    const first = opened.length;
    try {
      const shards = chunks(range(split.count), shardSize(plan, split));
      const keys = shards.map(([start]) => hashOf([name, start]));
      // All at once, or a missing shard could evict a later one.
      markReading(store, step.key, keys);
      for (const [index, samples] of shards.entries())
        opened.push(await openFeatures(store, keys[index], () => compute(samples), signal));
    } catch (error) {
      throw signal.aborted ? new Interrupted() : error;
    } finally {
      session?.close();
    }
    return featureReader(plan, split, opened.slice(first));
  }

  const of: Features['of'] = (input, planFor, model = { network: own, weights: 'weights' }) =>
    phase('features', async () => {
      const split = readSplit(step, input);
      const plan = planFor(outlineOf(split));
      return typeof plan === 'string' ? undefined : open(await runtimeFor(step), input, plan, split, model);
    });
  try {
    return await use({ of });
  } finally {
    for (const file of opened) closeSync(file);
  }
}
