// Checks each of a stage's data sets against its model, and works out how its batches are made and scored.
import { UserError, within } from '../../common/errors.ts';
import { withoutVersions } from '../../common/registry.ts';
import { type Batching, batchesPerPass, plainBatchSizes } from '../../data/batching/index.ts';
import {
  type Columns,
  type DataFacts,
  isByToken,
  type SplitFacts,
  truncatedLength,
} from '../../data/columns.ts';
import type { Definition, Objective } from '../../models/definition.ts';
import { type Network, outputNamed } from '../../models/network.ts';
import { augmenterFor, columnsFor } from '../../training/batches.ts';
import type { TrainingTask } from '../../training/epoch-spec.ts';
import { withClassWeights } from '../../training/losses/class-weights.ts';
import { checkLoss, defaultLoss, isContrastive, losses } from '../../training/losses/index.ts';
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

function planTask(options: TrainOptions, source: Source, facts: DataFacts, network: Network): PlannedTask {
  const splitName = source.split ?? options.split ?? 'train';
  const split = within(['split'], () => splitNamed(facts, source.data, splitName));
  const name = outputNamed(network, source.head ?? options.head);
  const output = network.outputs[name];
  const chosen = source.loss ?? options.loss ?? defaultLoss(output);
  const loss = within(['loss', 'classWeights'], () =>
    withClassWeights(chosen, output.columns.targets, facts, splitName),
  );
  const [augment, views] = [source.augment ?? options.augment ?? [], source.views ?? options.views ?? 1];
  const columns = columnsFor(output, loss);

  checkLoss(loss, output);
  checkFits(network, columns, facts, split);
  const frames = frameSamplerFor(source.frames ?? options.frames, loss, output);
  const { movesTargets } = within(['augment'], () =>
    augmenterFor({ augment, views }, { ...columns, inputs: facts.inputs }),
  );
  const { videos } = losses.create(loss);
  if (isContrastive(loss) && !videos && views < 2)
    throw new UserError(`${loss.type} compares views of a sample. Add \`views: 2\`, and \`augment\`.`, [
      'loss',
    ]);
  const regulariser = (['rDrop', 'dropWorst'] as const).find((option) => options[option]);
  if (regulariser && !losses.create(loss).rows)
    throw new UserError(`\`${regulariser}\` goes with crossEntropy, and the loss is ${loss.type}.`, [
      regulariser,
    ]);
  if (regulariser && losses.create(loss).size)
    throw new UserError(
      `\`${regulariser}\` counts all samples alike, so it does not go with \`classWeights\`.`,
      [regulariser],
    );
  if (views > 1 && augment.length === 0)
    throw new UserError('Without `augment`, all views of a sample are the same.', ['views']);

  const batching = batchingOf(options, source, split, columns);
  if (batching.balanceClasses && chosen.classWeights === 'balanced')
    throw new UserError(
      'The batches are balanced already, so `classWeights: balanced` would favour the rare classes twice. Use one of the two.',
      ['balanceClasses'],
    );
  const perPass = batchesPerPass(split, batching);
  if (perPass === 0)
    throw new UserError('No batch would be full, so this leaves none. Lower `batchSize`.', ['dropLast']);
  if (videos) checkBatchSizes(loss, plainBatchSizes(split, batching));
  const normalize = isByToken(columns.targets) ? (options.normalize ?? 'tokens') : 'samples';
  const weight = options.data.length === 1 ? 1 : (source.weight ?? perPass);
  const task = { output: name, loss, batching, weight, frames, augment, views, movesTargets, normalize };
  return { ...task, split: splitName, perPass };
}

export function planTasks(
  options: TrainOptions,
  datasets: readonly DataFacts[],
  network: Network,
): PlannedTask[] {
  const tasks = options.data.map((source, index) =>
    atSource(source, index, () => planTask(options, source, datasets[index], network)),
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

/** The model remembers each output's loss, so that `validate` can report it. Of several tasks, the first counts. */
export function trainedDefinition(definition: Definition, tasks: readonly TrainingTask[]): Definition {
  const objectives = { ...definition.objectives };
  for (const { output, loss, frames, augment, views } of tasks.toReversed()) {
    const contrast = isContrastive(loss) ? { views, augment, frames } : undefined;
    objectives[output] = { loss: withoutVersions(loss) as Objective['loss'], contrast };
  }
  return { ...definition, objectives, thresholds: undefined };
}
