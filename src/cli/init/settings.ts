// Completes a layout from its first samples: which splits can be scored, and the size or the tokens that suit them.

import { mean, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import type { ColumnRole } from '../../data/columns.ts';
import { splitNamedBy } from '../../data/folders/split-names.ts';
import { isSystemFile } from '../../data/formats/files.ts';
import type { Format } from '../../data/formats/reader.ts';
import { inputsOfSample, type Sample, type Value } from '../../data/formats/reader.ts';
import { isMinusOne } from '../../data/loading/scan.ts';
import { wordsOf } from '../../data/text/tokenizers.ts';
import type { Layout } from './layout.ts';
import { lookAt, type Start, unlessRefused } from './reading.ts';

/** A larger picture is shrunk to this, so that a first run takes minutes on a laptop. */
const SIDE = { picture: 64, video: 32, mask: 96 };
const VIDEO_FRAMES = 8;
const MOST_SOUND_FRAMES = 200;
const DECODED = 6;

type Kind<Name> = Extract<Value, { kind: Name }>;

function pictureSettings(pictures: readonly Kind<'picture'>[], type: string): Partial<Format> {
  const isVideo = pictures[0].framesKept !== undefined;
  const most = isVideo ? SIDE.video : type === 'segmentation' ? SIDE.mask : SIDE.picture;
  const sizes = pictures.map(({ frames: [{ shape }] }) => shape.slice(0, 2));
  const isAlike = unique(sizes.map(String)).length === 1;
  const longest = Math.max(...sizes.flat());
  const [height, width] = isAlike ? sizes[0] : [longest, longest];
  // Whole patches, and whole halves of a U-Net's levels.
  const step = isVideo || longest > most ? 4 : 1;
  const size = [height, width].map(
    (side) => step * Math.max(1, Math.round((side * Math.min(1, most / longest)) / step)),
  );
  const frames = isVideo
    ? Math.min(VIDEO_FRAMES, Math.max(...pictures.map((each) => each.frames.length)))
    : undefined;
  return { size: size[0] === size[1] ? size[0] : size, frames };
}

function soundSettings(sounds: readonly Kind<'sound'>[]): Partial<Format> {
  const rate = Math.min(16_000, Math.max(4000, ...sounds.map((sound) => sound.rate)));
  const seconds = mean(sounds.map(({ wave, rate: own }) => wave.length / own));
  const hop = Math.min(1, Math.max(0.02, Number((seconds / MOST_SOUND_FRAMES).toPrecision(1))));
  return { rate, hop, window: hop > 0.02 ? hop : undefined };
}

/** Nothing if whole words will do. */
function tokensFor(values: readonly Value[]): unknown {
  const words = values.flatMap((value) => (value.kind === 'text' ? wordsOf(value.text) : []));
  const kinds = unique(words).length;
  if (words.length < 1.5 * values.length)
    return kinds > values.length / 2 ? { type: 'characters' } : undefined;
  return kinds > 200 ? { type: 'bpe', size: 4000 } : undefined;
}

/** `tokens` needs the columns to be named. Pieces of words serve a text better than whole words, of which most are rare. */
function textSettings(texts: readonly Kind<'text'>[], { survey }: Start): Partial<Format> {
  const tokens = tokensFor(texts);
  if (!tokens || !survey?.texts) return { tokens };
  const having = (...roles: string[]): string[] =>
    survey.roles.filter(({ role }) => roles.includes(role)).map(({ name }) => name);
  const [text, features] = [having('text'), having('number', 'category', 'date')];
  return {
    text: text.length > 1 ? text : text[0],
    features: features.length > 0 ? features : undefined,
    tokens,
  };
}

async function settingsFor({ type }: Format, start: Start): Promise<Partial<Format>> {
  const { samples, survey } = start;
  const hasText = type === 'parallelText' || survey?.roles.some(({ role }) => role === 'text');
  const some = hasText ? samples : samples.filter((_, at) => at % Math.ceil(samples.length / DECODED) === 0);
  const inputs = (await Promise.all(some.map(inputsOfSample))).flatMap((values) => values.slice(0, 1));
  if (inputs[0]?.kind === 'picture') return pictureSettings(inputs as Kind<'picture'>[], type);
  if (inputs[0]?.kind === 'sound') return soundSettings(inputs as Kind<'sound'>[]);
  if (inputs[0]?.kind === 'text' && survey) return textSettings(inputs as Kind<'text'>[], start);
  if (type !== 'parallelText') return {};
  return {
    inputTokens: tokensFor(inputs),
    targetTokens: tokensFor(samples.map(({ target }) => target as Value)),
  };
}

/** Whole numbers are read as tokens unless the format says otherwise, but far more often they are measures or pixels. */
async function wholeNumberSettings(layout: Layout): Promise<Partial<Format>> {
  const asIs = ({ samples }: Start): Promise<Value[][]> => Promise.all(samples.map(inputsOfSample));
  const arrays = (await unlessRefused(lookAt(layout, 'train', asIs)))
    ?.flat()
    .flatMap((value) => (value.kind ? [] : value));
  if (arrays && arrays[0]?.dtype !== 'int32') return {};
  const largest = arrays?.reduce(
    (most, { values }) => Array.from<number>(values).reduce((a, b) => Math.max(a, b), most),
    0,
  );
  const isSequence = arrays?.[0].shape.length === 1 && arrays[0].shape[0] >= 32 && (largest ?? 0) > 255;
  const taken = isSequence
    ? 'token numbers. For quantities, give the format `inputs: values`'
    : 'quantities. For token numbers, give the format `inputs: ids`';
  layout.notes.push(`The inputs are whole numbers, and are read as ${taken}.`);
  return isSequence ? {} : { inputs: 'values' };
}

/** A file or a folder that holds the split's first samples, as a user would type it. */
function exampleIn({ samples: [first], sources }: Start, isWhole: boolean): string {
  const { name, path, glob } = sources.inputs ?? Object.values(sources)[0];
  if (isWhole && glob === undefined) return name;
  if (statIfPresent(first.name)) return first.name;
  if (!statIfPresent(path)?.isDirectory()) return name;
  const files = [...walk(path, { glob })].map((file) => file.name).filter((file) => !isSystemFile(file));
  const folder = glob === undefined ? `${name}/` : name.slice(0, -glob.length);
  return folder + (files.find((file) => first.name.includes(file)) ?? files[0]);
}

export interface Settled extends Layout {
  /** What `pipe predict` can be tried on. */
  example: { path: string } | { prompt: string };
  /** For a table: as they were found, before any option named them. */
  roles?: ColumnRole[];
}

/** `isPretrained` leaves the size and the tokens to the model. */
export async function settled(given: Layout, isPretrained: boolean): Promise<Settled> {
  const layout: Omit<Settled, 'example'> = { ...given, splits: { ...given.splits }, notes: [...given.notes] };
  const isArrays = ['npy', 'npz', 'idx'].includes(layout.format.type);
  if (isArrays) layout.format = { ...layout.format, ...(await wholeNumberSettings(layout)) };
  const needsTargets = layout.target !== undefined || layout.format.text === undefined;
  const isLabelled = ({ target }: Sample): boolean => target !== undefined && !isMinusOne(target);

  let example = await lookAt(layout, 'train', async (start): Promise<Settled['example']> => {
    const [first] = start.samples;
    if (!first) throw new UserError(`${Object.values(start.sources)[0].name} holds no samples.`);
    if (layout.target === undefined && needsTargets && first.target === undefined)
      throw new UserError(
        `${first.name} has no class, so there is nothing to learn. Give each class a folder of its own, or list the classes in a metadata.csv with the columns file_name and label.`,
      );
    layout.roles = start.survey?.roles;
    if (!isPretrained) layout.format = { ...layout.format, ...(await settingsFor(layout.format, start)) };
    const text =
      typeof first.target === 'object' && first.target.kind === 'text' && layout.format.type === 'text';
    return text
      ? {
          prompt: wordsOf((first.target as Kind<'text'>).text)
            .slice(0, 2)
            .join(' '),
        }
      : { path: exampleIn(start, false) };
  });

  for (const split of Object.keys(layout.splits).filter((name) => name !== 'train')) {
    const [path, isScored] = await lookAt(layout, split, (start) => {
      const isScorable = !needsTargets || start.samples.some(isLabelled);
      return [start.samples.length > 0 && exampleIn(start, !isScorable), isScorable] as const;
    });
    if (path && 'path' in example && splitNamedBy(split) === 'test') example = { path };
    if (isScored) continue;
    delete layout.splits[split];
    if (path)
      layout.notes.push(
        `${path} has no targets, so it is left for \`pipe predict\`, and ${split} is held out of train.`,
      );
  }
  return { ...layout, example: given.unlabelled ? { path: given.unlabelled } : example };
}
