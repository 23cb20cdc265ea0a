// A stage's features, for `pipe status` and the check that a run fits: how large they will be, or why there will be none.

import { groupBy, remember, sum } from '../../common/collections.ts';
import { bytesText, listed } from '../../common/format.ts';
import { hashOf } from '../../common/identity.ts';
import type { DataFacts } from '../../data/columns.ts';
import { isDone, type PipelineNode, type Plan } from '../../engine/node-type.ts';
import { LEAST_BYTES_IN_PARTS } from '../../engine/store/parts.ts';
import { networkName } from '../../models/programs.ts';
import { bytesFor } from '../../tensors/memory.ts';
import type { EpochSpec } from '../../training/epoch-spec.ts';
import {
  MOST_FEATURE_BYTES,
  modelsWithFeatures,
  planTrainingFeatures,
  type Refusal,
  type SplitOutline,
} from '../../training/features/plan.ts';
import { MAIN_MODEL } from '../../training/objectives/objective.ts';
import type { Networks } from '../../training/objectives/task.ts';
import { mayUseFeatures } from '../shared/features.ts';
import { dataFacts } from '../shared/upstream.ts';
import type { TrainOptions } from './options.ts';
import type { Stage } from './stage.ts';

const REASONS: Record<Exclude<Refusal, 'trains'> | 'small' | 'whole', string> = {
  dropout: "they use dropout, or their batch's statistics. The freeze node's `evalMode: true` turns that off",
  augments: 'augmentation changes their inputs',
  masks: 'each epoch masks other tokens',
  videos: 'they read videos',
  noise: '`quantNoise` or `rDrop` makes each pass differ',
  mixes: "a sample's outputs may depend on the rest of its batch, or on its padding",
  replicas: 'training has `replicas`',
  cheap: 'storing their outputs would take longer than computing them',
  few: 'an epoch reads less than a quarter of the samples',
  large: `their outputs would take more than ${bytesText(MOST_FEATURE_BYTES)}`,
  small: "the model is small. The freeze node's `evalMode: true` has their outputs stored all the same",
  whole: 'an older pipe stored the weights that they start from as one file',
};

interface FeatureUse {
  /** The end of a sentence about the frozen layers. */
  text: string;
  bytes: number;
}

/** A model that may have features of a task's split. */
interface Reader {
  task: number;
  model: string;
  split: SplitOutline;
}

function featureUseOf(
  networks: Networks,
  spec: EpochSpec,
  { task, model, split }: Reader,
  startsWhole: boolean,
): FeatureUse | undefined {
  const plan = planTrainingFeatures(networks, spec, spec.tasks[task], split, model);
  if (plan === 'trains') return undefined;
  const refused = (reason: keyof typeof REASONS): FeatureUse => ({
    text: `are computed for every batch, because ${REASONS[reason]}`,
    bytes: 0,
  });
  if (typeof plan === 'string') return refused(plan);
  const isLarge = bytesFor(networks[model].weights) >= LEAST_BYTES_IN_PARTS;
  if (model === MAIN_MODEL && !mayUseFeatures(isLarge, spec)) return refused('small');
  if (model === MAIN_MODEL && !mayUseFeatures(!startsWhole, spec)) return refused('whole');
  const bytes = Math.round(plan.bytes * split.count);
  const cuts = listed(plan.cuts.map(({ name }) => name.replace(/^\((.*)\)/, 'the $1')));
  return { text: `are computed once, up to ${cuts} (${bytesText(bytes)} of features)`, bytes };
}

/** The copies of a sweep that start from one model share their features, so only the first counts them. */
const counted = new WeakMap<Plan, Set<string>>();

/** What the features of one epoch can take, whatever the model. */
export function mostFeatures({ tasks, networks }: Stage): number {
  return tasks.flatMap((task) => modelsWithFeatures(networks, task)).length * MOST_FEATURE_BYTES;
}

/** Whether the weights that an epoch starts from are in the store already, and as one file. */
async function startsWhole(node: PipelineNode<TrainOptions>, plan: Plan, epoch: number): Promise<boolean> {
  const from = await (epoch === 1 ? plan.result(node.options.model) : plan.epoch(node.id, epoch - 1));
  return !!from && isDone(from) && !from.record?.outputs.weights?.inParts;
}

function isEvaluated({ id }: PipelineNode<TrainOptions>, plan: Plan): boolean {
  return plan.pipeline.nodes.some(
    ({ series, type }) => series === id && ['validate', 'downstreamEval'].includes(type.type),
  );
}

interface FeatureForecast {
  /** What the stage adds to the store. */
  bytes: number;
  /** What each epoch reads, in the order of `specs`. */
  byEpoch: number[];
  notes: string[];
}

/** `specs` are by epoch. It traces the model, and so loads TensorFlow.js, unless nothing is frozen. */
export async function forecastFeatures(
  node: PipelineNode<TrainOptions>,
  plan: Plan,
  { networks, tasks }: Stage,
  specs: ReadonlyMap<number, EpochSpec>,
): Promise<FeatureForecast> {
  const { options } = node;
  const datasets = (await Promise.all(options.data.map(({ data }) => dataFacts(plan, data)))) as DataFacts[];
  const readers = datasets.flatMap(({ inputs, splits }, task) => {
    const split = { inputs, ...splits[tasks[task].split] };
    return modelsWithFeatures(networks, tasks[task]).map((model): Reader => ({ task, model, split }));
  });
  const epochs = await Promise.all(
    [...specs].map(async ([epoch, spec]) => {
      const isWhole = await startsWhole(node, plan, epoch);
      return { epoch, uses: readers.map((reader) => featureUseOf(networks, spec, reader, isWhole)) };
    }),
  );

  const known = remember(counted, plan, () => new Set());
  const lines = readers.flatMap(({ task, model }, at) => {
    const ofReader = epochs.flatMap(({ epoch, uses }) => (uses[at] ? [{ ...uses[at], epoch }] : []));
    return [...groupBy(ofReader, ({ text }) => text)].map(([text, same]) => {
      const [first, last] = [same[0].epoch, same[same.length - 1].epoch];
      const when = first === last ? `epoch ${first}` : `epochs ${first} to ${last}`;
      const data = tasks.length > 1 ? `, for data set ${task + 1}` : '';
      const { id, epoch = null } = (options.models?.[model] ?? options).model;
      const name = hashOf([
        networkName(networks[model]),
        id,
        epoch,
        options.data[task].data.id,
        tasks[task].split,
        text,
      ]);
      const bytes = known.has(name) ? 0 : same[0].bytes;
      known.add(name);
      const layers = model === MAIN_MODEL ? 'the frozen layers' : `the ${model}'s layers`;
      return { note: `In ${when}${data}, ${layers} ${text}.`, bytes };
    });
  });

  const byEpoch = epochs.map(({ uses }) => sum(uses.map((use) => use?.bytes ?? 0)));
  const notes = lines.map(({ note }) => note);
  if (sum(byEpoch) > 0 && isEvaluated(node, plan))
    notes.push('Its evaluations may store features too, which the estimate leaves out.');
  return { bytes: sum(lines.map(({ bytes }) => bytes)), byEpoch, notes };
}
