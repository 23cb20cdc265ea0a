// Folders of pictures, masks, videos and recordings: where their classes are, and how they pair up.

import { basename, dirname, parse } from 'node:path/posix';
import { groupBy, unique } from '../../common/collections.ts';
import { listed } from '../../common/format.ts';
import { splitNamedBy, wordsIn } from '../../data/folders/split-names.ts';
import { extensionOf } from '../../data/formats/files.ts';
import { PICTURE_EXTENSIONS } from '../../data/formats/images.ts';
import { isMetadataFile } from '../../data/formats/metadata-files.ts';
import { frameCountOf } from '../../data/formats/picture-files.ts';
import { ANIMATED_EXTENSIONS, VIDEO_EXTENSIONS } from '../../data/formats/videos.ts';
import { SOUND_EXTENSIONS } from '../../data/formats/wav.ts';
import {
  commonFolder,
  type DataSource,
  endsIn,
  type Layout,
  pathOf,
  selecting,
  splitOfFile,
  splitsByRole,
  splitsOf,
} from './layout.ts';

export const isPicture = endsIn(PICTURE_EXTENSIONS);
export const isSound = endsIn(SOUND_EXTENSIONS);
const isVideo = endsIn(VIDEO_EXTENSIONS);
export const isMovie = (name: string): boolean => isVideo(name) && !isPicture(name);

/** The first field of a name, as in 7_theo_12.wav, and all before its number, as in english_setter_3.jpg. */
const CLASS_PATTERNS = ['^([^_. -]+)[_. -]', '^(\\D+?)[_. -]*\\d'];

const PICTURE_WORD = /^(images?|imgs?|jpegimages|pictures?|photos?|inputs?|rgb|leftimg)$/;
const MASK_WORD = /^(masks?|labels?|annotations?|annot|ann|gt|segmentations?|seg|trimaps?|targets?)$/;

/** A pattern that finds a few classes in the names of these files, each several times. */
function classPattern(names: readonly string[]): [pattern: string, classes: string[]] | undefined {
  const fitting = CLASS_PATTERNS.map((pattern): [string, string[]] => {
    const classes = names.map((name) => new RegExp(pattern).exec(name)?.[1] ?? '');
    return [pattern, classes.includes('') ? [] : unique(classes)];
  }).filter(([, classes]) => classes.length > 1 && 3 * classes.length <= names.length);
  return fitting.at(-1);
}

/** For a format in which each sample is a file or a folder. */
export function folderLayout(source: DataSource, type: string, isSample: (name: string) => boolean): Layout {
  const files = source.files.filter(isSample);
  const hasMetadata = source.files.some(isMetadataFile);
  const all = hasMetadata ? source.files.filter((file) => isSample(file) || isMetadataFile(file)) : files;
  const found = splitsOf(source, type, all, (name) => isSample(name) || isMetadataFile(name));
  const layout = { ...found, format: { type }, target: source.target };
  const hasSplits = Object.keys(found.splits).length > 1;
  const trained = files.filter((file) => !hasSplits || splitOfFile(file) === 'train');
  const isFlat = unique(trained.map(dirname)).length === 1;
  const [classFrom, classes] =
    (isFlat && !hasMetadata && classPattern(trained.map((file) => basename(file)))) || [];
  if (!classFrom) return { ...layout, comment: hasMetadata ? undefined : 'One folder for each class.' };

  const note = `The classes are taken from the starts of the files' names: ${listed(classes?.sort() ?? [], 5)}. The format's \`classFrom\` says how.`;
  const { test, ...others } = found.splits;
  const isNamed = (file: string): boolean =>
    classes?.includes(new RegExp(classFrom).exec(basename(file))?.[1] ?? '') ?? false;
  const isHidden =
    typeof test === 'string' && !files.some((file) => splitOfFile(file) === 'test' && isNamed(file));
  const splits = isHidden ? { splits: others, unlabelled: test } : {};
  return { ...layout, ...splits, format: { type, classFrom }, notes: [...found.notes, note] };
}

export const imagesLayout = (source: DataSource): Layout => folderLayout(source, 'images', isPicture);

export function videosLayout(source: DataSource): Layout {
  const isMostlyMovies = 2 * source.files.filter(isMovie).length >= source.files.filter(isVideo).length;
  return folderLayout(source, 'videos', isMostlyMovies ? isMovie : isVideo);
}

/** `--template sound` takes the sound of video files too. */
export function soundLayout(source: DataSource): Layout {
  return folderLayout(source, 'wav', source.files.some(isSound) ? isSound : isMovie);
}

/** Each class has several folders, in each of which the pictures are numbered in even steps from the start. */
function areFrames(pictures: readonly string[]): boolean {
  const base = commonFolder(pictures);
  const folders = groupBy(pictures, dirname);
  const depthOf = (folder: string): number =>
    folder
      .slice(base === '.' ? 0 : base.length)
      .split('/')
      .filter((part) => part && part !== '.' && !splitNamedBy(part)).length;
  function isNumbered(files: readonly string[]): boolean {
    const numbers = files
      .map((file) => Number(/(\d+)\D*$/.exec(parse(file).name)?.[1]))
      .sort((a, b) => a - b);
    const step = numbers[1] - numbers[0];
    return step > 0 && numbers[0] <= step && numbers.every((number, at) => number === numbers[0] + at * step);
  }
  const videos = [...folders].filter(([folder, files]) => depthOf(folder) >= 2 && isNumbered(files));
  return (
    videos.length >= 0.9 * folders.size && folders.size >= 2 * unique([...folders.keys()].map(dirname)).length
  );
}

export async function areVideos(source: DataSource): Promise<boolean> {
  const pictures = source.files.filter(isPicture);
  const animated = pictures.filter((file) => ANIMATED_EXTENSIONS.includes(extensionOf(file)));
  if (2 * animated.length <= pictures.length) return areFrames(pictures);
  const counts = await Promise.all(
    animated
      .slice(0, 8)
      .map((file) => frameCountOf({ path: pathOf(source, file), name: pathOf(source, file) })),
  );
  return 2 * counts.filter((count) => count > 1).length > counts.length;
}

/** By the innermost folder that says so. */
function roleByFolder(file: string): string | undefined {
  const word = wordsIn(dirname(file)).findLast((each) => MASK_WORD.test(each) || PICTURE_WORD.test(each));
  return word && (MASK_WORD.test(word) ? 'targets' : 'inputs');
}

/** The ending of masks that lie beside their pictures, as in 12_mask.png. */
function maskSuffix(pictures: readonly string[]): string | undefined {
  const stems = new Set(pictures.map((file) => file.replace(/\.\w+$/, '')));
  const suffixes = [...stems].flatMap((stem) => {
    const [suffix, word] = /[_. -](\p{L}+)$/u.exec(stem) ?? [];
    return suffix && MASK_WORD.test(word.toLowerCase()) && stems.has(stem.slice(0, -suffix.length))
      ? suffix
      : [];
  });
  return 3 * suffixes.length >= stems.size ? suffixes[0] : undefined;
}

/** The names must pair up too, since `mask` may be a class beside `no_mask`. */
export function haveMasks({ files }: DataSource): boolean {
  const pictures = files.filter(isPicture);
  const [inputs, masks] = ['inputs', 'targets'].map((role) =>
    pictures.filter((file) => roleByFolder(file) === role),
  );
  const keyOf = (file: string): string =>
    parse(file).name.match(/\d+/g)?.join() ?? wordsIn(basename(file))[0];
  const keys = new Set(inputs.map(keyOf));
  const isInFolders = masks.length > 0 && masks.every((mask) => keys.has(keyOf(mask)));
  return isInFolders || maskSuffix(pictures) !== undefined;
}

export function segmentationLayout(source: DataSource): Layout {
  const pictures = source.files.filter(isPicture);
  const format = { type: 'segmentation' };
  const comment = 'Name the values of the masks with `classes: [background, road]`.';
  const suffix = pictures.some((file) => roleByFolder(file) === 'targets') ? undefined : maskSuffix(pictures);
  if (!suffix) {
    const pathFor = (own: string[]): string => selecting(source, own, isPicture);
    return { ...splitsByRole(source, pictures, roleByFolder, pathFor), format, comment };
  }
  const { splits, notes } = splitsOf(source, 'images', pictures, isPicture);
  const both = Object.entries(splits).map(([split, path]) => [split, { inputs: path, targets: path }]);
  return { splits: Object.fromEntries(both), notes, format: { ...format, maskName: `*${suffix}` }, comment };
}
