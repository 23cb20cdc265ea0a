// The architecture of every pretrained model: a family, put to a task.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import { type Choice, withoutVersions } from '../../common/registry.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { type Columns, describeColumn, type TextColumn } from '../../data/columns.ts';
import { architectures, type Blueprint, type Body, chain, type Module, type Purpose } from '../blueprint.ts';
import { families } from './families/index.ts';
import { type Family, type ModelTask, taskSchema } from './family.ts';
import { POOLINGS } from './text.ts';

export const poolingSchema = z.enum(Object.keys(POOLINGS) as [keyof typeof POOLINGS]);

const options = {
  family: (families.schema as z.ZodType<Choice>).describe(
    'Its `type` and options are the `model_type` and values of a config.json.',
  ),
  task: taskSchema.optional().describe('Default: the one that suits the data.'),
  pooling: poolingSchema
    .optional()
    .describe("For the `embedding` of a text: how its tokens' vectors become one. Default: `mean`."),
  unitLength: z.boolean().optional().describe('For an `embedding`: scales it to length 1.'),
};

export type PretrainedArch = Choice & z.output<z.ZodObject<typeof options>>;

/** `choose` knows only the built-in architectures, and the family within may still be a plugin's. */
export function pretrainedArch({ family, ...rest }: z.output<z.ZodObject<typeof options>>): PretrainedArch {
  const chosen: Choice = architectures.choose({
    type: 'pretrained',
    family: withoutVersions(family),
    ...rest,
  });
  return chosen as PretrainedArch;
}

export function isPretrained(arch: Choice | undefined): arch is PretrainedArch {
  return arch?.type === 'pretrained';
}

export function familyOf({ family }: Pick<PretrainedArch, 'family'>): Family {
  return families.create(family);
}

/** What a family would do with such data. */
export function taskFor({ classes }: Family, { inputs, targets }: Columns): ModelTask {
  if (!targets) return 'embedding';
  if (targets.kind === 'tags') return 'tokenClassification';
  if (targets.kind !== 'text') return 'classification';
  if (classes.causalLanguage) return 'causalLanguage';
  return inputs.tokens && !targets.masked ? 'textToText' : 'maskedLanguage';
}

export function ownTask(model: Columns & { arch: PretrainedArch }): ModelTask {
  return model.arch.task ?? taskFor(familyOf(model.arch), model);
}

export function checkTask(arch: Pick<PretrainedArch, 'family'>, task: ModelTask): void {
  const { classes } = familyOf(arch);
  if (classes[task]) return;
  throw new UserError(
    `A ${arch.family.type} model cannot do ${task}. It can do: ${listed(Object.keys(classes))}.`,
  );
}

function isPairApart({ inputs: { tokens } }: Columns): boolean {
  return tokens?.kind === 'text' && tokens.pair === 'apart';
}

function haveOneVocabulary(a: TextColumn, b: TextColumn): boolean {
  return a.tokenizer === b.tokenizer && sameValue([a.vocabulary, a.merges], [b.vocabulary, b.merges]);
}

function checkPurpose(task: ModelTask, purpose: Purpose): void {
  const { inputs, targets } = purpose;
  const [hasInputs, isText] = [Object.keys(inputs).length > 0, targets?.kind === 'text'];
  const fits: Record<ModelTask, boolean> = {
    classification: hasInputs && (targets?.kind === 'classes' || targets?.kind === 'values'),
    tokenClassification: targets?.kind === 'tags',
    maskedLanguage: targets?.kind === 'text' && !!targets.masked,
    causalLanguage: isText && !hasInputs,
    textToText: isText && hasInputs,
    embedding: hasInputs && (!targets || (isPairApart(purpose) && targets.kind === 'values')),
  };
  const source = inputs.tokens;
  if (
    task === 'textToText' &&
    source?.kind === 'text' &&
    targets?.kind === 'text' &&
    !haveOneVocabulary(source, targets)
  ) {
    throw new UserError(
      'This model has one table for the tokens that it reads and writes. Give the inputs and the targets the same `huggingFace` or `pretrained` tokens.',
    );
  }
  if (fits[task]) return;
  const found = `${describeColumn(Object.values(inputs)[0])} as inputs, and ${describeColumn(targets)} as targets`;
  throw new UserError(`The task ${task} does not suit data that has ${found}.`);
}

function toUnitLength(x: Tensor): Tensor {
  return tf.mul(x, tf.rsqrt(tf.maximum(tf.sum(tf.square(x), -1, true), 1e-24)));
}

/** One vector for each sample or, for a pair of texts, the cosine between theirs. */
function embedder(blueprint: Blueprint, purpose: Purpose, trunk: Body, pool: Module): Body {
  const shape = trunk.shape.slice(-1);
  const top = chain([pool, blueprint.layer('pooled', shape), blueprint.features(shape)]);
  const embed: Body['forward'] = (batch, pass) => top(trunk.forward(batch, pass), pass);
  if (!isPairApart(purpose)) return { shape, forward: embed };
  return {
    shape: [1],
    forward(batch, pass) {
      const { tokens, second } = batch;
      // A probe may give single texts, and reads only the features.
      if (!second) return embed(batch, pass);
      const [other, one] = [second, tokens].map((each) => toUnitLength(embed({ tokens: each }, pass)));
      return tf.sum(tf.mul(one, other), 1, true);
    },
  };
}

architectures.define({
  type: 'pretrained',
  version: 1,
  description:
    "A model of one of transformers' families, with that library's names for its weights and layers. A checkpoint under `weights` brings its own.",
  options,
  create: (arch) => (blueprint, purpose) => {
    const family = familyOf(arch);
    const task = arch.task ?? taskFor(family, purpose);
    checkTask(arch, task);
    checkPurpose(task, purpose);
    if (arch.unitLength && task !== 'embedding')
      throw new UserError(`\`unitLength\` is for an embedding, and the task is ${task}.`, ['unitLength']);
    const pools = task === 'embedding' && family.reads === 'text';
    if (arch.pooling && !pools) throw new UserError('`pooling` is for the embedding of a text.', ['pooling']);

    const body = family.build(blueprint, purpose, task);
    const pool = [
      ...(pools ? [POOLINGS[arch.pooling ?? 'mean']] : []),
      ...(arch.unitLength ? [toUnitLength] : []),
    ];
    const whole = task === 'embedding' ? embedder(blueprint, purpose, body, chain(pool)) : body;
    return { ...whole, maxLength: family.maxLength, ignoresPadding: true };
  },
});
