// A Classy Vision task, as the nodes of a pipeline.
import * as z from 'zod';
import { mapValues, unique } from '../../common/collections.ts';
import { count, nonNegative, shareBelowOne } from '../../common/schema.ts';
import { flag, nameOf, type Options, type Section, sectionOf, unless } from '../section.ts';
import type { Imported } from '../write.ts';
import { dataOf } from './data.ts';
import { type Model, modelOf } from './model.ts';
import { lossOf, mixesOf, optimizerOf } from './objective.ts';

export interface ImportOptions {
  /** Holds train/ and test/, and replaces the config's data sets. */
  data?: string;
  /** Turns a path from the working directory, as Classy Vision reads it, into one from the pipeline's folder. */
  spell(path: string): string;
}

/** Where the starting weights are expected, once they have been converted. */
function weightsOf(task: Section): string {
  const given = task.get('pretrained_checkpoint', z.string().default('pretrained'));
  if (given.endsWith('.safetensors')) return given;
  const converted = `${given.replace(/\.(torch|pth?)$/, '')}.safetensors`;
  task.note(
    'pretrained_checkpoint',
    `pipe reads no pickles. Save the weights as ${converted}, with torchvision's or timm's names, or set the param weights.`,
  );
  return converted;
}

function isTrunkFrozen(task: Section): boolean {
  const until = task.get('freeze_until', z.string().optional());
  if (until !== undefined && until !== 'head')
    task.note('freeze_until', "Left out: pipe's layers have other names. Add a `freeze` node with `rules`.");
  return task.get('freeze_trunk', flag) || until === 'head';
}

function batchesOf(task: Section, dataset: Section): Options & { batchSize: number } {
  const batchSize = dataset.get('batchsize_per_replica', count);
  const simulated = task.get('simulated_global_batchsize', count.default(batchSize));
  if (simulated % batchSize !== 0)
    task.fail('simulated_global_batchsize', `It must be a multiple of the batch size, ${batchSize}.`);
  const shuffle = dataset.get('use_shuffle', z.boolean().default(true));
  return { batchSize, accumulate: unless(1, simulated / batchSize), shuffle: unless(true, shuffle) };
}

/** What the hooks add to the stage, and the checkpoint node if one asks for it. */
function hooksOf(
  task: Section,
  model: Model,
  batchSize: number,
  { spell }: ImportOptions,
): { stage: Options; checkpoint?: Options } {
  const stage: Options = {};
  let checkpoint: Options | undefined;
  for (const hook of task.children('hooks')) {
    const name = nameOf(hook);
    if (name === 'checkpoint') {
      const to = spell(hook.get('checkpoint_folder', z.string()));
      const keepEvery = hook.get('checkpoint_period', count.default(1));
      checkpoint = { type: 'checkpoint', model: 'train', keepEvery, to };
    } else if (name === 'precise_bn') {
      const batches = Math.ceil(hook.get('num_samples', count) / batchSize);
      hook.skip('cache_samples');
      if (model.batchNorms) stage.preciseBatchNorm = batches;
    } else if (name === 'ema_model_weights') {
      stage.ema = hook.get('decay', shareBelowOne);
      hook.skip('device');
      if (!hook.get('consider_bn_buffers', z.boolean().default(true)))
        hook.note('consider_bn_buffers', "The average covers batchNorm's statistics too.");
    } else if (name === 'loss_lr_meter_logging') stage.logEvery = hook.get('log_freq', count.optional());
    else if (name !== 'progress_bar') hook.leaveOut(`Left out: pipe has no hook "${name}".`);
  }
  return { stage, checkpoint };
}

function trainingOf(
  task: Section,
  model: Model,
  augment: Options[],
  options: ImportOptions,
): Record<string, Options | undefined> {
  const dataset = task.child('dataset').child('train');
  const shards = dataset.get('phases_per_epoch', count.default(1));
  const epochs = task.get('num_epochs', count) * shards;
  const batches = batchesOf(task, dataset);
  const { stage, checkpoint } = hooksOf(task, model, batches.batchSize, options);
  const isFrozen = isTrunkFrozen(task);
  const changes = [...augment, ...mixesOf(task.child('mixup'))];
  return {
    frozen: isFrozen ? { type: 'freeze', model: 'net', preset: 'frozenTrunk' } : undefined,
    train: {
      type: 'trainEpoch',
      model: 'net',
      data: 'data',
      freeze: isFrozen ? 'frozen' : undefined,
      epochs,
      shards: unless(1, shards),
      ...batches,
      augment: unless([], changes),
      loss: lossOf(task.child('loss'), task.child('mixup')),
      ...optimizerOf(
        task.child('optimizer'),
        epochs,
        task.get('bn_weight_decay', flag) ? undefined : model.batchNorms,
      ),
      clipNorm: task.get('clip_grad_norm', nonNegative.optional()),
      ...stage,
    },
    checkpoint,
  };
}

function metricsOf(meters: Section): Options[] | undefined {
  for (const name of meters.keys().filter((key) => key !== 'accuracy'))
    meters.lack(name, 'Left out: pipe has no such meter.');
  const ranks = meters.child('accuracy').get('topk', z.array(count).default([]));
  // `accuracy` is always reported.
  const metrics = unique(ranks).flatMap((k) => (k > 1 ? { type: 'topK', k } : []));
  return unless([], metrics);
}

function testOf(task: Section, train?: Options): Options {
  const dataset = task.child('dataset').child('test');
  dataset.skip('use_shuffle');
  const every = task.get('test_phase_period', count.default(1));
  return {
    type: 'validate',
    model: train ? 'train' : 'net',
    data: 'data',
    split: 'test',
    batchSize: dataset.get('batchsize_per_replica', count),
    every: train && unless(1, every),
    useEma: train?.ema === undefined ? undefined : true,
    loss: train ? undefined : lossOf(task.child('loss'), task.child('mixup')),
    metrics: metricsOf(task.child('meters')),
  };
}

export function importClassy(config: Record<string, unknown>, options: ImportOptions): Imported {
  const task = sectionOf(config);
  for (const key of ['name', 'dataset', 'model', 'loss'].filter((each) => !task.has(each)))
    task.fail(key, `This is no Classy Vision task: it has no \`${key}\`.`);
  const name = nameOf(task);
  if (name !== 'classification_task' && name !== 'fine_tuning')
    task.lack('name', `pipe has no task "${name}". It is read as a classification_task.`);
  const datasets = task.child('dataset');
  if (task.has('amp_args')) task.note('amp_args', 'Left out: pipe trains in full precision.');
  const trains = !task.get('test_only', flag);
  const tests = !trains || datasets.has('test');
  if (!trains) {
    task.skip('num_epochs', 'optimizer');
    datasets.skip('train');
  }

  const data = dataOf(datasets, [...(trains ? ['train'] : []), ...(tests ? ['test'] : [])], options.data);
  const model = modelOf(task.child('model'));
  const weights = name === 'fine_tuning' || !trains ? { weights: weightsOf(task) } : undefined;
  const net = {
    type: 'buildModel',
    data: 'data',
    arch: model.arch,
    heads: model.heads,
    normalize: data.normalize,
    weights: weights && '${weights}',
    reset: weights && task.get('reset_heads', flag) ? model.head : undefined,
  };
  const training = trains ? trainingOf(task, model, data.augment, options) : {};
  const nodes = { data: data.node, net, ...training, test: tests ? testOf(task, training.train) : undefined };
  const params = mapValues({ ...data.folders, ...weights }, options.spell);
  return { pipeline: data.isClips ? undefined : { params, nodes }, notes: task.notes() };
}
