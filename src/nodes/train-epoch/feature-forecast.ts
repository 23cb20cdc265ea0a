// What `pipe status` says of a stage's features: how large they will be, or why there will be none.

import { groupBy, remember, sum } from '../../common/collections.ts';
import { bytesText, listed } from '../../common/format.ts';
import { hashOf } from '../../common/identity.ts';
import type { DataFacts } from '../../data/columns.ts';
import type { Pipeline, Plan } from '../../engine/node-type.ts';
import { LEAST_BYTES_IN_PARTS } from '../../engine/store/parts.ts';
import { type Network, networkOf } from '../../models/network.ts';
import { networkName } from '../../models/programs.ts';
import { bytesFor } from '../../tensors/memory.ts';
import type { EpochSpec } from '../../training/epoch-spec.ts';
import {
  MOST_FEATURE_BYTES,
  planTrainingFeatures,
  type Refusal,
  type SplitOutline,
} from '../../training/features/plan.ts';
import { mayUseFeatures } from '../shared/features.ts';
import { dataFacts } from '../shared/upstream.ts';
import type { TrainOptions } from './options.ts';
import type { Stage } from './stage.ts';

const REASONS: Record<Exclude<Refusal, 'trains'> | 'small', string> = {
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
};

interface Outlook {
  /** The end of a sentence about the frozen layers. */
  text: string;
  bytes: number;
}

function outlookOf(
  network: Network,
  spec: EpochSpec,
  task: number,
  split: SplitOutline,
): Outlook | undefined {
  const plan = planTrainingFeatures(network, spec, spec.tasks[task], split);
  if (plan === 'trains') return undefined;
  const refused = (reason: keyof typeof REASONS): Outlook => ({
    text: `are computed for every batch, because ${REASONS[reason]}`,
    bytes: 0,
  });
  if (typeof plan === 'string') return refused(plan);
  if (!mayUseFeatures(bytesFor(network.weights) >= LEAST_BYTES_IN_PARTS, spec)) return refused('small');
  const bytes = Math.round(plan.bytes * split.count);
  const cuts = listed(plan.cuts.map(({ name }) => name.replace(/^\((.*)\)/, 'the $1')));
  return { text: `are computed once, up to ${cuts} (${bytesText(bytes)} of features)`, bytes };
}

/** The copies of a sweep share their features, so only the first counts them. */
const counted = new WeakMap<Pipeline, Set<string>>();

/** `specs` are by epoch. It traces the model, and so loads TensorFlow.js, unless nothing is frozen. */
export async function forecastFeatures(
  plan: Plan,
  options: TrainOptions,
  { definition, tasks }: Stage,
  specs: ReadonlyMap<number, EpochSpec>,
): Promise<{ bytes: number; notes: string[] }> {
  const network = networkOf(definition);
  const datasets = (await Promise.all(options.data.map(({ data }) => dataFacts(plan, data)))) as DataFacts[];
  const splits = datasets.map(({ inputs, splits: all }, task) => ({ inputs, ...all[tasks[task].split] }));
  const known = remember(counted, plan.pipeline, () => new Set());
  const lines = splits.flatMap((split, task) => {
    const outlooks = [...specs].flatMap(([epoch, spec]) => {
      const outlook = outlookOf(network, spec, task, split);
      return outlook ? [{ ...outlook, epoch }] : [];
    });
    return [...groupBy(outlooks, ({ text }) => text)].map(([text, same]) => {
      const [first, last] = [same[0].epoch, same[same.length - 1].epoch];
      const epochs = first === last ? `epoch ${first}` : `epochs ${first} to ${last}`;
      const data = splits.length > 1 ? `, for data set ${task + 1}` : '';
      const name = hashOf([networkName(network), options.data[task].data.id, tasks[task].split, text]);
      const bytes = known.has(name) ? 0 : same[0].bytes;
      known.add(name);
      return { note: `In ${epochs}${data}, the frozen layers ${text}.`, bytes };
    });
  });
  return { bytes: sum(lines.map(({ bytes }) => bytes)), notes: lines.map(({ note }) => note) };
}
