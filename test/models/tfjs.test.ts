// Layers models that TensorFlow.js itself saved, against its own predictions.
import { expect, test } from 'vitest';
import { loadModel } from '../../src/api/model.ts';
import { tf } from '../../src/compute/tf.ts';
import { fromLayers } from '../../src/models/tfjs/architecture.ts';
import { floats, ints } from '../../src/tensors/arrays.ts';
import { CLUSTER_DATA, clusters, npy, seeded } from '../support/data.ts';
import { inProcessProject } from '../support/in-process.ts';
import { expectClose } from '../support/numbers.ts';

const { layers } = tf;
const head = () => layers.dense({ units: 3, activation: 'softmax', name: 'my_head' });

function convolutional() {
  const input = tf.input({ shape: [6, 6, 2] });
  const stem = tf.sequential({
    layers: [layers.conv2d({ inputShape: [6, 6, 2], filters: 4, kernelSize: 3, padding: 'same' })],
  });
  const trunk = layers.reLU().apply(layers.batchNormalization({ momentum: 0.5 }).apply(stem.apply(input)));
  const branch = layers
    .separableConv2d({ filters: 4, kernelSize: 3, padding: 'same', activation: 'elu' })
    .apply(trunk);
  const pooled = layers.maxPooling2d({ poolSize: 2 }).apply(layers.add().apply([trunk, branch]));
  const features = layers.dropout({ rate: 0.3 }).apply(layers.globalAveragePooling2d({}).apply(pooled));
  return tf.model({ inputs: input, outputs: head().apply(layers.layerNormalization().apply(features)) });
}

function recurrent() {
  const lstm = layers.lstm({ units: 3, returnSequences: true });
  const table = layers.embedding({ inputShape: [4], inputDim: 9, outputDim: 5 });
  return tf.sequential({
    layers: [
      table,
      layers.bidirectional({ layer: lstm, mergeMode: 'concat' }),
      layers.gru({ units: 4 }),
      head(),
    ],
  });
}

async function savedFiles(model) {
  const random = seeded(3);
  model.setWeights(
    model.getWeights().map(({ shape, size }) =>
      tf.tensor(
        Array.from({ length: size }, () => random() ** 2),
        shape,
      ),
    ),
  );
  let files;
  const keep = async ({ modelTopology, weightSpecs, weightData }) => {
    const bytes = new Uint8Array(weightData);
    const weightsManifest = [{ paths: ['one.bin', 'two.bin'], weights: weightSpecs }];
    files = {
      'saved/model.json': JSON.stringify({ modelTopology, weightsManifest }),
      'saved/one.bin': bytes.slice(0, 30),
      'saved/two.bin': bytes.slice(30),
    };
    return {};
  };
  await model.save(tf.io.withSaveHandler(keep));
  return files;
}

const NODES = { data: CLUSTER_DATA, net: { type: 'buildModel', data: 'data', weights: 'saved/model.json' } };
const TOKENS = Int32Array.from({ length: 48 * 4 }, (_, at) => (at * 7 + (at >> 2)) % 9);
const IMAGES = clusters({ shape: [6, 6, 2] });

test.each([
  ['convolutional', convolutional, IMAGES, floats([2, 6, 6, 2], Array.from({ length: 144 }, seeded(1)))],
  [
    'recurrent',
    recurrent,
    { ...clusters(), 'x.npy': npy(TOKENS, [48, 4]) },
    ints([2, 4], TOKENS.slice(0, 8)),
  ],
])(
  'a %s model predicts what TensorFlow.js does, and trains as on the reference runtime',
  async (_, make, data, batch) => {
    const theirs = make();
    const project = inProcessProject({ ...data, ...(await savedFiles(theirs)) });
    const train = {
      type: 'trainEpoch',
      model: 'net',
      data: 'data',
      epochs: 1,
      batchSize: 18,
      optimizer: { type: 'sgd', lr: 0.5 },
    };
    const report = await project.run({ ...NODES, train });

    const model = await loadModel(report.step('net'), { threads: 1 });
    const found = tf.softmax(tf.tensor((await model.forward(batch)).values, [2, 3])).dataSync();
    const wanted = theirs.predict(tf.tensor(batch.values, batch.shape)).dataSync();
    expect([...found]).toEqual([...wanted].map((share) => expect.closeTo(share, 5)));

    const oracle = await project.run({ ...NODES, train }, { runtime: 'reference', store: 'other' });
    const [before, after] = [report.weights('net'), report.weights('train@1')];
    expect(Object.keys(after)).toContain('my_head.weight');
    for (const [name, values] of Object.entries(oracle.weights('train@1'))) {
      expect(after[name], name).toEqual(values.map((value) => expect.closeTo(value, 4)));
      if (name.includes('weight') || name.includes('kernel'))
        expect(after[name], name).not.toEqual(before[name]);
    }
  },
);

test('fresh weights follow the seed, whatever was built before', async () => {
  const project = inProcessProject({ ...IMAGES, ...(await savedFiles(convolutional())) });
  const headAt = async (seed, store) =>
    (await project.run({ ...NODES, net: { ...NODES.net, reset: 'my_head.*' } }, { seed, store })).weights(
      'net',
    )['my_head.weight'];
  const first = await headAt(1, 'a');
  expect(new Set(first).size).toBe(12);
  expect(await headAt(2, 'b')).not.toEqual(first);
  expect(await headAt(1, 'c')).toEqual(first);
});

test('an edited, short or missing weight file is noticed', async () => {
  const files = await savedFiles(convolutional());
  const project = inProcessProject({ ...IMAGES, ...files });
  await project.run(NODES);
  project.write({ 'saved/two.bin': files['saved/two.bin'].slice(0, -8) });
  expect((await project.attempt(NODES)).step('net').error).toContain('not what model.json lists');
  project.write({ 'saved/model.json': files['saved/model.json'].replace('two.bin', 'three.bin') });
  expect(await project.refusal(NODES)).toContain('lists three.bin, which is not beside it');
  project.write({ 'saved/model.json': files['saved/model.json'].replace('"Dropout"', '"Lambda"') });
  expect(await project.refusal(NODES)).toContain('cannot be built: Unknown layer: Lambda');
  project.write({
    'saved/model.json': '{"format": "graph-model", "modelTopology": {"node": []}, "weightsManifest": []}',
  });
  expect(await project.refusal(NODES)).toContain('not a TensorFlow.js layers model');
});

test('data of another shape is refused, and so is a regularizer that would not be applied', async () => {
  const project = inProcessProject({ ...clusters(), ...(await savedFiles(convolutional())) });
  expect(await project.refusal(NODES)).toContain('takes [6, 6, 2] for each sample, but the data has [6]');
  const penalised = fromLayers(({ inputShape }) =>
    tf.sequential({ layers: [layers.dense({ inputShape, units: 2, kernelRegularizer: 'l1l2' })] }),
  );
  expect(() => penalised({}, { inputs: { vector: { kind: 'values', shape: [6] } } })).toThrow(/regularizer/);
});

const dense = (options) => layers.dense({ inputShape: [6], units: 3, ...options });
const projectWith = async (list, files = clusters()) =>
  inProcessProject({ ...files, ...(await savedFiles(tf.sequential({ layers: list }))) });
const TRAIN = { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 8 };
const SCORE = { type: 'validate', model: 'net', data: 'data' };

test.each([{ kernelRegularizer: 'l1l2' }, { biasConstraint: 'nonNeg' }])(
  'a saved model with %j is scored, but trains only once that is dropped or frozen',
  async (option) => {
    const project = await projectWith([dense({ ...option, name: 'first' }), head()]);
    await project.run({ ...NODES, score: SCORE });
    expect(await project.refusal({ ...NODES, train: TRAIN })).toContain(
      'a regularizer or a constraint on first.',
    );
    await project.run({ ...NODES, net: { ...NODES.net, dropRegularizers: true }, train: TRAIN });
    const rules = { type: 'freeze', model: 'net', preset: 'frozenTrunk' };
    await project.run({ ...NODES, rules, train: { ...TRAIN, freeze: 'rules' } });
  },
);

test('the weights of a layer that is not trainable count as parameters', async () => {
  const project = await projectWith([dense({ trainable: false }), head()]);
  const report = await project.run({ ...NODES, train: TRAIN });
  expect([report.metrics('net').parameters, report.metrics('train@1').trainable]).toEqual([21 + 12, 12 / 33]);
});

test('a softmax before a last reshape is left to the loss too', async () => {
  const lossOf = async (...more) => {
    const project = await projectWith([dense({ activation: 'softmax' }), ...more]);
    return (await project.run({ ...NODES, score: SCORE })).metrics('score').loss;
  };
  expect(await lossOf(layers.reshape({ targetShape: [3] }))).toBe(await lossOf());
});

test('a last sigmoid on float targets is refused by what takes logits', async () => {
  const labels = npy(
    Float32Array.from({ length: 48 * 3 }, (_, at) => at % 2),
    [48, 3],
  );
  const project = await projectWith([dense({ activation: 'sigmoid' })], { ...clusters(), 'y.npy': labels });
  await project.run({ ...NODES, score: SCORE });
  for (const options of [{ loss: 'binaryCrossEntropy' }, { metrics: 'f1' }])
    expect(await project.refusal({ ...NODES, score: { ...SCORE, ...options } })).toContain(
      'ends in a sigmoid',
    );
});

test('a model with free dimensions follows the data, and trains from what the store remembers of it', async () => {
  const input = tf.input({ shape: [null, null, 2] });
  const stack = [
    layers.conv2d({ filters: 3, kernelSize: 3, padding: 'same', dilationRate: 2, name: 'wide' }),
    layers.batchNormalization({ center: false, scale: false, name: 'norm' }),
    layers.upSampling2d({}),
    layers.conv2d({ filters: 1, kernelSize: 3, name: 'last' }),
  ];
  const theirs = tf.model({ inputs: input, outputs: stack.reduce((x, layer) => layer.apply(x), input) });
  const noise = (...shape) => Float32Array.from({ length: shape.reduce((a, b) => a * b) }, seeded(2));
  const arrays = {
    'x.npy': npy(noise(4, 3, 4, 2), [4, 3, 4, 2]),
    'y.npy': npy(noise(4, 4, 6, 1), [4, 4, 6, 1]),
  };
  const project = inProcessProject({ ...arrays, ...(await savedFiles(theirs)) });
  const nodes = { ...NODES, data: { ...CLUSTER_DATA, holdout: undefined } };
  const model = await loadModel((await project.run(nodes)).step('net'), { threads: 1 });
  const batch = floats([1, 3, 4, 2], noise(24));
  const wanted = theirs.predict(tf.tensor(batch.values, batch.shape)).dataSync();
  expectClose(await model.forward(batch), wanted);

  const more = {
    ...nodes,
    fresh: { ...NODES.net, reset: 'last.*' },
    train: { type: 'trainEpoch', model: 'fresh', data: 'data', epochs: 1, batchSize: 4 },
  };
  const [remembered, anew] = [await project.run(more), await project.run(more, { store: 'other' })];
  expect(remembered.digest('train@1')).toBe(anew.digest('train@1'));
  for (const name of ['wide.weight', 'norm.running_mean'])
    expect(anew.weights('train@1')[name], name).not.toEqual(anew.weights('fresh')[name]);
});

test('a dilated convolution of channels first adds its bias to the channels', async () => {
  const options = { filters: 3, kernelSize: 2, padding: 'same', dilationRate: 2, inputShape: [2, 3, 3] };
  const wide = layers.conv2d({ ...options, dataFormat: 'channelsFirst', biasInitializer: 'randomNormal' });
  const theirs = tf.sequential({ layers: [wide] });
  const batch = floats([1, 2, 3, 3], Float32Array.from({ length: 18 }, seeded(2)));
  const project = inProcessProject({
    'x.npy': npy(batch.values, batch.shape),
    ...(await savedFiles(theirs)),
  });
  const data = { type: 'loadData', format: 'npy', splits: { train: { inputs: 'x.npy' } } };
  const model = await loadModel((await project.run({ ...NODES, data })).step('net'), { threads: 1 });
  expectClose(await model.forward(batch), theirs.predict(tf.tensor(batch.values, batch.shape)).dataSync());
});
