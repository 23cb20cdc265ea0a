// One list of torchvision transforms is three things in pipe: how pictures are loaded, augmented and normalized.
import * as z from 'zod';
import { count, countFromZero, nonNegative, oneOrMany, positive, share } from '../../common/schema.ts';
import { IMAGENET } from '../../models/layers/normalize.ts';
import { nameOf, type Options, type Section, unless } from '../section.ts';

export interface Preparation {
  /** The shorter side, or [height, width]. */
  resize?: number[];
  /** The size of what is cut out. */
  crop?: number[];
  augment: Options[];
  normalize?: { mean: number[]; std: number[] };
}

const size = oneOrMany(count);
const interval = z.tuple([positive, positive]).optional();

const CROPS_LOADED =
  'The random part is cut from the picture as it is loaded for testing, and not from the whole original.';

/** Nothing if the key holds a range, and not one amount either way. */
function amountOf(section: Section, key: string): number | undefined {
  const value = section.get(key, oneOrMany(z.number()).optional());
  if (value && value.length > 1) section.note(key, 'Left out: give pipe one amount, which goes either way.');
  return value?.length === 1 ? unless(0, Math.abs(value[0])) : undefined;
}

function imagenetDefaults(section: Section, found: Preparation, augments: boolean): void {
  found.crop = section.get('crop_size', size.default([224]));
  found.normalize = {
    mean: section.get('mean', oneOrMany(z.number()).default(IMAGENET.mean)),
    std: section.get('std', oneOrMany(positive).default(IMAGENET.std)),
  };
  if (!augments) found.resize = section.get('resize', size.default([256]));
  else {
    found.augment.push({ type: 'resizedCrop' }, { type: 'flip' });
    section.note('name', CROPS_LOADED);
  }
}

/** pipe refuses an augmentation that changes nothing. */
function addIfAny(found: Preparation, type: string, amounts: Options): void {
  if (Object.values(amounts).some(Boolean)) found.augment.push({ type, ...amounts });
}

function apply(section: Section, found: Preparation): void {
  const name = nameOf(section);
  switch (name) {
    case 'apply_transform_to_key':
      if (!['input', 0].includes(section.get('key', z.union([z.string(), z.int()]).default('input'))))
        section.leaveOut('Left out: only the input can be transformed.');
      else for (const inner of section.children('transforms')) apply(inner, found);
      break;
    case 'generic_image_transform':
      if (section.has('split'))
        imagenetDefaults(section, found, section.get('split', z.string()) === 'train');
      for (const inner of section.children('transforms')) apply(inner, found);
      break;
    case 'imagenet_augment':
    case 'imagenet_no_augment':
      imagenetDefaults(section, found, name === 'imagenet_augment');
      break;
    case 'ToTensor':
    case 'tuple_to_map':
      section.skip('list_of_map_keys');
      break;
    case 'Normalize':
      found.normalize = {
        mean: section.get('mean', oneOrMany(z.number())),
        std: section.get('std', oneOrMany(positive)),
      };
      break;
    case 'Resize':
      found.resize = section.get('size', size);
      break;
    case 'CenterCrop':
      found.crop = section.get('size', size);
      break;
    case 'RandomResizedCrop':
      found.crop = section.get('size', size);
      found.augment.push({
        type: 'resizedCrop',
        area: section.get('scale', interval),
        aspect: section.get('ratio', interval),
      });
      section.note('name', CROPS_LOADED);
      break;
    case 'RandomCrop': {
      found.crop = section.get('size', size);
      const padding = section.get('padding', countFromZero.default(0));
      addIfAny(found, 'crop', { padding });
      if (padding === 0 || found.resize)
        section.note('size', 'Pictures are loaded at this size, so only `padding` moves the crop.');
      break;
    }
    case 'RandomHorizontalFlip':
    case 'RandomVerticalFlip': {
      const direction = name === 'RandomVerticalFlip' ? 'vertical' : undefined;
      const probability = unless(0.5, section.get('p', share.default(0.5)));
      found.augment.push({ type: 'flip', direction, probability });
      break;
    }
    case 'RandomRotation':
      addIfAny(found, 'affine', { degrees: amountOf(section, 'degrees') });
      break;
    case 'ColorJitter': {
      const keys = ['brightness', 'contrast', 'saturation', 'hue'];
      addIfAny(found, 'colour', Object.fromEntries(keys.map((key) => [key, amountOf(section, key)])));
      break;
    }
    case 'GaussianBlur': {
      const sigma = section.get('sigma', oneOrMany(positive).optional());
      const kernel = section.get('kernel_size', count);
      found.augment.push({ type: 'blur', kernel, sigma: sigma && [sigma[0], sigma.at(-1)] });
      break;
    }
    case 'RandomGrayscale':
      addIfAny(found, 'colour', { grey: section.get('p', nonNegative.default(0.1)) });
      break;
    default:
      section.leaveOut(`Left out: pipe has no transform "${name}".`);
  }
}

export function preparationOf(dataset: Section): Preparation {
  const found: Preparation = { augment: [] };
  // A video data set has a list for each of `video` and `audio`.
  const lists = dataset.isMap('transforms') ? dataset.child('transforms') : undefined;
  const transforms = lists?.keys().flatMap((key) => lists.children(key)) ?? dataset.children('transforms');
  for (const transform of transforms) apply(transform, found);
  return found;
}
