// Whether the outputs of a model's frozen layers are computed once for each sample, and if not, why.
// They round otherwise than in the middle of a batch. So the decision follows from a step's key alone, and never from the store.
import { LRUCache } from 'lru-cache';
import { mapValues, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { hashOf } from '../../common/identity.ts';
import {
  type Column,
  type Columns,
  inputsOf,
  isByToken,
  type SplitFacts,
  videoOf,
} from '../../data/columns.ts';
import type { WeightSpec } from '../../models/blueprint.ts';
import { MAIN_OUTPUT } from '../../models/definition.ts';
import type { Network } from '../../models/network.ts';
import { networkName } from '../../models/programs.ts';
import type { Spec } from '../../tensors/arrays.ts';
import type { EpochSpec, TrainingTask } from '../epoch-spec.ts';
import { frozenBlocks } from '../freezing.ts';
import { losses } from '../losses/index.ts';
import { MAIN_MODEL } from '../objectives/objective.ts';
import { columnsOf, modelsOf, type Networks } from '../objectives/task.ts';
import { type FrozenPart, frozenPartOf, type Obstacle, type Reading, TRACED_SAMPLES } from './cuts.ts';

/** For one split. These two decide roundings, and so must not change. */
export const MOST_FEATURE_BYTES = 8 * 10 ** 9;
/** All of a split's features are computed, which does not pay for a step that reads less than this share of them. */
const LEAST_SHARE_READ = 1 / 4;

export type Refusal = Obstacle | 'augments' | 'masks' | 'videos' | 'noise' | 'replicas' | 'few' | 'large';

export interface FeaturePlan extends FrozenPart {
  output: string;
  /** What the frozen part reads of the data. */
  columns: Columns;
  /** The batch's inputs that have padding. */
  texts: string[];
}

/** What is known of a split without reading it. */
export type SplitOutline = Pick<Columns, 'inputs'> & Pick<SplitFacts, 'count' | 'lengths'>;

/** In the data's own tokens, which is near enough. */
function meanLengths({ count, lengths = [] }: SplitOutline): [input: number, target: number] {
  const meanOf = (side: 0 | 1): number =>
    Math.ceil(sum(lengths.map((entry) => entry[side] * entry[2])) / count);
  return [meanOf(0), meanOf(1)];
}

/** A model of pairs also takes single texts. */
function isPairApart(model: Column | undefined, data: Column | undefined): boolean {
  return model?.kind === 'text' && model.pair === 'apart' && data?.kind === 'text' && !!data.pair;
}

/** A batch of typical samples, and the names of its texts. */
function typicalBatch({ body }: Network, { inputs, targets }: Columns, split: SplitOutline) {
  const [input, target] = meanLengths(split);
  const widthOf = (length: number): number => Math.max(2, Math.min(length, body.maxLength ?? length, 512));
  // Each text has another width, by which a sequence can be matched with its text.
  const widths: Record<string, number> = {};
  const add = (name: string, length: number): void => {
    widths[name] = widthOf(length) === widths.tokens ? widthOf(length) - 1 : widthOf(length);
  };
  if (isPairApart(inputs.tokens, split.inputs.tokens)) {
    add('tokens', Math.ceil(input / 2));
    add('second', Math.ceil(input / 2));
  } else if (inputs.tokens?.kind === 'text') add('tokens', input || target);
  // A decoder without an encoder reads the data's inputs too.
  if (targets?.kind === 'text') add('previous', Object.keys(inputs).length > 0 ? target : input + target);

  const specOf = (column: Column): Spec => ({
    shape: [TRACED_SAMPLES, ...('shape' in column ? column.shape : [])],
    dtype: column.kind === 'values' ? 'float32' : 'int32',
  });
  const batch: Record<string, Spec> = {
    ...Object.fromEntries(inputsOf({ inputs }).map(([port, column]) => [port, specOf(column)])),
    ...mapValues(widths, (width): Spec => ({ shape: [TRACED_SAMPLES, width], dtype: 'int32' })),
  };
  return { batch, texts: Object.keys(widths) };
}

/** A model of several inputs reads only those that the data has. Targets count if they shape what it reads. */
function columnsRead({ inputs, targets }: Columns, split: SplitOutline): Columns {
  const all = inputsOf({ inputs });
  const read = all.filter(([port]) => all.length === 1 || port in split.inputs);
  return { inputs: Object.fromEntries(read), targets: isByToken(targets) ? targets : undefined };
}

const parts = new LRUCache<string, FrozenPart | Obstacle>({ max: 64 });

/** `columns` are those that the step's batches have, and `samples` is how many of the split it reads. */
export function planFeatures(
  network: Network,
  reading: Reading,
  given: Columns,
  split: SplitOutline,
  samples = split.count,
): FeaturePlan | Refusal {
  const columns = columnsRead(given, split);
  if (videoOf(columns) || network.body.eachFrame) return 'videos';
  if (columns.targets?.kind === 'text' && columns.targets.masked) return 'masks';
  const { batch, texts } = typicalBatch(network, columns, split);
  const name = hashOf([networkName(network), reading, batch]);
  try {
    if (!parts.has(name)) parts.set(name, frozenPartOf(network, reading, batch, texts));
  } catch (error) {
    // A model may refuse the typical batch. If it refuses the real ones too, the step says so.
    if (error instanceof UserError) return 'trains';
    throw error;
  }
  const part = parts.get(name) as FrozenPart | Obstacle;
  if (typeof part === 'string') return part;
  if (samples < LEAST_SHARE_READ * split.count) return 'few';
  return part.bytes * split.count > MOST_FEATURE_BYTES
    ? 'large'
    : { ...part, output: reading.output, columns, texts };
}

/** The names of all that training changes. */
export function changingIn({ trainable, statistics }: Pick<EpochSpec, 'trainable' | 'statistics'>): string[] {
  return [...Object.keys(trainable), ...statistics].sort();
}

export function layersReadBy(loss: TrainingTask['loss']): string[] {
  return [MAIN_OUTPUT, ...((loss && losses.create(loss).layers) ?? [])];
}

function samplesRead(
  { span, tasks }: EpochSpec,
  { batching, weight }: TrainingTask,
  split: SplitOutline,
): number {
  const { batchSize = Infinity, maxTokens = Infinity, overfitBatches = Infinity } = batching;
  const batches = (span.batches * weight) / sum(tasks.map((task) => task.weight));
  return (
    Math.min(batches, overfitBatches) * Math.min(batchSize, maxTokens / Math.max(1, ...meanLengths(split)))
  );
}

/** A tf.layers model may have frozen its own layers, whose weights are then no parameters. */
function hasFrozen({ weights }: Network, trainable: EpochSpec['trainable']): boolean {
  const isFrozen = ({ name, role }: WeightSpec): boolean => role === 'parameter' && !(name in trainable);
  return weights.some(isFrozen) || frozenBlocks(weights, trainable).length > 0;
}

/** For the stage's own model, or for a frozen one of the task's objective, whose every layer is frozen. */
export function planTrainingFeatures(
  networks: Networks,
  spec: EpochSpec,
  task: TrainingTask,
  split: SplitOutline,
  model = MAIN_MODEL,
): FeaturePlan | Refusal {
  const { trainable, statistics, evalBlocks } = spec;
  const { network, outputName: output, readsData } = modelsOf(networks, task)[model];
  const isMain = model === MAIN_MODEL;
  if (!readsData || (isMain && !hasFrozen(network, trainable))) return 'trains';
  const { columns: shared, others } = columnsOf(networks, task);
  const columns = others[model] ?? shared;
  // The objective makes some of its inputs, so what comes of them is not the sample's alone.
  const ports = Object.keys(columns.inputs);
  if (task.objective && ports.length > 1 && ports.some((port) => !(port in split.inputs))) return 'trains';
  if (task.augment.length > 0 || task.views > 1) return 'augments';
  if (task.frames) return 'videos';
  if (isMain && (spec.quantNoise || spec.rDrop)) return 'noise';
  if (spec.replicas) return 'replicas';
  const reading = isMain
    ? {
        output,
        layers: layersReadBy(task.loss),
        changing: changingIn(spec),
        training: { statistics, evalBlocks },
      }
    : { output, layers: [MAIN_OUTPUT], changing: [] };
  return planFeatures(network, reading, columns, split, samplesRead(spec, task, split));
}

/** The models of a task that may have features. */
export function modelsWithFeatures(networks: Networks, task: TrainingTask): string[] {
  const models = modelsOf(networks, task);
  return Object.keys(models).filter((name) => name === MAIN_MODEL || models[name].role === 'frozen');
}
