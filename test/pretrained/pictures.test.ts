// How a pretrained model gets its pictures, and how its parts train. tiny-parity.slow.test.ts compares the numbers.
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { range, unique } from '../../src/common/collections.ts';
import { readUnlabelled } from '../../src/data/loading/unlabelled.ts';
import { pictureTransform } from '../../src/data/modalities/pictures.ts';
import { networkOf } from '../../src/models/network.ts';
import { readCheckpoint } from '../../src/models/pretrained/checkpoint.ts';
import { asVariables } from '../../src/models/weights.ts';
import { floats } from '../../src/tensors/arrays.ts';
import { presets, resolveRules, unfrozenIn } from '../../src/training/freezing.ts';
import { seeded } from '../support/data.ts';
import { inProcessProject } from '../support/in-process.ts';
import { modelOf, networkFrom, unevenWeights } from '../support/networks.ts';
import { compute } from '../support/numbers.ts';
import { FIXTURES } from '../support/project.ts';

const PRETRAINED = join(FIXTURES, 'pretrained');
const PROCESSOR = 'preprocessor_config.json';

/** A project with a copy of the checkpoint in `model`, and pictures of two classes in `pets`. */
function projectWith(checkpoint) {
  const project = inProcessProject({});
  cpSync(join(PRETRAINED, checkpoint), project.path('model'), { recursive: true });
  for (const name of ['fish/wide.png', 'fish/grey.png', 'frog/tall.png', 'frog/small.png'])
    cpSync(join(PRETRAINED, 'pictures', name.split('/')[1]), project.path(`pets/${name}`));
  return { ...project, definition: () => readCheckpoint(project.path('model'), 'model').definition };
}

function withFile(checkpoint, file, change) {
  const project = projectWith(checkpoint);
  const json = JSON.parse(project.read(`model/${file}`));
  project.write({ [`model/${file}`]: JSON.stringify(change(json)) });
  return project.definition;
}

const pets = (format = {}) => ({
  type: 'loadData',
  format: { type: 'images', ...format },
  splits: { train: 'pets' },
});

describe('the image processor', () => {
  const bicubic = { filter: 'bicubic', rounding: 'down' };
  const bilinear = { filter: 'bilinear', rounding: 'down' };

  test.each([
    ['vit-classes', { size: 16 }, [16, 16], { fit: 'stretch', own: bilinear }],
    [
      'vit-classes',
      { size: { height: 8, width: 12 }, resample: 3 },
      [8, 12],
      { fit: 'stretch', own: bicubic },
    ],
    [
      'resnet-basic',
      { feature_extractor_type: 'ConvNextFeatureExtractor', size: 224, crop_pct: 0.875, resample: 3 },
      [224, 224],
      { fit: 'crop', resize: 256, own: bicubic },
    ],
    ['resnet-basic', { size: 384, crop_pct: null }, [384, 384], { fit: 'stretch', own: bilinear }],
    [
      'vit-classes',
      { image_processor_type: 'BitImageProcessorFast', size: 20, crop_size: 16 },
      [16, 16],
      { fit: 'crop', resize: 20, own: bicubic },
    ],
  ])('of %s may be spelled %j', (checkpoint, settings, size, picture) => {
    const { image } = withFile(checkpoint, PROCESSOR, () => settings)().inputs;
    expect(image).toEqual({ kind: 'values', shape: [...size, 3], divisor: 255, picture });
  });

  test.each([
    [{}, (100 / 255 - 0.5) / 0.5],
    [{ do_normalize: false }, 100 / 255],
    [{ do_rescale: false, image_mean: 120, image_std: 40 }, -0.5],
    [{ rescale_factor: 0.02, do_normalize: false }, 2],
  ])('with %j makes the byte 100 into %d', (settings, wanted) => {
    const { normalize = { mean: [0], std: [1] } } = withFile('vit-classes', PROCESSOR, () => settings)();
    expect((100 / 255 - normalize.mean[0]) / normalize.std[0]).toBeCloseTo(wanted, 6);
  });

  test.each([
    ['vit-classes', { resample: 1 }, '`resample` must be 2 (bilinear) or 3 (bicubic)'],
    ['vit-classes', { image_processor_type: 'DonutImageProcessor' }, 'image processor "DonutImageProcessor"'],
    ['vit-classes', { do_resize: false }, '`do_resize` cannot be "false"'],
    ['vit-classes', { size: { shortest_edge: 16 } }, '`height` is missing'],
    ['dinov2-classes', { do_center_crop: false }, '`do_center_crop` cannot be "false"'],
    ['dinov2-classes', { crop_size: 24 }, '`crop_size` is more than `size`'],
    ['resnet-basic', { size: { shortest_edge: 32, longest_edge: 40 } }, 'longest_edge'],
  ])('of %s is refused with %j', (checkpoint, changes, message) => {
    const read = withFile(checkpoint, PROCESSOR, (settings) => ({ ...settings, ...changes }));
    expect(read).toThrow(`In ${PROCESSOR} of model`);
    expect(read).toThrow(message);
  });

  test('must be there', () => {
    const project = projectWith('vit-classes');
    rmSync(project.path(`model/${PROCESSOR}`));
    expect(project.definition).toThrow(`model has no ${PROCESSOR}`);
  });
});

describe("timm's config", () => {
  const timm = (changes, settings = {}) =>
    withFile('timm-resnet', 'config.json', (config) => ({
      ...config,
      ...changes,
      pretrained_cfg: { ...config.pretrained_cfg, ...settings },
    }));

  test('numbers the classes that it does not name, and may have none', () => {
    expect(timm({})().targets.names).toEqual(['cat', 'dog', 'bird']);
    expect(timm({ label_names: undefined })().targets.names).toEqual(['0', '1', '2']);
    expect(timm({ num_classes: 0 })()).toMatchObject({ arch: { task: 'embedding' }, targets: undefined });
  });

  test.each([
    [{ architecture: 'resnet50d' }, {}, '`architecture` cannot be "resnet50d"'],
    [{ model_args: { stem_type: 'deep' } }, {}, 'stem_type'],
    [{ global_pool: 'max' }, {}, '`global_pool` cannot be "max"'],
    [{}, { crop_mode: 'border' }, '`crop_mode` cannot be "border"'],
    [{}, { interpolation: 'lanczos' }, '`interpolation` cannot be "lanczos"'],
  ])('is refused with %j and %j', (changes, settings, message) => {
    expect(timm(changes, settings)).toThrow(message);
  });
});

test('a large new picture is resized once, from all of its pixels', async () => {
  const [random, shape] = [seeded(1), [530, 540, 3]];
  const values = Uint8Array.from({ length: 530 * 540 * 3 }, () => 256 * random());
  const project = projectWith('resnet-basic');
  const raw = { height: 530, width: 540, channels: 3 } as const;
  project.write({ 'large.png': await sharp(values, { raw }).png({ compressionLevel: 0 }).toBuffer() });
  const model = project.definition();
  const wanted = new Float32Array(32 * 32 * 3);
  pictureTransform(undefined, model.inputs.image)([{ shape, dtype: 'uint8', values }], wanted);
  const { value } = await readUnlabelled([project.path('large.png')], model).next();
  expect(value.batch.image.values).toEqual(wanted);
});

test("pictures get the model's size, a new head and augmentation, and shrinking them first is pointed out", async () => {
  const project = projectWith('resnet-basic');
  const notices = [];
  const listener = (event) => event.kind === 'notice' && notices.push(event.message);
  const train = { type: 'trainEpoch', model: 'net', data: 'data', freeze: 'head', epochs: 1, batchSize: 4 };
  const score = (data) => ({ type: 'validate', model: 'net', data, split: 'train' });
  const report = await project.run(
    {
      data: pets(),
      small: pets({ size: 24 }),
      shrunk: pets({ shrinkTo: 12 }),
      enough: pets({ size: 36 }),
      net: { type: 'buildModel', weights: 'model', data: 'data' },
      head: { type: 'freeze', model: 'net', preset: 'frozenTrunk' },
      plain: train,
      augmented: { ...train, augment: ['resizedCrop', 'flip', { type: 'colour', brightness: 0.4 }] },
      onSmall: { ...train, data: 'small' },
      ofShrunk: score('shrunk'),
      ofEnough: score('enough'),
    },
    { listener },
  );
  expect(modelOf(report, 'net').network.definition).toMatchObject({
    inputs: { image: { shape: [32, 32, 3] } },
    targets: { names: ['fish', 'frog'] },
  });
  expect(report.metrics('augmented@1').loss).not.toBe(report.metrics('plain@1').loss);
  const [before, after] = [report.weights('net'), report.weights('augmented@1')];
  const changed = Object.keys(before).filter((name) => `${before[name]}` !== `${after[name]}`);
  expect(changed.sort()).toEqual(['classifier.1.bias', 'classifier.1.weight']);
  expect(notices.filter((notice) => notice.includes('detail is lost')).sort()).toEqual([
    expect.stringMatching(/^"shrunk" shrinks its pictures to 12 .* to 36.*`shrinkTo`/),
    expect.stringMatching(/^"small" shrinks its pictures to 24 .* to 36.*`size`/),
  ]);
});

test.each([
  [
    'vit-classes',
    ['classifier', 'vit.encoder.layer.1 vit.layernorm', 'vit.encoder.layer.0', 'vit.embeddings'],
  ],
  [
    'dinov2-classes',
    ['classifier', 'dinov2.encoder.layer.1 dinov2.layernorm', 'dinov2.encoder.layer.0', 'dinov2.embeddings'],
  ],
  ['timm-resnet', ['fc', 'layer4.0', 'layer3.0', 'layer2.0', 'layer1.1', 'layer1.0', 'conv1 bn1']],
])('gradual unfreezing takes the blocks of %s from the top down', (checkpoint, wanted) => {
  const { weights } = networkOf(readCheckpoint(join(PRETRAINED, checkpoint), checkpoint).definition);
  const rules = resolveRules({ preset: presets.choose('gradual') }, weights);
  const blockOf = (name) => /^(.*layer\d?\.\d|\w+\.(embeddings|layernorm)|\w+)/.exec(name)[0];
  const blocksIn = (epoch) => unique(Object.keys(unfrozenIn(rules, weights, epoch).trainable).map(blockOf));
  const added = (done) => blocksIn(done + 1).filter((block) => done === 0 || !blocksIn(done).includes(block));
  expect(range(wanted.length).map((epoch) => added(epoch).join(' '))).toEqual(wanted);
});

test('stochastic depth drops whole branches, for each sample on its own, and only in training', async () => {
  const family = {
    type: 'dinov2',
    hidden_size: 4,
    num_hidden_layers: 1,
    num_attention_heads: 1,
    patch_size: 2,
  };
  const network = networkFrom({
    arch: { type: 'pretrained', family: { ...family, image_size: 4, drop_path_rate: 0.5 } },
    inputs: { image: { kind: 'values', shape: [4, 4, 1] } },
  });
  const image = floats([64, 4, 4, 1], Array(64 * 16).fill(1));
  const program = (batch, effects) => ({
    training: network.body.forward(batch, network.pass(effects, { training: true })),
    scoring: network.body.forward(batch, network.pass(effects)),
  });
  const { training, scoring } = await compute(
    'reference',
    program,
    { image },
    asVariables(unevenWeights(network)),
  );
  const distinct = ({ values }) => unique(range(64).map((row) => values[4 * row].toFixed(5))).length;
  // Each of the block's two branches is kept or dropped.
  expect([distinct(training), distinct(scoring)]).toEqual([4, 1]);
});
