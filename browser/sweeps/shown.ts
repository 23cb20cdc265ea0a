// The tables and the rows that the reader has chosen to see.
import { useMemo } from 'preact/hooks';
import type { Sweeps, Table } from '../../src/report/content/sweeps.ts';
import { useSettings, useSwitch } from '../address.ts';
import { filtered } from './rows.ts';

/** The tables of means, or if the reader asks or there are no others, those of each seed. */
export function useTables({ tables, eachSeed }: Sweeps): Table[] {
  const [isEachSeed] = useSwitch('seeds');
  return tables.length === 0 || (isEachSeed && eachSeed.length > 0) ? eachSeed : tables;
}

/** The keys of the rows that the filters leave out. Their curves are left out too. */
export function useFilteredKeys(sweeps: Sweeps): Set<string> {
  const [tables, filters] = [useTables(sweeps), useSettings('filter.')];
  return useMemo(() => {
    const kept = new Set(tables.flatMap((table) => filtered(table, filters)));
    return new Set(tables.flatMap(({ rows }) => rows.filter((row) => !kept.has(row)).map(({ key }) => key)));
  }, [tables, filters]);
}
