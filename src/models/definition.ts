// A model's `definition`: all that is needed, besides its weights, to compute with it.
import * as z from 'zod';
import { UserError } from '../common/errors.ts';
import { canonical } from '../common/identity.ts';
import { patterns } from '../common/patterns.ts';
import { type Choice, withoutVersions } from '../common/registry.ts';
import { check, count, positive, sentenceOf, withShorthand } from '../common/schema.ts';
import { decodeJson } from '../common/text.ts';
import { augmentations } from '../data/augmentation/index.ts';
import { frameSamplers } from '../data/batching/frames.ts';
import { columnSchema } from '../data/columns.ts';
import { conventionsSchema } from '../data/loading/conventions.ts';
import { architectures } from './architectures/index.ts';
import { normalizeSchema } from './layers/normalize.ts';
import type { PretrainedArch } from './pretrained/architecture.ts';

export const DEFINITION_FORMAT = 1;

/** The key of `losses` for a model without heads. */
export const MAIN_OUTPUT = 'output';

export const portSchema = z.enum(['vector', 'frames', 'image', 'array', 'tokens']);

export const headOptions = {
  units: count
    .optional()
    .describe('The head has this many outputs. Default: one for each class or target of its data.'),
  hidden: z
    .array(count)
    .default([])
    .describe('Hidden layers of these sizes come first, each followed by a relu.'),
  layer: z
    .string()
    .optional()
    .describe("The head reads this layer, averaged over positions. Default: the trunk's output."),
};

export const additionOptions = {
  adapters: withShorthand(
    'size',
    z.strictObject({ size: count.describe('An adapter has this many hidden units.') }),
  )
    .optional()
    .describe('Adds a small residual network after each feed-forward sublayer of a transformer or vit.'),
  prompts: withShorthand(
    'length',
    z.strictObject({ length: count.describe('Each layer gets this many keys and values.') }),
  )
    .optional()
    .describe('Adds learned keys and values to each self-attention of a transformer or vit (prefix tuning).'),
  lora: withShorthand(
    'rank',
    z.strictObject({
      rank: count.describe('The update is the product of two matrices of this rank.'),
      alpha: positive.optional().describe('The update is scaled by `alpha / rank`. Default: `rank`.'),
      weights: patterns
        .optional()
        .describe(
          "The weights that match are adapted. The end of a layer's name will do, such as `q_proj`. Default: all of the trunk's matrices.",
        ),
    }),
  )
    .transform((lora) => ({ ...lora, alpha: lora.alpha ?? lora.rank }))
    .optional()
    .describe('Adds a low-rank update to weights (LoRA). A number is the `rank`.'),
};

const scheme = z.discriminatedUnion('type', [
  z.object({ type: z.literal('int8') }),
  z.object({ type: z.literal('product'), blockSize: count, centroids: count }),
]);

export type QuantizationScheme = z.output<typeof scheme>;

/** It is checked by whoever computes it, since models know nothing of training. */
const unchecked = z.looseObject({ type: z.string() }).transform((choice) => choice as Choice);

/** It has neither a loss nor an objective if that needed more than this model. */
const trainedFor = z.object({
  loss: unchecked.optional(),
  objective: unchecked.optional(),
  /** For a loss that compares views of a sample, or frames of videos: how they were made. */
  contrast: z
    .object({
      views: count,
      augment: z.array<z.ZodType<Choice>>(augmentations.schema),
      frames: (frameSamplers.schema as z.ZodType<Choice>).optional(),
    })
    .optional(),
});

export type TrainedFor = z.output<typeof trainedFor>;

/** A model that was trained with such a loss gives a logit of its own for each class or label. */
export function isSigmoidLoss(loss: { type: string } | undefined): boolean {
  return loss?.type === 'binaryCrossEntropy' || loss?.type === 'binaryFocal';
}

/** It decides between one class and the others, or for each label of multi-label targets. */
const threshold = z.object({
  class: z.string().optional(),
  /** How the outputs become probabilities. */
  activation: z.enum(['softmax', 'sigmoid']),
  /** The least probability, as log(p / (1 − p)), which does not round to 1. Empty until it has been chosen. */
  logOdds: z.array(z.number()),
  /** The digest of the split that it was chosen on. */
  chosenOn: z.string(),
});

export type Threshold = z.output<typeof threshold>;

const definitionSchema = z.strictObject({
  format: z.literal(DEFINITION_FORMAT),
  arch: architectures.schema as z.ZodType<Choice>,
  /** The architecture's revision, if it has one. */
  revision: count.optional(),
  inputs: z.partialRecord(portSchema, columnSchema),
  targets: columnSchema.optional(),
  normalize: normalizeSchema.optional(),
  /** The last layer's output is multiplied by `std`, and `mean` is added, so that fresh weights start near the targets. */
  outputScale: z.object({ mean: z.number(), std: positive }).optional(),
  heads: z.record(z.string(), z.object({ ...headOptions, targets: columnSchema.optional() })).optional(),
  ...additionOptions,
  /** The weights that are stored quantized, by name. */
  packed: z.record(z.string(), scheme).optional(),
  /** For a pretrained model: the texts of its small files, such as `config.json`, by path. An export writes them again. */
  upstream: z.record(z.string(), z.string()).optional(),
  /** By output. They suit only the weights that they were chosen for. */
  thresholds: z.record(z.string(), threshold).optional(),
  /** In an export: how its training files were written. */
  conventions: conventionsSchema.optional(),
  /** What each output was last trained for. */
  objectives: z.record(z.string(), trainedFor).optional(),
});

export type Definition = z.output<typeof definitionSchema>;

export type Pretrained = Definition & { arch: PretrainedArch };

/** For a model whose weights have changed. */
export function withoutThresholds(definition: Definition): Definition {
  return { ...definition, thresholds: undefined };
}

/** The same definition always gives the same bytes. */
export function encodeDefinition(definition: Definition): string {
  return `${JSON.stringify(JSON.parse(canonical(definition)), null, 2)}\n`;
}

/** The components' versions become those of the code that is now running. */
export function decodeDefinition(bytes: Uint8Array, file = 'A stored definition'): Definition {
  const checked = check(definitionSchema, withoutVersions(decodeJson(bytes, file)));
  if (!checked.complaints) return checked.value;
  const [first] = checked.complaints;
  throw new UserError(
    `${file} is not a model definition that this pipe can read. At ${first.path.join('.')}: ${sentenceOf(first)}`,
  );
}
