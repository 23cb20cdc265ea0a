// The tables of metrics. Their numbers are those of `pipe metrics`, with each trial's state and cost beside them.
import { groupBy, sum, unique } from '../../common/collections.ts';
import type { Direction } from '../../common/schema.ts';
import { labelOf, REPEATS, settingsOf, withoutRepeats } from '../../expressions/axes.ts';
import { builtInDirection } from '../../nodes/shared/upstream.ts';
import { secondsText } from '../../runs/format.ts';
import { type Measurement, measurementsOf, nameOf } from '../../runs/metrics.ts';
import { pointOf } from '../../runs/records/folders.ts';
import { axesOf, byAxes, cellOf, type Grid, gridOf, noteOf, statusOf } from '../../runs/tables.ts';
import { lastResult, type View, type ViewNode } from '../../runs/view.ts';
import { type Tree, treeOf } from './prefixes.ts';
import { allSeries, isAtLimit, isPartial, metricsNamedIn, type Series, type Stop, stopOf } from './series.ts';
import { type Winner, winnerAt, winnersOf } from './winners.ts';

export interface Column {
  name: string;
  kind: 'axis' | 'status' | 'metric' | 'cost';
  better?: Direction;
}

/** `value` is there if it is a number. */
export interface Cell {
  text: string;
  value?: number;
  std?: number;
}

export type TrialState = Stop['kind'] | 'running' | 'unfinished' | 'done';

export interface Row {
  /** Its point of the sweep, by which it is linked to its curves. */
  key: string;
  /** Missing if it has no curves. */
  colour?: string;
  state: TrialState;
  /** The status that `pipe metrics` gives it. */
  note: string;
  winner?: Pick<Winner, 'by' | 'place'>;
  /** One for each column. */
  cells: Cell[];
}

export interface Table {
  /** The name of its first node. */
  id: string;
  columns: Column[];
  rows: Row[];
  /** The metric that the pipeline judges its trials by. */
  score: string;
  /** Its rows are single seeds and folds, of which the best is only the luckiest. */
  isEachSeed: boolean;
  note?: string;
}

export interface Sweeps {
  /** The metrics of the nodes that are not swept, or only over seeds and folds. */
  plain?: Grid;
  tables: Table[];
  /** The same with a row for each seed and fold. Empty if there are none. */
  eachSeed: Table[];
  trees: Tree[];
}

/** A trial has the first of these that any of its copies has. */
const BY_URGENCY: TrialState[] = [
  'failed',
  'running',
  'diverged',
  'stopped',
  'unfinished',
  'stopped early',
  'done',
];

function stateOf(view: View, node: ViewNode): TrialState {
  const stop = stopOf(view, node);
  if (stop) return stop.kind;
  if (node.steps.some(({ status }) => status === 'running')) return 'running';
  const isCutShort = isPartial(view) && node.id === node.series && !isAtLimit(node);
  return node.steps.at(-1)?.made && !isCutShort ? 'done' : 'unfinished';
}

/** A trial is as good as the epoch that its checkpoint kept, and after early stopping that is never the last. */
function checkpointRules({ name, options }: ViewNode): unknown[] {
  const kept = String(options.metric).replace(/^[\w-]+(?=\.)/, name);
  return [{ ...options, metric: kept }, options];
}

/** The metrics that the pipeline chooses by, the most decisive first, with their directions where it gives them. */
function criteriaOf({ nodes }: View): { name: string; mode?: Direction }[] {
  const rules = [
    ...nodes.filter(({ type }) => type === 'select').map(({ options }) => options),
    ...nodes.map(({ options }) => options.halving),
    ...nodes.filter(({ type }) => type === 'checkpoint').flatMap(checkpointRules),
    ...nodes.map(({ options }) => options.earlyStopping),
  ] as ({ metric?: string; mode?: Direction } | undefined)[];
  return rules.flatMap((rule) => {
    const names = metricsNamedIn(rule?.metric);
    // The direction of a formula, such as `-valid.loss`, is not that of the metric in it.
    const isPlain = names.length === 1 && /^[\w(]*\w[^\s*/+]*$/.test(String(rule?.metric));
    return names.map((name) => ({ name, mode: isPlain ? rule?.mode : undefined }));
  });
}

function costOf(copies: readonly ViewNode[]): Cell[] {
  const epochs = copies.flatMap((copy) => (copy.id === copy.series ? (lastResult(copy)?.epoch ?? 0) : []));
  const [fewest, most] = [Math.min(...epochs), Math.max(...epochs)];
  const seconds = sum(copies.flatMap(({ steps }) => steps.map(({ made }) => made?.seconds ?? 0)));
  const time = { text: secondsText(seconds), value: seconds };
  if (epochs.length === 0) return [{ text: '' }, time];
  return [{ text: fewest === most ? String(most) : `${fewest}–${most}`, value: most }, time];
}

interface Context {
  view: View;
  series: Series[];
  winners: Winner[];
  criteria: ReturnType<typeof criteriaOf>;
}

/** The score comes first, and what the training nodes themselves report comes last. */
function metricColumns({ series, criteria }: Context, measurements: readonly Measurement[]): Column[] {
  const isTraining = ({ node }: Measurement): boolean => series.some(({ name }) => name === node);
  const ordered = measurements.toSorted((a, b) => Number(isTraining(a)) - Number(isTraining(b)));
  const columns = unique(ordered.map(nameOf)).map((name): Column => {
    const given = criteria.find((each) => each.name === name && each.mode)?.mode;
    return { name, kind: 'metric', better: given ?? builtInDirection(name.split('.').at(-1) ?? '') };
  });
  const chosen = criteria.map(({ name }) => columns.find((column) => column.name === name)).find(Boolean);
  return unique([chosen ?? columns.find(({ better }) => better) ?? columns[0], ...columns]);
}

function tableOf(context: Context, measurements: readonly Measurement[], hasSeeds: boolean): Table {
  const { view, series, winners } = context;
  const [axes, metrics] = [axesOf(measurements), metricColumns(context, measurements)];
  const names = new Set(measurements.map(({ node }) => node));
  const nodes = view.nodes.filter(({ name }) => names.has(name));
  const copiesAt = groupBy(nodes, ({ matrix }) => pointOf(hasSeeds ? matrix : withoutRepeats(matrix)));
  const hasEpochs = nodes.some(({ id, series: own }) => id === own);

  const rows = [...groupBy(measurements, ({ matrix }) => pointOf(matrix))].map(([key, own]): Row => {
    const [copies, settings] = [copiesAt.get(key) ?? [], settingsOf(own[0])];
    const states = copies.map((copy) => stateOf(view, copy));
    const state = BY_URGENCY.find((each) => states.includes(each)) ?? 'done';
    const axisCells = axes.map((axis) => {
      const value = settings[axis];
      return { text: labelOf(value), value: typeof value === 'number' ? value : undefined };
    });
    const byName = new Map(own.map((each) => [nameOf(each), each]));
    const metricCells = metrics.map(({ name }) => {
      const found = byName.get(name);
      return found?.count ? { text: cellOf(found), value: found.value, std: found.std } : { text: '' };
    });
    const charted = copies.find((copy) => copy.series);
    const winner = winnerAt(winners, copies);
    return {
      key,
      colour: charted && series.find(({ members }) => members.includes(charted))?.colourOf(charted),
      state,
      note: statusOf(own),
      winner: winner && { by: winner.by, place: winner.place },
      cells: [...axisCells, { text: state }, ...metricCells, ...costOf(copies).slice(hasEpochs ? 0 : 1)],
    };
  });
  const columns: Column[] = [
    ...axes.map((name) => ({ name, kind: 'axis' as const })),
    { name: 'status', kind: 'status' },
    ...metrics,
    ...(hasEpochs ? ['epochs', 'time'] : ['time']).map((name) => ({ name, kind: 'cost' as const })),
  ];
  const isEachSeed = axes.some((axis) => REPEATS.includes(axis));
  return {
    id: measurements[0].node,
    columns,
    rows,
    score: metrics[0].name,
    isEachSeed,
    note: noteOf(measurements),
  };
}

export function sweepsOf(view: View): Sweeps {
  const context = { view, series: allSeries(view), winners: winnersOf(view), criteria: criteriaOf(view) };
  const isSwept = ({ matrix }: Measurement): boolean => Object.keys(matrix).length > 0;
  const tablesOf = (measurements: readonly Measurement[], hasSeeds: boolean): Table[] =>
    byAxes(measurements.filter(isSwept))
      .map((own) => tableOf(context, own, hasSeeds))
      .sort((a, b) => b.rows.length - a.rows.length || b.columns.length - a.columns.length);
  const means = measurementsOf([view]);
  const plain = means.filter((each) => !isSwept(each));
  const hasRepeats = view.nodes.some(({ matrix }) => REPEATS.some((axis) => axis in matrix));
  return {
    plain: plain.length > 0 ? gridOf(plain) : undefined,
    tables: tablesOf(means, false),
    eachSeed: hasRepeats ? tablesOf(measurementsOf([view], { seeds: true }), true) : [],
    trees: context.series.flatMap((series) => treeOf(view, series) ?? []),
  };
}
