// Classy Vision's two data sets, as one loadData node.
import * as z from 'zod';
import { sameValue } from '../../common/identity.ts';
import { count } from '../../common/schema.ts';
import { IMAGENET } from '../../models/layers/normalize.ts';
import { nameOf, type Options, type Section } from '../section.ts';
import { type Preparation, preparationOf } from './transforms.ts';

export interface Data {
  node: Options;
  /** By the name of their param. */
  folders: Record<string, string>;
  augment: Options[];
  normalize?: Options | string;
  /** The samples are clips of videos, for which no pictures can stand in. */
  isClips: boolean;
}

function noteClips(dataset: Section): boolean {
  if (!dataset.has('frames_per_clip')) return false;
  dataset.lack(
    'frames_per_clip',
    'pipe cuts no clips out of videos. Its format `videos` gives frames from all over each one.',
  );
  return true;
}

function folderOf(dataset: Section, split: string, given?: string): string {
  const name = nameOf(dataset);
  const own = dataset.get('image_folder', z.string().optional());
  const root = dataset.get('root', z.string().optional());
  const part = dataset.get('split', z.string().default(split));
  const folder = name.endsWith('imagenet') && root ? `${root}/${part}` : own;
  if (given === undefined && folder === undefined) {
    dataset.note(
      'name',
      `pipe has no data set "${name}". Save it as data/${split}/CLASS/PICTURE, or set ${split}Folder.`,
    );
  }
  if (dataset.has('use_augmentation'))
    dataset.note('use_augmentation', 'Left out: Classy Vision does not read it either. `transforms` decide.');
  if (name.startsWith('synthetic')) dataset.skip('class_ratio', 'seed');
  return given === undefined ? (folder ?? `data/${split}`) : `${given}/${split}`;
}

const sizeOf = ({ crop, resize }: Preparation): number[] | undefined => crop ?? resize;

function formatOf(dataset: Section, { crop, resize }: Preparation, fallback?: number[]): Options {
  const size = crop ?? resize ?? fallback;
  const isShorterSide = resize?.length === 1;
  const fits = crop && isShorterSide && resize[0] >= Math.max(...crop);
  if (crop && resize && !fits)
    dataset.note('transforms', 'Pictures are resized straight to the size of the crop.');
  if (!crop && isShorterSide) dataset.note('transforms', 'After resizing, the middle square is cut out.');
  if (crop && !resize) dataset.note('transforms', 'A picture that is larger than the crop is shrunk first.');
  return {
    type: 'images',
    size: size?.length === 1 ? size[0] : size,
    resize: fits ? resize[0] : undefined,
    fit: resize && !isShorterSide ? 'stretch' : undefined,
    channels: 3,
  };
}

/** `folder` holds train/ and test/, and replaces what the config names. */
export function dataOf(datasets: Section, splits: string[], folder?: string): Data {
  const sections = splits.map((split) => datasets.child(split));
  const folders = splits.map((split, at) => [`${split}Folder`, folderOf(sections[at], split, folder)]);
  const prepared = sections.map(preparationOf);
  // pipe loads all splits in one way, so it follows the test split's transforms, if there is one.
  const [train, test] = [prepared[0], prepared[prepared.length - 1]];
  const testSection = sections[sections.length - 1];
  const [generated] = sections.map((section) => section.get('crop_size', count.optional()));
  const isRandom = splits.at(-1) === 'train';
  const format = formatOf(
    testSection,
    isRandom ? { augment: [] } : test,
    sizeOf(train) ?? (generated ? [generated] : undefined),
  );
  if (sizeOf(train) && sizeOf(test) && !sameValue(sizeOf(train), sizeOf(test)))
    sections[0].note('transforms', "Training pictures have the test pictures' size.");
  if (!sameValue(train.normalize, test.normalize))
    testSection.note('transforms', 'Test pictures are normalized as the training pictures are.');
  if (!isRandom && test.augment.length > 0)
    testSection.note('transforms', 'Test pictures are not augmented.');

  const limits = splits.map((split, at) => [split, sections[at].get('num_samples', count.optional())]);
  return {
    folders: Object.fromEntries(folders),
    node: {
      type: 'loadData',
      format,
      splits: Object.fromEntries(splits.map((split) => [split, `\${${split}Folder}`])),
      limit: limits.some(([, limit]) => limit) ? Object.fromEntries(limits) : undefined,
    },
    isClips: sections.map(noteClips).includes(true),
    augment: train.augment,
    normalize: sameValue(train.normalize, IMAGENET) ? 'imagenet' : train.normalize,
  };
}
