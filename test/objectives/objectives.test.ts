// What an objective may declare and do, and what the stage makes of it.
import { afterAll, describe, expect, test } from 'vitest';
import * as z from 'zod';
import '../../src/api/bundled-plugins.ts';
import { range } from '../../src/common/collections.ts';
import { architectures } from '../../src/models/architectures/index.ts';
import { floats, functional, png, tf } from '../../src/plugins/component-kit.ts';
import { objectives } from '../../src/training/objectives/objective.ts';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import {
  basics,
  inProcessProject,
  REVERSAL_DATA,
  reversals,
  TINY_TRANSFORMER,
} from '../support/in-process.ts';

const project = inProcessProject({ ...clusters(), ...reversals(24) }, { keep: true });
afterAll(project.remove);

let defined = 0;
/** Gives its `type`. */
function define(objective, options = {}) {
  const type = `objective${defined++}`;
  const create = typeof objective === 'function' ? objective : () => objective;
  objectives.define({ type, version: 1, description: '', options, create });
  return type;
}

const SGD = { type: 'sgd', lr: 0.1 };
const squared = (x) => tf.mean(tf.square(x));
const plain = ({ models }) => ({ loss: squared(models.model()) });
const closeTo = (values, digits = 5) => values.map((value) => expect.closeTo(value, digits));
const OTHER = { type: 'buildModel', data: 'data', seed: 2, arch: { type: 'mlp', hidden: [5] } };
const run = (train, more) => project.run(basics({ train, other: OTHER, ...more }));

test('an objective that calls `loss` trains as the loss does, with accumulation over unequal batches', async () => {
  const objective = define({
    usesLoss: true,
    compute: ({ models, loss }) => ({ loss: loss(models.model()) }),
  });
  const train = { batchSize: 10, accumulate: 2, optimizer: SGD };
  const [own, usual] = [await run({ ...train, objective }), await run(train)];
  expect(own.metrics('train@1').loss).toBeCloseTo(usual.metrics('train@1').loss, 5);
  expect(own.weights('train@1')['fc1.weight']).toEqual(closeTo(usual.weights('train@1')['fc1.weight']));
});

test('state goes from batch to batch and from epoch to epoch, and the position counts on', async () => {
  const objective = define({
    reports: { seen: null, update: null, epoch: null },
    state: () => ({ seen: floats([], [100]) }),
    compute: (context) => ({
      ...plain(context),
      metrics: { seen: context.state.seen, ...context.position },
      state: { seen: tf.add(context.state.seen, context.batch.vector.shape[0]) },
    }),
  });
  const train = { objective, epochs: 2, batchSize: 9, accumulate: 2 };
  const later = { ...basics({ train }).train, model: 'train', epochs: 1, carryOver: true };
  const report = await run(train, { later, fresh: { ...later, carryOver: false } });
  // An epoch has four batches of nine, in two updates.
  expect(report.metrics('train@1')).toMatchObject({ seen: 113.5, update: 0.5, epoch: 1 });
  expect(report.metrics('train@2')).toMatchObject({ seen: 149.5, update: 2.5, epoch: 2 });
  expect(report.metrics('later@1')).toMatchObject({ seen: 185.5, update: 4.5, epoch: 1 });
  expect(report.metrics('fresh@1')).toMatchObject({ seen: 113.5, update: 0.5, epoch: 1 });
});

test('draws follow their distributions, their names, the batch and the seed', async () => {
  const objective = define({
    reports: { square: null, uniform: null, integers: null, same: null, other: null, first: null },
    compute(context) {
      const { normal, uniform, integers } = context.random;
      const draw = (name) => normal(name, [4000]);
      const metrics = {
        square: squared(draw('a')),
        uniform: tf.mean(uniform('u', [4000])),
        integers: tf.mean(tf.cast(integers('i', [4000], 5), 'float32')),
        same: squared(tf.sub(draw('a'), draw('a'))),
        other: squared(tf.sub(draw('a'), draw('b'))),
        first: tf.sum(tf.slice(draw('a'), 0, 1)),
      };
      return { ...plain(context), metrics };
    },
  });
  const [one, two] = [await run({ objective, epochs: 2 }), await run({ objective, seed: 2 })];
  const near = (value) => expect.closeTo(value, 1);
  const wanted = { square: near(1), uniform: near(0.5), integers: near(2), same: 0, other: near(2) };
  expect(one.metrics('train@1')).toMatchObject(wanted);
  const firsts = [one.metrics('train@1'), one.metrics('train@2'), two.metrics('train@1')].map(
    ({ first }) => first,
  );
  expect(new Set(firsts).size).toBe(3);
});

describe('with two trained models', () => {
  const both = ({ models }) => ({ loss: squared(tf.sub(models.model(), models.other())) });
  const objective = define(
    ({ every }) => ({
      models: { other: { role: 'trained' }, slow: { role: 'average', of: 'other', decay: 1 } },
      turns: [
        { trains: ['other'], compute: both },
        { trains: ['model'], every, compute: both },
      ],
    }),
    { every: z.int().default(1) },
  );
  const train = { objective, models: { other: 'other' }, optimizer: SGD };

  test('a turn with `every` is taken in the last of so many updates', async () => {
    const sparse = { ...train, objective: { type: objective, every: 3 }, updatesPerEpoch: 2, epochs: 2 };
    const report = await run(sparse);
    expect(report.digest('train@1')).toBe(report.digest('net'));
    expect(report.digest('train@1', 'weights.other')).not.toBe(report.digest('other'));
    expect(report.digest('train@2')).not.toBe(report.digest('net'));
  });

  test("each has its own freezing, and moving the other's unfreeze keeps the epochs before it", async () => {
    const nodes = (fromEpoch) => [
      { ...train, epochs: 3, models: { other: { model: 'other', freeze: 'thaw' } } },
      {
        thaw: {
          type: 'freeze',
          model: 'other',
          preset: 'frozenTrunk',
          rules: [{ unfreeze: 'fc1.*', fromEpoch }],
        },
      },
    ];
    const report = await run(...nodes(2));
    const trunks = ['train@1', 'train@2'].map((id) => report.weights(id, 'weights.other')['fc1.weight']);
    expect(trunks[0]).toEqual(report.weights('other')['fc1.weight']);
    expect(trunks[1]).not.toEqual(trunks[0]);
    const moved = await run(...nodes(3));
    expect(moved.ran).toEqual(['thaw', 'train@2', 'train@3']);
    expect(moved.step('train@2').reason).toContain('other/fc1 is now frozen');
  });

  test('two stages with carryOver are one long one, and `fromModel` takes a model out', async () => {
    const stage = { ...train, optimizer: 'adam' };
    const later = { ...basics({ train: stage }).train, model: 'train', carryOver: true };
    const taken = (fromModel) => ({ type: 'buildModel', from: 'later', fromModel });
    const two = await run(stage, { later, out: taken('other'), average: taken('slow') });
    const long = await run({ ...stage, epochs: 2 });
    for (const output of ['weights', 'weights.other', 'optimizer'])
      expect(two.digest('later@1', output)).toBe(long.digest('train@2', output));
    expect(two.digest('out')).toBe(long.digest('train@2', 'weights.other'));
    expect(two.weights('average')['fc1.weight']).toEqual(closeTo(two.weights('other')['fc1.weight']));
  });

  test('a stage that does not train the other passes on no optimizer state of it', async () => {
    const stage = { ...train, optimizer: 'adam' };
    const between = { ...basics().train, model: 'train', carryOver: true };
    const report = await run(stage, { between });
    expect(report.weights('train@1', 'optimizer')).toHaveProperty(['other/fc1.weight.step']);
    expect(report.weights('between@1', 'optimizer')).not.toHaveProperty(['other/fc1.weight.step']);
  });

  test('carryOver needs the same epoch of the other', async () => {
    const stage = { ...train, optimizer: 'adam' };
    const earlier = {
      ...basics({ train }).train,
      ...stage,
      model: 'train',
      carryOver: true,
      models: { other: 'taught@1' },
    };
    const taught = { ...basics().train, model: 'other', epochs: 2 };
    const nodes = basics({
      train: { ...stage, models: { other: 'taught@2' } },
      other: OTHER,
      taught,
      earlier,
    });
    expect(await project.refusal(nodes)).toContain('name the same model');
  });

  test("a change of the other's own rate is given as the reason", async () => {
    const models = (lr) => ({ other: { model: 'other', optimizer: { type: 'sgd', lr } } });
    await run({ ...train, models: models(0.03) });
    const report = await run({ ...train, models: models(0.02) });
    expect(report.step('train@1').reason).toBe('models.other.optimizer.lr changed from 0.03 to 0.02');
  });

  test("the schedule scales the other's own rate", async () => {
    const models = (lr) => ({ other: { model: 'other', optimizer: { type: 'sgd', lr } } });
    const halved = { type: 'fixed', scales: [0.5] };
    const scheduled = await run({ ...train, models: models(0.4), schedule: halved });
    const constant = await run({ ...train, models: models(0.2), optimizer: { ...SGD, lr: 0.05 } });
    expect(scheduled.digest('train@1', 'weights.other')).toBe(constant.digest('train@1', 'weights.other'));
  });
});

test('no gradient passes stopGradient, and a weight that the loss does not read is not decayed', async () => {
  const objective = define({
    compute({ models }) {
      const { layers } = models.model.withLayers(['fc1']);
      return { loss: tf.sub(squared(layers.fc1), squared(functional.stopGradient(layers.fc1))) };
    },
  });
  const report = await run({ objective, optimizer: { ...SGD, weightDecay: 0.1 } });
  expect(report.metrics('train@1').loss).toBe(0);
  expect(report.metrics('train@1').gradNorm).toBeGreaterThan(0.1);
  expect(report.weights('train@1')['head.weight']).toEqual(report.weights('net')['head.weight']);
});

test('a weight that the loss reads only through stopGradient is not decayed', async () => {
  const objective = define({
    models: { other: { role: 'trained' } },
    compute: ({ models }) => ({
      loss: squared(tf.sub(models.model(), functional.stopGradient(models.other()))),
    }),
  });
  const report = await run({
    objective,
    models: { other: 'other' },
    optimizer: { ...SGD, weightDecay: 0.1 },
  });
  expect(report.digest('train@1', 'weights.other')).toBe(report.digest('other'));
  expect(report.digest('train@1')).not.toBe(report.digest('net'));
});

test('it may draw, and reach other weights, only in batches of some size', async () => {
  const objective = define({
    compute({ batch, models, random }) {
      const { output, layers } = models.model.withLayers(['fc1']);
      if (batch.vector.shape[0] === 32) return { loss: squared(layers.fc1) };
      return { loss: squared(tf.add(output, random.normal('noise', output.shape))) };
    },
  });
  const report = await run({ objective, batchSize: 32 });
  expect(report.weights('train@1')['head.weight']).not.toEqual(report.weights('net')['head.weight']);
});

test("the targets have the numbers of the stage's own model, even if another reads the data", async () => {
  const objective = define({
    models: { model: { role: 'trained', readsData: false }, other: { role: 'frozen' } },
    usesLoss: true,
    compute: ({ batch, models, loss }) => ({ loss: loss(models.model(batch.vector)) }),
  });
  const backwards = { ...CLUSTER_DATA, classes: ['2', '0', '1'] };
  const own = await run(
    { objective, models: { other: 'other' } },
    { backwards, other: { ...OTHER, data: 'backwards' } },
  );
  expect(own.metrics('train@1').loss).toBeCloseTo((await run({})).metrics('train@1').loss, 5);
});

test('an average is scored by the loss that its model was trained with', async () => {
  const objective = define({
    usesLoss: true,
    models: { slow: { role: 'average', decay: 0 } },
    compute: ({ models, loss }) => ({ loss: loss(models.model()) }),
  });
  const scoring = (model) => ({ type: 'validate', model, data: 'data' });
  const slow = { type: 'buildModel', from: 'train', fromModel: 'slow' };
  const report = await run(
    { objective, loss: { type: 'crossEntropy', labelSmoothing: 0.5 } },
    { slow, own: scoring('train@1'), averaged: scoring('slow') },
  );
  expect(report.metrics('averaged').loss).toBeCloseTo(report.metrics('own').loss, 5);
});

describe('a penalty on a gradient', () => {
  const objective = define({
    compute: ({ batch, models }) => ({
      loss: tf.sum(tf.square(tf.grad((x) => models.model(x))(batch.vector))),
    }),
  });
  const sequential = (...layers) => ({ net: { arch: { type: 'sequential', layers } } });
  const dense = { type: 'dense', units: 1, name: 'fc' };

  test('has its own gradient', async () => {
    // The penalty is 4 |w|², so a step of 0.1 leaves a fifth of w.
    const report = await run({ objective, batchSize: 4, maxUpdates: 1, optimizer: SGD }, sequential(dense));
    expect(report.weights('train@1')['fc.weight']).toEqual(
      closeTo(report.weights('net')['fc.weight'].map((w) => w / 5)),
    );
  });

  test.each(['layerNorm', 'batchNorm'])('is refused through a %s, which has no second one', async (norm) => {
    await expect(run({ objective }, sequential(norm, dense))).rejects.toThrow('gradient of a gradient');
  });
});

describe('distillation', () => {
  const taught = (objective, more) => ({
    objective: { type: 'distillation', ...objective },
    models: { teacher: 'other' },
    ...more,
  });

  test("computes a frozen teacher's outputs once, and matches its classes by name", async () => {
    const large = { ...OTHER, arch: { type: 'mlp', hidden: [64, 64] } };
    const trained = {
      type: 'trainEpoch',
      model: 'large',
      data: 'backwards',
      epochs: 4,
      batchSize: 8,
      optimizer: { type: 'adam', lr: 0.01 },
    };
    const nodes = basics({
      train: taught(
        { weight: 1 },
        { models: { teacher: 'trained' }, epochs: 8, optimizer: { type: 'adam', lr: 0.03 } },
      ),
      backwards: { ...CLUSTER_DATA, classes: ['2', '0', '1'] },
      large: { ...large, data: 'backwards' },
      trained,
      valid: { type: 'validate', model: 'train@last', data: 'data' },
    });
    const computed = [];
    const listener = ({ step, progress }) => progress?.of === 'features' && computed.push(step.id);
    const report = await project.run(nodes, { listener });
    expect(new Set(computed)).toEqual(new Set(['train@1']));
    expect(report.metrics('valid').accuracy).toBeGreaterThan(0.9);
  });

  test('at weight 1 needs no targets, and can be one of several tasks', async () => {
    const pool = { type: 'loadData', format: 'npy', splits: { train: { inputs: 'x.npy' } } };
    const data = [{ data: 'data' }, { data: 'pool', objective: { type: 'distillation', weight: 1 } }];
    const report = await run({ data, models: { teacher: 'other' }, epochs: 3, accumulate: 2 }, { pool });
    expect(report.metrics('train@3').distillation).toBeLessThan(report.metrics('train@1').distillation);
  });

  test('compares probabilities for a student that was built on unlabelled data, and may mix its samples', async () => {
    const pool = { type: 'loadData', format: 'npy', splits: { train: { inputs: 'x.npy' } } };
    const train = taught({ weight: 1, temperature: 3 }, { data: 'pool', augment: 'mixup' });
    const arch = { type: 'sequential', layers: [{ type: 'dense', units: 3 }] };
    const lossOn = async (data, more) =>
      (await run({ ...train, ...more }, { pool, net: { data, arch } })).metrics('train@1').loss;
    expect(await lossOn('pool')).toBe(await lossOn('data'));
    expect(await lossOn('pool')).not.toBe(await lossOn('pool', { augment: undefined }));
  });

  test('of texts leaves the padding out', async () => {
    const writer = (seed) => ({
      type: 'buildModel',
      data: 'data',
      seed,
      arch: { ...TINY_TRANSFORMER, width: 2, heads: 1, dropout: 0 },
    });
    const lossWith = async (batchSize) => {
      const train = taught({}, { batchSize, optimizer: { type: 'sgd', lr: 0 } });
      return (await run(train, { data: REVERSAL_DATA, net: writer(1), other: writer(2) })).metrics('train@1')
        .distillation;
    };
    expect(await lossWith(9)).toBeCloseTo(await lossWith(1), 5);
  });

  test('gives the teacher pictures of its own size', async () => {
    // A picture of one grey is the same at any size, and so is its mean.
    const grey = (row) => png(floats([8, 8, 1], Array(64).fill(row / 12)));
    project.write(Object.fromEntries(range(12).map((row) => [`pictures/${row % 3}/${row}.png`, grey(row)])));
    const pictures = (size) => ({
      type: 'loadData',
      format: { type: 'images', size },
      splits: { train: 'pictures' },
    });
    const arch = { type: 'sequential', layers: [{ type: 'avgPool', size: 4 }, 'flatten', 'dense'] };
    const weightsWith = async (size) => {
      const nodes = { data: pictures(size), small: pictures(4), large: pictures(8), net: { data: 'large' } };
      const train = taught({}, { augment: ['flip', 'mixup'], optimizer: SGD });
      return (await run(train, { ...nodes, other: { ...OTHER, data: 'small', arch } })).weights('train@1')[
        'fc1.bias'
      ];
    };
    expect(await weightsWith(8)).toEqual(closeTo(await weightsWith(4)));
  });
});

test('an autoencoder learns, and is scored by its objective', async () => {
  const net = {
    arch: { type: 'sequential', layers: [{ type: 'dense', units: 6, name: 'fc', bias: false }] },
  };
  const valid = { type: 'validate', model: 'train', data: 'data', split: 'train' };
  const still = { objective: 'reconstruction', optimizer: { type: 'sgd', lr: 0 } };
  const report = await run(still, { net, valid });
  expect(report.metrics('valid@1')).toEqual({ loss: expect.closeTo(report.metrics('train@1').loss, 5) });
  const learning = {
    objective: { type: 'reconstruction', noise: 0.1, maskRate: 0.1 },
    epochs: 5,
    optimizer: { ...SGD, lr: 0.5 },
  };
  const learned = await run(learning, { net, valid });
  expect(learned.metrics('valid@5').loss).toBeLessThan(report.metrics('valid@1').loss / 4);
});

test('`inputs` leave the other columns of a source as they are', async () => {
  const made = { type: 'buildModel', from: 'net', inputs: [6] };
  const report = await run({}, { made });
  expect(report.digest('made', 'definition')).toBe(report.digest('net', 'definition'));
});

const TEACHING = { objective: 'distillation', models: { teacher: 'other' } };

// It stands in for a saved tf.layers model.
architectures.define({
  type: 'squashed',
  version: 1,
  description: '',
  options: {},
  create: () => (blueprint, purpose) => ({
    ...architectures.create(architectures.choose({ type: 'mlp', hidden: [2] }))(blueprint, purpose),
    finalActivation: 'sigmoid',
  }),
});

const decaying = (decay) =>
  define({ models: { slow: { role: 'average', decay: () => decay } }, compute: plain });
const TRAINING_OTHER = define({ models: { other: { role: 'trained' } }, compute: plain });
const withLayers = (...layers) => ({ arch: { type: 'sequential', layers } });

test.each([
  [
    { objective: define({ usesTargets: true, compute: plain }) },
    'the model was built for none',
    { net: { heads: { projection: { units: 4 } } } },
  ],
  [
    { ...TEACHING, preciseBatchNorm: 2 },
    'has no batchNorm',
    { other: { ...OTHER, ...withLayers('batchNorm', 'dense') } },
  ],
  [{ data: [0.9, 0.5].map((decay) => ({ data: 'data', objective: decaying(decay) })) }, 'in different ways'],
  [
    {
      objective: TRAINING_OTHER,
      models: { other: { model: 'other', optimizer: { type: 'sgd', noDecay: '*.bias' } } },
    },
    'exempts weights',
  ],
  [TEACHING, 'A model ends in a sigmoid', { other: { ...OTHER, arch: 'squashed' } }],
  [
    { objective: { type: 'reconstruction', loss: 'binaryCrossEntropy' } },
    'ends in a sigmoid',
    { net: { arch: 'squashed' } },
  ],
  [{ loss: 'infoNce', views: 2, augment: 'mixup' }, 'mixup blends targets'],
  [{ objective: 'distillation' }, 'Add `models: {teacher: NODE}`'],
  [{ models: { teacher: 'other' } }, 'are for an `objective`'],
  [{ ...TEACHING, models: { techer: 'other' } }, 'Did you mean "teacher"'],
  [{ ...TEACHING, models: { teacher: { model: 'other', optimizer: 'sgd' } } }, 'The teacher is not trained'],
  [{ ...TEACHING, models: { teacher: { model: 'other', useEma: true } } }, 'keeps no EMA'],
  [{ ...TEACHING, rDrop: 1 }, 'goes with a plain loss'],
  [{ ...TEACHING, objective: { type: 'distillation', weight: 1 }, loss: 'crossEntropy' }, 'uses no `loss`'],
  [{ objective: 'reconstruction' }, 'End it with a `dense` of 6 units'],
  [{ objective: define({}) }, 'needs a function `compute`'],
  [{ objective: define({ views: 2, compute: plain }) }, 'all views of a sample are the same'],
  [{ objective: define({ reports: { lr: null }, compute: plain }) }, 'cannot report "lr"'],
  [{ objective: define({ turns: [{ trains: ['critic'], compute: plain }] }) }, 'none of its trained models'],
  [{ objective: define({ turns: [{ every: 2, compute: plain }] }) }, 'taken in every update'],
])('%j is refused before any training, with its place', async (train, message, more) => {
  const refusal = await project.refusal(basics({ train, other: OTHER, ...more }));
  expect(refusal).toContain(message);
  expect(refusal).toMatch(/pipeline\.yaml:\d+:\d+: /);
});

test.each([
  [({ models }) => ({ loss: tf.sum(models.model(), 1) }), 'must be a scalar'],
  [({ models }) => squared(models.model()), 'gave no loss'],
  [(context) => ({ ...plain(context), metrics: { extra: tf.scalar(1) } }), 'which its `reports` lacks'],
  [(context) => ({ ...plain(context), state: { queue: tf.scalar(1) } }), 'no "queue" in its state'],
  [({ models, loss }) => ({ loss: loss(models.model()) }), 'needs `usesLoss: true`'],
  [({ models }) => ({ loss: squared(models.model.withLayers(['fc2']).output) }), 'no layer "fc2"'],
  [
    ({ models }) => ({ loss: squared(models.model(tf.zeros([2, 3, 2]))) }),
    'takes vector of shape [batch, 6]',
  ],
  [
    ({ random }) => ({ loss: squared(tf.add(random.normal('a', [2]), random.uniform('a', [2]))) }),
    'two different draws',
  ],
  [({ models }) => ({ loss: squared(models.teacher()) }), 'has no model "teacher"'],
  [({ batch }) => ({ loss: squared(batch.targets) }), '`usesTargets: true`'],
  [() => ({ loss: tf.scalar(1) }), 'depends on no weight'],
  [({ models }) => ({ loss: squared(functional.stopGradient(models.model())) }), 'depends on no weight'],
  [({ models }) => ({ loss: squared(models.model.withLayers([]).layers.fc1) }), 'list it in `withLayers`'],
  [
    ({ models, batch }) => ({ loss: squared(models.model({ ...batch, noise: batch.vector })) }),
    'is given vector, noise',
  ],
  [({ state }) => ({ loss: squared(state.bnak) }), 'Did you mean "bank"'],
  [
    (context) => ({ ...plain(context), state: { bank: tf.transpose(context.state.bank) } }),
    'keep the shape [2, 3]',
  ],
])('a mistake in `compute` is named: %#', async (compute, message) => {
  const state = () => ({ bank: floats([2, 3], range(6)) });
  await expect(run({ objective: define({ state, compute }) })).rejects.toThrow(message);
});
