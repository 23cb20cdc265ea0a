// Applies augmentations to training batches. Every draw is named by the batch's position, so a resumed run repeats it.
import { mapValues, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { type Random, type RandomKey, randomStream } from '../../common/random.ts';
import type { Choice } from '../../common/registry.ts';
import { concatRows, type NdArray, rowOf, takeRows, zeros } from '../../tensors/arrays.ts';
import { type Batch, sampleCount } from '../batching/collate.ts';
import { type Columns, outputCount } from '../columns.ts';
import {
  type DenseLayout,
  denseLayoutOf,
  type Move,
  moveMask,
  moveTarget,
  pasteBox,
} from './dense-targets.ts';
import { type Image, warp } from './images.ts';
import { type Augmentation, augmentations, mixInto } from './index.ts';

function reversed(array: NdArray): NdArray {
  return takeRows(array, range(array.shape[0]).reverse());
}

function softTargets(targets: NdArray, classes: number): NdArray {
  if (targets.dtype === 'float32') return targets;
  const soft = zeros([targets.shape[0], classes]);
  for (const [row, label] of targets.values.entries()) soft.values[row * classes + label] = 1;
  return soft;
}

function isMix(augmentation: Augmentation): boolean {
  return 'mix' in augmentation || 'paste' in augmentation;
}

/** Whether it mixes the samples of a batch. */
export const mixes = (choice: Choice): boolean => isMix(augmentations.create(choice));

function checkApplies(augmentation: Augmentation, type: string, { inputs, targets }: Columns): void {
  const takesAny = 'mix' in augmentation && augmentation.anyNumbers;
  const port = takesAny ? Object.values(inputs)[0] : inputs.image;
  if (port?.kind !== 'values')
    throw new UserError(
      `${type} needs ${takesAny ? 'inputs that are numbers' : 'images (height × width × channels)'}.`,
    );
  if (isMix(augmentation) && Object.keys(inputs).length > 1)
    throw new UserError(`${type} blends one input, and the data has several.`);
  if (targets?.kind === 'masks') {
    if ('mix' in augmentation)
      throw new UserError(`${type} blends targets, and masks cannot be blended. Use cutmix.`);
  } else if (isMix(augmentation) && targets && targets.kind !== 'classes' && targets.kind !== 'values') {
    throw new UserError(`${type} blends targets, so it needs classes or numbers as targets.`);
  }
}

/** The targets' layout, if they are pictures that must be moved with the inputs. */
function layoutToFollow(augmentation: Augmentation, type: string, columns: Columns): DenseLayout | undefined {
  if ('each' in augmentation && augmentation.keepsPlaces) return undefined;
  if ('mix' in augmentation && augmentation.anyNumbers) return undefined;
  const layout = denseLayoutOf(columns, type);
  if (!layout || 'move' in augmentation || 'paste' in augmentation) return layout;
  const advice =
    'each' in augmentation
      ? 'If it moves nothing, give it `keepsPlaces: true`. Otherwise write it as `move`.'
      : 'If it blends whole samples, give it `anyNumbers: true`. Otherwise write it as `paste`.';
  throw new UserError(`The targets are pictures, and pipe cannot tell how ${type} moves them. ${advice}`);
}

export interface Augment {
  (batch: Batch, key: RandomKey): Batch;
  /** The targets are pictures, and are moved with the inputs. */
  movesTargets?: true;
}

interface Configured {
  augmentation: Augmentation;
  probability: number;
  dense?: DenseLayout;
}

/** Changes one image in place. Gives the move, if it was one. */
export function applyTo(image: Image, augmentation: Augmentation, random: Random): Move | undefined {
  if ('each' in augmentation) augmentation.each(image, random);
  if (!('move' in augmentation)) return undefined;
  const [{ height, width }, { clamp }] = [image, augmentation];
  const mapping = augmentation.move({ height, width }, random);
  warp(image, mapping, { clamp });
  return { height, mapping, clamp };
}

function changeEach({ augmentation, probability, dense }: Configured, batch: Batch, random: Random): void {
  const [, height, width, channels] = batch.image.shape;
  for (const row of range(sampleCount(batch))) {
    if (random() >= probability) continue;
    const values = rowOf(batch.image, row) as Float32Array;
    const move = applyTo({ height, width, channels, values }, augmentation, random);
    if (!move || !dense) continue;
    const target = rowOf(batch.targets, row);
    if (target instanceof Int32Array) moveMask(target, dense, move);
    else moveTarget(target as Float32Array, dense, move);
  }
}

function mixAll({ augmentation, dense }: Configured, batch: Batch, random: Random): void {
  const inputs = batch.image ?? Object.values(batch)[0];
  function blendTargets(own: number): void {
    if (batch.targets) mixInto(batch.targets, reversed(batch.targets), own);
  }
  if ('mix' in augmentation) blendTargets(augmentation.mix(inputs, reversed(inputs), random));
  if (!('paste' in augmentation)) return;
  const [, height, width, channels] = inputs.shape;
  const box = augmentation.paste({ height, width }, random);
  pasteBox(inputs, reversed(inputs), { height, width, channels }, box, 1);
  if (dense) pasteBox(batch.targets, reversed(batch.targets), dense, box, dense.height / height);
  else blendTargets(1 - ((box.bottom - box.top) * (box.right - box.left)) / (height * width));
}

/** With several views, the batch is repeated, and each copy is changed in its own way. The batch that is given may be changed. */
export function augmenter(choices: readonly Choice[], views: number, columns: Columns): Augment {
  const steps = choices.map((choice): Configured => {
    const augmentation = augmentations.create(choice);
    checkApplies(augmentation, choice.type, columns);
    const dense = layoutToFollow(augmentation, choice.type, columns);
    return { augmentation, probability: choice.probability as number, dense };
  });

  const augment: Augment = (original, key) => {
    const batch = views > 1 ? mapValues(original, (array) => concatRows(Array(views).fill(array))) : original;
    for (const [index, step] of steps.entries()) {
      const random = randomStream(...key, 'augment', index);
      if (!isMix(step.augmentation)) {
        changeEach(step, batch, random);
        continue;
      }
      // Targets turn soft whether or not this batch is mixed, so that one compiled step serves both.
      if (columns.targets && columns.targets.kind !== 'masks')
        batch.targets = softTargets(batch.targets, outputCount(columns.targets));
      if (random() < step.probability) mixAll(step, batch, random);
    }
    return batch;
  };
  if (steps.some(({ dense }) => dense)) augment.movesTargets = true;
  return augment;
}
