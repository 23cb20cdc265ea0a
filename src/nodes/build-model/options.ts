import * as z from 'zod';
import { isPlainObject } from '../../common/identity.ts';
import { checkpointLink, nodeLink } from '../../common/links.ts';
import { patterns } from '../../common/patterns.ts';
import type { Choice } from '../../common/registry.ts';
import {
  checkInner,
  count,
  either,
  oneOrMany,
  plainName,
  positive,
  withForms,
  withShorthand,
} from '../../common/schema.ts';
import { architectures } from '../../models/architectures/index.ts';
import { layoutSchema } from '../../models/checkpoints/layout.ts';
import { additionOptions, headOptions } from '../../models/definition.ts';
import { normalizeSchema } from '../../models/layers/normalize.ts';
import { poolingSchema } from '../../models/pretrained/architecture.ts';
import { taskSchema } from '../../models/pretrained/family.ts';
import { type Problems, withRules } from '../shared/rules.ts';

const data = nodeLink('data');

/** The architectures that were written without `heads`. Parsing fills in the default, so it is noted here. */
const hasDefaultHeads = new WeakSet<Choice>();

const trackedArch = z.unknown().transform((input, context) => {
  const chosen = checkInner(architectures.schema, input, context);
  const saysHeads = isPlainObject(input) && input.heads !== undefined;
  if (context.issues.length === 0 && ['vit', 'transformer'].includes(chosen.type) && !saysHeads)
    hasDefaultHeads.add(chosen);
  return chosen;
});
const arch = withForms(trackedArch, { kind: 'component', registry: architectures }).meta({
  kind: architectures.kind,
});

const inputShape = z.array(count).min(1);

const shape = z.strictObject({
  data: oneOrMany(data)
    .optional()
    .describe(
      'Gives the shape of the inputs, and the classes or the vocabulary. With several, the model covers them all.',
    ),
  inputs: either<number[][]>((value) =>
    Array.isArray(value) && Array.isArray(value[0])
      ? z.array(inputShape)
      : inputShape.transform((one) => [one]),
  )
    .optional()
    .describe(
      "The shape of an input that an objective makes, such as a generator's noise, or a list of such shapes. They come besides those of `data`, or without that of the source.",
    ),
  arch: arch.optional().describe("Default: the source's."),
  heads: z
    .record(plainName, withShorthand('data', z.strictObject({ data: data.optional(), ...headOptions })))
    .optional()
    .describe(
      'Named outputs on one trunk, in place of its own output layer. Each is a data node, or `{data, units, hidden, layer}`.',
    ),
  normalize: normalizeSchema
    .optional()
    .describe(
      "`{mean, std}` by channel, or `imagenet`: standardises images inside the model. Default: the source's.",
    ),
  weights: checkpointLink
    .optional()
    .describe(
      'What to start from: `hf:OWNER/NAME`, a folder as `save_pretrained` writes it, a safetensors file (with its definition `NAME.json`, if that is beside it), or the `model.json` of a TensorFlow.js layers model.',
    ),
  task: taskSchema
    .optional()
    .describe(
      'What a pretrained model is to do. Default: what `data` calls for, or else what it did before.',
    ),
  config: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("Replaces values of a pretrained model's config.json: `{hidden_dropout_prob: 0}`."),
  maxLength: count
    .optional()
    .describe("A pretrained model's texts are cut to this many tokens. Default: as many as it can read."),
  pooling: poolingSchema
    .optional()
    .describe('How a pretrained model makes one vector of a text. Default: its own way, or else `mean`.'),
  maskRate: positive
    .max(1)
    .optional()
    .describe('A masked language model must fill in this share of the tokens. Default: 0.15.'),
  layout: layoutSchema
    .optional()
    .describe('Of `weights`. Needed only where the file does not tell, as when all its matrices are square.'),
  rename: z
    .record(z.string(), z.string())
    .optional()
    .describe('Replaces the start of the names in `weights`: `{"model.": ""}`.'),
  from: nodeLink('model').optional().describe('A node to start from.'),
  fromModel: z
    .string()
    .optional()
    .describe(
      "With a trainEpoch node under `from`: another of its objective's models, such as a discriminator.",
    ),
  reset: patterns.optional().describe('Weights that start fresh, whatever the source has.'),
  drop: patterns.optional().describe('Weights of the source to ignore.'),
  dropRegularizers: z
    .boolean()
    .optional()
    .describe("Removes a saved tf.layers model's regularizers and constraints. pipe cannot train with them."),
  ...additionOptions,
});

export type Options = z.output<typeof shape>;

function checkSources({ weights, from, ...options }: Options, { atValue, atKey }: Problems): void {
  if (weights && from) atKey(['from'], 'Give `weights` or `from`, not both.');
  if (options.fromModel && !from) atKey(['fromModel'], 'goes with a trainEpoch node under `from`.');
  for (const option of (['layout', 'rename'] as const).filter((each) => options[each] && !weights))
    atKey([option], 'goes with a file under `weights`.');
  if (weights && options.arch && hasDefaultHeads.has(options.arch))
    atValue(
      ['arch'],
      'No shape in `weights` tells the number of attention heads. Give `heads`, as the model was trained.',
    );
  if (weights || from) return;
  for (const option of (['reset', 'drop'] as const).filter((each) => options[each])) {
    atKey([option], `\`${option}\` needs weights to start from. Add \`from\` or \`weights\`.`);
  }
  if (!options.arch) atValue([], 'This model needs an `arch`, or `from` or `weights` to take one from.');
  if (!options.data && !options.heads && !options.inputs)
    atValue([], 'This model needs `data`, which gives the shape of its inputs.');
}

export const buildOptions = withRules(shape, checkSources);
