// Classy Vision's optimizers, losses and mixup.
import * as z from 'zod';
import { nonNegative, positive, share, shareBelowOne } from '../../common/schema.ts';
import { flag, nameOf, type Options, type Section, tidy, unless } from '../section.ts';
import { type Rates, ratesOf } from './schedule.ts';

function ruleOf(section: Section, name: string): Options & { type: string } {
  const momentum = (): number | undefined => unless(0, section.get('momentum', shareBelowOne.default(0)));
  const eps = (): number | undefined => section.get('eps', positive.optional());
  if (name === 'sgd') {
    if (section.get('use_larc', flag)) section.lack('use_larc', 'Left out: pipe has no LARC.');
    section.skip('larc_config');
    return { type: name, momentum: momentum(), nesterov: unless(false, section.get('nesterov', flag)) };
  }
  if (name === 'adam' || name === 'adamw') {
    if (section.get('amsgrad', flag)) section.lack('amsgrad', 'Left out: pipe has no AMSGrad.');
    return {
      type: name,
      betas: section.get('betas', z.tuple([shareBelowOne, shareBelowOne]).optional()),
      eps: eps(),
    };
  }
  if (name === 'rmsprop' || name === 'rmsprop_tf') {
    if (name === 'rmsprop_tf') section.lack('name', "PyTorch's RMSprop stands in for TensorFlow's.");
    const [alpha, centered] = [section.get('alpha', shareBelowOne.optional()), section.get('centered', flag)];
    return { type: 'rmsprop', alpha, eps: eps(), momentum: momentum(), centered: unless(false, centered) };
  }
  section.lack('name', `pipe has no optimizer "${name}". \`sgd\` stands in.`);
  return { type: 'sgd', momentum: momentum() };
}

/** Early releases had the scheduler under `lr` itself. */
function learningRates(section: Section, epochs: number, usual: number): Rates {
  const schedulers = section.child('param_schedulers');
  for (const option of schedulers.keys().filter((key) => key !== 'lr'))
    schedulers.lack(option, 'Left out: only the learning rate can have a schedule.');
  if (schedulers.has('lr')) {
    section.skip('lr');
    return ratesOf(schedulers.child('lr'), { epochs });
  }
  if (section.isMap('lr')) return ratesOf(section.child('lr'), { epochs });
  return { lr: section.get('lr', nonNegative.default(usual)) };
}

/** `noDecay` are the weights that the task exempts from weight decay. */
export function optimizerOf(section: Section, epochs: number, noDecay?: string[]): Options {
  const { type, ...rule } = ruleOf(section, nameOf(section));
  section.skip('num_epochs');
  const { lr, schedule } = learningRates(section, epochs, type === 'adamw' ? 0.01 : 0.1);
  const weightDecay = section.get('weight_decay', nonNegative.default(type === 'adamw' ? 0.01 : 0));
  const decay =
    weightDecay > 0 ? { weightDecay, noDecay } : { weightDecay: type === 'adamw' ? 0 : undefined };
  return { optimizer: { type, lr, ...rule, ...decay }, schedule };
}

function smoothingOf(loss: Section, name: string): number {
  if (name === 'CrossEntropyLoss') return loss.get('label_smoothing', share.default(0));
  if (name === 'label_smoothing_cross_entropy') {
    // Classy Vision adds ε / K to each class, and then divides by the sum.
    const added = loss.get('smoothing_param', nonNegative);
    return added / (1 + added);
  }
  // Classes, mixed or not, sum to 1 already.
  if (name === 'soft_target_cross_entropy') loss.skip('normalize_targets');
  else loss.leaveOut(`pipe has no loss "${name}". \`crossEntropy\` stands in.`);
  return 0;
}

export function lossOf(loss: Section, mixup: Section): Options | string {
  const name = nameOf(loss);
  const reduction = loss.get('reduction', z.string().default('mean'));
  if (reduction !== 'mean') loss.lack('reduction', 'Left out: a loss is always the mean over an update.');
  if (name === 'BCEWithLogitsLoss') return 'binaryCrossEntropy';
  const kept = (1 - smoothingOf(loss, name)) * (1 - mixup.get('label_smoothing', share.default(0)));
  return kept === 1 ? 'crossEntropy' : { type: 'crossEntropy', labelSmoothing: tidy(1 - kept) };
}

export function mixesOf(mixup: Section): Options[] {
  mixup.skip('num_classes');
  if (mixup.get('mode', z.string().default('batch')) !== 'batch')
    mixup.lack('mode', 'One share is drawn for each batch, as in the mode "batch".');
  const often = mixup.get('mix_prob', share.default(1));
  const switched = mixup.get('switch_prob', share.default(0.5));
  const mixes = [
    { type: 'mixup', alpha: mixup.get('alpha', nonNegative.default(0)), share: 1 - switched },
    { type: 'cutmix', alpha: mixup.get('cutmix_alpha', nonNegative.default(0)), share: switched },
  ].filter(({ alpha }) => alpha > 0);
  if (mixes.length > 1)
    mixup.note(
      'cutmix_alpha',
      'mixup and cutmix are each as frequent as before, but both can fall on one batch.',
    );
  return mixes.map(({ share: part, ...mix }) => ({
    ...mix,
    probability: unless(1, tidy(often * (mixes.length > 1 ? part : 1))),
  }));
}
