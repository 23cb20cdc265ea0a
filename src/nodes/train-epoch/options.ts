import * as z from 'zod';
import { LIMITS, limitText } from '../../common/limits.ts';
import { metricLink, nodeLink } from '../../common/links.ts';
import { patterns } from '../../common/patterns.ts';
import {
  complain,
  count,
  countFromZero,
  direction,
  nonNegative,
  oneOrMany,
  positive,
  withShorthand,
} from '../../common/schema.ts';
import { augmentations } from '../../data/augmentation/index.ts';
import { frameSamplers } from '../../data/batching/frames.ts';
import { quantizers } from '../../models/quantization/quantizers.ts';
import { losses } from '../../training/losses/index.ts';
import { dropWorstOptions } from '../../training/losses/regularisers.ts';
import { emaOptions } from '../../training/optimizers/ema.ts';
import { optimizers } from '../../training/optimizers/index.ts';
import { schedules } from '../../training/schedules/index.ts';

/** Each of several data sets may have its own. */
const taskOptions = {
  split: z.string().optional().describe('Default: `train`.'),
  head: z.string().optional().describe("Which of the model's `heads` to train."),
  loss: losses.schema
    .optional()
    .describe('Default: `crossEntropy` for classes and text, and `mse` for numbers.'),
  batchSize: count
    .optional()
    .describe('Samples in a batch. The last short batch is kept, but for `dropLast`.'),
  maxTokens: count
    .optional()
    .describe('For text: batches of similar lengths, each of at most this many tokens, padding included.'),
  frames: frameSamplers.schema
    .optional()
    .describe('For videos: which frames a batch holds. Default: what the loss is made for, or `even`.'),
  augment: oneOrMany(augmentations.schema)
    .optional()
    .describe('Applied in order.')
    .meta({ kind: 'augmentation' }),
  views: count
    .optional()
    .describe('How many differently augmented copies of each sample a batch holds. Default: 1.'),
};

const source = withShorthand(
  'data',
  z.strictObject({ data: nodeLink('data'), weight: positive.optional(), ...taskOptions }),
);

const shape = z.strictObject({
  model: nodeLink('model'),
  data: oneOrMany(source).describe(
    'A data node, or several to mix: each a name, or `{data, weight}` with any of the next eight options.',
  ),
  ...taskOptions,
  batchMultiple: count
    .optional()
    .describe('With `maxTokens`, batches hold a multiple of this many samples. Default: 8.'),
  shuffle: z.boolean().default(true),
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
    .optional(),
  maxUpdates: count.optional().describe('Stops here, even within an epoch.'),
  updatesPerEpoch: count
    .optional()
    .describe('Makes an epoch this many updates of one continuing stream of data.'),
  minLr: nonNegative
    .optional()
    .describe('Stops before an epoch that would start at or below this rate. A warm-up does not count.'),
  earlyStopping: z
    .strictObject({
      metric: metricLink('feedback'),
      patience: count,
      mode: direction.optional(),
      minDelta: nonNegative.default(0),
    })
    .optional()
    .describe(
      '`{metric, patience, mode, minDelta=0}`: stops after `patience` evaluations in a row without a strict improvement.',
    ),

  optimizer: optimizers.schema.prefault('adam'),
  schedule: schedules.schema.prefault('constant'),
  freeze: nodeLink('freeze').optional(),
  accumulate: oneOrMany(count)
    .prefault(1)
    .describe('The batches in one update, or a list by epoch, whose last entry goes on.'),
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
    .describe(
      "`{ratio, afterUpdate=0}`: leaves this share of each batch's tokens or samples, those with the highest loss, out of the cross entropy.",
    ),
  ema: emaOptions
    .optional()
    .describe(
      '`{decay=0.9999, startUpdate=0, every=1}`: also keeps a moving average of the weights, as the output `ema`.',
    ),
  preciseBatchNorm: withShorthand('batches', z.strictObject({ batches: count }))
    .optional()
    .describe(
      '`{batches}`: after each epoch, sets the statistics to their plain mean over this many training batches.',
    ),
  quantNoise: z
    .strictObject({
      method: quantizers.schema.prefault('int8'),
      rate: positive.max(1),
      weights: patterns.optional(),
    })
    .refine(({ method, rate }) => method.type !== 'product' || rate < 1, {
      path: ['rate'],
      error: 'must be less than 1, or every block is dropped.',
    })
    .optional()
    .describe('`{method=int8, rate, weights}`: disturbs this share of the weights as that quantizer would.'),
  precision: z
    .enum(['float32', 'bfloat16'])
    .default('float32')
    .describe(
      'Of matrix products and convolutions. Weights stay float32. `bfloat16` needs the tensorflow runtime.',
    ),
  replicas: count
    .default(1)
    .describe('Shares each batch among this many processes, over MPI. `batchSize` stays the whole batch.'),
  carryOver: z
    .boolean()
    .default(false)
    .describe(
      'Goes on with the optimizer state, EMA, update count and data position of `model`, a trainEpoch node.',
    ),
  logEvery: count.optional().describe('Logs a line every so many updates.'),
});

export type TrainOptions = z.output<typeof shape>;

function checkTogether(options: TrainOptions, context: z.RefinementCtx): void {
  const { data } = options;
  if (!options.epochs && !options.maxUpdates)
    complain(context, 'Say how long to train: add `epochs`, or `maxUpdates`.');
  if (options.updatesPerEpoch && options.shards > 1)
    complain(context, '`updatesPerEpoch` already sets the length of an epoch. Remove `shards`.', ['shards']);
  if (options.batchMultiple && !options.maxTokens && !data.some(({ maxTokens }) => maxTokens)) {
    complain(context, 'goes with `maxTokens`.', ['batchMultiple']);
  }
  if (!options.batchSize && !options.maxTokens && data.some((each) => !each.batchSize && !each.maxTokens)) {
    complain(context, 'Say how large a batch is: add `batchSize`, or for text `maxTokens`.');
  }
  for (const option of ['dropLast', 'sameClass'] as const) {
    if (options[option] && (options.maxTokens || data.some(({ maxTokens }) => maxTokens)))
      complain(context, 'goes with `batchSize`, and not with `maxTokens`.', [option], true);
  }
  const unweighted = data.findIndex(({ weight }) => weight === undefined);
  if (unweighted >= 0 && data.some(({ weight }) => weight))
    complain(context, 'Give a `weight` to every data set, or to none.', ['data', unweighted]);
}

/** Turns down an option that the others leave with nothing to do. */
function checkAllUsed(options: TrainOptions, context: z.RefinementCtx): void {
  const { data } = options;
  const isOverridden = (name: keyof typeof taskOptions): boolean =>
    data.every(
      (each) =>
        (name === 'batchSize' || name === 'maxTokens' ? (each.batchSize ?? each.maxTokens) : each[name]) !==
        undefined,
    );
  for (const name of Object.keys(taskOptions) as (keyof typeof taskOptions)[]) {
    if (options[name] !== undefined && isOverridden(name))
      complain(context, 'would do nothing, since each entry of `data` has its own. Remove it.', [name], true);
  }
  if (data.length === 1 && data[0].weight)
    complain(
      context,
      'shares the batches out among several data sets, and there is only one.',
      ['data', 0, 'weight'],
      true,
    );
  const sizes = data.map((each) =>
    (each.maxTokens ?? options.maxTokens)
      ? Number.POSITIVE_INFINITY
      : (each.batchSize ?? options.batchSize ?? 0) * (each.views ?? options.views ?? 1),
  );
  if (options.replicas > Math.max(...sizes))
    complain(context, 'is more than a batch has samples, so some would have nothing to do.', ['replicas']);
  if (options.minLr !== undefined && options.schedule.type === 'constant')
    complain(context, 'waits for the rate to fall, and it is constant. Add a `schedule`.', ['minLr'], true);
  if (options.optimizer.noDecay && options.optimizer.weightDecay === 0) {
    complain(context, 'exempts weights from `weightDecay`, which is 0. Set that, or remove this.', [
      'optimizer',
      'noDecay',
    ]);
  }
}

export const trainOptions = shape
  .superRefine(checkTogether, { when: ({ issues }) => issues.length === 0 })
  .superRefine(checkAllUsed, { when: ({ issues }) => issues.length === 0 });
