// How a model's training files were written, where that cannot be seen in a file. New files are first tried in that way.
import * as z from 'zod';
import { filterEntries } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { type Column, type Columns, type DataFacts, inputsOf } from '../columns.ts';
import { extensionOf, namesIn } from '../formats/files.ts';
import { readers } from '../formats/index.ts';
import {
  type Format,
  hasOption,
  type Reading,
  rolesOf,
  type Sample,
  type SourceFile,
} from '../formats/reader.ts';
import { columnName } from '../formats/tables/cells.ts';
import { TABLE_EXTENSIONS } from '../formats/tables/index.ts';

/** Each but `target` and `usualDecimal` is the format's option of that name. */
export const conventionsSchema = z
  .object({
    delimiter: z.string(),
    quotes: z.literal([true, false, 'single']),
    decimal: z.string(),
    /** The mark that the files showed, for a new one that shows none. */
    usualDecimal: z.literal(','),
    encoding: z.string(),
    header: z.literal(true),
    /** The files had no header. A new one may lack the column `target`. */
    columns: z.array(z.string()),
    target: z.string(),
    word: z.int(),
    x: z.string(),
  })
  .partial();

export type Conventions = z.output<typeof conventionsSchema>;

/** Nothing if there are none to remember. */
export function conventionsOf(
  format: Format,
  target: string | undefined,
  facts: DataFacts,
): Conventions | undefined {
  const { delimiter, quotes, decimal, encoding = facts.encoding, word, x } = format;
  const columns =
    format.columns ?? (format.header === false ? facts.roles?.map(({ name }) => name) : undefined);
  const header = format.header || undefined;
  const all = { delimiter, quotes, decimal, encoding, word, x, header, columns, target: columns && target };
  const given = filterEntries({ ...all, usualDecimal: facts.decimal }, (value) => value !== undefined);
  return Object.keys(given).length > 0 ? (given as Conventions) : undefined;
}

/** Nothing if the file cannot be read in this format. */
async function firstSample(format: Format, file: SourceFile, reading: Reading): Promise<Sample | undefined> {
  const reader = readers.create(readers.choose(format));
  try {
    for await (const sample of reader.read(
      { [rolesOf(reader)[0]]: file },
      { ...reading, warn: () => undefined },
    ))
      return sample;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
  }
  return undefined;
}

/** With those of the options that this format has. */
function withOptions(format: Format, options: Conventions): Format {
  const known = filterEntries(options, (value, name) => value !== undefined && hasOption(format.type, name));
  return { ...format, ...known };
}

interface Trial {
  file: SourceFile;
  reading: Reading;
  model: Columns;
  conventions: Conventions;
}

/** Whether a cell could be a target of this model, or stands in for one. */
function isTarget(cell: unknown, targets: Column | undefined): boolean {
  const text = String(cell ?? '').trim();
  return (
    text.length < 2 ||
    !Number.isNaN(Number(text)) ||
    (targets?.kind === 'classes' && targets.names.includes(text))
  );
}

/** The training files' columns, without the target's if the file has one column fewer. */
async function columnsIn(format: Format, { file, reading, model, conventions }: Trial): Promise<string[]> {
  const { columns = [], target = '' } = conventions;
  const bare = { ...format, text: undefined, verbatim: undefined, header: false };
  const first = await firstSample(bare, file, { ...reading, forModel: { columns: [] } });
  const cells = Object.values(first?.row?.() ?? {});
  const at = columns.findIndex((name) => columnName(name) === columnName(target));
  // A lone text may hold a comma.
  const hasTarget =
    cells.length >= columns.length && (columns.length > 2 || isTarget(cells[at], model.targets));
  return hasTarget ? columns : columns.filter((_, place) => place !== at);
}

/** A file that ends as no table does may have one text on each line. */
function mayBeLines({ file, model }: Trial): boolean {
  const [[, only] = [], ...others] = inputsOf(model);
  const ending = extensionOf(file.path);
  const isTable = ending !== 'txt' && Object.values(TABLE_EXTENSIONS).flat().includes(ending);
  return (
    only?.kind === 'text' &&
    !only.pair &&
    others.length === 0 &&
    !isTable &&
    namesIn(file.path)[0] === file.path
  );
}

async function* tableFormats(usual: Format, trial: Trial): AsyncGenerator<Format> {
  const { columns, target: _, header, encoding, ...style } = trial.conventions;
  const lines = mayBeLines(trial) ? [withOptions({ type: 'parallelText' }, { encoding })] : [];
  for (const format of [withOptions(usual, { ...style, encoding }), withOptions(usual, { encoding })]) {
    if (!columns || !['csv', 'tsv'].includes(format.type)) {
      yield withOptions(format, { header });
      continue;
    }
    yield { ...format, header: true };
    const own = await columnsIn(format, trial);
    yield* own.length === 1 && lines.length > 0 ? lines : [{ ...format, header, columns: own }];
  }
  yield* lines;
}

async function* formatsToTry(usual: Format, trial: Trial): AsyncGenerator<Format> {
  const { file, reading, model, conventions } = trial;
  const { encoding, word, x } = conventions;
  const { targets } = model;
  if (targets?.kind === 'tags') {
    // Such files often end in .txt, as sentences on lines of their own do.
    const format = withOptions({ type: 'conll' }, { encoding, word });
    const { target, inputs } = (await firstSample(format, file, reading)) ?? {};
    const [tags, [text]] = [
      typeof target === 'object' && target.kind === 'tags' ? target.tags : [],
      Array.isArray(inputs) ? inputs : [],
    ];
    const isBare = tags.length > 1 && text?.kind === 'text' && text.text === tags.join(' ');
    if (isBare || (tags.length > 0 && tags.every((tag) => targets.names.includes(tag)))) yield format;
  }
  if (usual.type in TABLE_EXTENSIONS) return yield* tableFormats(usual, trial);
  if (usual.type === 'npz' && x)
    for (const split of ['test', 'valid', 'train']) yield { ...usual, x: x.replace('{split}', split) };
  yield withOptions(usual, { encoding, word });
}

/**
 * `usual` suits the model and the file's ending. This gives the first variant of it that can read the file's first sample.
 * If none can, it gives the likeliest, whose error then says what is wrong.
 */
export async function asInTraining(usual: Format, trial: Trial): Promise<Format> {
  const all: Format[] = [];
  for await (const format of formatsToTry(usual, trial)) all.push(format);
  for (const format of all.length > 1 ? all : [])
    if (await firstSample(format, trial.file, trial.reading)) return format;
  return all.find(({ columns }) => columns) ?? (usual.type === 'npz' ? usual : all[0]);
}
