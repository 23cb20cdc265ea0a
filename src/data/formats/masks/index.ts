// The format `segmentation`: a folder of pictures, and a folder with a mask for each.
import { parse } from 'node:path/posix';
import * as z from 'zod';
import { groupBy, mapValues, remember, unique } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { counted, listed } from '../../../common/format.ts';
import { count, countFromZero, either, oneOrMany } from '../../../common/schema.ts';
import type { Shape } from '../../../tensors/arrays.ts';
import { colourValue, isColour, resizedMask } from '../../modalities/masks.ts';
import { contentsOf, type FoundFile, filesIn } from '../files.ts';
import { groupOf } from '../folders.ts';
import { PICTURE_EXTENSIONS, pictureOptions, pictureSettings } from '../images.ts';
import { className } from '../names.ts';
import { decodeFrames, shrunkSide } from '../picture-files.ts';
import { type MaskSettings, type Reading, readers, type Source, type Value } from '../reader.ts';
import { linesOf } from '../text-files.ts';
import { type MaskFile, readMask, uprightSize } from './files.ts';
import { checkPaired, keyOf, type Naming, type Pair, paired } from './pairing.ts';

const maskValue = either<number | string>((value) =>
  typeof value === 'string'
    ? z.string().regex(/^#[\da-f]{6}$/i, 'must be a number, or a colour in quotes, such as "#804080".')
    : countFromZero.max(2 ** 16 - 1),
);

const namePattern = z.string().regex(/^[^*/]*\*[^*/]*$/, 'must be a name with one *, such as "*_mask".');

const options = {
  size: pictureOptions.size,
  channels: pictureOptions.channels,
  shrinkTo: pictureOptions.shrinkTo,
  levels: pictureOptions.levels,
  classes: either<string[] | Record<string, (number | string)[]>>((value) =>
    Array.isArray(value) ? z.array(className) : z.record(z.string(), oneOrMany(maskValue)),
  )
    .optional()
    .describe(
      'The names of the values 0, 1, 2 and so on. Or a map from each name to its values or colours: `{road: 7, sky: "#4682b4"}`. Default: the values in the training masks.',
    ),
  ignore: either<(number | string)[] | 'others'>((value) =>
    value === 'others' ? z.literal('others') : oneOrMany(maskValue, 0),
  )
    .optional()
    .describe(
      'Pixels of these values or colours are neither learned nor scored. `others` means all that no class has. Default: 255, unless the masks are black and white, or in colour.',
    ),
  threshold: count
    .optional()
    .describe(
      'For masks of two classes with blended edges: a pixel that is at least this bright becomes 255, and any other 0.',
    ),
  pictureName: namePattern
    .optional()
    .describe(
      "A picture's name without its ending, with `*` for the part that its mask shares. Other files are left out.",
    ),
  maskName: namePattern
    .optional()
    .describe(
      'The same for a mask, as in `"*_mask"`. Default: the names are equal, or differ in the words at their end.',
    ),
};

type Options = z.output<z.ZodObject<typeof options>>;

function numberOf(value: number | string): number {
  if (typeof value === 'number') return value;
  const [red, green, blue] = Buffer.from(value.slice(1), 'hex');
  return colourValue(red, green, blue);
}

function maskSettingsOf({ classes, ignore }: Options): MaskSettings {
  const given = Array.isArray(classes) ? classes.map((_, id) => id) : Object.values(classes ?? {}).flat();
  const names = Array.isArray(classes) ? classes : Object.keys(classes ?? {});
  const all = [...given, ...(Array.isArray(ignore) ? ignore : [])];
  const twice = all.find((value, at) => all.slice(0, at).map(numberOf).includes(numberOf(value)));
  if (twice !== undefined)
    throw new UserError(
      `${twice} belongs to two classes, or to a class and to \`ignore\`. To leave a value out, write \`classes\` as a map that lacks it.`,
      ['classes'],
    );
  if (classes && (names.length < 2 || unique(names).length < names.length))
    throw new UserError('`classes` needs at least two names, all different. The background is a class too.', [
      'classes',
    ]);
  if (ignore === 'others' && !classes) throw new UserError('`ignore: others` needs `classes`.', ['ignore']);
  return {
    classes:
      !classes || Array.isArray(classes) ? classes : mapValues(classes, (values) => values.map(numberOf)),
    ignore: Array.isArray(ignore) ? ignore.map(numberOf) : ignore,
  };
}

function namesColours({ classes = [], ignore = [] }: MaskSettings): boolean {
  const values = [Array.isArray(classes) ? [] : Object.values(classes), ignore === 'others' ? [] : ignore];
  return values.flat(2).some(isColour);
}

/** A line starts with a picture's name, with or without its ending. Other words may follow. */
async function onList(
  pairs: readonly Pair[],
  list: Source,
  naming: Naming,
  reading: Reading,
): Promise<Pair[]> {
  const spellings = pairs.flatMap((pair) => {
    const { relative } = pair.picture;
    const keys = [keyOf(pair.picture), keyOf(pair.picture, naming.pictureName)] as string[];
    const names = [relative, parse(relative).name, ...keys.map((key) => key.replace(/^\//, ''))];
    return unique(names).map((name) => ({ name, pair }));
  });
  const byName = groupBy(spellings, ({ name }) => name);
  const chosen = new Set<Pair>();
  for await (const [text, number] of linesOf(list, reading)) {
    if (!text || text.startsWith('#')) continue;
    const [found, other] = byName.get(text) ?? byName.get(text.split(/\s/)[0]) ?? [];
    if (!found || other)
      throw new UserError(
        `${list.name}, line ${number}: ${found ? 'several pictures have' : 'no picture has'} the name "${text}".`,
      );
    chosen.add(found.pair);
  }
  return pairs.filter((pair) => chosen.has(pair));
}

async function pairsIn(
  { inputs, targets, list }: Partial<Record<string, Source>>,
  given: Naming,
  reading: Reading,
): Promise<Pair[]> {
  if (!inputs || (!targets && reading.split === 'train'))
    throw new UserError('This split needs its pictures and its masks: `{inputs: FOLDER, targets: FOLDER}`.');
  const pictures = filesIn(inputs, PICTURE_EXTENSIONS, reading);
  const masks = targets ? filesIn(targets, PICTURE_EXTENSIONS, reading) : [];
  const { pairs: all, naming, strays } = paired(pictures, masks, given);
  const pairs = list ? await onList(all, list, naming, reading) : all;
  if (targets) checkPaired(pairs, naming, targets.name, masks[0]);
  if (strays.length > 0 && !list)
    reading.warn(
      `${counted(strays.length, 'mask has no picture, and is', 'masks have no picture, and are')} left out: ${listed(
        strays.map(({ name }) => name),
        3,
      )}.`,
    );
  return pairs;
}

/** Indices mean nothing if each file has a palette of its own, as after an optimiser. */
function paletteChecker({ warn }: Reading): (mask: MaskFile) => void {
  const colours = new Map<number, number>();
  return ({ pixels: { values }, palette }) => {
    for (let at = 0; palette && at < values.length; at++) {
      if (values[at] === values[at - 1] || 3 * values[at] >= palette.length) continue;
      const colour = palette.readUIntBE(3 * values[at], 3);
      if (remember(colours, values[at], () => colour) === colour) continue;
      warn(
        "The masks' palettes give one index different colours, and the indices are taken as classes. If the colours are meant, list them under the format's `classes`.",
      );
      return;
    }
  };
}

/** A large mask is stored no larger than its picture. */
function shrunkSize(size: Shape, shortSide: number): Shape {
  return size.map((side) => Math.round(side * Math.min(1, shortSide / Math.min(...size))));
}

type SizeOf = () => Promise<Shape>;

/** Both a picture and its mask ask for it, and finding it reads the whole file. */
function sizeOnce(picture: FoundFile): SizeOf {
  let size: Promise<Shape> | undefined;
  return () => (size ??= uprightSize(picture));
}

function checkSameSize(picture: FoundFile, size: Shape, mask: FoundFile, own: Shape): void {
  if (size[0] === own[0] && size[1] === own[1]) return;
  const isTurned = size[0] === own[1] && size[1] === own[0];
  throw new UserError(
    `${mask.name} is ${own[1]} pixels wide and ${own[0]} high, and its picture ${picture.name} is ${size[1]} wide and ${size[0]} high. ` +
      (isTurned
        ? 'A mask must fit the picture as it is shown, turned by its EXIF orientation.'
        : 'Give both one size.'),
  );
}

readers.define({
  type: 'segmentation',
  version: 1,
  description:
    'Pictures with a class for each pixel. A split is `{inputs, targets}`, a folder of pictures and a folder of masks, and may have a `list` of the names to use.',
  options,
  create(given) {
    const settings = pictureSettings({ ...given, fit: 'stretch' });
    const masks = maskSettingsOf(given);
    const maskReading = { byColour: namesColours(masks), threshold: given.threshold };

    async function pictureOf(file: FoundFile, size: SizeOf, reading: Reading): Promise<Value[]> {
      const frames = await decodeFrames(file, 'first', settings, reading);
      return [{ kind: 'picture', frames, settings, wholeSize: await size() }];
    }

    return {
      roles: ['inputs', 'targets', 'list'],
      takes: ['groupBy'],
      async *read(sources, reading) {
        const checkPalette = paletteChecker(reading);
        async function maskOf(picture: FoundFile, size: SizeOf, file: FoundFile): Promise<Value> {
          const mask = await readMask(file, maskReading);
          const { shape } = mask.pixels;
          checkSameSize(picture, await size(), file, shape);
          const pixels = resizedMask(mask.pixels, settings.size ?? shrunkSize(shape, shrunkSide(settings)));
          checkPalette({ ...mask, pixels });
          return { kind: 'mask', pixels, settings: masks };
        }
        for (const { picture, mask } of await pairsIn(sources, given, reading)) {
          const size = sizeOnce(picture);
          yield {
            name: picture.name,
            group: groupOf(picture, reading),
            identity: () => contentsOf([picture]),
            inputs: () => pictureOf(picture, size, reading),
            target: mask && (() => maskOf(picture, size, mask)),
          };
        }
      },
    };
  },
});
