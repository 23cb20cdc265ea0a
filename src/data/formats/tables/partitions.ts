// Hive's partitions, as pandas, Spark and DuckDB write them: a folder called site=north stands for a column of the files in it.
import { sep } from 'node:path';
import { suppress } from '../../../common/errors.ts';
import type { FoundFile } from '../files.ts';
import type { SourceFile } from '../reader.ts';
import { columnName } from './cells.ts';
import type { Heading, TableSource } from './source.ts';

const NULL = '__HIVE_DEFAULT_PARTITION__';

type Partition = [name: string, value: string | null];

function partitionsIn(folders: readonly string[]): Partition[] {
  const decoded = (text: string): string => suppress(() => decodeURIComponent(text)) ?? text;
  return folders.flatMap((folder): Partition[] => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(folder) ?? [];
    return name ? [[decoded(name), value === NULL ? null : decoded(value)]] : [];
  });
}

/** Adds the columns of the folders below the split's own. A new file for a model also gets those above it that the model reads. */
export function withPartitions(source: TableSource): TableSource {
  return (file: SourceFile & Partial<FoundFile>, reading, expected) => {
    const above = reading.forModel ? partitionsIn(file.path.split(sep).slice(0, -1)) : [];
    const partitions = new Map([
      ...above.filter(([name]) => expected.includes(columnName(name))),
      ...partitionsIn(file.relative?.split('/').slice(0, -1) ?? []),
    ]);
    if (partitions.size === 0) return source(file, reading, expected);
    const given = [...partitions.keys()].map(columnName);
    const rows = source(
      file,
      reading,
      expected.filter((name) => !given.includes(name)),
    );

    return (async function* () {
      let last: { own: Heading; heading: Heading; added: Partition[1][] } | undefined;
      for await (const { place, heading: own, values } of rows) {
        if (last?.own !== own) {
          // Some writers keep the column in the files too.
          const inFile = own.names.map(columnName);
          const missing = [...partitions].filter(([name]) => !inFile.includes(columnName(name)));
          const heading = { ...own, names: [...own.names, ...missing.map(([name]) => name)] };
          last = { own, heading, added: missing.map(([, value]) => value) };
        }
        const cells = own.names.map((_, at) => values[at]);
        yield {
          place,
          heading: last.heading,
          values: [...cells, ...last.added, ...values.slice(cells.length)],
        };
      }
    })();
  };
}
