// The losses for targets and for views, and whether a loss fits a model.
import * as z from 'zod';
import { range } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { type Choice, isBuiltIn } from '../../common/registry.ts';
import { check, positive, share } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { withGradient } from '../../compute/trace/gradients.ts';
import { fused } from '../../compute/trace/tracer.ts';
import { describeColumn, hasOwnIds, isByToken, outputCount } from '../../data/columns.ts';
import { isSigmoidLoss } from '../../models/definition.ts';
import { paddingMaskOf } from '../../models/layers/modules.ts';
import { checkGivesLogits, describeOutput, type Output } from '../../models/network.ts';
import { sameShape } from '../../tensors/arrays.ts';
import './dice.ts';
import './focal.ts';
import { classWeightsOption, weighted, weightedSize } from './class-weights.ts';
import { huber, type Loss, lastAxis, losses, oneHot, sumOfMeans } from './loss.ts';

export { type Loss, type LossContext, losses, sizeUnder } from './loss.ts';

/** The loss of each row of [rows, classes] logits. With smoothing, every class has a share of `floor` in its target. */
export function tokenCrossEntropy(logits: Tensor, ids: Tensor, floor: number): Tensor {
  const classes = lastAxis(logits);
  const peak = 1 - floor * classes;
  const targets = tf.reshape(tf.maximum(ids, tf.scalar(0, 'int32')), [-1, 1]);
  return withGradient(
    logits,
    (input) => {
      const [logSum] = fused('LogSumExp', [input], [], [tf.logSumExp(input, 1)]);
      const picked = tf.reshape(tf.gather(input, targets, 1, 1), [-1]);
      const wanted = floor > 0 ? tf.add(tf.mul(picked, peak), tf.mul(tf.sum(input, 1), floor)) : picked;
      return { value: tf.sub(logSum, wanted), saved: [input, targets] };
    },
    (dy, [input, saved]) => {
      const excess = floor > 0 ? tf.sub(tf.softmax(input), floor) : tf.softmax(input);
      const isTarget = tf.equal(saved, tf.range(0, classes, 1, 'int32'));
      return tf.mul(tf.sub(excess, tf.mul(tf.cast(isTarget, 'float32'), peak)), tf.reshape(dy, [-1, 1]));
    },
  );
}

losses.define({
  type: 'crossEntropy',
  version: 1,
  description:
    'For classes, text (padding does not count), masks (ignored pixels do not count) and soft targets. In nats.',
  options: {
    labelSmoothing: share.default(0).describe('The share of each target that is spread over the classes.'),
    smoothOver: z
      .enum(['all', 'others'])
      .default('all')
      .describe('Smoothing goes to `all` classes, as in PyTorch, or only to the `others`, as in fairseq.'),
    normalizeTargets: z.boolean().default(false).describe('Scales soft targets to sum to 1.'),
    classWeights: classWeightsOption,
  },
  create({ labelSmoothing, smoothOver, normalizeTargets, classWeights }) {
    if (smoothOver !== 'all' && labelSmoothing === 0)
      throw new UserError('`smoothOver` needs a `labelSmoothing`.', ['smoothOver']);
    const floorOf = (classes: number): number =>
      labelSmoothing / (smoothOver === 'all' ? classes : classes - 1);
    const likelihoods: Loss['sum'] = (output, targets, { column }) => {
      const classes = lastAxis(output);
      let wanted = targets.dtype === 'int32' ? oneHot(targets, classes) : tf.reshape(targets, [-1, classes]);
      if (normalizeTargets) wanted = tf.div(wanted, tf.add(tf.sum(wanted, 1, true), 2 ** -23));
      if (labelSmoothing > 0) {
        const floor = floorOf(classes);
        wanted = tf.add(tf.mul(wanted, 1 - floor * classes), floor);
      }
      if (isByToken(column)) wanted = tf.mul(wanted, paddingMaskOf(tf.reshape(targets, [-1, 1]), column));
      return tf.mul(weighted(wanted, classWeights, column), tf.logSoftmax(tf.reshape(output, [-1, classes])));
    };
    // A pretrained vocabulary is too large for one-hot targets. The others keep them, and so round as they always did.
    const ofTokens: Loss['sum'] = (output, targets, { column }) => {
      const [classes, ids] = [lastAxis(output), tf.reshape(targets, [-1])];
      const rows = tokenCrossEntropy(tf.reshape(output, [-1, classes]), ids, floorOf(classes));
      return tf.mul(rows, paddingMaskOf(ids, column));
    };
    return {
      takes: ['classes', 'text', 'tags', 'masks', 'values'],
      isBySample: true,
      size: weightedSize(classWeights),
      sum: (...given) =>
        hasOwnIds(given[2].column) ? tf.sum(ofTokens(...given)) : tf.neg(tf.sum(likelihoods(...given))),
      rows: (...given) =>
        hasOwnIds(given[2].column) ? ofTokens(...given) : tf.neg(tf.sum(likelihoods(...given), 1)),
    };
  },
});

losses.define({
  type: 'mse',
  version: 1,
  description: 'The mean squared error.',
  options: {},
  create: () => ({
    takes: ['values'],
    isBySample: true,
    sum: (output, targets) => sumOfMeans(tf.square(tf.sub(output, targets))),
  }),
});

losses.define({
  type: 'huber',
  version: 1,
  description: 'Half the squared error up to `delta`, and linear beyond.',
  options: { delta: positive.default(1).describe('The error beyond which the loss is linear.') },
  create: ({ delta }) => ({
    takes: ['values'],
    isBySample: true,
    sum: (output, targets) => sumOfMeans(huber(tf.sub(output, targets), delta)),
  }),
});

losses.define({
  type: 'infoNce',
  version: 1,
  description:
    "SimCLR's contrastive loss: each view must pick its sample's other views out of the batch, by cosine similarity. It needs `views` and `augment`, and no targets.",
  options: { temperature: positive.default(0.1).describe('Divides the similarities.') },
  create: ({ temperature }) => ({
    takes: [],
    sum(output, _, { views }) {
      const rows = output.shape[0];
      const flat = tf.reshape(output, [rows, -1]);
      const unit = tf.mul(flat, tf.rsqrt(tf.add(tf.sum(tf.square(flat), 1, true), 1e-24)));
      const table = (entry: (row: number, column: number) => number): Tensor =>
        tf.tensor2d(range(rows).map((row) => range(rows).map((column) => entry(row, column))));
      const notSelf = table((row, column) => (row === column ? -1e9 : 0));
      const positives = table((row, column) =>
        row !== column && (row - column) % (rows / views) === 0 ? 1 / (views - 1) : 0,
      );
      const logits = tf.add(tf.mul(tf.matMul(unit, unit, false, true), 1 / temperature), notSelf);
      return tf.neg(tf.sum(tf.mul(positives, tf.logSoftmax(logits))));
    },
  }),
});

export function isContrastive(loss: Choice): boolean {
  return losses.create(loss).takes.length === 0;
}

/** For a message: the names of the losses that pass the test, the usual ones first. */
function lossesThat(test: (loss: Loss) => boolean): string {
  const passing = losses.defaults().filter((choice) => test(losses.create(choice)));
  const isUsual = (type: string): boolean => type === 'crossEntropy' || type === 'mse';
  return listed(passing.map(({ type }) => type).sort((a, b) => +isUsual(b) - +isUsual(a)));
}

export function defaultLoss({ columns: { targets }, eachFrame }: Output): Choice {
  if (!targets && eachFrame)
    throw new UserError(
      `The model gives a vector for each frame. Give it \`heads\` to learn targets, or use a loss on frames: ${lossesThat(({ videos }) => !!videos)}.`,
    );
  if (!targets)
    throw new UserError('The model has no targets to learn. Give its data targets, or use `loss: infoNce`.');
  // As if it were written out, so that a plugin's loss of this name is meant here too.
  const checked = check(losses.schema, targets.kind === 'values' ? 'mse' : 'crossEntropy');
  if (checked.complaints)
    throw new UserError(`The default loss is a plugin's, and needs options. Give a \`loss\`.`);
  return checked.value;
}

function checkNeeds({ type }: Choice, { layers = [], videos }: Loss, output: Output): void {
  if (videos && !(output.eachFrame && output.shape.length === 2))
    throw new UserError(
      `${type} needs a vector for each frame of a video. Use a model of \`arch: eachFrame\`, without \`heads\`.`,
      ['loss'],
    );
  if (videos?.units && videos.units !== output.shape[1])
    throw new UserError(`${type} needs a model with \`units: ${videos.units}\`, not ${output.shape[1]}.`, [
      'loss',
    ]);
  within(['loss'], () => videos?.check?.({ layers: [...output.layers.keys()] }));
  const missing = layers.find((name) => !output.layers.has(name));
  if (missing) throw new UserError(`${type} reads the layer "${missing}", which the model lacks.`, ['loss']);
}

const SHAPE_ADVICE: Record<string, string | undefined> = {
  text: 'Use a transformer.',
  masks:
    "Use `arch: unet`, or bring the layers back to the picture's size and end them with a `conv2d` with no `filters`.",
};

/** Throws a UserError unless the loss can compare this output with its targets. */
export function checkLoss(choice: Choice, output: Output): void {
  const loss = losses.create(choice);
  const { takes, singleLogit } = loss;
  checkNeeds(choice, loss, output);
  const { targets } = output.columns;
  if (takes.length === 0) return;
  if (!targets || !takes.includes(targets.kind)) {
    const fitting = targets && lossesThat((other) => other.takes.includes(targets.kind));
    const advice = fitting ? ` These can: ${fitting}.` : '';
    throw new UserError(
      `${choice.type} cannot be used when the targets are ${describeColumn(targets)}.${advice}`,
      ['loss'],
    );
  }
  // A plugin's loss of such a name may well take probabilities.
  const takesLogits = ['crossEntropy', 'focal', 'dice'].includes(choice.type) || isSigmoidLoss(choice);
  if (takesLogits && isBuiltIn(choice)) within(['loss'], () => checkGivesLogits(output, choice.type));
  within(['loss'], () => loss.checkOutput?.(output.shape));
  if (loss.check) {
    within(['loss'], () => loss.check?.(output.shape, targets));
    return;
  }
  const places = targets.kind === 'masks' ? targets.shape : isByToken(targets) ? [-1] : [];
  const wanted = targets.kind === 'values' ? targets.shape : [...places, outputCount(targets)];
  const isSingleLogit =
    singleLogit && targets.kind === 'classes' && targets.names.length === 2 && sameShape(output.shape, [1]);
  if (sameShape(output.shape, wanted) || isSingleLogit) return;
  const advice =
    SHAPE_ADVICE[targets.kind] ?? 'End it with `flatten`, if need be, and a `dense` with no `units`.';
  throw new UserError(
    `The model gives ${describeOutput(output)} for each sample, but its targets need ${describeOutput({ ...output, shape: wanted })}. ${advice}`,
    ['model'],
  );
}
