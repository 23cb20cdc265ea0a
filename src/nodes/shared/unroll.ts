// What the training nodes share: one step an epoch, for as long as their limits and their scores allow.
import * as z from 'zod';
import { withinAsync } from '../../common/errors.ts';
import { type MetricLink, metricLink } from '../../common/links.ts';
import { count, type Direction, direction, nonNegative } from '../../common/schema.ts';
import {
  hasEnded,
  type PipelineNode,
  type Plan,
  type Planner,
  type Step,
  type StepRequest,
} from '../../engine/node-type.ts';
import { type Score, sinceImprovement } from '../../training/schedules/scores.ts';
import { checkHalving, halvingAfter, halvingOption } from './halving.ts';
import { directionFor, metricOf } from './upstream.ts';

/** The options that end a series before its last epoch. */
export const stoppingOptions = {
  earlyStopping: z
    .strictObject({
      metric: metricLink('feedback').describe('The metric to watch, such as `valid.loss`.'),
      patience: count.describe('It stops after this many evaluations in a row without improvement.'),
      mode: direction.optional().describe("Which way is better. Default: the metric's own direction."),
      minDelta: nonNegative.default(0).describe('An improvement must be larger than this.'),
    })
    .optional()
    .describe('Stops training when a metric no longer improves.'),
  halving: halvingOption,
};

type Node = PipelineNode<z.output<z.ZodObject<typeof stoppingOptions>>>;

/** A metric that early stopping or a schedule follows, and its values so far. */
export interface Monitor {
  metric: MetricLink;
  direction: Direction;
  scores: Score[];
}

export async function monitorOf<Options>(
  node: PipelineNode<Options>,
  plan: Plan,
  option: keyof Options & string,
): Promise<Monitor | undefined> {
  const { metric, mode } = (node.options[option] ?? {}) as { metric?: MetricLink; mode?: Direction };
  if (!metric) return undefined;
  const direction = await withinAsync([option, 'metric'], directionFor(plan, metric, mode));
  return { metric, direction, scores: [] };
}

export async function checkStopping(node: Node, plan: Plan): Promise<void> {
  await monitorOf(node, plan, 'earlyStopping');
  await checkHalving(node, plan);
}

function shouldStop({ scores, direction }: Monitor, rule: Node['options']['earlyStopping']): boolean {
  return !!rule && sinceImprovement(scores, direction, rule.minDelta) >= rule.patience;
}

interface Epoch<Keyed, Details> extends Pick<StepRequest<Keyed, Details>, 'action'> {
  /** The updates that have been made by its end, if pipe counts them. */
  updates?: number;
}

interface Series<Keyed, Details> {
  /** What the first epoch waits for. */
  needs: Step[];
  /** Its last epoch unless it is stopped, if that depends on the data. */
  lastEpoch?: number;
  /** Gets each epoch's score before the next is asked for. */
  monitor?: Monitor;
  /** Nothing if the series has ended. `epoch` counts from 1. */
  next(epoch: number, previous?: Step): Epoch<Keyed, Details> | undefined;
}

export async function unrollEpochs<Keyed, Details>(
  node: Node,
  planner: Planner<Keyed, Details>,
  series: Series<Keyed, Details>,
): Promise<void> {
  // A node that waited for a file or a winner has not been checked.
  await checkHalving(node, planner);
  const stopping = await monitorOf(node, planner, 'earlyStopping');
  const monitors = [stopping, series.monitor].filter((monitor) => !!monitor);
  let { needs } = series;
  let previous: Step | undefined;
  for (let epoch = 1; ; epoch++) {
    const next = series.next(epoch, previous);
    if (!next) return;
    const { stop, blocker } = await halvingAfter(node, planner, epoch - 1);
    previous = await planner.step({
      epoch,
      lastEpoch: series.lastEpoch,
      needs: blocker ? [...needs, blocker] : needs,
      stop,
      action: next.action,
    });
    if (hasEnded(previous)) return;

    needs = [previous];
    for (const { metric, scores } of monitors) {
      const evaluation = await planner.epoch(metric.id, epoch);
      if (evaluation) needs.push(evaluation);
      if (evaluation?.record)
        scores.push({ epoch, updates: next.updates ?? epoch, value: metricOf(evaluation, metric.member) });
    }
    if (stopping && shouldStop(stopping, node.options.earlyStopping)) return;
  }
}
