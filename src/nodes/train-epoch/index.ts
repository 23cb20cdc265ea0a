// trainEpoch unrolls into one step an epoch, for as long as the stage's limits and its scores allow.

import { filterEntries, range } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { sameValue } from '../../common/identity.ts';
import type { Choice } from '../../common/registry.ts';
import type { DataFacts, SplitFacts } from '../../data/columns.ts';
import {
  hasEnded,
  type Input,
  isDone,
  type PipelineNode,
  type Plan,
  type Planner,
  type Step,
} from '../../engine/node-type.ts';
import { parameterCount } from '../../models/weights.ts';
import { type EpochKey, epochKey } from '../../training/epoch-key.ts';
import { endOf, type Position } from '../../training/epoch-spans.ts';
import { checkCheckpointing } from '../../training/gradient-checkpointing.ts';
import { optimizers } from '../../training/optimizers/index.ts';
import { trainingMemory } from '../../training/requirements.ts';
import { weightsOf } from '../../training/stage-models.ts';
import { defineNode } from '../define.ts';
import { checkStopping, monitorOf, unrollEpochs } from '../shared/unroll.ts';
import { MODEL_OUTPUTS, modelInputs } from '../shared/upstream.ts';
import { explainEpoch } from './explain.ts';
import { forecastEpochs } from './forecast.ts';
import { definitionName, isPassedOn, metricsOf, otherSteps, rolesOf, weightsName } from './objectives.ts';
import { type TrainOptions, trainOptions } from './options.ts';
import { type EpochDetails, runEpoch } from './run.ts';
import { ratesOf, type Stage, stageOf } from './stage.ts';

type Node = PipelineNode<TrainOptions>;
type OtherOptions = NonNullable<TrainOptions['models']>[string];

function checkCarryOver({ options }: Node, plan: Plan): void {
  const source = plan.node(options.model.id);
  if (source.type.type !== trainEpoch.type) {
    throw new UserError(
      `Only a trainEpoch node has an optimizer state, and "${source.name}" is a ${source.type.type}.`,
      ['carryOver'],
    );
  }
  const before = source.options as TrainOptions;
  const slotsOf = (choice: Choice): string => optimizers.create(choice).slots.join();
  function checkOptimizer(theirs: Choice, ours: Choice): void {
    if (theirs.type === ours.type && slotsOf(theirs) === slotsOf(ours)) return;
    throw new UserError(
      `The state of ${source.name}'s ${theirs.type} does not fit this optimizer. Use the same kind, or remove \`carryOver\`.`,
      ['optimizer'],
    );
  }
  checkOptimizer(before.optimizer, options.optimizer);
  const [theirRoles, roles] = [rolesOf(before), rolesOf(options)];
  const startOf = (other?: OtherOptions): unknown =>
    other && [other.model.id, other.model.epoch, !!other.useEma];
  for (const name of Object.keys(roles)) {
    if (!isPassedOn(roles[name]) || !isPassedOn(theirRoles[name])) continue;
    const [theirs, ours] = [before.models?.[name], options.models?.[name]];
    const isSame = sameValue(startOf(theirs), startOf(ours)) && theirRoles[name].of === roles[name].of;
    if (!isSame)
      throw new UserError(
        `This goes on with the ${name} of ${source.name}, so name the same model as that does.`,
        ['carryOver'],
      );
    if (ours)
      within(['models', name], () =>
        checkOptimizer(theirs?.optimizer ?? before.optimizer, ours.optimizer ?? options.optimizer),
      );
  }
}

/** Each model's weights come from the epoch that is continued, if that has them, and otherwise from its own node. */
function otherInputs(
  options: TrainOptions,
  steps: Record<string, Step>,
  continued?: Step,
): Record<string, Input> {
  const inputs: Record<string, Input> = {};
  for (const [name, role] of Object.entries(rolesOf(options))) {
    const [step, output] = [steps[name], weightsName(name)];
    if (step) {
      const { weights, definition } = modelInputs(step, options.models?.[name].useEma ? 'ema' : 'weights');
      Object.assign(inputs, { [output]: weights, [definitionName(name)]: definition });
    }
    if (continued?.record?.outputs[output] && isPassedOn(role)) inputs[output] = { step: continued, output };
  }
  return inputs;
}

function stateInputs(step: Step, withOptimizer: boolean, withEma: boolean): Record<string, Input> {
  const inputs: Record<string, Input> = modelInputs(step);
  if (withOptimizer) inputs.optimizer = { step, output: 'optimizer' };
  if (withOptimizer && withEma && step.record?.outputs.ema) inputs.ema = { step, output: 'ema' };
  return inputs;
}

function splitsOf({ tasks }: Stage, data: readonly Step[]): SplitFacts[] {
  const facts = data.map(({ record }) => record?.facts as DataFacts);
  return tasks.map(({ split }, index) => facts[index].splits[split]);
}

async function unroll(node: Node, planner: Planner<EpochKey, EpochDetails>): Promise<void> {
  const { options } = node;
  const model = await planner.result(options.model);
  const data = await Promise.all(options.data.map((source) => planner.result(source.data)));
  const others = await otherSteps(options, planner);
  const stage = await stageOf(node, planner, model, others);
  const plateau = await monitorOf(node, planner, 'schedule');
  const needs = [model, ...data, ...Object.values(others)];
  if (!stage || (options.carryOver && !isDone(model))) {
    for (const index of range(options.epochs ?? 1))
      if (hasEnded(await planner.step({ epoch: index + 1, needs, action: () => undefined }))) return;
    return;
  }

  const dataInputs = Object.fromEntries(
    data.map((step, index) => [`data${index}`, { step, output: stage.tasks[index].split }]),
  );
  const spans = stage.spans(options.carryOver ? (model.record?.facts as Position) : undefined);
  let hasBeenAboveMin = false;
  return unrollEpochs(node, planner, {
    needs,
    lastEpoch: spans.length,
    monitor: plateau,
    next(epoch, previous) {
      const span = spans[epoch - 1];
      if (!span) return undefined;
      const { rates, first, plan, digest, followsLength } = ratesOf(options, spans, epoch, plateau);
      const { minLr = Number.NEGATIVE_INFINITY } = options;
      if (hasBeenAboveMin && first <= minLr) return undefined;
      hasBeenAboveMin ||= first > minLr || rates.some((rate) => rate > minLr);

      const [from, spec] = [previous ?? model, stage.spec(epoch, span)];
      checkCheckpointing(spec);
      const continues = epoch > 1 || options.carryOver;
      return {
        updates: endOf(span).updates,
        action: () => ({
          options: epochKey(spec, digest),
          details: { spec, rates, plan, logEvery: options.logEvery },
          inputs: {
            ...stateInputs(from, continues, !!options.ema),
            ...otherInputs(options, others, continues ? from : undefined),
            ...dataInputs,
          },
          continues: previous,
          memory: () => trainingMemory(stage.networks, spec, splitsOf(stage, data)),
          workload: () => ({
            parameters: parameterCount(weightsOf(stage.networks)),
            precision: spec.precision,
            gradientCheckpointing: spec.gradientCheckpointing,
          }),
          explain: (change) => explainEpoch(change, options, followsLength),
        }),
      };
    },
  });
}

export const trainEpoch = defineNode<TrainOptions, EpochKey, EpochDetails>({
  type: 'trainEpoch',
  description:
    'Trains a model, one cached step an epoch. Reports `loss`, `lr`, `updates`, `gradNorm` (the mean, before clipping) and `trainable` (the share of the parameters).',
  offers: 'model',
  seeded: true,
  options: trainOptions,
  epochs: (options) => options.epochs,
  replicas: (options) => options.replicas,

  async outline(node, plan) {
    if (node.options.carryOver) checkCarryOver(node, plan);
    const stage = await stageOf(node, plan);
    if (!node.options.carryOver) stage?.spans();
    const others = Object.keys(filterEntries(rolesOf(node.options), isPassedOn)).flatMap((name) => [
      weightsName(name),
      definitionName(name),
    ]);
    const outputs = [...MODEL_OUTPUTS, ...others, 'optimizer', 'curve', ...(node.options.ema ? ['ema'] : [])];
    return { facts: stage?.definition, metrics: metricsOf(node.options), outputs };
  },
  async check(node, plan) {
    await checkStopping(node, plan);
    await monitorOf(node, plan, 'schedule');
  },
  forecast: forecastEpochs,
  plan: unroll,
  run: runEpoch,
});
