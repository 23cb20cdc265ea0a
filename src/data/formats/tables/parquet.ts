// Parquet, one row group at a time.
import { statSync } from 'node:fs';
import type { FileMetaData, RowGroup, SchemaTree } from 'hyparquet';
import { remember, sum } from '../../../common/collections.ts';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { LIMITS, limitText } from '../../../common/limits.ts';
import { checkUnpackedSize, readRange } from '../files.ts';
import type { SourceFile } from '../reader.ts';
import { type Declared, declaredIn, mediumOf } from './declared.ts';
import { objectRows } from './jsonl.ts';
import type { TableRow } from './source.ts';

/** Where pandas keeps an index that has no name. */
const PANDAS_INDEX = /^__index_level_\d+__$/;
/** A float holds every whole number of so many digits. */
const SAFE_DIGITS = 15;

type Cells = Record<string, unknown>;

/** A picture, a recording or a video in a cell. Its column is read only once one of its row group is asked for. */
export class Embedded {
  readonly #cell: () => Promise<unknown>;
  /** The name of the file that it was, known once it is loaded. */
  path: string | null = null;

  constructor(cell: () => Promise<unknown>) {
    this.#cell = cell;
  }

  /** `datasets` writes {bytes, path}, and other tools just the bytes. */
  async load(): Promise<Buffer | undefined> {
    const cell = await this.#cell();
    const { bytes, path } = (cell instanceof Uint8Array ? { bytes: cell } : (cell ?? {})) as Cells;
    if (typeof path === 'string') this.path = path;
    return bytes instanceof Uint8Array
      ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
      : undefined;
  }
}

export interface ParquetColumn extends Declared {
  /** As the file spells it. */
  name: string;
  /** Whole numbers that hyparquet would round. It gives their bytes instead. */
  isLongDecimal?: boolean;
}

interface ParquetFile {
  columns: ParquetColumn[];
  groups: RowGroup[];
  /** With `asBytes`, what is not marked as text stays bytes. */
  read(group: RowGroup, columns: string[], asBytes?: boolean): Promise<Cells[]>;
}

function checkSize({ columns, num_rows: rows }: RowGroup, name: string): void {
  const advice = 'Write it with smaller row groups.';
  const chunks = columns.flatMap((column) => column.meta_data ?? []);
  const cells = Math.max(Number(rows), sum(chunks.map((chunk) => Number(chunk.num_values))));
  if (cells > LIMITS.rowGroupCells)
    throw new UserError(
      `${name} has a row group of more than ${limitText('rowGroupCells')} cells, which is the limit. ${advice}`,
    );
  const packed = sum(chunks.map((chunk) => Number(chunk.total_compressed_size)));
  const size = sum(chunks.map((chunk) => Number(chunk.total_uncompressed_size)));
  checkUnpackedSize(`A row group of ${name}`, packed, size, advice);
}

function mayHoldFiles({ element, children }: SchemaTree): boolean {
  if (children.length > 0) return children.some((child) => child.element.name === 'bytes');
  return element.type === 'BYTE_ARRAY' && !element.converted_type && !element.logical_type;
}

/** Takes the mark of a decimal off such a column, so that hyparquet leaves it alone. */
function unmarkLongDecimal({ element }: SchemaTree): boolean {
  const { converted_type, scale, precision = 0, type } = element;
  if (converted_type !== 'DECIMAL' || scale || precision <= SAFE_DIGITS || type === 'BYTE_ARRAY')
    return false;
  element.converted_type = undefined;
  return true;
}

function wholeFrom(cell: unknown): unknown {
  if (!(cell instanceof Uint8Array)) return cell;
  return BigInt.asIntN(8 * cell.length, BigInt(`0x${Buffer.from(cell).toString('hex')}`));
}

export async function openParquet({ path, name }: SourceFile): Promise<ParquetFile> {
  const { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects, parquetSchema } = await import(
    'hyparquet'
  );
  const { compressors } = await import('hyparquet-compressors');
  function damaged(error: unknown): never {
    throw new UserError(
      `${name} is not a whole Parquet file (${errorMessage(error)}). Fetch or write it again.`,
    );
  }
  const file = await asyncBufferFromFile(path);
  const all = await parquetMetadataAsync(file).catch(damaged);
  const groups = all.row_groups.filter(({ num_rows }) => num_rows > 0);
  for (const group of groups) checkSize(group, name);

  const read: ParquetFile['read'] = async (group, columns, asBytes) => {
    if (columns.length === 0) return Array.from({ length: Number(group.num_rows) }, () => ({}));
    // hyparquet would go through all the groups to find each one.
    const metadata: FileMetaData = { ...all, row_groups: [group], num_rows: group.num_rows };
    return parquetReadObjects({ file, metadata, columns, compressors, utf8: !asBytes }).catch(damaged);
  };

  const declared = declaredIn(all.key_value_metadata);
  const columns: ParquetColumn[] = [];
  for (const tree of parquetSchema(all).children) {
    const column = { name: tree.element.name, ...declared.get(tree.element.name) };
    if (PANDAS_INDEX.test(column.name)) continue;
    if (!column.medium && groups.length > 0 && mayHoldFiles(tree)) {
      const first = (await read(groups[0], [column.name], true)).find((cells) => cells[column.name]);
      const bytes = await new Embedded(async () => first?.[column.name]).load();
      column.medium = bytes && mediumOf(bytes);
    }
    columns.push({ ...column, isLongDecimal: unmarkLongDecimal(tree) });
  }
  return { columns, groups, read };
}

/** The metadata at the end of the file, as it stands. A quick look, for which no library is loaded. */
export function footerOf(path: string): string {
  const { size } = statSync(path);
  const end = readRange(path, Math.max(0, size - 8), 8);
  const length = end.toString('latin1', 4) === 'PAR1' ? end.readUInt32LE(0) : 0;
  return length > size - 8 ? '' : readRange(path, size - 8 - length, length).toString('latin1');
}

/** The name of the class, or null for the -1 with which Hugging Face hides one. */
function classFrom(cell: unknown, { classes = [] }: ParquetColumn): unknown {
  if (typeof cell !== 'number' && typeof cell !== 'bigint') return cell;
  return cell < 0 ? null : (classes[Number(cell)] ?? cell);
}

/** `isNamed` tells the columns of classes whose numbers are to become names. */
export async function* parquetRows(
  file: SourceFile,
  isNamed: (column: ParquetColumn) => boolean = () => true,
): AsyncGenerator<TableRow> {
  const { columns, groups, read } = await openParquet(file);
  const plain = columns.filter(({ medium }) => !medium).map(({ name }) => name);
  const named = new Set(columns.filter((column) => column.classes && isNamed(column)));
  const rowOf = objectRows(file);
  let row = 0;
  for (const group of groups) {
    const media = new Map<string, Promise<Cells[]>>();
    const mediaIn = (name: string): Promise<Cells[]> =>
      remember(media, name, () => read(group, [name], true));
    for (const [index, given] of (await read(group, plain)).entries()) {
      const cells: Cells = {};
      for (const column of columns) {
        const { name, medium, isLongDecimal } = column;
        if (medium) cells[name] = new Embedded(async () => (await mediaIn(name))[index][name]);
        else if (named.has(column)) cells[name] = classFrom(given[name], column);
        else cells[name] = isLongDecimal ? wholeFrom(given[name]) : given[name];
      }
      yield rowOf(cells, `row ${++row}`);
    }
  }
}
