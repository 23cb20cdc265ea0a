// A stage of training, worked out from its options before anything runs: each epoch's spec and rates.

import { filterEntries, mapValues, sum } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { canonical, type Digest, digestOf } from '../../common/identity.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { mapLinks } from '../../common/links.ts';
import { interleave } from '../../data/batching/stream.ts';
import type { DataFacts } from '../../data/columns.ts';
import type { PipelineNode, Plan, Step } from '../../engine/node-type.ts';
import type { Definition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import { quantizable, quantizers } from '../../models/quantization/quantizers.ts';
import { countForKey, trainableShare } from '../../models/weights.ts';
import { bytesOf } from '../../tensors/arrays.ts';
import { type EpochSpan, endOf, epochSpans, type Position, strideOf } from '../../training/epoch-spans.ts';
import type { EpochSpec, OtherModel, TrainingTask } from '../../training/epoch-spec.ts';
import { MAIN_MODEL } from '../../training/objectives/objective.ts';
import { columnsOf, type Networks } from '../../training/objectives/task.ts';
import type { ScheduleContext } from '../../training/schedules/index.ts';
import { listRates, type RatePlan, rateFunction } from '../../training/schedules/rates.ts';
import { isTrainedModel, withAverages } from '../../training/stage-models.ts';
import { dataFacts, definitionOf, warnOfShrunkPictures } from '../shared/upstream.ts';
import { otherDefinitions, rolesOf } from './objectives.ts';
import type { TrainOptions } from './options.ts';
import type { EpochDetails } from './run.ts';
import { type PlannedTask, planTasks, trainedDefinition } from './tasks.ts';
import { type Trainable, trainableBy } from './trainable.ts';

export interface Stage {
  /** The trained model's definition. */
  definition: Definition;
  networks: Networks;
  tasks: PlannedTask[];
  spans(start?: Position): EpochSpan[];
  spec(epoch: number, span: EpochSpan): EpochSpec;
}

/** Cuts each task's `curriculum` to the passes that this epoch reaches, so that lengthening it reruns no earlier epoch. */
function tasksAsOf(tasks: readonly PlannedTask[], span: EpochSpan): TrainingTask[] {
  const lastPass = tasks.map(() => 0);
  const isInCurriculum = ({ batching }: PlannedTask, index: number): boolean =>
    lastPass[index] < (batching.curriculum ?? 0);
  if (tasks.some(isInCurriculum)) {
    const weights = tasks.map(({ weight }) => weight);
    const order = interleave(weights, span.start.batches);
    for (let batch = 0; batch < span.batches && tasks.some(isInCurriculum); batch++) {
      const [source, taken] = order.next().value;
      lastPass[source] = Math.floor(taken / tasks[source].perPass) + 1;
    }
  }
  return tasks.map(({ split: _, perPass: __, batching, ...task }, index) => ({
    ...task,
    batching: { ...batching, curriculum: Math.min(batching.curriculum ?? 0, lastPass[index]) },
  }));
}

function specMaker(
  node: PipelineNode<TrainOptions>,
  networks: Networks,
  tasks: PlannedTask[],
  trainableIn: (epoch: number) => Trainable,
): Stage['spec'] {
  const { clipNorm, ema, quantNoise, preciseBatchNorm, rDrop, dropWorst, precision } = node.options;
  const { weights } = networks[MAIN_MODEL];
  const noisy =
    quantNoise &&
    within(['quantNoise'], () =>
      quantizable(weights, quantizers.create(quantNoise.method), quantNoise.weights),
    );

  const parameters = countForKey(weights);
  return (epoch, span) => {
    const training = trainableIn(epoch);
    return {
      ...training,
      seed: node.seed,
      tasks: tasksAsOf(tasks, span),
      span,
      epoch: tasks.some(({ objective }) => objective) ? epoch : undefined,
      parameters: trainableShare(weights, training.trainable) < 1 ? parameters : undefined,
      clipNorm: clipNorm || undefined,
      ema,
      precision: precision === 'float32' ? undefined : precision,
      rDrop,
      dropWorst: dropWorst && endOf(span).updates - 1 > dropWorst.afterUpdate ? dropWorst : undefined,
      quantNoise: quantNoise && { ...quantNoise, weights: (noisy ?? []).map(({ name }) => name) },
      preciseBatches: training.statistics.length > 0 ? preciseBatchNorm?.batches : undefined,
      replicas: node.options.replicas > 1 ? node.options.replicas : undefined,
      gradientCheckpointing: node.options.gradientCheckpointing || undefined,
    };
  };
}

type Roles = Record<string, OtherModel>;

function trainedAmong(networks: Networks, roles: Roles): Networks {
  return filterEntries(networks, (_, name) => isTrainedModel(name, roles));
}

function checkStatistics({ preciseBatchNorm }: TrainOptions, networks: Networks, roles: Roles): void {
  const weights = Object.values(trainedAmong(networks, roles)).flatMap((network) => network.weights);
  if (preciseBatchNorm && !weights.some(({ role }) => role === 'statistic'))
    throw new UserError('The model has no batchNorm. Remove this.', ['preciseBatchNorm']);
}

/** An autoencoder that is built on a table of prices would start out giving prices. */
function checkOutputScale(
  options: TrainOptions,
  { networks, tasks }: Pick<Stage, 'networks' | 'tasks'>,
  roles: Roles,
): void {
  const hasTeacher = Object.values(roles).some(({ role }) => role === 'frozen');
  if (hasTeacher || tasks.some((task) => !task.objective || columnsOf(networks, task).columns.targets))
    return;
  for (const [model, { definition }] of Object.entries(trainedAmong(networks, roles))) {
    if (!definition.outputScale) continue;
    const source = (options.models?.[model] ?? options).model;
    throw new UserError(
      `"${source.name}" scales its outputs to the targets of its data, and this objective uses no targets. Load the table with that column under \`ignore\`, and no \`target\`.`,
      model === MAIN_MODEL ? ['model'] : ['models', model],
    );
  }
}

/** Nothing while the data or the model is unknown. Throws a UserError for whatever does not fit. */
export async function stageOf(
  node: PipelineNode<TrainOptions>,
  plan: Plan,
  model?: Step,
  others?: Record<string, Step>,
): Promise<Stage | undefined> {
  const { options } = node;
  const roles = rolesOf(options);
  const datasets = await Promise.all(options.data.map(({ data }) => dataFacts(plan, data)));
  const definition = await definitionOf(plan, options.model, model);
  const definitions = await otherDefinitions(options, plan, others);
  if (!definition || !definitions || !datasets.every(Boolean)) return undefined;
  for (const { data } of options.data)
    for (const each of [definition, ...Object.values(definitions)]) warnOfShrunkPictures(plan, data, each);
  const networks = withAverages(mapValues({ [MAIN_MODEL]: definition, ...definitions }, networkOf), roles);
  const tasks = planTasks(options, datasets as DataFacts[], networks);
  checkStatistics(options, networks, roles);
  checkOutputScale(options, { networks, tasks }, roles);
  const perPass = sum(tasks.map((task) => task.perPass));
  if (options.shards > perPass)
    throw new UserError(
      `The data makes only ${counted(perPass, 'batch', 'batches')}, so some shards would be empty.`,
      ['shards'],
    );

  function spans(start?: Position): EpochSpan[] {
    const all: EpochSpan[] = [];
    const fault = (problem: string): UserError => new UserError(problem, ['maxUpdates']);
    for (const span of epochSpans(options, perPass, start)) {
      if (all.push(span) > LIMITS.steps)
        throw fault(`This makes more than ${limitText('steps')} epochs, which is the limit.`);
    }
    if (all.length > 0) return all;
    throw fault(`${start?.updates} updates are carried over, and they count. Raise maxUpdates.`);
  }

  const spec = specMaker(node, networks, tasks, trainableBy(node, plan, networks, roles));
  return { definition: trainedDefinition(definition, tasks), networks, tasks, spans, spec };
}

interface Rates extends Pick<EpochDetails, 'rates' | 'plan'> {
  /** The rate of the epoch's first update. */
  first: number;
  /** What stands for them in the key. */
  digest: Digest;
  /** The schedule looked at the length of the run. */
  followsLength: boolean;
}

/** `epoch` counts from 1. */
export function ratesOf(
  options: TrainOptions,
  spans: readonly EpochSpan[],
  epoch: number,
  watched: ScheduleContext['watched'],
): Rates {
  const span = spans[epoch - 1];
  const length = { totalUpdates: endOf(spans[spans.length - 1]).updates, totalEpochs: spans.length };
  const context = {
    schedule: mapLinks(options.schedule, () => undefined) as RatePlan['schedule'],
    lr: options.optimizer.lr,
    epoch,
    watched: watched && { scores: [...watched.scores], direction: watched.direction },
  };
  const plan = { ...context, ...length };
  let followsLength = false;
  const rateAt = rateFunction({ ...plan, schedule: options.schedule }, () => {
    followsLength = true;
  });
  const [first, rates] = [rateAt(span.start.updates), listRates(span, rateAt)];
  if (strideOf(span) === 1)
    return { rates, first, digest: digestOf(bytesOf(Float64Array.from(rates))), followsLength };
  // Only some rates were computed, and a composite or a plugin's schedule may read the length for the others.
  followsLength ||= options.schedule.type === 'composite' || typeof options.schedule.version === 'string';
  return { rates, first, plan, digest: digestOf(canonical(followsLength ? plan : context)), followsLength };
}
