// Parquet, one row group at a time.
import type { RowGroup } from 'hyparquet';
import { sum } from '../../../common/collections.ts';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { LIMITS, limitText } from '../../../common/limits.ts';
import { checkUnpackedSize } from '../files.ts';
import type { SourceFile } from '../reader.ts';
import { objectRows } from './jsonl.ts';
import type { TableRow } from './source.ts';

/** Where pandas keeps an index that has no name. */
const PANDAS_INDEX = /^__index_level_\d+__$/;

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

async function* objectsIn({ path, name }: SourceFile): AsyncGenerator<Record<string, unknown>[]> {
  const { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects, parquetSchema } = await import(
    'hyparquet'
  );
  const { compressors } = await import('hyparquet-compressors');
  const file = await asyncBufferFromFile(path);
  try {
    const metadata = await parquetMetadataAsync(file);
    const columns = parquetSchema(metadata)
      .children.map(({ element }) => element.name)
      .filter((column) => !PANDAS_INDEX.test(column));
    for (const group of metadata.row_groups) checkSize(group, name);
    let rowStart = 0;
    for (const group of metadata.row_groups) {
      const rowEnd = rowStart + Number(group.num_rows);
      yield await parquetReadObjects({ file, metadata, columns, compressors, rowStart, rowEnd });
      rowStart = rowEnd;
    }
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(
      `${name} is not a whole Parquet file (${errorMessage(error)}). Fetch or write it again.`,
    );
  }
}

export async function* parquetRows(file: SourceFile): AsyncGenerator<TableRow> {
  const rowOf = objectRows(file);
  let row = 0;
  for await (const objects of objectsIn(file))
    for (const object of objects) yield rowOf(object, `row ${++row}`);
}
