// Which trials are marked as a sweep's winners, in its table and among its curves.
import { useMemo } from 'preact/hooks';
import type { Row, Sweeps, Table } from '../../src/report/content/sweeps.ts';
import { useSettings } from '../address.ts';
import { hasFinished, sorted } from './rows.ts';
import { useTables } from './shown.ts';

/** By the keys of rows. */
export type Badges = ReadonlyMap<string, string>;

/** The column of the metric that the reader chose, or else of the one that the pipeline goes by. */
export function scoreOf({ columns, score }: Table, chosen?: string): number {
  const placeOf = (wanted?: string): number =>
    columns.findIndex(({ name, kind }) => kind === 'metric' && name === wanted);
  return placeOf(chosen) >= 0 ? placeOf(chosen) : placeOf(score);
}

/** The winners are those that a `select` node chose. With none, the best finished trial by the score is marked. */
export function badgesOf({ columns, rows, isEachSeed }: Table, score: number): Badges {
  const textOf = ({ place }: NonNullable<Row['winner']>): string => (place > 1 ? `place ${place}` : 'winner');
  const winners = rows.flatMap(({ key, winner }) => (winner ? [[key, textOf(winner)] as const] : []));
  const { better } = columns[score];
  if (winners.length > 0 || !better || isEachSeed || rows.length < 2) return new Map(winners);
  const scored = rows.filter((row) => hasFinished(row) && Number.isFinite(row.cells[score].value));
  return new Map(
    sorted(scored, score, better === 'max')
      .slice(0, 1)
      .map(({ key }) => [key, 'best']),
  );
}

/** Those of all the tables that are shown. */
export function useBadges(sweeps: Sweeps): Badges {
  const [tables, scores] = [useTables(sweeps), useSettings('score.')];
  return useMemo(
    () => new Map(tables.flatMap((table) => [...badgesOf(table, scoreOf(table, scores.get(table.id)))])),
    [tables, scores],
  );
}
