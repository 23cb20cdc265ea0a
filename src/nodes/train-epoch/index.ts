// trainEpoch unrolls into one step an epoch, for as long as the stage's limits and its scores allow.

import { range } from '../../common/collections.ts';
import { UserError, withinAsync } from '../../common/errors.ts';
import type { MetricLink } from '../../common/links.ts';
import type { Direction } from '../../common/schema.ts';
import {
  defineNode,
  type Input,
  isDone,
  type PipelineNode,
  type Plan,
  type Planner,
  type Step,
} from '../../engine/node-type.ts';
import { type EpochKey, epochKey } from '../../training/epoch-key.ts';
import { endOf, type Position } from '../../training/epoch-spans.ts';
import { optimizers } from '../../training/optimizers/index.ts';
import { type Score, sinceImprovement } from '../../training/schedules/scores.ts';
import { directionFor, metricOf, modelInputs, modelOutline } from '../shared/upstream.ts';
import { explainEpoch } from './explain.ts';
import { type TrainOptions, trainOptions } from './options.ts';
import { type EpochDetails, runEpoch } from './run.ts';
import { ratesOf, stageOf } from './stage.ts';

type Node = PipelineNode<TrainOptions>;

/** A metric that steers the stage, and its values so far. */
interface Watch {
  metric: MetricLink;
  direction: Direction;
  scores: Score[];
}

async function watchesOf(
  { options }: Node,
  plan: Plan,
): Promise<Partial<Record<'earlyStopping' | 'schedule', Watch>>> {
  const watch = async (option: 'earlyStopping' | 'schedule'): Promise<Watch | undefined> => {
    const { metric, mode } = (options[option] ?? {}) as { metric?: MetricLink; mode?: Direction };
    return (
      metric && {
        metric,
        direction: await withinAsync([option, 'metric'], directionFor(plan, metric, mode)),
        scores: [],
      }
    );
  };
  return { earlyStopping: await watch('earlyStopping'), schedule: await watch('schedule') };
}

function checkCarryOver({ options }: Node, plan: Plan): void {
  const source = plan.node(options.model.id);
  if (source.type.type !== trainEpoch.type) {
    throw new UserError(
      `Only a trainEpoch node has an optimizer state, and "${source.name}" is a ${source.type.type}.`,
      ['carryOver'],
    );
  }
  const theirs = (source.options as TrainOptions).optimizer;
  if (
    theirs.type !== options.optimizer.type ||
    optimizers.create(theirs).slots.join() !== optimizers.create(options.optimizer).slots.join()
  ) {
    throw new UserError(
      `The state of ${source.name}'s ${theirs.type} does not fit this optimizer. Use the same kind, or remove \`carryOver\`.`,
      ['optimizer'],
    );
  }
}

function stateInputs(previous: Step, withOptimizer: boolean, withEma: boolean): Record<string, Input> {
  const carried = withOptimizer
    ? ['optimizer', ...(withEma && previous.record?.outputs.ema ? ['ema'] : [])]
    : [];
  return {
    ...modelInputs(previous),
    ...Object.fromEntries(carried.map((output) => [output, { step: previous, output }])),
  };
}

async function unroll(node: Node, planner: Planner<EpochKey, EpochDetails>): Promise<void> {
  const { options } = node;
  const model = await planner.result(options.model);
  const data = await Promise.all(options.data.map((source) => planner.result(source.data)));
  const stage = await stageOf(node, planner, model);
  const watches = await watchesOf(node, planner);
  let [previous, needs] = [model, [model, ...data]];
  if (!stage || (options.carryOver && !isDone(model))) {
    for (const index of range(options.epochs ?? 1))
      await planner.step({ epoch: index + 1, needs, action: () => undefined });
    return;
  }

  const dataInputs = Object.fromEntries(
    data.map((step, index) => [`data${index}`, { step, output: stage.tasks[index].split }]),
  );
  const spans = stage.spans(options.carryOver ? (model.record?.facts as Position) : undefined);
  let hasBeenAboveMin = false;
  for (const [index, span] of spans.entries()) {
    const epoch = index + 1;
    const { rates, first, plan, digest, followsLength } = ratesOf(options, spans, epoch, watches.schedule);
    const { minLr = Number.NEGATIVE_INFINITY } = options;
    if (hasBeenAboveMin && first <= minLr) return;
    hasBeenAboveMin ||= first > minLr || rates.some((rate) => rate > minLr);

    const [from, spec] = [previous, stage.spec(epoch, span)];
    previous = await planner.step({
      epoch,
      needs,
      action: () => ({
        options: epochKey(spec, digest),
        details: { spec, rates, plan, logEvery: options.logEvery },
        inputs: { ...stateInputs(from, epoch > 1 || options.carryOver, !!options.ema), ...dataInputs },
        continues: epoch > 1 ? from : undefined,
        explain: (change) => explainEpoch(change, options, followsLength),
      }),
    });

    needs = [previous];
    for (const watch of Object.values(watches).filter(Boolean)) {
      const evaluation = await planner.epoch(watch.metric.id, epoch);
      if (evaluation) needs.push(evaluation);
      if (evaluation?.record)
        watch.scores.push({
          epoch,
          updates: endOf(span).updates,
          value: metricOf(evaluation, watch.metric.member),
        });
    }
    const [watch, rule] = [watches.earlyStopping, options.earlyStopping];
    if (watch && rule && sinceImprovement(watch.scores, watch.direction, rule.minDelta) >= rule.patience)
      return;
  }
}

export const trainEpoch = defineNode<TrainOptions, EpochKey, EpochDetails>({
  type: 'trainEpoch',
  version: 1,
  description:
    'Trains a model, one cached step an epoch. Reports `loss`, `lr`, `updates`, `gradNorm` (the mean, before clipping) and `trainable` (the share of the parameters).',
  offers: 'model',
  runsIn: 'compute',
  seeded: true,
  options: trainOptions,
  epochs: (options) => options.epochs,
  replicas: (options) => options.replicas,

  async outline(node, plan) {
    if (node.options.carryOver) checkCarryOver(node, plan);
    const stage = await stageOf(node, plan);
    if (!node.options.carryOver) stage?.spans();
    const metrics = {
      loss: 'min',
      lr: undefined,
      updates: undefined,
      gradNorm: undefined,
      trainable: undefined,
    } as const;
    return modelOutline(stage?.definition, metrics, [
      'optimizer',
      'curve',
      ...(node.options.ema ? ['ema'] : []),
    ]);
  },
  check: async (node, plan) => void (await watchesOf(node, plan)),
  plan: unroll,
  run: runEpoch,
});
