import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { range } from '../../src/common/collections.ts';
import { png } from '../../src/data/formats/png.ts';
import { importClassy } from '../../src/import/classy/index.ts';
import { pipelineText } from '../../src/import/write.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { floats } from '../../src/tensors/arrays.ts';
import { schedules } from '../../src/training/schedules/index.ts';
import { seeded } from '../support/data.ts';
import { casesOf, expectClose } from '../support/numbers.ts';
import { createProject } from '../support/project.ts';

const NORMALIZE = { name: 'Normalize', mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

const pictures = (folder, ...transforms) => ({
  name: 'image_path',
  image_folder: folder,
  batchsize_per_replica: 8,
  num_samples: null,
  use_shuffle: true,
  transforms: [
    { name: 'generic_image_transform', transforms: [...transforms, { name: 'ToTensor' }, NORMALIZE] },
  ],
});

const crop = (resize, size) => [
  { name: 'Resize', size: resize },
  { name: 'CenterCrop', size },
];
const head = (fork) => ({
  name: 'fully_connected',
  unique_id: 'top',
  num_classes: 2,
  fork_block: fork,
  in_plane: 8,
});

const TASK = {
  name: 'classification_task',
  num_epochs: 6,
  loss: { name: 'CrossEntropyLoss' },
  dataset: {
    train: pictures('pictures/train', ...crop(10, 8), { name: 'RandomHorizontalFlip' }),
    test: pictures('pictures/test', ...crop(10, 8)),
  },
  meters: { accuracy: { topk: [1, 2] } },
  model: {
    name: 'resnet',
    num_blocks: [1, 1],
    init_planes: 4,
    reduction: 1,
    small_input: true,
    heads: [head('block1-0')],
  },
  optimizer: {
    name: 'sgd',
    momentum: 0.9,
    weight_decay: 1e-4,
    param_schedulers: { lr: { name: 'step', values: [0.1, 0.01] } },
  },
};

/** Whatever is imported must load. */
function imported(changes = {}) {
  const result = importClassy({ ...TASK, ...changes }, { spell: (path) => path });
  const text = pipelineText(result, 'a test');
  loadPipeline('pipeline.yaml', NODE_TYPES, { text, allowMissingFiles: true });
  const { params, nodes } = parse(text);
  return { ...nodes, params, text, places: result.notes.map(({ at }) => at).sort() };
}

function ratesOf(scheduler, epochs) {
  const { optimizer, schedule = 'constant' } = imported({
    num_epochs: epochs,
    optimizer: { name: 'sgd', param_schedulers: { lr: scheduler } },
  }).train;
  return range(60).map((update) => {
    const epoch = Math.floor((update * epochs) / 60) + 1;
    const course = { lr: optimizer.lr, epoch, totalUpdates: () => 60, totalEpochs: () => epochs };
    return schedules.create(schedules.choose(schedule))(course)(update);
  });
}

describe('a schedule', () => {
  test.each(casesOf('values/schedules', /^classy/))('gives the rates of $name', ({ options, expected }) => {
    expectClose(
      ratesOf({ ...options, update_interval: 'step' }, options.num_epochs ?? 12),
      expected.lr,
      1e-8,
    );
  });

  test('that is updated once an epoch keeps the rate of the start of each', () => {
    const [{ options, expected }] = casesOf('values/schedules', /^classy\/step\/uneven/);
    expectClose(
      ratesOf(options, 12),
      range(60).map((update) => expected.lr[update - (update % 5)]),
      1e-8,
    );
  });

  test('has its milestones rescaled within a composite', () => {
    const schedulers = [
      { name: 'constant', value: 1 },
      { name: 'multistep', values: [3, 2], milestones: [4] },
    ];
    expect(ratesOf({ name: 'composite', schedulers, lengths: [0.5, 0.5] }, 12)).toEqual([
      ...Array(30).fill(1),
      ...Array(10).fill(3),
      ...Array(20).fill(2),
    ]);
  });
});

describe('a task', () => {
  test('that pipe can do in full has no notes', () => {
    const { places, data, net, train, test: tested } = imported();
    expect(places).toEqual([]);
    expect(data.format).toEqual({ type: 'images', size: 8, resize: 10, channels: 3 });
    expect(net).toMatchObject({
      arch: { stem: 'small', widths: [4, 8], blocks: [1, 1] },
      normalize: 'imagenet',
    });
    expect(train.optimizer).toEqual({
      type: 'sgd',
      lr: 0.1,
      momentum: 0.9,
      weightDecay: 1e-4,
      noDecay: ['*bn*', '*downsample.1.*'],
    });
    expect(tested.metrics).toEqual([{ type: 'topK', k: 2 }]);
  });

  test('carries over accumulation, smoothing, mixup and hooks', () => {
    const {
      places,
      train,
      checkpoint,
      test: tested,
    } = imported({
      simulated_global_batchsize: 32,
      clip_grad_norm: 1,
      test_phase_period: 2,
      bn_weight_decay: true,
      loss: { name: 'label_smoothing_cross_entropy', smoothing_param: 0.25 },
      mixup: { alpha: 0.2, num_classes: 2, mix_prob: 0.5 },
      hooks: [
        { name: 'precise_bn', num_samples: 20 },
        { name: 'ema_model_weights', decay: 0.9 },
        { name: 'checkpoint', checkpoint_folder: 'saved', checkpoint_period: 3 },
      ],
    });
    expect(places).toEqual([]);
    expect(train).toMatchObject({
      accumulate: 4,
      clipNorm: 1,
      preciseBatchNorm: 3,
      ema: 0.9,
      loss: { labelSmoothing: 0.2 },
    });
    expect(train.augment).toEqual([{ type: 'flip' }, { type: 'mixup', alpha: 0.2, probability: 0.5 }]);
    expect(train.optimizer.noDecay).toBeUndefined();
    expect(tested).toMatchObject({ every: 2, useEma: true });
    expect(checkpoint).toMatchObject({ to: 'saved', keepEvery: 3 });
  });

  test('names each thing that is left out, at any depth, and also in the file', () => {
    const { places, text } = imported({
      amp_args: { opt_level: 'O1' },
      dataset: { ...TASK.dataset, train: { ...pictures('a', { name: 'imagenet_autoaugment' }), workers: 4 } },
      meters: { recall_at_k: { topk: [1] } },
      model: { ...TASK.model, heads: [{ ...head('block1-0'), conv_planes: 4 }, head('block0-0')] },
      optimizer: {
        name: 'sgd',
        use_larc: true,
        param_schedulers: { momentum: { name: 'constant', value: 0.5 } },
      },
      hooks: [{ name: 'visdom', port: 1 }],
    });
    expect(places).toEqual([
      'amp_args',
      'dataset.train.transforms[0].transforms[0]',
      'dataset.train.workers',
      'hooks[0]',
      'meters.recall_at_k',
      'model.heads[0].conv_planes',
      'model.heads[1]',
      'optimizer.param_schedulers.momentum',
      'optimizer.use_larc',
    ]);
    for (const place of places) expect(text).toContain(`# - ${place}: `);
  });

  test("has stand-ins for its own data set, model and loss, and reads early releases' `lr`", () => {
    const own = { name: 'my_dataset', batchsize_per_replica: 4, crop_size: 32, num_samples: 100 };
    const { places, params, data, train } = imported({
      dataset: { train: own, test: own },
      model: { name: 'my_model', width: 3 },
      loss: { name: 'my_loss' },
      optimizer: { name: 'adamw', lr: { name: 'cosine', start_lr: 0.5, end_lr: 0.1 } },
    });
    expect(places).toEqual(['dataset.test.name', 'dataset.train.name', 'loss', 'model']);
    expect(params).toEqual({ trainFolder: 'data/train', testFolder: 'data/test' });
    expect(data).toMatchObject({ format: { size: 32 }, limit: { train: 100, test: 100 } });
    expect(train).toMatchObject({
      optimizer: { lr: 0.5, weightDecay: 0.01 },
      schedule: { type: 'cosine', minLr: 0.1 },
    });
  });

  test('for fine-tuning freezes the trunk, resets the head, and asks for converted weights', () => {
    const { places, params, net, frozen, train } = imported({
      name: 'fine_tuning',
      pretrained_checkpoint: 'old/checkpoint.torch',
      reset_heads: true,
      freeze_trunk: true,
    });
    expect(places).toEqual(['pretrained_checkpoint']);
    expect([params.weights, net.reset, frozen.preset, train.freeze]).toEqual([
      'old/checkpoint.safetensors',
      'fc.*',
      'frozenTrunk',
      'frozen',
    ]);
  });

  test('that only tests has no stage', () => {
    const { train, test: tested, params } = imported({ test_only: true });
    expect([train, tested.model, Object.keys(params)]).toEqual([undefined, 'net', ['testFolder', 'weights']]);
  });

  test.each([
    [
      { name: 'resnet', num_blocks: [3, 4, 6, 3], heads: [head('block3-2')] },
      { type: 'resnet', depth: 50 },
      [],
    ],
    [{ name: 'resnet34' }, { type: 'resnet', depth: 34, zeroInitResidual: true }, []],
    [
      { name: 'resnext', num_blocks: [3, 4, 23, 3], base_width_and_cardinality: [4, 32] },
      { type: 'resnet', depth: 101 },
      ['model.base_width_and_cardinality'],
    ],
    [
      {
        name: 'vision_transformer',
        image_size: 8,
        patch_size: 2,
        hidden_dim: 12,
        mlp_dim: 20,
        num_heads: 3,
        num_layers: 5,
      },
      { type: 'vit', patch: 2, width: 12, feedForward: 20, heads: 3, layers: 5 },
      [],
    ],
    [
      { name: 'mlp', input_dim: 192, output_dim: 2, hidden_dims: [7], use_batchnorm: true },
      { type: 'mlp', hidden: [7], norm: 'batchNorm' },
      [],
    ],
  ])('has the model $name', (model, arch, places) => {
    const found = imported({ model });
    expect([found.net.arch, found.net.heads, found.places]).toEqual([arch, undefined, places]);
  });

  const FRAMEWISE = {
    name: 'resnext3d',
    frames_per_clip: 1,
    skip_transformation_type: 'postactivated_shortcut',
    residual_transformation_type: 'postactivated_bottleneck_transformation',
    num_blocks: [3, 4, 23, 3],
    stem_temporal_kernel: 1,
    stem_maxpool: true,
    stage_temporal_kernel_basis: [[1], [1], [1], [1]],
    zero_init_residual_transform: true,
    heads: [
      {
        name: 'fully_convolutional_linear',
        activation_func: 'identity',
        fork_block: 'pathway0-stage4-block2',
      },
    ],
  };

  test('takes a resnext3d over single frames for the ResNet that it is', () => {
    const { net, places } = imported({ model: FRAMEWISE });
    expect([net.arch, net.heads, places]).toEqual([
      { type: 'resnet', depth: 101, zeroInitResidual: true },
      undefined,
      [],
    ]);
  });

  test('on clips of video gets no pipeline, and one message with all that is missing', async () => {
    const clips = { name: 'ucf101', batchsize_per_replica: 2, frames_per_clip: 8 };
    const task = {
      ...TASK,
      dataset: { train: { ...clips, transforms: { video: [{ name: 'video_default_augment' }] } } },
      model: { ...FRAMEWISE, frames_per_clip: 8, num_groups: 2, stem_spatial_kernel: 5 },
    };
    const project = createProject({ 'task.json': JSON.stringify(task) });
    const { status, stdout, stderr } = await project.pipe('import', 'classy', 'task.json');
    expect([status, stdout]).toEqual([2, '']);
    expect(stderr).toContain('task.json needs 5 things that pipe does not have');
    expect(stderr.match(/(?<=^ {2})\S+(?=:)/gm).sort()).toEqual([
      'dataset.train.frames_per_clip',
      'dataset.train.transforms.video[0]',
      'model.frames_per_clip',
      'model.num_groups',
      'model.stem_spatial_kernel',
    ]);
  });

  test('puts a head on an earlier block', () => {
    const { net } = imported({ model: { ...TASK.model, heads: [head('block0-0')] } });
    expect(net.heads).toEqual({ main: { data: 'data', layer: 'layer1.0' } });
  });

  test.each([
    [{ num_epochs: '6' }, /At num_epochs: .*must be a/],
    [{ model: null }, /no Classy Vision task: it has no `model`/],
    [{ simulated_global_batchsize: 12 }, /multiple of the batch size, 8/],
    [{ hooks: [{}] }, /At hooks\[0\]\.name: .*missing/],
  ])('with %j is refused at that place', (changes, message) => {
    expect(() => imported(changes)).toThrow(message);
  });
});

test('`pipe import classy` writes a pipeline that trains, and overwrites nothing', async () => {
  const random = seeded(1);
  const files = range(64).map((at) => {
    const pixels = range(10 * 10 * 3).map((value) => (value % 3 === at % 2 ? random() : random() / 3));
    return [
      `pictures/${at < 48 ? 'train' : 'test'}/${['red', 'green'][at % 2]}/${at}.png`,
      png(floats([10, 10, 3], pixels)),
    ];
  });
  const project = createProject({
    ...Object.fromEntries(files),
    'task.json': JSON.stringify({ ...TASK, use_gpu: true }),
  });
  const command = ['import', 'classy', 'task.json', '-o', 'pipelines/task.yaml'];
  expect(await project.pipe(...command)).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('use_gpu: Left out'),
  });
  const report = await project.json('run', 'task.yaml');
  expect(report.step('test@6').metrics).toMatchObject({ accuracy: 1, top2: 1 });
  expect([3, 4].map((epoch) => report.step(`train@${epoch}`).metrics.lr.toFixed(6))).toEqual([
    '0.100000',
    '0.010000',
  ]);
  expect(await project.pipe(...command)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('exists already'),
  });
});
