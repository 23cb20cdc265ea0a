import * as z from 'zod';
import { unique } from '../../common/collections.ts';
import { suggestion } from '../../common/format.ts';
import { isPlainObject } from '../../common/identity.ts';
import { type PathLink, pathLink } from '../../common/links.ts';
import type { Choice } from '../../common/registry.ts';
import { count, countFromZero, either, plainName } from '../../common/schema.ts';
import { unlabelledName } from '../../data/columns.ts';
import { readers } from '../../data/formats/index.ts';
import { className } from '../../data/formats/names.ts';
import { rolesOf } from '../../data/formats/reader.ts';
import { textOrNumber } from '../../data/formats/tables/options.ts';
import { heldOutSplits } from '../../data/splits/selection.ts';
import { type Problems, withRules } from '../shared/rules.ts';

const file = pathLink('search');

/** A bare path stands under the empty role until the format is known. */
const splitFiles = either<Record<string, PathLink>>((value) =>
  isPlainObject(value) && !('url' in value)
    ? z.record(z.string(), file)
    : file.transform((path) => ({ '': path })),
);

/** A lone path stands under this name until it is known which splits it has. */
export const EVERY_SPLIT = '';

const allSplits = either<Record<string, Record<string, PathLink>>>((value) =>
  typeof value === 'string' || (isPlainObject(value) && 'url' in value && 'sha256' in value)
    ? splitFiles.transform((files) => ({ [EVERY_SPLIT]: files }))
    : z.record(plainName, splitFiles),
);

const perSplit = either<Record<string, number>>((value) =>
  isPlainObject(value) ? z.record(plainName, count) : count.transform((size) => ({ train: size })),
);

const holdoutSize = z
  .number()
  .positive()
  .refine(
    (size) => size < 1 || Number.isInteger(size),
    'must be a share below 1, or a whole number of samples.',
  );

const shape = z.strictObject({
  format: readers.schema.describe('How the files are read.'),
  splits: allSplits.describe(
    "Each split's files: a path or a pattern, or a map such as `{inputs, targets}`. Or one folder that is divided into splits, as a Hugging Face data set is.",
  ),
  config: textOrNumber
    .optional()
    .describe(
      "Which config of a Hugging Face data set's folder is read. Default: the data set's own default.",
    ),
  target: textOrNumber
    .optional()
    .describe(
      'The column to predict: of a table, or of the metadata file beside pictures, recordings or videos.',
    ),
  classes: z
    .array(className)
    .min(1)
    .refine((names) => unique(names).length === names.length, 'lists a class twice.')
    .optional()
    .describe("Keeps only these, numbered as listed. Default: the training split's, sorted."),
  holdout: z
    .record(plainName, holdoutSize)
    .optional()
    .describe('New splits, carved out of `train` class by class: `{valid: 0.1}`, or a number of samples.'),
  holdoutFrom: z
    .literal('end')
    .optional()
    .describe(
      'Holds out the last samples, as suits running text or a time series. Default: samples from all over `train`.',
    ),
  folds: z
    .int()
    .min(2)
    .optional()
    .describe(
      'Cross-validation: cuts `train` into this many folds. Each is the split `valid` in one copy of the node, along the axis `fold`.',
    ),
  fold: count.optional().describe('Makes only this one of the `folds`, counted from 1.'),
  groupBy: textOrNumber
    .optional()
    .describe(
      'Holds out whole groups, not class by class, also for `folds`. For a table, a column. For files, a regular expression that finds the group in the path: `_([a-z]+)_`.',
    ),
  perClass: perSplit
    .optional()
    .describe('Keeps at most this many of each class in `train`, or `{SPLIT: n}`.'),
  limit: perSplit
    .optional()
    .describe('Keeps at most this many samples of `train`, or `{SPLIT: n}`, drawn at random.'),
  splitSeed: countFromZero
    .default(1)
    .describe(
      'Seeds `holdout`, `folds`, `perClass`, `limit` and generated samples. `seed` does not, so that runs with several seeds share one split.',
    ),
});

export type Options = z.output<typeof shape>;

function checkFiles({ format, splits }: Options, { atValue, atKey }: Problems): void {
  const roles = rolesOf(readers.create(format));
  if (Object.keys(splits).length === 0) atValue(['splits'], 'needs at least one split, such as `train`.');
  for (const [split, files] of Object.entries(splits)) {
    const [path, given] = [['splits', split], Object.keys(files)];
    if (roles.length === 0) {
      if (given.length > 0)
        atValue(path, `The format ${format.type} reads no files. Write \`${split}: {}\`.`);
      continue;
    }
    if (given.length === 0) atValue(path, `needs files: ${roles.join(', ')}.`);
    for (const role of given.filter((each) => each !== '' && !roles.includes(each)))
      atKey(
        [...path, role],
        `A split in the format ${format.type} has no "${role}". ${suggestion(role, roles)}`,
      );
  }
}

function checkFolds(
  { folds, fold, splits, holdout, holdoutFrom }: Options,
  { atValue, atKey }: Problems,
): void {
  if (fold && !folds) atKey(['fold'], '`fold` picks one of the `folds`. Say how many there are.');
  if (!folds) return;
  if (fold && fold > folds) atValue(['fold'], `must be at most \`folds\`, which is ${folds}.`);
  if (!splits.train) atValue(['folds'], 'Folds are cut out of `train`, and there is no such split.');
  if ('valid' in { ...splits, ...holdout })
    atKey(['folds'], 'Each fold becomes the split `valid`, which exists already. Remove or rename that.');
  if (holdoutFrom)
    atKey(
      ['folds'],
      'Folds are drawn from all over `train`, which does not suit data that needs `holdoutFrom`. Keep one.',
    );
}

export function checkOptions(options: Options, { atValue, atKey }: Problems): void {
  if (EVERY_SPLIT in options.splits) return;
  checkFiles(options, { atValue, atKey });
  const [read, heldOut] = [Object.keys(options.splits), Object.keys(options.holdout ?? {})];
  for (const split of heldOut) {
    if (read.includes(split))
      atKey(['holdout', split], `The split ${split} exists already. Give the holdout another name.`);
    if (!read.includes('train'))
      atValue(['holdout'], 'A holdout is carved out of `train`, and there is no such split.');
  }
  checkFolds(options, { atValue, atKey });
  const all = [...read, ...heldOutSplits(options)];
  for (const option of ['perClass', 'limit'] as const) {
    const known = option === 'limit' && options.target ? [...all, ...read.map(unlabelledName)] : all;
    for (const split of Object.keys(options[option] ?? {}).filter((each) => !known.includes(each)))
      atKey([option, split], `There is no split "${split}" for \`${option}\`. ${suggestion(split, all)}`);
  }
  const { takes = [] } = readers.create(options.format);
  for (const option of ['target', 'groupBy'] as const) {
    if (options[option] !== undefined && !takes.includes(option))
      atKey([option], `The format ${options.format.type} has no use for \`${option}\`. Remove it.`);
  }
  const [way, otherWay] = (['groupBy', 'holdoutFrom'] as const).filter((name) => options[name] !== undefined);
  if (way && !options.holdout && !options.folds)
    atKey([way], `\`${way}\` only says how a \`holdout\` is drawn. Add one, or remove this.`);
  if (otherWay) atKey([otherWay], '`groupBy` and `holdoutFrom` both say how a `holdout` is drawn. Keep one.');
}

export const loadOptions = withRules(shape, checkOptions);

export interface Loading extends Omit<Options, 'splits' | 'format' | 'config'> {
  /** A file among its options is a bare link, since only the file's content belongs in the key. */
  format: Choice;
  /** The splits of a format that reads no files. */
  generated?: string[];
  /** The versions of what only some nodes use, so that raising one leaves the others' keys alone. */
  holdoutVersion?: number;
  tokenizerVersion?: number;
  filesVersion?: number;
  /** The build of ffmpeg, if the files may need it. */
  ffmpeg?: string;
}
