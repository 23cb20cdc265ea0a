// Each trained series as charts, with its unfreezes, its best epoch and its early stop.
import { chunks, filterEntries, groupBy, mean, unique } from '../../common/collections.ts';
import { listed } from '../../common/format.ts';
import { hasEnded } from '../../engine/node-type.ts';
import { settingsOf } from '../../expressions/axes.ts';
import { curveOf } from '../../runs/outputs.ts';
import { pointOf } from '../../runs/records/folders.ts';
import { lastResult, type View, type ViewNode } from '../../runs/view.ts';
import type { Chart, Line, Point } from './chart.ts';

/** Observable's ten, which read on light and on dark. */
const PALETTE = [
  '#4269d0',
  '#efb118',
  '#ff725c',
  '#6cc5b0',
  '#3ca951',
  '#ff8ab7',
  '#a463f2',
  '#97bbf5',
  '#9c6b4e',
  '#9498a0',
];
/** A chart's lines share this many points, within these bounds for each. */
const [POINTS_A_CHART, FEWEST_POINTS, MOST_POINTS] = [3000, 30, 200];
/** What an epoch's curve records within the epoch, with the charts' titles. */
const CURVE_TITLES = { loss: 'training loss', lr: 'learning rate', gradNorm: 'gradient norm' } as const;

export interface Series {
  name: string;
  copies: ViewNode[];
  /** Empty where there are too many settings to tell apart. */
  legend: [setting: string, colour: string][];
  charts: Chart[];
  colourOf(node: ViewNode): string;
}

function stoppedEarly({ run }: View, { steps, options }: ViewNode): boolean {
  const last = steps.at(-1);
  if (last && hasEnded(last)) return true;
  if (!options.earlyStopping || !last?.made || (run && !run.fingerprint)) return false;
  const { epochs = Infinity, maxUpdates = Infinity } = options as Record<string, number>;
  return (last.epoch ?? 0) < epochs && (last.metrics.updates ?? 0) < maxUpdates;
}

/** By the id of the series: the epoch that a `checkpoint` chose by a metric. */
export function bestEpochs({ nodes }: View): Map<string, number> {
  const choosers = nodes.filter(({ type, options }) => type === 'checkpoint' && options.metric);
  return new Map(
    choosers.toReversed().flatMap((node) => {
      const epoch = lastResult(node)?.metrics.epoch;
      return epoch === undefined ? [] : node.upstream.map((id) => [id, epoch] as const);
    }),
  );
}

function settingOf({ matrix }: ViewNode): string {
  return pointOf(filterEntries(matrix, (_, axis) => axis !== 'seed')) || pointOf(matrix);
}

function thinned(points: readonly Point[], most: number): Point[] {
  const finite = points.filter(([, value]) => Number.isFinite(value));
  return chunks(finite, Math.ceil(finite.length / most) || 1).map((stretch) => [
    Number(stretch[stretch.length - 1][0].toFixed(3)),
    Number(mean(stretch.map(([, value]) => value)).toPrecision(6)),
  ]);
}

function unfreezesOf(copies: readonly ViewNode[]): Chart['unfreezes'] {
  const steps = copies.flatMap((copy) => copy.steps.filter(({ unfrozen }) => unfrozen));
  return [...groupBy(steps, ({ epoch }) => epoch)].map(([epoch, own]) => ({
    // An epoch's number marks its end.
    epoch: Number(epoch) - 1,
    text: listed(unique(own.flatMap(({ unfrozen = [] }) => unfrozen.map((name) => name.split('.')[0]))), 2),
  }));
}

function trainingCurve({ store }: View, { steps }: ViewNode): Record<string, number>[] {
  return steps.flatMap((step): Record<string, number>[] => {
    if (!step.made) return [];
    const curve = curveOf(store, step);
    // Where `pipe gc` removed the curve, the epoch's own metrics stand in for it.
    return curve.length > 0 ? curve : [{ ...step.metrics, epoch: step.epoch ?? 0 }];
  });
}

function seriesOf(view: View, name: string, members: readonly ViewNode[], best: Map<string, number>): Series {
  const copies = members.filter(({ id, series }) => id === series);
  const stops = new Map(
    copies.filter((copy) => stoppedEarly(view, copy)).map((copy) => [copy.id, lastResult(copy)?.epoch]),
  );
  const settings = unique(members.map(settingOf));
  const colourOf = (node: ViewNode): string => {
    const index = settings.indexOf(settingOf(node));
    return settings.length <= PALETTE.length
      ? PALETTE[index]
      : `hsl(${Math.round(250 - (240 * index) / settings.length)} 65% 55%)`;
  };
  const unfreezes = unfreezesOf(copies);

  function chartOf(title: string, nodes: readonly ViewNode[], pointsOf: (node: ViewNode) => Point[]): Chart {
    const most = Math.min(MOST_POINTS, Math.max(FEWEST_POINTS, POINTS_A_CHART / nodes.length));
    const lines = nodes.map((node): Line => {
      const all = pointsOf(node);
      const points = thinned(all, all.every(([epoch]) => Number.isInteger(epoch)) ? POINTS_A_CHART : most);
      const at = (epoch?: number): Point | undefined => {
        const near = epoch === undefined ? undefined : points.find(([each]) => each >= epoch);
        return near && [epoch as number, near[1]];
      };
      const [bestAt, stopAt] = [best, stops].map((epochs) => at(epochs.get(node.series ?? '')));
      return { label: pointOf(settingsOf(node)), colour: colourOf(node), points, best: bestAt, stop: stopAt };
    });
    const isFine = lines.some(({ points }) => points.some(([epoch]) => !Number.isInteger(epoch)));
    return { title, isFine, lines: lines.filter(({ points }) => points.length > 0), unfreezes };
  }

  const curves = new Map(copies.map((copy) => [copy, trainingCurve(view, copy)]));
  const [loss, ...others] = Object.entries(CURVE_TITLES).map(([metric, title]) =>
    chartOf(title, copies, (copy) => (curves.get(copy) ?? []).map((point) => [point.epoch, point[metric]])),
  );
  // A user's own trainer reports metrics of its own choice.
  const evaluators = members.filter(({ id, series, offers }) => id !== series || offers === 'state');
  const metricsOf = ({ id, series, steps }: ViewNode): string[] =>
    steps
      .flatMap(({ metrics }) => Object.keys(metrics))
      .filter((metric) => id !== series || !Object.hasOwn(CURVE_TITLES, metric));
  const evaluations = [...groupBy(evaluators, (node) => node.name)].flatMap(([evaluator, nodes]) =>
    unique(nodes.flatMap(metricsOf)).map((metric) =>
      chartOf(`${evaluator}.${metric}`, nodes, ({ steps }) =>
        steps.map(({ epoch = 0, metrics }) => [epoch, metrics[metric]]),
      ),
    ),
  );
  const legend = settings.length > 1 && settings.length <= PALETTE.length ? settings : [];
  const charts = [loss, ...evaluations, ...others].filter(({ lines }) => lines.length > 0);
  return {
    name,
    copies,
    colourOf,
    charts,
    legend: legend.map((setting, index) => [setting, PALETTE[index]]),
  };
}

export function allSeries(view: View): Series[] {
  const names = new Map(view.nodes.map(({ id, name }) => [id, name]));
  const inSeries = view.nodes.filter(({ series }) => series);
  const members = groupBy(inSeries, ({ series = '' }) => names.get(series) ?? series);
  const best = bestEpochs(view);
  return [...members]
    .map(([name, nodes]) => seriesOf(view, name, nodes, best))
    .filter(({ charts }) => charts.length > 0);
}
