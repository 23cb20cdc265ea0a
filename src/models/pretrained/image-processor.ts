// How a pretrained model prepares a picture: as its preprocessor_config.json says, or as timm's `pretrained_cfg` does.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { checked, type Folder, jsonIn } from '../../common/folder.ts';
import { count, either, oneOrMany, positive } from '../../common/schema.ts';
import type { ValuesColumn } from '../../data/columns.ts';
import type { Definition } from '../definition.ts';
import { IMAGENET } from '../layers/normalize.ts';
import { only } from './config.ts';

export const PROCESSOR_FILE = 'preprocessor_config.json';

type PictureInputs = Pick<Definition, 'inputs' | 'normalize'>;

type Picture = NonNullable<ValuesColumn['picture']>;
type Framing = Omit<Picture, 'own'> & { size: number[] };

/** Far above real use. Every batch holds pictures of this size. */
const side = count.max(8192);
const cropShare = z.number().min(0.1).max(1);
const square = (length: number): number[] => [length, length];

function inputsFor(
  { size, ...framing }: Framing,
  channels: number,
  own: Picture['own'],
): Definition['inputs'] {
  return {
    image: { kind: 'values', shape: [...size, channels], divisor: 255, picture: { ...framing, own } },
  };
}

/** Older files have a number for either form. */
const sidesSchema = either<number[]>((value) =>
  typeof value === 'number'
    ? side.transform(square)
    : z.strictObject({ height: side, width: side }).transform(({ height, width }) => [height, width]),
);
const shorterSideSchema = either<number>((value) =>
  typeof value === 'number'
    ? side
    : z.strictObject({ shortest_edge: side }).transform((size) => size.shortest_edge),
);

/** By Pillow's numbers. */
const FILTERS = { 2: 'bilinear', 3: 'bicubic' } as const;

function pixelsSchema(resample: keyof typeof FILTERS, mean: number[], std: number[]) {
  return z.object({
    do_resize: only(true),
    resample: z.literal([2, 3], 'must be 2 (bilinear) or 3 (bicubic).').default(resample),
    do_rescale: z.boolean().default(true),
    rescale_factor: positive.default(1 / 255),
    do_normalize: z.boolean().default(true),
    image_mean: oneOrMany(z.number()).default(mean),
    image_std: oneOrMany(positive).default(std),
  });
}

const HALVES = [0.5];

/** From this size up, ConvNeXt's processor stretches a picture, and does not crop it. */
const STRETCHED_FROM = 384;

/** The image processors of transformers, by the start of their names, with their defaults. */
const PROCESSORS = {
  ViT: {
    pixels: pixelsSchema(2, HALVES, HALVES),
    framing: z
      .object({ size: sidesSchema.default(square(224)) })
      .transform(({ size }): Framing => ({ fit: 'stretch', size })),
  },
  Bit: {
    pixels: pixelsSchema(3, [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]),
    framing: z
      .object({
        size: shorterSideSchema.default(224),
        do_center_crop: only(true),
        crop_size: sidesSchema.default(square(224)),
      })
      .refine(({ size, crop_size }) => size >= Math.max(...crop_size), {
        path: ['crop_size'],
        error: 'is more than `size`, and pipe does not pad pictures.',
      })
      .transform(({ size, crop_size }): Framing => ({ fit: 'crop', resize: size, size: crop_size })),
  },
  ConvNext: {
    pixels: pixelsSchema(2, HALVES, HALVES),
    framing: z
      .object({ size: shorterSideSchema.default(STRETCHED_FROM), crop_pct: cropShare.default(0.875) })
      .transform(
        ({ size, crop_pct }): Framing =>
          size < STRETCHED_FROM
            ? { fit: 'crop', resize: Math.floor(size / crop_pct), size: square(size) }
            : { fit: 'stretch', size: square(size) },
      ),
  },
};

/** For a file that does not name its processor. */
const PROCESSOR_OF_FAMILY: Record<string, string | undefined> = {
  vit: 'ViT',
  dinov2: 'Bit',
  resnet: 'ConvNext',
};

const configSchema = z.object({
  model_type: z.string().optional(),
  num_channels: z.literal([1, 3]).default(3),
  pretrained_cfg: z
    .object({
      input_size: z
        .tuple([z.literal([1, 3]), side, side])
        .refine(([, height, width]) => height === width, 'must be square.'),
      interpolation: z.enum(['bilinear', 'bicubic']).default('bicubic'),
      crop_pct: cropShare.default(0.875),
      crop_mode: only('center'),
      mean: oneOrMany(z.number()).default(IMAGENET.mean),
      std: oneOrMany(positive).default(IMAGENET.std),
    })
    .optional(),
});

type Config = z.output<typeof configSchema>;

function timmInputs(settings: NonNullable<Config['pretrained_cfg']>): PictureInputs {
  const {
    input_size: [channels, size],
    interpolation: filter,
    crop_pct,
    mean,
    std,
  } = settings;
  const framing: Framing = { fit: 'crop', resize: Math.floor(size / crop_pct), size: square(size) };
  return { inputs: inputsFor(framing, channels, { filter, rounding: 'even' }), normalize: { mean, std } };
}

/** A model is given bytes over 255, whatever the processor multiplies them by. So that factor goes into the moments. */
function momentsOf(pixels: z.output<ReturnType<typeof pixelsSchema>>): PictureInputs['normalize'] {
  const factor = Math.fround(255 * (pixels.do_rescale ? pixels.rescale_factor : 1));
  if (factor === 1 && !pixels.do_normalize) return undefined;
  const moments = pixels.do_normalize ? [pixels.image_mean, pixels.image_std] : [[0], [1]];
  const [mean, std] = moments.map((each) => each.map((value) => value / factor));
  return { mean, std };
}

function transformersInputs(
  folder: Folder,
  { model_type: family = '', num_channels }: Config,
): PictureInputs {
  const file = jsonIn(folder, PROCESSOR_FILE, z.record(z.string(), z.unknown()));
  if (!file) {
    throw new UserError(
      `${folder.name} has no ${PROCESSOR_FILE}, which says how its pictures are prepared. Call save_pretrained on its image processor too.`,
    );
  }
  // transformers writes null for a setting that has its default.
  const given = Object.fromEntries(Object.entries(file).filter(([, value]) => value !== null));
  const place = `${PROCESSOR_FILE} of ${folder.name}`;
  const type = String(
    given.image_processor_type ?? given.feature_extractor_type ?? PROCESSOR_OF_FAMILY[family],
  );
  const kind = type.replace(/(ImageProcessor(Fast)?|FeatureExtractor)$/, '');
  if (!Object.hasOwn(PROCESSORS, kind)) {
    const known = Object.keys(PROCESSORS).map((each) => `${each}ImageProcessor`);
    throw new UserError(
      `In ${place}: pipe does not have the image processor "${type}". It has: ${known.join(', ')}.`,
    );
  }
  const processor = PROCESSORS[kind as keyof typeof PROCESSORS];
  const [framing, pixels] = [
    checked<Framing>(processor.framing, given, place),
    checked(processor.pixels, given, place),
  ];
  const inputs = inputsFor(framing, num_channels, { filter: FILTERS[pixels.resample], rounding: 'down' });
  return { inputs, normalize: momentsOf(pixels) };
}

/** Throws a UserError, with the setting's name, for a way of preparing pictures that pipe does not have. */
export function pictureInputs(folder: Folder): PictureInputs {
  const config = jsonIn(folder, 'config.json', configSchema) as Config;
  return config.pretrained_cfg ? timmInputs(config.pretrained_cfg) : transformersInputs(folder, config);
}
