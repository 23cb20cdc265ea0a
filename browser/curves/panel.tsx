// A chart for each metric of a set of tracks, under one legend and one set of controls.

import type { ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';
import { groupBy, unique } from '../../src/common/collections.ts';
import { counted } from '../../src/common/format.ts';
import type { Track } from '../../src/report/content/curves.ts';
import { setSettings, useSetting, useSwitch } from '../address.ts';
import { Chart } from '../charts/chart.tsx';
import { CROWD } from '../charts/drawing.tsx';
import { Chip, type Entry, Key, type Setting } from '../charts/legend.tsx';
import { Bar, Check, Choice, Tool } from '../controls.tsx';
import { type Picks, usePicks } from '../picks.ts';
import { isBroken } from '../stops.ts';
import type { Along } from './numbers.ts';
import { type Look, plotOf, rowsOf } from './plot.ts';
import { type Unfreeze, unfreezeEntry, unfreezesOf, unfreezesUnder } from './unfreezes.ts';

const MOST_SMOOTHING = 0.99;

interface PanelProps {
  /** Names its settings in the address. */
  id: string;
  title?: string;
  tracks: readonly Track[];
  metrics: readonly string[];
  /** The names of the training nodes among the tracks' nodes. */
  trained: readonly string[];
  /** The keys that a table's filters leave out. */
  filtered?: ReadonlySet<string>;
  /** The keys that are marked as winners, each with its word. */
  badges?: ReadonlyMap<string, string>;
  /** More figures, after the charts. */
  children?: ComponentChildren;
}

function settingsOf(tracks: readonly Track[], badges?: PanelProps['badges']): Setting[] {
  const named = groupBy(
    tracks.filter(({ setting }) => setting),
    ({ setting }) => setting,
  );
  return [...named].map(([name, own]) => ({
    name,
    label: own[0].legend ?? name,
    colour: own[0].colour,
    badge: own.flatMap(({ keys }) => keys.flatMap((key) => badges?.get(key) ?? []))[0],
  }));
}

function markEntries(tracks: readonly Track[], unfreezes: readonly Unfreeze[]): Entry[] {
  const stops = unique(tracks.flatMap(({ stop }) => stop?.kind ?? []));
  const [broken, halted] = [stops.filter(isBroken), stops.filter((kind) => !isBroken(kind))];
  return [
    ...unique(tracks.flatMap(({ bests }) => bests.map(({ metric }) => metric))).map(
      (metric): Entry => ({ shape: 'ring', label: `best epoch by ${metric}` }),
    ),
    ...(halted.length > 0
      ? [{ shape: 'square', colour: 'var(--muted)', label: halted.join(' or ') } as const]
      : []),
    ...(broken.length > 0
      ? [{ shape: 'cross', colour: 'var(--bad)', label: broken.join(' or ') } as const]
      : []),
    ...unfreezes.map(unfreezeEntry),
  ];
}

/** Of many settings it lists only the winners and those that are picked. The sweep's table has them all. */
function Legend({ settings, picks, shown }: { settings: Setting[]; picks: Picks; shown: number }) {
  if (settings.length < 2) return null;
  const isCrowded = settings.length > CROWD;
  const listed = settings.filter(({ name, badge }) => !isCrowded || badge || picks.isPicked([name]));
  return (
    <ul class="legend" aria-label="Curves">
      {listed.map((setting) => (
        <Chip key={setting.name} setting={setting} picks={picks} />
      ))}
      {(isCrowded || shown < settings.length) && (
        <li key="count">
          {shown} of {counted(settings.length, 'setting')} shown
        </li>
      )}
      {picks.isChanged && (
        <li key="reset">
          <Tool onClick={picks.reset}>show all</Tool>
        </li>
      )}
    </ul>
  );
}

export function Panel({ id, title, tracks, metrics, trained, filtered, badges, children }: PanelProps) {
  const ways: Along[] = tracks.every(({ updates }) => updates)
    ? ['epochs', 'updates', 'time']
    : ['epochs', 'time'];
  // One epoch makes no curve, but its updates do.
  const usual =
    tracks.some(({ fine }) => fine) && tracks.every(({ epochs }) => epochs.every((epoch) => epoch <= 1))
      ? 'updates'
      : 'epochs';
  const [chosen] = useSetting(`along.${id}`);
  const along = ways.find((way) => way === chosen) ?? usual;
  const [smoothingText, setSmoothing] = useSetting(`smooth.${id}`, '0');
  const smoothing = Math.max(0, Math.min(MOST_SMOOTHING, Number(smoothingText) || 0));
  const [isMean, toggleMean] = useSwitch(`mean.${id}`);
  const settings = useMemo(() => settingsOf(tracks, badges), [tracks, badges]);
  const picks = usePicks(useMemo(() => tracks.flatMap(({ keys }) => keys), [tracks]));

  const shown = useMemo(
    () => tracks.filter(({ keys }) => picks.isShown(keys) && !keys.some((key) => filtered?.has(key))),
    [tracks, picks, filtered],
  );
  const { charts, marks } = useMemo(() => {
    const hasPicks = shown.some(({ keys }) => picks.isPicked(keys));
    const emphasisOf: Look['emphasisOf'] = ({ keys }) => {
      if (hasPicks) return picks.isPicked(keys) ? 'strong' : 'faint';
      return keys.some((key) => badges?.has(key)) ? 'strong' : undefined;
    };
    const look = { along, smoothing, isMean, emphasisOf };
    const isTrained = ({ node }: Track): boolean => trained.includes(node);
    const unfreezes = unfreezesOf(shown, tracks.filter(isTrained));
    const marked = isMean ? [] : shown;
    const strongFirst = shown.toSorted(
      (a, b) => Number(emphasisOf(b) === 'strong') - Number(emphasisOf(a) === 'strong'),
    );
    const lines = settingsOf(strongFirst).map(
      ({ label, colour }): Entry => ({ shape: 'line', label, colour }),
    );
    const drawn = metrics.map((metric) => {
      const own = unfreezesUnder(metric, shown, unfreezes);
      return (
        <Chart
          key={metric}
          id={trained.includes(id) ? metric : `${id}.${metric}`}
          group={id}
          title={metric}
          note={smoothing > 0 ? 'smoothed' : undefined}
          plot={plotOf(shown, metric, look, own)}
          legend={[
            ...lines,
            ...markEntries(marked, own).filter(
              ({ shape, label }) => shape !== 'ring' || label.endsWith(` ${metric}`),
            ),
          ]}
          rows={() => rowsOf(shown, metric, look)}
        />
      );
    });
    return { charts: drawn, marks: markEntries(marked, unfreezes) };
  }, [shown, metrics, badges, along, smoothing, isMean]);

  // A zoom along one axis means nothing along another.
  const setAlong = (way: string): void =>
    setSettings({ [`along.${id}`]: way === usual ? undefined : way, [`x.${id}`]: undefined });
  return (
    <div class="panel">
      <Bar title={title}>
        <Choice label="Along the bottom" options={ways} value={along} onChange={setAlong} />
        <label class="control">
          smoothing
          <input
            type="range"
            min="0"
            max={MOST_SMOOTHING}
            step="0.01"
            value={smoothing}
            onInput={({ currentTarget }) => setSmoothing(currentTarget.value)}
          />
          <data>{smoothing.toFixed(2)}</data>
        </label>
        {tracks.some(({ repeatOf }) => repeatOf !== undefined) && tracks.length > 1 && (
          <Check label="mean of seeds" isOn={isMean} onToggle={toggleMean} />
        )}
        <span class="hint">Point at a curve for its values, and drag to zoom.</span>
      </Bar>
      <Legend settings={settings} picks={picks} shown={settingsOf(shown).length} />
      <Key entries={marks} />
      <div class="charts">
        {charts}
        {children}
      </div>
    </div>
  );
}
