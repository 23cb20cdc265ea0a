// The numbers behind the curves: each copy's metrics by epoch, and where there is room, its loss within the epochs.
import { chunks, mean, unique } from '../../common/collections.ts';
import { settingsOf, withoutRepeats } from '../../expressions/axes.ts';
import { curveOf } from '../../runs/outputs.ts';
import { pointOf } from '../../runs/records/folders.ts';
import type { View, ViewNode, ViewStep } from '../../runs/view.ts';
import { type Layers, layersOf } from './layers.ts';
import { allSeries, type Best, bestEpochs, type Series, type Stop, settingOf, stopOf } from './series.ts';

/** The points within epochs that the copies of one training node share, and the most that one copy gets. */
const [FINE_POINTS, MOST_FINE_POINTS] = [12_000, 1500];

/** Lists of one length. Time and updates count from the start of the stage. */
export interface Points {
  epochs: number[];
  /** A user's own trainer need not count them. */
  updates?: number[];
  seconds: number[];
  /** By `NODE.METRIC`. NaN stands for a value that was not reported. */
  metrics: Record<string, number[]>;
}

/** All that one copy of a node reported. */
export interface Track extends Points {
  node: string;
  /** Its place in the sweep, with the values that were drawn for it. */
  label: string;
  /** The key of the legend's entry for it, and that entry's text if it is not the key. */
  setting: string;
  legend?: string;
  /** The same for the seeds and folds of one setting, if there are any. */
  repeatOf?: string;
  /** The entries of legends and the rows of tables that stand for it. */
  keys: string[];
  colour: string;
  /** Means over stretches of updates. An `epoch` of 2.5 is halfway through the third. */
  fine?: Points;
  bests: Best[];
  stop?: Stop;
  /** `epoch` is the first in which the layers train. */
  unfreezes: { epoch: number; layers: string[] }[];
}

export interface Curves {
  name: string;
  tracks: Track[];
  /** The metrics to chart, in order. */
  charts: string[];
  layers: Layers[];
}

type Clock = Map<number, { updates?: number; seconds: number }>;

const rounded = (value: number, digits = 6): number => Number(value.toPrecision(digits));
const withResults = ({ steps }: ViewNode): ViewStep[] => steps.filter(({ made }) => made);

/** Where training stood at the end of each epoch. A cached epoch counts with the time that it once took. */
function clockOf(copy: ViewNode): Clock {
  // With `carryOver`, the count of updates goes on from another stage's.
  const clock: Clock = new Map([[0, { updates: copy.options.carryOver ? Number.NaN : 0, seconds: 0 }]]);
  let seconds = 0;
  for (const { epoch = 0, metrics, made } of withResults(copy)) {
    seconds += made?.seconds ?? 0;
    if (epoch > 0) clock.set(epoch, { updates: metrics.updates, seconds: rounded(seconds) });
  }
  return clock;
}

function pointsOf(node: ViewNode, clock: Clock): Points {
  const steps = withResults(node);
  const epochs = steps.map(({ epoch = 0 }) => epoch);
  const updates = epochs.map((epoch) => clock.get(epoch)?.updates);
  const names = unique(steps.flatMap(({ metrics }) => Object.keys(metrics)));
  const charted = names.filter((name) => name !== 'updates' || node.id !== node.series);
  const valuesOf = (name: string): number[] => steps.map(({ metrics }) => metrics[name] ?? Number.NaN);
  return {
    epochs,
    updates: updates.every((each) => each !== undefined) ? updates : undefined,
    seconds: epochs.map((epoch) => clock.get(epoch)?.seconds ?? Number.NaN),
    metrics: Object.fromEntries(charted.map((name) => [`${node.name}.${name}`, valuesOf(name)])),
  };
}

/** Nothing if there is no room for two points an epoch, or if `pipe gc` has removed the curves. */
function fineOf({ store }: View, copy: ViewNode, clock: Clock, room: number): Points | undefined {
  const steps = withResults(copy);
  const most = Math.floor(room / steps.length);
  const curves = most < 2 ? [] : steps.map((step) => curveOf(store, step));
  if (curves.every(({ length }) => length < 2)) return undefined;
  const points = steps.flatMap(({ epoch = 1, metrics, made }, at) => {
    const { updates: update, loss, lr, gradNorm } = metrics;
    const curve = curves[at].length > 0 ? curves[at] : [{ epoch, update, loss, lr, gradNorm }];
    return chunks(curve, Math.ceil(curve.length / most)).map((stretch) => {
      const last = stretch[stretch.length - 1];
      return {
        ...last,
        seconds: (clock.get(epoch)?.seconds ?? 0) - (epoch - last.epoch) * (made?.seconds ?? 0),
        loss: mean(stretch.map((each) => each.loss)),
        gradNorm: mean(stretch.map((each) => each.gradNorm)),
      };
    });
  });
  const column = (name: keyof (typeof points)[number]): number[] => points.map((each) => rounded(each[name]));
  const names = ['loss', 'lr', 'gradNorm'] as const;
  return {
    epochs: points.map(({ epoch }) => rounded(epoch, 9)),
    updates: points.map(({ update }) => update),
    seconds: column('seconds'),
    metrics: Object.fromEntries(names.map((name) => [`${copy.name}.${name}`, column(name)])),
  };
}

function unfreezesOf({ steps }: ViewNode): Track['unfreezes'] {
  return steps.flatMap(({ epoch = 0, unfrozen }) =>
    unfrozen ? { epoch, layers: unique(unfrozen.map((name) => name.split('.')[0])) } : [],
  );
}

/** The loss comes first, then what evaluates it. The share that trains is left to the chart of layers. */
function chartsOf(name: string, tracks: readonly Track[]): string[] {
  const [first, last] = [[`${name}.loss`], [`${name}.lr`, `${name}.gradNorm`]];
  const rankOf = (metric: string): number => (first.includes(metric) ? -1 : last.indexOf(metric) + 1);
  const evaluatorsFirst = tracks.toSorted((a, b) => Number(a.node === name) - Number(b.node === name));
  return unique(evaluatorsFirst.flatMap(({ metrics }) => Object.keys(metrics)))
    .filter((metric) => metric !== `${name}.trainable`)
    .sort((a, b) => rankOf(a) - rankOf(b));
}

function tracksOf(
  view: View,
  { copies, members, colourOf }: Series,
  bests: Map<string, Best[]>,
  room: number,
): Track[] {
  const trained = new Map(copies.map((copy) => [copy.id, { copy, clock: clockOf(copy) }]));
  return members.flatMap((node): Track | [] => {
    const { copy, clock } = trained.get(node.series ?? '') ?? {};
    if (!copy || !clock) return [];
    const settings = settingsOf(node);
    const hasRepeats = pointOf(withoutRepeats(node.matrix)) !== pointOf(node.matrix);
    return {
      node: node.name,
      label: pointOf(settings),
      setting: settingOf(node),
      legend: node.drawn && pointOf(withoutRepeats(settings)),
      repeatOf: hasRepeats ? pointOf(withoutRepeats(settings)) : undefined,
      keys: unique([node, copy].flatMap((each) => [settingOf(each), pointOf(each.matrix)])).filter(Boolean),
      colour: colourOf(node),
      ...pointsOf(node, clock),
      fine: node === copy ? fineOf(view, copy, clock, room) : undefined,
      bests: bests.get(copy.id) ?? [],
      stop: stopOf(view, copy),
      unfreezes: unfreezesOf(copy),
    };
  });
}

/** Without `isDetailed` it has only what the epochs reported, and reads nothing from the store. */
export function curvesOf(view: View, isDetailed = true): Curves[] {
  const bests = bestEpochs(view);
  return allSeries(view).flatMap((series) => {
    const { name, copies } = series;
    const room = isDetailed ? Math.min(MOST_FINE_POINTS, FINE_POINTS / copies.length) : 0;
    const tracks = tracksOf(view, series, bests, room);
    const charts = chartsOf(name, tracks);
    return charts.length > 0
      ? { name, tracks, charts, layers: isDetailed ? layersOf(view, copies) : [] }
      : [];
  });
}
