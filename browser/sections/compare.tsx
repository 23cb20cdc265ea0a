// Any of the project's runs side by side: their curves, and what differed in them.
import { useMemo } from 'preact/hooks';
import { compareText, unique } from '../../src/common/collections.ts';
import { counted } from '../../src/common/format.ts';
import { colourAt } from '../../src/report/colours.ts';
import type { ComparedRun, Comparison } from '../../src/report/content/comparison.ts';
import type { Curves, Track } from '../../src/report/content/curves.ts';
import { secondsText, timeText } from '../../src/runs/format.ts';
import { setSettings, useList, useSetting } from '../address.ts';
import { Differences } from '../compare/differences.tsx';
import { Bar, Menu, State } from '../controls.tsx';
import { Panel } from '../curves/panel.tsx';

/** Stands in the address for the report's own run, which on a live page may change. */
const OWN = 'this';

type Listed = ComparedRun & { key: string; colour: string };

interface CompareProps {
  own: ComparedRun;
  /** The curves of `own`. */
  training: Curves[];
  comparison: Comparison;
}

function listedRuns({ own, training, comparison: { others } }: CompareProps): Listed[] {
  const runs = [{ ...own, curves: training }, ...others];
  const isRepeated = (label: string): boolean => runs.filter((run) => run.label === label).length > 1;
  return runs.map((run, at) => ({
    ...run,
    key: at === 0 ? OWN : run.id,
    label: isRepeated(run.label) ? `${run.label} (${run.id.slice(-4)})` : run.label,
    colour: colourAt(at % 10, 10),
  }));
}

/** A run's tracks all take its colour, and its entry in the legend. */
function tracksOf({ id, label, colour, curves = [] }: Listed): Track[] {
  const within = (text: string): string => [label, text].filter(Boolean).join(' · ');
  return curves
    .flatMap(({ tracks }) => tracks)
    .map((track) => ({
      ...track,
      ...{
        label: within(track.label),
        setting: id,
        legend: label,
        keys: [id],
        colour,
        fine: undefined,
      },
      repeatOf: track.repeatOf === undefined ? undefined : within(track.repeatOf),
    }));
}

function Runs({ runs, chosen }: { runs: Listed[]; chosen: Listed[] }) {
  function toggle(run: Listed): void {
    const keys = runs.filter((each) => chosen.includes(each) !== (each === run)).map(({ key }) => key);
    setSettings({ runs: String(keys) === OWN ? [] : keys.length > 0 ? keys : ['none'] });
  }
  return (
    <div class="scroll runs">
      <table>
        <thead>
          <tr>
            <th>run</th>
            <th>state</th>
            <th>started</th>
            <th class="number">took</th>
            <th>pipeline</th>
          </tr>
        </thead>
        <tbody>
          {runs.map((run) => (
            <tr key={run.key}>
              <td>
                <label class="control">
                  <input
                    type="checkbox"
                    class="swatch"
                    style={{ '--colour': run.colour }}
                    checked={chosen.includes(run)}
                    onChange={() => toggle(run)}
                  />
                  <span class="plain">{run.label}</span>
                  {run.key === OWN && ' this report'}
                </label>
              </td>
              <td>{run.state && <State state={run.state} />}</td>
              <td>{run.startedAt && timeText(run.startedAt)}</td>
              <td class="number">{run.seconds !== undefined && secondsText(run.seconds)}</td>
              <td class="prose">{run.command}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Compare({ own, training, comparison }: CompareProps) {
  const runs = useMemo(() => listedRuns({ own, training, comparison }), [own, training, comparison]);
  const keys = useList('runs');
  const chosen = useMemo(
    () => runs.filter(({ key }) => (keys.length > 0 ? keys.includes(key) : key === OWN)),
    [runs, keys],
  );
  const [baselineKey, setBaseline] = useSetting('baseline');
  const [oldest] = chosen.toSorted((a, b) => compareText(a.startedAt ?? 'now', b.startedAt ?? 'now'));
  const baseline = chosen.find(({ key }) => key === baselineKey) ?? oldest;
  const overlay = useMemo(() => {
    const curves = chosen.flatMap((run) => run.curves ?? []);
    const [metrics, trained] = [
      unique(curves.flatMap(({ charts }) => charts)),
      unique(curves.map(({ name }) => name)),
    ];
    return (
      chosen.length > 1 &&
      curves.length > 0 && (
        <Panel
          id="compared"
          tracks={chosen.toReversed().flatMap(tracksOf)}
          metrics={metrics}
          trained={trained}
        />
      )
    );
  }, [chosen]);

  const { leftOut, folders } = comparison;
  return (
    <>
      <div class="card">
        <Runs runs={runs} chosen={chosen} />
        {chosen.length < 2 && (
          <p class="foot">Tick two runs or more, to see their curves together and what differed.</p>
        )}
        {leftOut > 0 && (
          <p class="foot">
            <span>
              This page has no room for {counted(leftOut, 'more run')}. Name any with{' '}
              <code>pipe report --compare RUN</code>.
            </span>
          </p>
        )}
      </div>
      {chosen.length > 1 && (
        <div class="panel">
          <Bar>
            <Menu
              label="baseline"
              options={chosen.map(({ label }) => label)}
              value={baseline.label}
              onChange={(label) => setBaseline(chosen.find((run) => run.label === label)?.key ?? '')}
            />
          </Bar>
          {chosen
            .filter((run) => run !== baseline)
            .map((run) => (
              <Differences key={run.key} before={baseline} after={run} folders={folders} />
            ))}
        </div>
      )}
      {overlay}
    </>
  );
}
