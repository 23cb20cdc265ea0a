// Hugging Face's ImageFolder and AudioFolder: a table beside the files, whose column `file_name` says which file a row is about.
import { dirname, join as joinPath } from 'node:path';
import { dirname as folderOf, join } from 'node:path/posix';
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { statIfPresent } from '../../common/walk.ts';
import { extensionOf, type FoundFile } from './files.ts';
import { hasOption, type Reading, readers, type Sample } from './reader.ts';
import { spellingOptions } from './tables/options.ts';

const FILE_NAME = 'file_name';
const USUAL_TARGET = 'label';

export function isMetadataFile(relative: string): boolean {
  return /(^|\/)metadata\.(csv|jsonl|parquet)$/.test(relative);
}

export const metadataOption = z
  .strictObject(spellingOptions)
  .optional()
  .describe('These options of a table say how a metadata file is read.');

export interface MetadataFile extends FoundFile {
  options: z.output<typeof metadataOption>;
}

/** A table's messages name its options, which are one level deeper here. */
function withAdvice(message: string): string {
  const namesOne = Object.keys(spellingOptions).some((name) => message.includes(`\`${name}`));
  return namesOne ? `${message} For a metadata file, that option goes under \`metadata\`.` : message;
}

async function* rowsOf(file: MetadataFile, format: object, reading: Reading): AsyncGenerator<Sample> {
  const type = extensionOf(file.name);
  const foreign = Object.keys(file.options ?? {}).find((name) => !hasOption(type, name));
  if (foreign) throw new UserError(`${file.name} takes no \`${foreign}\`. Remove that from \`metadata\`.`);
  const reader = readers.create(readers.choose({ type, ...file.options, ...format }));
  try {
    yield* reader.read(
      { inputs: file },
      { ...reading, warn: (message) => reading.warn(withAdvice(message)) },
    );
  } catch (error) {
    throw error instanceof UserError ? new UserError(withAdvice(error.message), error.option) : error;
  }
}

/** As the file spells them, but in lower case. */
async function columnsOf(file: MetadataFile, reading: Reading): Promise<string[]> {
  const bare = { ...reading, target: undefined, groupBy: undefined, split: undefined };
  for await (const { row } of rowsOf(file, {}, { ...bare, forModel: { columns: [] } }))
    return Object.keys(row?.() ?? {}).map((name) => name.toLowerCase());
  return [];
}

/** The column `label`, if the files have it. Otherwise the user is told that they are not used. */
export async function usualTarget(
  files: readonly MetadataFile[],
  reading: Reading,
): Promise<string | undefined> {
  if (files.length === 0) return undefined;
  let columns: string[];
  try {
    columns = await columnsOf(files[0], reading);
  } catch (error) {
    if (!(error instanceof UserError) || files[0].options) throw error;
    // It may be a file of any other kind.
    reading.warn(`${files[0].name} is not used. ${error.message}`);
    return undefined;
  }
  const others = columns.filter((name) => name !== FILE_NAME);
  const isUsable = others.length < columns.length;
  if (isUsable && others.includes(USUAL_TARGET)) return USUAL_TARGET;
  reading.warn(
    isUsable
      ? `${files[0].name} is not used. To predict one of its columns (${listed(others)}), name it under \`target\`.`
      : `${files[0].name} is not used, since it has no rows with a column "${FILE_NAME}".`,
  );
  return undefined;
}

type Described = Omit<Sample, 'inputs'>;

/** What the rows say, by the path of each one's file below the split's folder. */
export async function readMetadata(
  files: readonly MetadataFile[],
  reading: Reading,
): Promise<Map<string, Described>> {
  const described = new Map<string, Described>();
  for (const file of files) {
    for await (const { inputs: _, row, identity, ...sample } of rowsOf(file, { text: FILE_NAME }, reading)) {
      const [, cell] = Object.entries(row?.() ?? {}).find(([name]) => name.toLowerCase() === FILE_NAME) ?? [];
      const given = String(cell ?? '')
        .trim()
        .replaceAll('\\', '/');
      const spellings = [given, given.normalize('NFC'), given.normalize('NFD')];
      if (!given)
        throw new UserError(`${sample.name} has no "${FILE_NAME}". Fill it in, or take the row out.`);
      if (!spellings.some((each) => statIfPresent(joinPath(dirname(file.path), each))))
        throw new UserError(`${sample.name} is about "${given}", and there is no such file beside it.`);
      const relative = join(folderOf(file.relative), given).normalize('NFC');
      const earlier = described.get(relative);
      if (earlier)
        throw new UserError(`${earlier.name} and ${sample.name} are both about "${given}". Keep one.`);
      described.set(relative, sample);
    }
  }
  // Whole numbers under this name are classes, however many there are.
  const numbered = [...described.values()].filter(({ target }) => typeof target === 'number');
  if (
    reading.target?.toLowerCase() === USUAL_TARGET &&
    numbered.every(({ target }) => Number.isInteger(target))
  )
    for (const sample of numbered) sample.target = String(sample.target);
  return described;
}
