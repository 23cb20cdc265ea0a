// A sweep's trials as a table that can be sorted and filtered, and whose rows stand for their curves.
import { useMemo, useState } from 'preact/hooks';
import { unique } from '../../src/common/collections.ts';
import type { Column, Row, Table } from '../../src/report/content/sweeps.ts';
import { setSettings, useSetting, useSettings } from '../address.ts';
import { Only, Swatch } from '../charts/legend.tsx';
import { saveCsv } from '../charts/save.tsx';
import { State, Tool } from '../controls.tsx';
import { type Picks, pointed, pointingAt, togglePicked } from '../picks.ts';
import type { Badges } from './badges.ts';
import { hasFinished, sorted, testOf } from './rows.ts';

/** More rows than these are drawn only when the reader asks. */
const FIRST_ROWS = 50;
const MOST_IN_MENU = 12;

const alignmentOf = ({ kind }: Column): string => (kind === 'metric' || kind === 'cost' ? 'number' : 'name');

interface TrialProps {
  row: Row;
  columns: Column[];
  badge?: string;
  isPicked: boolean;
  isShown: boolean;
  onToggle(key: string): void;
}

function Trial({ row, columns, badge, isPicked, isShown, onToggle }: TrialProps) {
  const { key, colour, state, note, winner, cells } = row;
  const isLit = pointed.use((keys) => !!keys?.includes(key));
  const classes = [isLit && 'lit', isPicked && 'picked', !hasFinished(row) && 'short']
    .filter(Boolean)
    .join(' ');
  const contentOf = ({ kind }: Column, at: number) => {
    if (kind === 'status') {
      const rest = note.replace(/^(stopped|diverged)\b ?/, '');
      return (
        <>
          <State state={state} /> {rest && <span class="muted">{rest}</span>}
        </>
      );
    }
    // The row takes the click. This button is its way to the keyboard.
    return at === 0 ? (
      <button type="button" class="name" aria-pressed={isPicked}>
        {cells[at].text}
      </button>
    ) : (
      cells[at].text
    );
  };
  return (
    <tr
      class={classes}
      data-key={key}
      {...pointingAt(key)}
      onClick={({ target }) => (target as Element).closest('.swatch, .only') || togglePicked(key)}
    >
      <td class="lead">
        {colour && <Swatch name={key} colour={colour} isShown={isShown} onToggle={onToggle} />}
        {colour && <Only name={key} />}
        {badge && (
          <span class="state winner" title={winner && `Chosen by ${winner.by}`}>
            {badge}
          </span>
        )}
      </td>
      {columns.map((column, at) => (
        <td class={alignmentOf(column)}>{contentOf(column, at)}</td>
      ))}
    </tr>
  );
}

/** Drawn again only when one of its own values changes, since a table may have hundreds. */
function KeptTrial(props: TrialProps) {
  const { row, columns, badge, isPicked, isShown } = props;
  return useMemo(() => <Trial {...props} />, [row, columns, badge, isPicked, isShown]);
}

function Filter({ table, at, value }: { table: Table; at: number; value: string }) {
  const { name, kind } = table.columns[at];
  const set = ({ currentTarget }: { currentTarget: { value: string } }): void =>
    setSettings({ [`filter.${name}`]: currentTarget.value || undefined });
  const cells = table.rows.map((row) => row.cells[at]);
  const texts = unique(cells.map(({ text }) => text));
  const hasNumbers = cells.some((cell) => cell.value !== undefined);
  if ((kind === 'status' || (kind === 'axis' && !hasNumbers)) && texts.length <= MOST_IN_MENU) {
    const options = unique([...texts.map((text) => `=${text}`), ...(value ? [value] : [])]);
    return (
      <select aria-label={`Filter ${name}`} value={value} onChange={set}>
        <option value="">all</option>
        {options.map((option) => (
          <option key={option} value={option}>
            {option.replace(/^=/, '')}
          </option>
        ))}
      </select>
    );
  }
  const title = hasNumbers ? 'Such as >0.9, <=3, 2..8 or !=0' : 'A piece of the text, or =text';
  return (
    <input
      aria-label={`Filter ${name}`}
      aria-invalid={!testOf(value)}
      title={title}
      placeholder={hasNumbers ? '>, <, a..b' : 'filter'}
      size={1}
      value={value}
      onInput={set}
    />
  );
}

function csvRows({ columns }: Table, rows: readonly Row[]): unknown[][] {
  const fields = columns.flatMap(({ name }, at) => [
    { name, read: ({ cells }: Row) => cells[at].value ?? cells[at].text },
    ...(rows.some(({ cells }) => cells[at].std !== undefined)
      ? [{ name: `${name} std`, read: ({ cells }: Row) => cells[at].std }]
      : []),
  ]);
  return [
    [...fields.map(({ name }) => name), 'note'],
    ...rows.map((row) => [...fields.map(({ read }) => read(row)), row.note]),
  ];
}

interface TrialsProps {
  table: Table;
  /** Those that the filters leave. */
  rows: Row[];
  score: number;
  picks: Picks;
  badges: Badges;
}

export function Trials({ table, rows, score, picks, badges }: TrialsProps) {
  const { id, columns, note } = table;
  const filters = useSettings('filter.');
  const [sort, setSort] = useSetting(`sort.${id}`);
  const [showsAll, setShowsAll] = useState(false);
  const chosen = columns.findIndex(({ name }) => name === sort.replace(/^-/, ''));
  const [by, isDescending] =
    chosen >= 0 ? [chosen, sort.startsWith('-')] : [score, columns[score].better === 'max'];
  const ordered = sorted(rows, by, isDescending);
  if (chosen < 0) ordered.sort((a, b) => Number(hasFinished(b)) - Number(hasFinished(a)));

  function sortBy(at: number): void {
    const goesDown = at === by ? !isDescending : columns[at].better === 'max';
    setSort(`${goesDown ? '-' : ''}${columns[at].name}`);
  }
  const active = columns.filter(({ name }) => filters.get(name));
  const clear = (): void =>
    setSettings(Object.fromEntries(active.map(({ name }) => [`filter.${name}`, undefined])));
  return (
    <div class="card trials">
      <div class="scroll">
        <table>
          <thead>
            <tr>
              <td class="lead" />
              {columns.map((column, at) => (
                <th
                  key={column.name}
                  class={alignmentOf(column)}
                  aria-sort={at === by ? (isDescending ? 'descending' : 'ascending') : undefined}
                >
                  <button type="button" title="Sort by this" onClick={() => sortBy(at)}>
                    {column.name}
                  </button>
                  <Filter table={table} at={at} value={filters.get(column.name) ?? ''} />
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {ordered.slice(0, showsAll ? undefined : FIRST_ROWS).map((row) => (
              <KeptTrial
                key={row.key}
                row={row}
                columns={columns}
                badge={badges.get(row.key)}
                isPicked={picks.isPicked([row.key])}
                isShown={picks.isShown([row.key])}
                onToggle={picks.toggleShown}
              />
            ))}
          </tbody>
        </table>
      </div>
      <p class="foot">
        <span>
          {active.length > 0 && `${rows.length} of `}
          {table.rows.length} rows. {note}
        </span>
        <span class="tools">
          {rows.length > FIRST_ROWS && !showsAll && (
            <Tool isOn onClick={() => setShowsAll(true)}>
              list the other {rows.length - FIRST_ROWS}
            </Tool>
          )}
          {active.length > 0 && (
            <Tool isOn onClick={clear}>
              clear filters
            </Tool>
          )}
          {picks.isChanged && (
            <Tool isOn onClick={picks.reset}>
              show all curves
            </Tool>
          )}
          <Tool title="Save these rows" onClick={() => saveCsv(`${id} sweep`, csvRows(table, ordered))}>
            CSV
          </Tool>
        </span>
      </p>
    </div>
  );
}
