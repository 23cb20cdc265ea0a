// A run's training nodes, each with its copies, the nodes that evaluate them, and a colour for each setting.
import { groupBy, unique } from '../../common/collections.ts';
import type { Direction } from '../../common/schema.ts';
import { hasEnded } from '../../engine/node-type.ts';
import { withoutRepeats } from '../../expressions/axes.ts';
import { builtInDirection } from '../../nodes/shared/upstream.ts';
import { pointOf } from '../../runs/records/folders.ts';
import { endingOf } from '../../runs/snapshot.ts';
import { lastResult, type View, type ViewNode } from '../../runs/view.ts';
import { sinceImprovement } from '../../training/schedules/scores.ts';
import { colourAt } from '../colours.ts';

export interface Series {
  name: string;
  /** The copies of the training node. */
  copies: ViewNode[];
  /** Those, and the nodes that evaluate their epochs. */
  members: ViewNode[];
  colourOf(node: ViewNode): string;
}

/** How a copy fell short of its last epoch. */
export interface Stop {
  kind: 'stopped early' | 'stopped' | 'diverged' | 'failed';
  text: string;
  why?: string;
}

/** `earlyStopping`, as a run's record has it. */
interface StoppingRule {
  metric: string;
  mode?: Direction;
  patience: number;
  minDelta: number;
}

/** The epoch that a `checkpoint` chose, and the metric that it chose by. */
export interface Best {
  epoch: number;
  metric: string;
}

/** What the legend and the tables call a copy. Its seeds and folds share this, unless nothing else is swept. */
export function settingOf({ matrix }: ViewNode): string {
  return pointOf(withoutRepeats(matrix)) || pointOf(matrix);
}

export function allSeries({ nodes }: View): Series[] {
  const names = new Map(nodes.map(({ id, name }) => [id, name]));
  const inSeries = nodes.filter(({ series }) => series);
  return [...groupBy(inSeries, ({ series = '' }) => names.get(series) ?? series)].map(([name, members]) => {
    // Where only an evaluator is swept, its settings get the first colours.
    const settings = unique(members.map(settingOf)).sort((a, b) => Number(!a) - Number(!b));
    return {
      name,
      copies: members.filter(({ id, series }) => id === series),
      members,
      colourOf: (node) => colourAt(settings.indexOf(settingOf(node)), settings.length),
    };
  });
}

/** The metrics that an option such as `mean(valid[way=a]@2.loss)` reads, as `pipe metrics` names them. */
export function metricsNamedIn(text: unknown): string[] {
  return (
    String(text ?? '')
      .replaceAll(/\[[^\]]*\]|@\w+/g, '')
      .match(/[A-Za-z_][\w-]*(\.[\w-]+)+/g) ?? []
  );
}

/** By the id of the copy that was trained. */
export function bestEpochs({ nodes }: View): Map<string, Best[]> {
  const choices = nodes.flatMap((node) => {
    const [metric] = node.type === 'checkpoint' ? metricsNamedIn(node.options.metric) : [];
    const epoch = lastResult(node)?.metrics.epoch;
    return metric && epoch !== undefined ? node.upstream.map((id) => ({ id, epoch, metric })) : [];
  });
  const byCopy = [...groupBy(choices, ({ id }) => id)];
  return new Map(byCopy.map(([id, own]) => [id, own.map(({ epoch, metric }) => ({ epoch, metric }))]));
}

/** Whether a training node has had all its epochs, or all its updates. */
export function isAtLimit({ steps, options }: ViewNode): boolean {
  const { epochs = Infinity, maxUpdates = Infinity } = options as Record<string, number>;
  const { epoch = 0, metrics } = steps.at(-1) ?? {};
  return (
    epoch >= epochs || (metrics?.updates ?? 0) >= maxUpdates || Math.min(epochs, maxUpdates) === Infinity
  );
}

/** A run that goes on, or was killed, lists only the steps that it has reached. */
export function isPartial({ run }: View): boolean {
  return !!run && !run.fingerprint;
}

/** Whether `earlyStopping` ends a copy, by its scores so far. False if the metric's direction is a plugin's to say. */
function hasLostPatience({ nodes }: View, copy: ViewNode): boolean {
  const { metric, mode, patience, minDelta } = copy.options.earlyStopping as StoppingRule;
  const [name, ...path] = metricsNamedIn(metric)[0]?.split('.') ?? [];
  const direction = mode ?? builtInDirection(path.at(-1) ?? '');
  const judges = nodes.filter((node) => node.series === copy.id && node.name === name);
  if (!direction || judges.length !== 1) return false;
  const scores = judges[0].steps.flatMap(({ made, epoch, metrics }) =>
    made && epoch ? { epoch, updates: epoch, value: metrics[path.join('.')] } : [],
  );
  return sinceImprovement(scores, direction, minDelta) >= patience;
}

export function stopOf(view: View, copy: ViewNode): Stop | undefined {
  const { steps, options } = copy;
  const end = steps.find((step) => hasEnded(step) || step.status === 'failed');
  if (end)
    return { kind: end.status as Stop['kind'], text: endingOf(copy) ?? '', why: end.error ?? end.reason };
  const last = steps.at(-1);
  if (!options.earlyStopping || !last?.made || isAtLimit(copy)) return undefined;
  if (isPartial(view) && !hasLostPatience(view, copy)) return undefined;
  return { kind: 'stopped early', text: `stopped early, after epoch ${last.epoch}` };
}
