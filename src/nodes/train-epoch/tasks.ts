// Checks each of a stage's data sets against its model, and works out how its batches are made and scored.
import { filterEntries, mapValues } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { type Choice, withoutVersions } from '../../common/registry.ts';
import { mixes } from '../../data/augmentation/augmenter.ts';
import { type Batching, batchesPerPass, plainBatchSizes } from '../../data/batching/index.ts';
import {
  type Columns,
  type DataFacts,
  isByToken,
  type SplitFacts,
  truncatedLength,
} from '../../data/columns.ts';
import { type Definition, type TrainedFor, withoutThresholds } from '../../models/definition.ts';
import { type Output, outputNamed } from '../../models/network.ts';
import { augmenterFor } from '../../training/batches.ts';
import type { TrainingTask } from '../../training/epoch-spec.ts';
import { withClassWeights } from '../../training/losses/class-weights.ts';
import { checkLoss, defaultLoss, isContrastive, losses } from '../../training/losses/index.ts';
import { MAIN_MODEL, objectives, usesOf } from '../../training/objectives/objective.ts';
import { columnsOf, factsOf, modelsOf, type Networks, objectiveOf } from '../../training/objectives/task.ts';
import { checkFits, splitNamed } from '../shared/upstream.ts';
import { checkBatchSizes, frameSamplerFor } from './frames.ts';
import type { TrainOptions } from './options.ts';

export interface PlannedTask extends TrainingTask {
  split: string;
  perPass: number;
}

const DEFAULT_MULTIPLE = 8;

type Source = TrainOptions['data'][number];

function batchingOf(options: TrainOptions, source: Source, split: SplitFacts, model: Columns): Batching {
  const { batchSize, maxTokens } = source.batchSize || source.maxTokens ? source : options;
  if (maxTokens && !split.lengths)
    throw new UserError(`"${source.data.name}" is not text, so it needs \`batchSize\`, not \`maxTokens\`.`, [
      'maxTokens',
    ]);
  if (options.sameClass && !split.classCounts)
    throw new UserError(`"${source.data.name}" has no classes. Remove this.`, ['sameClass']);
  const balanceClasses = (source.balanceClasses ?? options.balanceClasses) || undefined;
  if (balanceClasses && !split.classCounts)
    throw new UserError(`"${source.data.name}" has no classes. Remove this.`, ['balanceClasses']);
  if (balanceClasses && (maxTokens || options.sameClass))
    throw new UserError(
      `\`balanceClasses\` does not go with \`${maxTokens ? 'maxTokens' : 'sameClass'}\`. Remove one of the two.`,
      ['balanceClasses'],
    );
  return {
    balanceClasses,
    batchSize,
    maxTokens,
    batchMultiple: maxTokens && (options.batchMultiple ?? DEFAULT_MULTIPLE),
    maxLength: maxTokens && truncatedLength(model),
    shuffle: options.shuffle,
    curriculum: split.lengths ? options.curriculum : 0,
    overfitBatches: options.overfitBatches,
    dropLast: options.dropLast || undefined,
    sameClass: options.sameClass || undefined,
  };
}

/** Places an error at the data set's own option, if it has one, and otherwise at the node's. */
function atSource<T>(source: Source, index: number, action: () => T): T {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const [option] = error.option ?? [];
    const isOwn = option === undefined || source[option as keyof Source] !== undefined;
    throw isOwn ? new UserError(error.message, ['data', index, ...(error.option ?? [])]) : error;
  }
}

/** Nothing if the task's objective uses none. */
function lossOf(options: TrainOptions, source: Source, output: Output): Choice | undefined {
  const objective = source.objective ?? options.objective;
  if (!objective || objectives.create(objective).usesLoss)
    return source.loss ?? options.loss ?? defaultLoss(output);
  const takesLoss = ({ loss, objective: own = options.objective }: Source): boolean =>
    !loss && (!own || !!objectives.create(own).usesLoss);
  if (source.loss || (options.loss && !options.data.some(takesLoss)))
    throw new UserError(
      `This ${objective.type} objective uses no \`loss\`, so this would do nothing. Remove it.`,
      ['loss'],
    );
  return undefined;
}

function viewsOf(options: TrainOptions, source: Source, loss?: Choice): number {
  const objective = source.objective ?? options.objective;
  const needed = objective && objectives.create(objective).views;
  const views = source.views ?? options.views ?? needed ?? 1;
  if (needed && views !== needed)
    throw new UserError(`${objective.type} needs ${needed} views. Remove this.`, ['views']);
  if (loss && isContrastive(loss) && !losses.create(loss).videos && views < 2)
    throw new UserError(`${loss.type} compares views of a sample. Add \`views: 2\`, and \`augment\`.`, [
      'loss',
    ]);
  return views;
}

function checkRegularisers(
  options: TrainOptions,
  { objective, loss }: Pick<TrainingTask, 'objective' | 'loss'>,
): void {
  const plain = (['rDrop', 'dropWorst', 'normalize'] as const).find((option) => options[option]);
  if (plain && objective)
    throw new UserError(`\`${plain}\` goes with a plain loss, and not with an objective.`, [plain]);
  const regulariser = (['rDrop', 'dropWorst'] as const).find((option) => options[option]);
  if (!regulariser || !loss) return;
  if (!losses.create(loss).rows)
    throw new UserError(`\`${regulariser}\` goes with crossEntropy, and the loss is ${loss.type}.`, [
      regulariser,
    ]);
  if (losses.create(loss).size)
    throw new UserError(
      `\`${regulariser}\` counts all samples alike, so it does not go with \`classWeights\`.`,
      [regulariser],
    );
}

/** The output of each model that the pipeline gives to the objective. Nothing if there are none. */
function otherOutputsOf({ models = {} }: TrainOptions, objective: Choice | undefined, networks: Networks) {
  const used = filterEntries(
    models,
    (_, name) => !!objective && name in usesOf(objectives.create(objective)),
  );
  const outputs = mapValues(used, ({ head }, name) =>
    within(['models', name], () => outputNamed(networks[name], head)),
  );
  return Object.keys(outputs).length > 0 ? outputs : undefined;
}

function planTask(options: TrainOptions, source: Source, facts: DataFacts, networks: Networks): PlannedTask {
  const splitName = source.split ?? options.split ?? 'train';
  const split = within(['split'], () => splitNamed(facts, source.data, splitName));
  const name = outputNamed(networks[MAIN_MODEL], source.head ?? options.head);
  const objective = source.objective ?? options.objective;
  const named = { output: name, otherOutputs: otherOutputsOf(options, objective, networks), objective };
  const output = networks[MAIN_MODEL].outputs[name];
  const chosen = lossOf(options, source, output);
  const loss =
    chosen &&
    within(['loss', 'classWeights'], () =>
      withClassWeights(chosen, output.columns.targets, facts, splitName),
    );
  if (loss) checkLoss(loss, output);

  const models = modelsOf(networks, { ...named, loss });
  const { columns, others } = columnsOf(networks, { ...named, loss });
  if (objective && objectives.create(objective).usesTargets && !columns.targets)
    throw new UserError(
      `${objective.type} uses targets, and the model was built for none. Build it, or its head, with \`data\` that has them.`,
      ['objective'],
    );
  const [reader] = Object.values(models).filter(({ readsData }) => readsData);
  checkFits(reader.network, columns, facts, split);
  for (const [model, own] of Object.entries(others))
    within(['models', model], () => checkFits(networks[model], own, facts, split));
  if (objective)
    within(['objective'], () => objectives.create(objective).check?.(mapValues(models, factsOf)));

  const frames = frameSamplerFor(source.frames ?? options.frames, loss, reader.output);
  const [augment, views] = [source.augment ?? options.augment ?? [], viewsOf(options, source, loss)];
  const { movesTargets } = within(['augment'], () =>
    augmenterFor({ augment, views }, { ...columns, inputs: facts.inputs }),
  );
  const mix = !objective && !columns.targets && augment.find(mixes);
  if (mix)
    throw new UserError(`${mix.type} blends targets, so it needs classes or numbers as targets.`, [
      'augment',
    ]);
  checkRegularisers(options, { objective, loss });
  // It compares each token with every other.
  if (options.dropWorst && columns.targets?.kind === 'masks')
    throw new UserError('A batch of masks has too many pixels to rank. Use `loss: focal`, or remove this.', [
      'dropWorst',
    ]);
  if (views > 1 && augment.length === 0)
    throw new UserError('Without `augment`, all views of a sample are the same.', [
      (source.views ?? options.views) ? 'views' : 'objective',
    ]);

  const batching = batchingOf(options, source, split, columns);
  if (batching.balanceClasses && chosen?.classWeights === 'balanced')
    throw new UserError(
      'The batches are balanced already, so `classWeights: balanced` would favour the rare classes twice. Use one of the two.',
      ['balanceClasses'],
    );
  const perPass = batchesPerPass(split, batching);
  if (perPass === 0)
    throw new UserError('No batch would be full, so this leaves none. Lower `batchSize`.', ['dropLast']);
  if (loss && losses.create(loss).videos) checkBatchSizes(loss, plainBatchSizes(split, batching));
  const normalize = isByToken(columns.targets) ? (options.normalize ?? 'tokens') : 'samples';
  const weight = options.data.length === 1 ? 1 : (source.weight ?? perPass);
  const task = { ...named, loss, batching, weight, frames, augment, views, movesTargets, normalize };
  return { ...task, split: splitName, perPass };
}

export function planTasks(
  options: TrainOptions,
  datasets: readonly DataFacts[],
  networks: Networks,
): PlannedTask[] {
  const tasks = options.data.map((source, index) =>
    atSource(source, index, () => planTask(options, source, datasets[index], networks)),
  );
  if (options.curriculum > 0 && !tasks.some(({ batching }) => batching.curriculum)) {
    throw new UserError('A curriculum puts short samples first, and all of these have one size.', [
      'curriculum',
    ]);
  }
  if (options.curriculum > 0 && !options.shuffle && tasks.every(({ batching }) => batching.maxTokens)) {
    throw new UserError('With `maxTokens` and no shuffling, short samples come first anyway. Remove this.', [
      'curriculum',
    ]);
  }
  if (options.normalize === 'tokens' && !tasks.some(({ normalize }) => normalize === 'tokens')) {
    throw new UserError('Only text targets have tokens. Remove `normalize`.', ['normalize']);
  }
  return tasks;
}

function trainedFor({ objective, loss, frames, augment, views }: TrainingTask): TrainedFor {
  const contrast = { views, augment, frames };
  if (loss)
    return { loss: withoutVersions(loss) as Choice, contrast: isContrastive(loss) ? contrast : undefined };
  const created = objectiveOf({ objective });
  // A model that is passed on has lost the others, and the objective's state.
  if (created.state || Object.keys(usesOf(created)).length > 1) return {};
  return { objective: withoutVersions(objective) as Choice, contrast: views > 1 ? contrast : undefined };
}

/** The model remembers what each output was trained for, so that `validate` can report it. Of several tasks, the first that it can be scored by counts. */
export function trainedDefinition(definition: Definition, tasks: readonly TrainingTask[]): Definition {
  const trained: Record<string, TrainedFor> = {};
  for (const task of tasks) {
    const { loss, objective } = trained[task.output] ?? {};
    if (!loss && !objective) trained[task.output] = trainedFor(task);
  }
  return withoutThresholds({ ...definition, objectives: { ...definition.objectives, ...trained } });
}
