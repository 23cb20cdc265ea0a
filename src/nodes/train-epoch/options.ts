import * as z from 'zod';
import { LIMITS, limitText } from '../../common/limits.ts';
import { nodeLink } from '../../common/links.ts';
import { patterns } from '../../common/patterns.ts';
import {
  count,
  countFromZero,
  nonNegative,
  oneOrMany,
  plainName,
  positive,
  withShorthand,
} from '../../common/schema.ts';
import { augmentations } from '../../data/augmentation/index.ts';
import { frameSamplers } from '../../data/batching/frames.ts';
import { quantizers } from '../../models/quantization/quantizers.ts';
import { losses } from '../../training/losses/index.ts';
import { dropWorstOptions } from '../../training/losses/regularisers.ts';
import { objectives } from '../../training/objectives/objective.ts';
import { emaOptions } from '../../training/optimizers/ema.ts';
import { optimizers } from '../../training/optimizers/index.ts';
import { schedules } from '../../training/schedules/index.ts';
import { type Problems, withRules } from '../shared/rules.ts';
import { stoppingOptions } from '../shared/unroll.ts';

/** Each of several data sets may have its own. */
const taskOptions = {
  split: z.string().optional().describe('The split to train on. Default: `train`.'),
  head: z.string().optional().describe("Which of the model's `heads` to train."),
  loss: losses.schema
    .optional()
    .describe(
      'What training minimises. Default: `crossEntropy` for classes and text, and `mse` for numbers.',
    ),
  objective: objectives.schema
    .optional()
    .describe(
      'For training that needs more than one model and a loss, such as `distillation`. Default: just the `loss`.',
    ),
  batchSize: count.optional().describe('The samples in a batch. The last may hold fewer.'),
  maxTokens: count
    .optional()
    .describe('For text: batches of similar lengths, each of at most this many tokens, padding included.'),
  balanceClasses: z
    .boolean()
    .optional()
    .describe('Draws every class equally often, so that rare samples repeat. A pass keeps its length.'),
  frames: frameSamplers.schema
    .optional()
    .describe('For videos: which frames a batch holds. Default: what the loss is made for, or `even`.'),
  augment: oneOrMany(augmentations.schema)
    .optional()
    .describe('The random changes to each sample, which are applied in order.')
    .meta({ kind: 'augmentation' }),
  views: count
    .optional()
    .describe('How many differently augmented copies of each sample a batch holds. Default: 1.'),
};

const source = withShorthand(
  'data',
  z.strictObject({
    data: nodeLink('data').describe('The data node.'),
    weight: positive
      .optional()
      .describe("Its share of the batches, relative to the others'. Default: its number of batches."),
    ...taskOptions,
  }),
);

const otherModel = withShorthand(
  'model',
  z.strictObject({
    model: nodeLink('model').describe('The node that gives it.'),
    head: z.string().optional().describe('Which of its `heads` the objective gets.'),
    useEma: z.boolean().optional().describe('Takes the moving average of its weights.'),
    optimizer: optimizers.schema
      .optional()
      .describe("For one that is trained. The stage's schedule scales its rate too. Default: the stage's."),
    freeze: nodeLink('freeze').optional().describe('For one that is trained: a freeze node.'),
  }),
);

const batches = count.describe('How many training batches the mean is taken over.');

const shape = z.strictObject({
  model: nodeLink('model').describe('The model that training starts from.'),
  models: z
    .record(plainName, otherModel)
    .optional()
    .describe("The objective's other models, by its names for them: `{teacher: NODE}`."),
  data: oneOrMany(source).describe('A data node, or a list of several to mix, each with options of its own.'),
  ...taskOptions,
  batchMultiple: count
    .optional()
    .describe('With `maxTokens`, batches hold a multiple of this many samples. Default: 8.'),
  shuffle: z.boolean().default(true).describe('Gives each pass over the data a new random order.'),
  dropLast: z
    .boolean()
    .default(false)
    .describe('Leaves out the short batch at the end of a pass, or with `sameClass` of each class.'),
  sameClass: z.boolean().default(false).describe('Each batch holds samples of one class.'),
  curriculum: countFromZero
    .default(0)
    .describe('For text: short samples come first in this many passes over the data.'),
  shards: count.default(1).describe('A pass over the data takes this many epochs.'),
  overfitBatches: count.optional().describe('For debugging: trains on the same few batches again and again.'),

  epochs: count
    .max(LIMITS.steps, `must be at most ${limitText('steps')}, which is the limit on steps.`)
    .optional()
    .describe('How many epochs to train for.'),
  maxUpdates: count.optional().describe('Stops here, even within an epoch.'),
  updatesPerEpoch: count
    .optional()
    .describe('Makes an epoch this many updates of one continuing stream of data.'),
  minLr: nonNegative
    .optional()
    .describe('Stops before an epoch that would start at or below this rate. A warm-up does not count.'),
  ...stoppingOptions,

  optimizer: optimizers.schema.prefault('adam').describe('How the gradients change the weights.'),
  schedule: schedules.schema.prefault('constant').describe('How the learning rate changes over time.'),
  freeze: nodeLink('freeze').optional().describe('A freeze node, which says which weights train when.'),
  accumulate: oneOrMany(count)
    .prefault(1)
    .describe('The batches in one update, or a list by epoch, whose last entry holds from then on.'),
  normalize: z
    .enum(['samples', 'tokens'])
    .optional()
    .describe("What an update's summed loss is divided by. Default: tokens for text."),
  clipNorm: nonNegative.optional().describe('Scales the gradients down to this global norm. 0 is off.'),
  rDrop: positive
    .optional()
    .describe(
      'R-Drop: runs each batch twice, and adds this many times the divergence of the two passes to the cross entropy.',
    ),
  dropWorst: dropWorstOptions
    .optional()
    .describe('Leaves the tokens or samples with the highest loss out of the cross entropy.'),
  ema: emaOptions.optional().describe('Also keeps a moving average of the weights, as the output `ema`.'),
  preciseBatchNorm: withShorthand('batches', z.strictObject({ batches }))
    .optional()
    .describe("After each epoch, sets each batchNorm's statistics to their plain mean over some batches."),
  quantNoise: z
    .strictObject({
      method: quantizers.schema.prefault('int8').describe('The quantizer whose errors are imitated.'),
      rate: positive.max(1).describe('The share of the numbers that is disturbed in each batch.'),
      weights: patterns.optional().describe('The weights to disturb. Default: all that it can quantize.'),
    })
    .refine(({ method, rate }) => method.type !== 'product' || rate < 1, {
      path: ['rate'],
      error: 'must be less than 1, or every block is dropped.',
    })
    .optional()
    .describe('Disturbs the weights during training, so that the model withstands quantization.'),
  precision: z
    .enum(['float32', 'bfloat16'])
    .default('float32')
    .describe(
      'The precision of matrix products and convolutions. Weights stay float32. `bfloat16` needs the tensorflow runtime.',
    ),
  gradientCheckpointing: z
    .boolean()
    .default(false)
    .describe(
      'Saves memory by computing activations again in the backward pass. It changes no result and no key, and needs the onnx runtime.',
    ),
  replicas: count
    .default(1)
    .describe('Divides each batch among this many processes, over MPI. `batchSize` stays the whole batch.'),
  carryOver: z
    .boolean()
    .default(false)
    .describe(
      'Goes on with the optimizer state, EMA, update count and data position of `model`, a trainEpoch node.',
    ),
  logEvery: count.optional().describe('Logs a line every so many updates.'),
});

export type TrainOptions = z.output<typeof shape>;

function checkTogether(options: TrainOptions, { atValue, atKey }: Problems): void {
  const { data } = options;
  if (!options.epochs && !options.maxUpdates)
    atValue([], 'Say how long to train: add `epochs`, or `maxUpdates`.');
  if (options.updatesPerEpoch && options.shards > 1)
    atValue(['shards'], '`updatesPerEpoch` already sets the length of an epoch. Remove `shards`.');
  const hasMaxTokens = [options, ...data].some(({ maxTokens }) => maxTokens);
  if (options.batchMultiple && !hasMaxTokens) atValue(['batchMultiple'], 'goes with `maxTokens`.');
  if (!options.batchSize && !options.maxTokens && data.some((each) => !each.batchSize && !each.maxTokens)) {
    atValue([], 'Say how large a batch is: add `batchSize`, or for text `maxTokens`.');
  }
  for (const option of ['dropLast', 'sameClass'] as const) {
    if (options[option] && hasMaxTokens) atKey([option], 'goes with `batchSize`, and not with `maxTokens`.');
  }
  const unweighted = data.findIndex(({ weight }) => weight === undefined);
  if (unweighted >= 0 && data.some(({ weight }) => weight))
    atValue(['data', unweighted], 'Give a `weight` to every data set, or to none.');
}

/** Turns down an option that the others leave with nothing to do. */
function checkAllUsed(options: TrainOptions, { atValue, atKey }: Problems): void {
  const { data } = options;
  for (const name of Object.keys(taskOptions) as (keyof typeof taskOptions)[]) {
    const isSize = name === 'batchSize' || name === 'maxTokens';
    const own = data.map((each) => (isSize ? (each.batchSize ?? each.maxTokens) : each[name]));
    if (options[name] !== undefined && !own.includes(undefined))
      atKey([name], 'would do nothing, since each entry of `data` has its own. Remove it.');
  }
  if (data.length === 1 && data[0].weight)
    atKey(['data', 0, 'weight'], 'is for several data sets, and there is only one.');
  const sizes = data.map((each) =>
    (each.maxTokens ?? options.maxTokens)
      ? Number.POSITIVE_INFINITY
      : (each.batchSize ?? options.batchSize ?? 0) * (each.views ?? options.views ?? 1),
  );
  if (options.replicas > Math.max(...sizes))
    atValue(['replicas'], 'is more than a batch has samples, so some would have nothing to do.');
  if (options.models && ![options, ...data].some(({ objective }) => objective))
    atKey(
      ['models'],
      'are for an `objective`, and there is none. Add one, such as `objective: distillation`.',
    );
  if (options.minLr !== undefined && options.schedule.type === 'constant')
    atKey(['minLr'], 'waits for the rate to fall, and it is constant. Add a `schedule`.');
  function checkDecay({ optimizer }: Partial<Pick<TrainOptions, 'optimizer'>>, place: string[]): void {
    if (!optimizer?.noDecay || optimizer.weightDecay !== 0) return;
    atValue(
      [...place, 'optimizer', 'noDecay'],
      'exempts weights from `weightDecay`, which is 0. Set that, or remove this.',
    );
  }
  checkDecay(options, []);
  for (const [name, other] of Object.entries(options.models ?? {})) checkDecay(other, ['models', name]);
}

export const trainOptions = withRules(withRules(shape, checkTogether), checkAllUsed);
