// Arrow's own schema, which pyarrow and Polars keep in a Parquet file. Parquet has no type for categories, and this has.
// It is a FlatBuffer, of which only a few fields are needed: see Message.fbs and Schema.fbs in Arrow's format.
import { range } from '../../../common/collections.ts';
import { suppress } from '../../../common/errors.ts';

const SLOTS = { header: 2, fields: 1, name: 0, dictionary: 4 };
const CONTINUATION = 0xffffffff;

function dictionaryFields(message: Buffer): string[] {
  const follow = (at: number): number => at + message.readUInt32LE(at);
  /** Where a table's field points to, or 0 if it is absent. */
  function field(table: number, slot: number): number {
    const layout = table - message.readInt32LE(table);
    const entry = 4 + 2 * slot;
    const offset = entry < message.readUInt16LE(layout) ? message.readUInt16LE(layout + entry) : 0;
    return offset && follow(table + offset);
  }
  const textAt = (at: number): string => message.toString('utf8', at + 4, at + 4 + message.readUInt32LE(at));

  const root = follow(message.readUInt32LE(0) === CONTINUATION ? 8 : 4);
  const fields = field(field(root, SLOTS.header), SLOTS.fields);
  return range(Math.min(message.readUInt32LE(fields), message.length))
    .map((index) => follow(fields + 4 + 4 * index))
    .filter((column) => field(column, SLOTS.dictionary))
    .map((column) => textAt(field(column, SLOTS.name)));
}

/** The names of the columns whose type is a dictionary. None if the schema cannot be read. */
export function dictionaryColumns(base64: string): string[] {
  return suppress(() => dictionaryFields(Buffer.from(base64, 'base64'))) ?? [];
}
