// An epoch's key holds what was in force in it. This traces a change of that back to what the user wrote.

import { unique } from '../../common/collections.ts';
import { listed } from '../../common/format.ts';
import type { Change } from '../../engine/node-type.ts';
import { type Cause, note } from '../../engine/reasons.ts';
import { TASKS_ENTRY } from '../../training/epoch-key.ts';
import type { TrainingTask } from '../../training/epoch-spec.ts';
import type { Unfrozen } from '../../training/freezing.ts';
import type { TrainOptions } from './options.ts';

const BATCHING = ['batchSize', 'maxTokens', 'batchMultiple', 'overfitBatches', 'dropLast', 'sameClass'];
const ORDER = ['shuffle', 'curriculum'];

/** For an entry of the key: the options that it is computed from. */
const WRITTEN_AS: Record<string, string[]> = {
  [TASKS_ENTRY]: [
    ...BATCHING,
    ...ORDER,
    'loss',
    'objective',
    'models',
    'frames',
    'augment',
    'views',
    'normalize',
    'head',
    'data',
  ],
  span: [...BATCHING, 'accumulate', 'updatesPerEpoch', 'maxUpdates', 'shards', 'carryOver'],
  optimizer: ['optimizer'],
  models: ['objective', 'models'],
  epoch: ['objective'],
  undecayed: ['optimizer', 'models'],
  preciseBatches: ['preciseBatchNorm'],
};

/** Of the stage, or of one of its other models. */
const isRate = (cause: Cause): boolean => cause.kind === 'option' && cause.path.endsWith('optimizer.lr');

function trainableChanges(change: Change, { models = {} }: TrainOptions): Cause[] {
  const [before, after] = [change.before, change.after] as Unfrozen['trainable'][];
  // The rate of a model with its own optimizer is in the key as a scale of the stage's.
  const ownRates = change.inNode('models').filter(isRate);
  const hasNewRate = ownRates.length > 0 || change.inNode('optimizer').some(isRate);
  const followsRate = (name: string): boolean => hasNewRate && !!models[name.split('/')[0]]?.optimizer;
  const names = unique([...Object.keys(before), ...Object.keys(after)]);
  const groups = {
    'is now frozen': names.filter((name) => !(name in after)),
    'now trains': names.filter((name) => !(name in before)),
    'has another lrScale': names.filter(
      (name) => name in before && name in after && before[name] !== after[name] && !followsRate(name),
    ),
  };
  const notes = Object.entries(groups).flatMap(([what, group]) => {
    const layers = unique(group.map((name) => name.replace(/\.(weight|bias)$/, '')));
    return layers.length > 0 ? [note(`in this epoch, ${listed(layers, 3)} ${what}`)] : [];
  });
  return [...ownRates, ...notes];
}

function rateChanges({ inNode }: Change, { schedule }: TrainOptions, followsLength: boolean): Cause[] {
  const direct = [...inNode('optimizer').filter(isRate), ...inNode('schedule')];
  const lengths = followsLength ? inNode('epochs', 'maxUpdates') : [];
  if (direct.length > 0 || lengths.length === 0) return direct;
  const fix =
    schedule.type === 'multistep'
      ? 'schedule.milestones'
      : 'totalUpdates' in schedule || !schedule.warmupRatio
        ? 'schedule.totalUpdates'
        : 'schedule.warmupUpdates';
  const advice = `set ${fix} to keep the earlier epochs when the length changes`;
  return [note(`which moves every rate of the ${schedule.type} schedule (${advice})`, lengths)];
}

export function explainEpoch(
  change: Change,
  options: TrainOptions,
  followsLength: boolean,
): Cause[] | undefined {
  const { name, before, after, inNode } = change;
  if (name === 'trainable') return trainableChanges(change, options);
  if (name === 'parameters') return [note('its share of trainable parameters changed')];
  if (name === 'statistics') return [note('other batchNorm statistics are frozen in this epoch')];
  if (name === 'evalBlocks')
    return before && after
      ? []
      : [note(`its frozen blocks ${after ? 'now' : 'no longer'} run in evaluation mode`)];
  if (name === 'rates') return rateChanges(change, options, followsLength);
  const moves = (tasks: unknown): boolean =>
    (tasks as TrainingTask[]).some(({ movesTargets }) => movesTargets);
  if (name === TASKS_ENTRY && moves(after) && !moves(before) && inNode(...WRITTEN_AS[name]).length === 0)
    return [note('augmentation now moves the targets with the inputs')];
  return WRITTEN_AS[name] && inNode(...WRITTEN_AS[name]);
}
