// The formats `csv`, `tsv`, `jsonl` and `parquet`.
import * as z from 'zod';
import { unique } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { either, oneOrMany } from '../../../common/schema.ts';
import { dateOrder } from '../../columns.ts';
import { extensionOf, filesIn } from '../files.ts';
import { className } from '../names.ts';
import { type Reader, type Reading, readers, type Source } from '../reader.ts';
import { encodingOption } from '../text-files.ts';
import { tokensSchema, tokensText } from '../tokens.ts';
import { columnName } from './cells.ts';
import { csvSource } from './csv.ts';
import { mediaOptions } from './embedded.ts';
import { jsonRows } from './jsonl.ts';
import { spellingOptions, type TableOptions, textOrNumber } from './options.ts';
import { parquetReader } from './parquet-reader.ts';
import { withPartitions } from './partitions.ts';
import { namedColumns, tableSamples } from './samples.ts';
import type { TableRow, TableSource } from './source.ts';
import { surveyTable } from './survey.ts';

const DELIMITED = ['csv', 'tsv', 'tab', 'txt'];

export const TABLE_EXTENSIONS = {
  csv: DELIMITED,
  tsv: DELIMITED,
  jsonl: ['jsonl', 'ndjson', 'json'],
  parquet: ['parquet', 'pq'],
};

export type TableFormat = keyof typeof TABLE_EXTENSIONS;

/** The format that most of the files have. Notes beside a table end in .txt or .json too, so those count for least. */
export function tableFormatOf(names: readonly string[]): TableFormat {
  const extensions = names.map(extensionOf);
  const telling = extensions.filter((each) => !['txt', 'json'].includes(each));
  const countIn = (some: string[], format: TableFormat): number =>
    some.filter((each) => TABLE_EXTENSIONS[format].includes(each)).length;
  const formats = Object.keys(TABLE_EXTENSIONS) as TableFormat[];
  const [commonest] = formats.sort(
    (a, b) => countIn(telling, b) - countIn(telling, a) || countIn(extensions, b) - countIn(extensions, a),
  );
  const hasTabs = extensions.some((each) => ['tsv', 'tab'].includes(each));
  return commonest === 'csv' && hasTabs ? 'tsv' : commonest;
}

const column = textOrNumber.transform(columnName);
const columns = oneOrMany(column).optional();

const textColumns = either<string | [string, string]>((value) =>
  Array.isArray(value)
    ? z
        .array(column)
        .refine((names) => names.length === 2, 'takes one column, or a list of two for a pair of texts.')
        .transform(([first, second]): [string, string] => [first, second])
    : column,
);

const tableOptions = {
  features: columns.describe(
    'The model learns from these columns. Default: all but `target`, `groupBy`, `ignore`, and those that look like identifiers.',
  ),
  ignore: columns.describe('These columns, such as names and identifiers, are left out.'),
  numeric: columns.describe('These columns are quantities. A target among them is for regression.'),
  categorical: columns.describe('These columns hold categories, even where they are numbers.'),
  labels: z
    .array(className)
    .min(2)
    .refine((names) => unique(names).length === names.length, 'lists a name twice.')
    .optional()
    .describe('If the target holds numbered classes or tags, these are their names, counting from 0.'),
  missing: spellingOptions.missing,
  decimal: spellingOptions.decimal,
  dates: dateOrder
    .optional()
    .describe('How a date such as 01/02/03 is written. Default: as the dates of each column show.'),
  text: textColumns
    .optional()
    .describe(
      'This column holds free text, which is the only input unless there are `features` too. A list of two columns gives a pair of texts. Default: the columns that hold sentences.',
    ),
  verbatim: z
    .boolean()
    .optional()
    .transform((isSet) => isSet || undefined)
    .describe(
      'The `text` stays just as it is. Otherwise it is trimmed, normalised to NFC, and its no-break spaces become plain ones.',
    ),
  tokens: tokensSchema.optional().describe(`${tokensText('`text`')} Default: words.`),
};

function checkOptions({
  features,
  ignore,
  numeric,
  categorical,
  text,
  tokens,
  verbatim,
}: TableOptions): void {
  for (const [option, given] of Object.entries({ tokens, verbatim })) {
    if (given && !text)
      throw new UserError(`\`${option}\` is for a column of free text. Name that under \`text\`.`, [option]);
  }
  if (ignore && (features || text))
    throw new UserError(
      `\`${features ? 'features' : 'text'}\` and \`ignore\` both say which columns are read. Keep one.`,
      ['ignore'],
    );
  const twice = features?.find((name) => [text].flat().includes(name));
  if (twice) throw new UserError(`"${twice}" is the \`text\` too.`, ['features']);
  const both = numeric?.find((name) => categorical?.includes(name));
  if (both) throw new UserError(`"${both}" is listed as numeric too.`, ['categorical']);
}

function tableReader(extensions: readonly string[], source: TableSource, options: TableOptions): Reader {
  checkOptions(options);
  const decoding = withPartitions((file, reading, expected) =>
    source(file, { ...reading, encoding: options.encoding }, expected),
  );
  async function* rowsIn(inputs: Source, reading: Reading): AsyncGenerator<TableRow> {
    const expected = unique(namedColumns(options, reading).map(([name]) => name));
    for (const file of filesIn(inputs, extensions, reading)) yield* decoding(file, reading, expected);
  }
  return {
    takes: ['target', 'groupBy'],
    folder: { extensions },
    survey: ({ inputs }, reading) => surveyTable(rowsIn(inputs, reading), options, reading),
    read: ({ inputs }, reading) =>
      tableSamples(filesIn(inputs, extensions, reading), decoding, options, reading),
  };
}

const SPLIT = 'A split is a file, or a folder of them.';

for (const [type, description] of [
  ['csv', 'A table with commas, semicolons, tabs, bars or spaces between its cells, gzipped or not.'],
  ['tsv', 'As `csv`, but in a file of one column that could be read either way, each line is a row.'],
] as const) {
  readers.define({
    type,
    version: 2,
    description: `${description} ${SPLIT}`,
    options: {
      ...tableOptions,
      delimiter: spellingOptions.delimiter,
      columns: z
        .array(textOrNumber)
        .min(1)
        .optional()
        .describe('These names are given to the columns of a file that has no header.'),
      header: z
        .boolean()
        .optional()
        .describe(
          'Whether the first row names the columns. If not, they are numbered from 1, unless there are `columns`. Default: true, unless there are `columns`.',
        ),
      quotes: spellingOptions.quotes,
      encoding: encodingOption,
    },
    create: (options) => tableReader(TABLE_EXTENSIONS.csv, csvSource({ ...options, type }), options),
  });
}

readers.define({
  type: 'jsonl',
  version: 2,
  description: `A table with a JSON object on each line, or one list of objects. ${SPLIT}`,
  options: { ...tableOptions, encoding: encodingOption },
  create: (options) =>
    tableReader(
      TABLE_EXTENSIONS.jsonl,
      (file, reading) => jsonRows(file, reading, options.verbatim),
      options,
    ),
});

readers.define({
  type: 'parquet',
  version: 2,
  description: `A table in Parquet, whose columns may hold named classes, pictures, recordings or videos. ${SPLIT}`,
  options: { ...tableOptions, ...mediaOptions },
  create: (options) => parquetReader((...rest) => tableReader(TABLE_EXTENSIONS.parquet, ...rest), options),
});
