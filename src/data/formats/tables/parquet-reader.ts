// Reads Parquet as a table whose options are the user's, and where those are silent what the file says of its columns.
import { mapValues, remember, unique } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { sameValue } from '../../../common/identity.ts';
import { filesIn, quickFilesIn } from '../files.ts';
import type { Reader, Reading, Sample, Source, SourceFile } from '../reader.ts';
import { columnName } from './cells.ts';
import { COMPRESSED_FEATURE } from './declared.ts';
import {
  checkMediaOptions,
  checkMediaOptionsApply,
  chooseEmbedded,
  embeddedSampler,
  embeddedSurvey,
  type MediaOptions,
} from './embedded.ts';
import type { TableOptions } from './options.ts';
import { Embedded, footerOf, openParquet, type ParquetColumn, parquetRows } from './parquet.ts';
import type { TableSource } from './source.ts';

type MakeReader = (source: TableSource, options: TableOptions) => Reader;

/** Whether a column of classes gives their names. A model that was trained on their numbers goes on getting those. */
function namer({ numeric }: TableOptions, { target, forModel }: Reading): (column: ParquetColumn) => boolean {
  return ({ name: spelled, classes = [] }) => {
    const name = columnName(spelled);
    const feature = forModel?.features?.find((each) => each.name === name);
    if (feature) return 'categories' in feature && feature.categories.some((each) => classes.includes(each));
    // The target's numbers are named by `labels`.
    return !numeric?.includes(name) && name !== columnName(target ?? '');
  };
}

function withDeclared(
  options: TableOptions,
  columns: readonly ParquetColumn[],
  { target }: Reading,
): TableOptions {
  const open = columns.filter(({ name }) => !options.numeric?.includes(columnName(name)));
  const categorical = open.filter(({ isCategorical }) => isCategorical).map(({ name }) => columnName(name));
  const ofTarget = open.find(({ name }) => columnName(name) === columnName(target ?? ''));
  return {
    ...options,
    categorical: unique([...(options.categorical ?? []), ...categorical]),
    labels: options.labels ?? ofTarget?.classes,
  };
}

/** The classes, or the tags, are numbered as the file numbers them. */
function withClasses(sample: Sample, classes: readonly string[]): Sample {
  const { target } = sample;
  if (typeof target === 'object' && target.kind === 'tags')
    return { ...sample, target: { ...target, names: classes } };
  return { ...sample, classes };
}

/** In a row as the user sees it, a picture's cell has the name of its file, if that is known. */
function withPaths(sample: Sample): Sample {
  const shown = (cell: unknown): unknown => (cell instanceof Embedded ? cell.path : cell);
  return { ...sample, row: () => mapValues(sample.row?.() ?? {}, shown) };
}

export function parquetReader(make: MakeReader, options: TableOptions & MediaOptions): Reader {
  checkMediaOptions(options);
  const plain = make((file) => parquetRows(file), options);
  const extensions = plain.folder?.extensions ?? [];
  const known = new Map<string, Promise<ParquetColumn[]>>();
  const columnsOf = (file: SourceFile): Promise<ParquetColumn[]> =>
    remember(known, file.path, async () => (await openParquet(file)).columns);

  /** A split's first file speaks for all. */
  async function planFor(inputs: Source, reading: Reading) {
    const [first] = filesIn(inputs, extensions, reading);
    const columns = await columnsOf(first);
    const embedded = chooseEmbedded(columns, first.name, options, reading);
    checkMediaOptionsApply(options, embedded);
    const declared = withDeclared(options, columns, reading);
    const labelsIn = (some: ParquetColumn[]): string[] => withDeclared(options, some, reading).labels ?? [];
    async function* source(file: SourceFile): ReturnType<TableSource> {
      if (!sameValue(labelsIn(await columnsOf(file)), labelsIn(columns)))
        throw new UserError(
          `${file.name} names its classes otherwise than ${first.name}. If their numbers mean the same, name them under the format's \`labels\`.`,
        );
      yield* parquetRows(file, namer(options, reading));
    }
    // To the table, the embedded column is a text: the only input, and not looked into.
    const asText = embedded && { text: columnName(embedded.name), features: undefined, ignore: undefined };
    const table = make(source, { ...declared, ...asText });
    return { table, columns, embedded, classes: options.labels ? undefined : declared.labels };
  }

  return {
    ...plain,
    mayNeedFfmpeg(source) {
      const [first] = [...quickFilesIn(source, extensions)].sort();
      return first !== undefined && COMPRESSED_FEATURE.test(footerOf(first));
    },
    async survey(sources, reading) {
      const { table, embedded } = await planFor(sources.inputs, reading);
      const survey = await (table as Required<Reader>).survey(sources, reading);
      return embedded ? embeddedSurvey(survey, embedded, options, reading) : survey;
    },
    async *read(sources, reading) {
      const { table, columns, embedded, classes } = await planFor(sources.inputs, reading);
      const media = columns.filter(({ medium }) => medium);
      const withInput = embedded && embeddedSampler(embedded, media.length > 1, options, reading);
      for await (const row of table.read(sources, reading)) {
        const sample = media.length > 0 ? withPaths(withInput?.(row) ?? row) : row;
        yield classes ? withClasses(sample, classes) : sample;
      }
    },
  };
}
