// What a model with a threshold decides. Validation, prediction and the ONNX file all compute it here.
import { type Tensor, type Tensors, tf } from '../compute/tf.ts';
import type { Threshold } from './definition.ts';
import type { Network } from './network.ts';

/** Beyond any real logit. */
const FAR = 1e30;

export function probabilityOf(logOdds: number): number {
  return 1 / (1 + Math.exp(-logOdds));
}

/** The threshold's class where that is likely enough, and otherwise the likeliest of the others. */
function chosenClass(logits: Tensor, names: readonly string[], threshold: Threshold): Tensor {
  // A single output for two classes is the second one's logit.
  const scores = logits.shape[1] === 1 ? tf.mul(logits, tf.tensor1d([0, 1])) : logits;
  const isOwn = tf.tensor1d(names.map((name) => +(name === threshold.class)));
  const own = tf.slice(scores, [0, names.indexOf(threshold.class as string)], [-1, 1]);
  const others = tf.sub(scores, tf.mul(isOwn, FAR));
  const odds = threshold.activation === 'sigmoid' ? own : tf.sub(own, tf.logSumExp(others, 1, true));
  const passes = tf.cast(tf.greaterEqual(odds, threshold.logOdds[0]), 'float32');
  return tf.argMax(tf.add(others, tf.mul(passes, tf.mul(isOwn, 2 * FAR))), 1);
}

/** Nothing if the output has no threshold. Otherwise `decided`: each sample's class, or 0 or 1 for each label. */
export function decisionOf({ definition, outputs }: Network, output: string, logits: Tensor): Tensors {
  const [threshold, { targets }] = [definition.thresholds?.[output], outputs[output].columns];
  if (!threshold) return {};
  if (targets?.kind === 'classes') return { decided: chosenClass(logits, targets.names, threshold) };
  return { decided: tf.cast(tf.greaterEqual(logits, tf.tensor1d(threshold.logOdds)), 'int32') };
}
