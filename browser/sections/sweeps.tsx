// A sweep: its trials, each axis against the score, and the epochs that they share.
import { useMemo, useState } from 'preact/hooks';
import { listed } from '../../src/common/format.ts';
import type { Sweeps as Content, Table } from '../../src/report/content/sweeps.ts';
import { useSetting, useSettings, useSwitch } from '../address.ts';
import { Chart } from '../charts/chart.tsx';
import { Key } from '../charts/legend.tsx';
import { Bar, Check, Menu } from '../controls.tsx';
import { usePicks } from '../picks.ts';
import { badgesOf, scoreOf } from '../sweeps/badges.ts';
import { filtered } from '../sweeps/rows.ts';
import { chartedAxes, scatterLegend, scatterOf } from '../sweeps/scatter.ts';
import { useTables } from '../sweeps/shown.ts';
import { Trials } from '../sweeps/table.tsx';
import { Tree } from '../sweeps/tree.tsx';

function Sweep({ table }: { table: Table }) {
  const { id, columns } = table;
  const filters = useSettings('filter.');
  const [chosen, setScore] = useSetting(`score.${id}`, table.score);
  const metrics = columns.filter(({ kind }) => kind === 'metric').map(({ name }) => name);
  const score = scoreOf(table, chosen);
  const { name } = columns[score];
  const picks = usePicks(useMemo(() => table.rows.map(({ key }) => key), [table]));
  const rows = useMemo(() => filtered(table, filters), [table, filters]);
  const badges = useMemo(() => badgesOf(table, score), [table, score]);
  const legend = scatterLegend(rows);

  const charts = useMemo(() => {
    const shown = { rows: rows.filter(({ key }) => picks.isShown([key])), score, picks, badges };
    return chartedAxes(table).map((at) => {
      const axis = columns[at].name;
      const numbers = () => [
        ['trial', axis, name, 'status'],
        ...shown.rows.map(({ key, cells, state }) => [
          key,
          cells[at].value ?? cells[at].text,
          cells[score].value,
          state,
        ]),
      ];
      return (
        <Chart
          key={axis}
          id={`${name}.by.${axis}`}
          title={`${name} by ${axis}`}
          plot={scatterOf(table, at, shown)}
          legend={legend}
          rows={numbers}
        />
      );
    });
  }, [rows, score, picks, badges]);
  return (
    <div class="panel">
      <Trials {...{ table, rows, score, picks, badges }} />
      {charts.length > 0 && (
        <>
          <Bar>
            <Menu label="score" options={metrics} value={name} onChange={setScore} />
            <Key entries={legend.length > 1 ? legend : []} />
          </Bar>
          <div class="charts">{charts}</div>
        </>
      )}
    </div>
  );
}

/** For metrics that rank nothing, such as the sizes of the trials' models. */
function Folded({ table }: { table: Table }) {
  const [isOpen, setOpen] = useState(false);
  const names = table.columns.flatMap(({ name, kind }) => (kind === 'metric' ? name : []));
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{listed(names, 3)}</summary>
      {isOpen && <Sweep table={table} />}
    </details>
  );
}

export function Sweeps({ sweeps }: { sweeps: Content }) {
  const [isEachSeed, toggleSeeds] = useSwitch('seeds');
  const tables = useTables(sweeps);
  return (
    <>
      {sweeps.tables.length > 0 && sweeps.eachSeed.length > 0 && (
        <Bar>
          <Check label="a row for each seed and fold" isOn={isEachSeed} onToggle={toggleSeeds} />
        </Bar>
      )}
      {tables.map((table, at) => {
        const Shown = at === 0 || table.columns.some(({ better }) => better) ? Sweep : Folded;
        return <Shown key={table.id} table={table} />;
      })}
      {sweeps.trees.map((tree) => (
        <Tree key={tree.name} tree={tree} />
      ))}
    </>
  );
}
