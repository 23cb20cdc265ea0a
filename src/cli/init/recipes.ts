// A small model for each kind of data, which trains from scratch on a laptop.
import { UserError } from '../../common/errors.ts';
import { type DataFacts, describeColumn, type ValuesColumn } from '../../data/columns.ts';
import { isEntityTag } from '../../data/text/entities.ts';
import type { Recipe } from './pipeline-text.ts';

interface Choice {
  title: string;
  arch: string;
  lr: string;
  /** The epochs are as many as make this many updates, within `epochs`. */
  updates: number;
  epochs: [least: number, most: number];
  batchSize?: number;
  /** More lines of the training node. */
  more?: string[];
}

const WARM_UP = ['clipNorm: 1', 'schedule: { type: inverseSqrt, warmupUpdates: 100 }'];
const SETTLE =
  'preciseBatchNorm: 20 # Few samples make few updates, too few for the running statistics to settle.';

const transformer = (more = ''): string => `{ type: transformer, layers: 2, width: 64, dropout: 0.1${more} }`;

function ofText({ inputs, targets }: DataFacts): Choice {
  const slow = { arch: transformer(), lr: '3e-3', more: WARM_UP };
  if (targets?.kind === 'tags')
    return {
      ...slow,
      title: 'Tags each word, with a small Transformer.',
      updates: 1500,
      epochs: [3, 30],
      batchSize: 16,
    };
  if (targets?.kind === 'text' && inputs.tokens)
    return {
      ...slow,
      title: 'Writes one text for another, with a small Transformer.',
      updates: 3000,
      epochs: [5, 60],
    };
  if (targets?.kind === 'text') {
    const arch = '{ type: transformer, layers: 2, width: 64 }';
    return {
      ...slow,
      arch,
      title: 'Learns to continue a text, with a small Transformer.',
      updates: 1000,
      epochs: [3, 20],
    };
  }
  if (inputs.tokens?.kind === 'ids')
    return {
      ...slow,
      title: 'Predicts from sequences of tokens, with a small Transformer.',
      updates: 1500,
      epochs: [3, 30],
    };
  const title =
    "Predicts one column of a table, from the mean of its text's embeddings and any other columns.";
  return {
    title,
    arch: '{ type: mlp, hidden: [64], dropout: 0.3 }',
    lr: '3e-3',
    updates: 800,
    epochs: [3, 30],
  };
}

function ofNumbers({ shape, table, divisor }: ValuesColumn, { targets }: DataFacts): Choice {
  const wanted = targets && 'shape' in targets ? targets.shape : [];
  if (shape.length === 3 && wanted.length > 1) {
    const arch = '{ type: unet, widths: [8, 16, 32] }';
    const more = [SETTLE, '# augment: [flip] # The masks move with their pictures.'];
    return {
      title: 'Predicts each pixel, with a small U-Net.',
      arch,
      lr: '1e-2',
      updates: 600,
      epochs: [5, 40],
      batchSize: 8,
      more,
    };
  }
  if (wanted.length > 1)
    throw new UserError(
      `The targets are ${describeColumn(targets)}, and pipe has no model that gives those for inputs of this shape. Save one row of numbers for each sample.`,
    );
  if (shape.length === 3) {
    const more = [
      SETTLE,
      '# augment: [crop, flip] # Helps with photographs, but not with digits or letters.',
    ];
    return {
      title: 'Predicts from pictures, with a small ResNet.',
      arch: '{ type: resnet, depth: 8 }',
      lr: '2e-3',
      updates: 600,
      epochs: [3, 30],
      more,
    };
  }
  const attending = {
    lr: '2e-3',
    updates: 1200,
    epochs: [5, 40] as Choice['epochs'],
    batchSize: 16,
    more: WARM_UP,
  };
  if (shape.length === 2)
    return {
      ...attending,
      title: 'Predicts from frames in time, with a small Transformer.',
      arch: transformer(),
    };
  if (shape.length === 4) {
    const patch =
      [8, 4, 2, 1].find((side) => shape[1] % side === 0 && shape[2] % side === 0 && shape[1] >= 2 * side) ??
      1;
    return {
      ...attending,
      title: 'Predicts from videos, with a small Transformer.',
      arch: transformer(`, patch: ${patch}`),
    };
  }
  const dense = { lr: '3e-3', updates: 5000, epochs: [5, 50] as Choice['epochs'] };
  if (table || divisor)
    return {
      ...dense,
      title: table ? 'Predicts one column of a table from the others.' : 'Predicts from pixels, with an MLP.',
      arch: '{ type: mlp, hidden: [64, 64] }',
    };
  // Nothing has standardised these numbers, so the first layer does.
  const hidden = '{ type: dense, units: 64 }, relu';
  const arch = `{ type: sequential, layers: [flatten, batchNorm, ${hidden}, ${hidden}, dense] }`;
  return { ...dense, title: 'Predicts from rows of numbers, with an MLP.', arch, more: [SETTLE] };
}

/** What `valid` and `test` report besides their usual metrics. */
export function scoresOf({ inputs, targets }: DataFacts): Pick<Recipe, 'valid' | 'test'> {
  if (targets?.kind === 'tags' && targets.names.every(isEntityTag)) return { valid: 'metrics: [entityF1]' };
  if (targets?.kind === 'text') return inputs.tokens ? { test: 'metrics: [bleu, sequenceErrorRate]' } : {};
  const isNumber = targets?.kind === 'values' && String(targets.shape) === '1';
  return isNumber ? { valid: 'metrics: [mae, pearson]' } : {};
}

export function recipeFor(facts: DataFacts): Recipe {
  const [input] = Object.values(facts.inputs);
  const choice = input?.kind === 'values' && !facts.inputs.tokens ? ofNumbers(input, facts) : ofText(facts);
  const {
    title,
    arch,
    lr,
    updates,
    epochs: [least, most],
    more = [],
  } = choice;
  const { count } = facts.splits.train;
  // A small data set needs more than a few updates an epoch.
  const batchSize = Math.min(choice.batchSize ?? 32, count < 400 ? 8 : 32);
  const epochs = Math.min(most, Math.max(least, Math.round(updates / Math.ceil(count / batchSize))));
  const lines = [
    'type: trainEpoch',
    'model: net',
    'data: data',
    'epochs: ${epochs}',
    `batchSize: ${batchSize}`,
    `optimizer: { type: adamw, lr: ${lr} }`,
    'earlyStopping: { metric: valid.loss, patience: 10 }',
    ...more,
  ];
  const nodes = `  net: { type: buildModel, data: data, arch: ${arch} }\n  train:\n${lines.map((line) => `    ${line}`).join('\n')}`;
  return { title, epochs, nodes, ...scoresOf(facts) };
}
