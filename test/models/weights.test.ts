// Models that start from files and from other nodes.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { mapValues, range } from '../../src/common/collections.ts';
import { inherited } from '../../src/models/checkpoints/transfer.ts';
import { floats, zeros } from '../../src/tensors/arrays.ts';
import { decodeSafetensors, encodeSafetensors } from '../../src/tensors/safetensors.ts';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import {
  basics,
  inProcessProject,
  REVERSAL_DATA,
  reversals,
  TINY_TRANSFORMER,
} from '../support/in-process.ts';
import {
  classes,
  modelOf,
  networkFrom,
  numbers,
  predict,
  randomBatch,
  text,
  unevenWeights,
} from '../support/networks.ts';
import { casesOf, expectClose, floatsOf, intsOf } from '../support/numbers.ts';
import { FIXTURES } from '../support/project.ts';

const fixture = (name) => readFileSync(join(FIXTURES, `torch/${name}.safetensors`));
const squares = { inputs: { image: numbers(4, 4, 3) }, targets: classes(3) };
const translator = (norm) => ({
  inputs: { tokens: text(7) },
  targets: text(8),
  arch: { ...TINY_TRANSFORMER, decoderLayers: 2, norm },
});

/** pipe's spelling of the modules in test/fixtures/torch/make.py. */
const DEFINITIONS = {
  convnet: {
    inputs: { image: numbers(8, 6, 3) },
    targets: classes(3),
    arch: {
      type: 'sequential',
      layers: [
        { type: 'conv2d', filters: 4, kernel: 3 },
        ...['batchNorm', 'gelu', 'avgPool', 'flatten', 'batchNorm'].map((type) => ({ type })),
        { type: 'dense', units: 5 },
        ...['layerNorm', 'tanh', 'dense'].map((type) => ({ type })),
      ].map((layer, index) => ({ ...layer, name: `${index}` })),
    },
  },
  mlp: { ...squares, arch: { type: 'mlp', hidden: [6] } },
  vit: { ...squares, arch: { type: 'vit', patch: 2, layers: 2, heads: 2, width: 8, feedForward: 16 } },
  prenorm: translator('pre'),
  postnorm: translator('post'),
};

const loading = (options) => ({ net: { type: 'buildModel', weights: 'w.safetensors', ...options } });
const filesFor = (name, weights = fixture(name)) => ({
  'w.safetensors': weights,
  'w.json': JSON.stringify({ format: 1, ...DEFINITIONS[name] }),
});
const changed = (name, change) =>
  filesFor(name, encodeSafetensors(change(decodeSafetensors(fixture(name)).tensors)));

describe('a file that PyTorch saved', () => {
  // The mlp is F16, and the vit BF16.
  test.each(casesOf('torch/models'))("gives PyTorch's outputs as $name", async ({ name, inputs, output }) => {
    const { network, weights } = modelOf(await inProcessProject(filesFor(name)).run(loading()), 'net');
    const batch = mapValues(inputs, (values, port) => (port === 'image' ? floatsOf : intsOf)(values));
    expectClose((await predict(network, weights, batch)).output, output);
  });

  test('has every half-precision value read exactly', () => {
    const bits = Uint16Array.of(0x3c00, 0xc000, 0x7bff, 0x0001, 0x03ff, 0x8000, 0xfc00, 0x7e00);
    const header = Buffer.from(JSON.stringify({ x: { dtype: 'F16', shape: [8], data_offsets: [0, 16] } }));
    const file = Buffer.concat([
      Buffer.of(header.length, 0, 0, 0, 0, 0, 0, 0),
      header,
      Buffer.from(bits.buffer),
    ]);
    expect([...decodeSafetensors(file).tensors.x.values]).toEqual([
      1,
      -2,
      65504,
      2 ** -24,
      1023 * 2 ** -24,
      -0,
      -Infinity,
      NaN,
    ]);
  });

  test("lists each mismatch by name, with the file's own shapes", async () => {
    const project = inProcessProject(
      changed('mlp', ({ 'fc1.bias': extra, ...rest }) => ({ ...rest, extra })),
    );
    project.write({ 'w.json': JSON.stringify({ format: 1, ...DEFINITIONS.mlp, targets: classes(5) }) });
    const message = await project.refusal(loading());
    expect(message).toContain('head.weight is [5, 6] here, but [3, 6] in the source');
    expect(message).toContain('fc1.bias [6] is not in the source');
    expect(message).toContain('extra [6] is only in the source');
    await project.run(loading({ reset: ['head.*', 'fc1.bias'], drop: 'extra' }));
  });

  test("loses a wrapper's prefix with `rename`, which the mismatch suggests", async () => {
    const wrap = (tensors) =>
      Object.fromEntries(Object.entries(tensors).map(([name, each]) => [`model.${name}`, each]));
    const project = inProcessProject(changed('mlp', wrap));
    expect(await project.refusal(loading())).toContain('rename: {"model.": ""}');
    expect(await project.refusal(loading({ rename: { 'module.': '' } }))).toContain('starts with "module."');
    const plain = await inProcessProject(filesFor('mlp')).run(loading());
    expect((await project.run(loading({ rename: { 'model.': '' } }))).digest('net')).toBe(
      plain.digest('net'),
    );
  });

  test('is told by its mark or by `layout` when all its matrices are square, and is otherwise asked about', async () => {
    const tensors = { 'head.weight': floats([2, 2], [1, 2, 3, 4]), 'head.bias': floats([2], [0, 0]) };
    const project = inProcessProject({
      ...clusters({ shape: [2], classes: 2 }),
      'w.safetensors': encodeSafetensors(tensors),
      'marked.safetensors': encodeSafetensors(tensors, { format: 'pt' }),
    });
    const from = (options) => ({ ...loading(options).net, data: 'data', arch: { type: 'mlp', hidden: [] } });
    const nodes = {
      plain: from({ layout: 'pipe' }),
      told: from({ layout: 'pytorch' }),
      marked: from({ weights: 'marked.safetensors' }),
    };
    const report = await project.run({ data: CLUSTER_DATA, ...nodes });
    const found = Object.keys(nodes).map((id) => report.weights(id)['head.weight'].join(''));
    expect(found).toEqual(['1234', '1324', '1324']);
    expect(await project.refusal({ data: CLUSTER_DATA, net: from() })).toContain('Add `layout: pytorch`');
    await project.run({ data: CLUSTER_DATA, net: from({ reset: 'head.weight' }) });
  });

  test.each([
    ['[in, out]', [3, 2], [2], '123456789'],
    ['[out, in]', [5, 3], [5], '147258369'],
  ])('with a square trunk is told by the bias of a reset head that is %s', async (_, head, bias, wanted) => {
    const trunk = { 'fc1.weight': floats([3, 3], [1, 2, 3, 4, 5, 6, 7, 8, 9]), 'fc1.bias': zeros([3]) };
    const file = (more) => ({
      'w.safetensors': encodeSafetensors({ ...trunk, 'head.weight': zeros(head), ...more }),
    });
    const project = inProcessProject({
      ...clusters({ shape: [3], classes: 4 }),
      ...file({ 'head.bias': zeros(bias) }),
    });
    const nodes = {
      data: CLUSTER_DATA,
      ...loading({ data: 'data', arch: { type: 'mlp', hidden: [3] }, reset: 'head.*' }),
    };
    expect((await project.run(nodes)).weights('net')['fc1.weight'].join('')).toBe(wanted);
    project.write(file());
    expect(await project.refusal(nodes)).toContain('fit both layouts');
  });

  test('needs the number of attention heads, which no shape tells', async () => {
    const project = inProcessProject({ ...clusters({ shape: [4, 4, 3] }), 'w.safetensors': fixture('vit') });
    const nodes = (heads) => ({
      data: CLUSTER_DATA,
      ...loading({ data: 'data', arch: { ...DEFINITIONS.vit.arch, heads } }),
    });
    expect(await project.refusal(nodes(undefined))).toContain('Give `heads`');
    await project.run(nodes(2));
  });

  test('with no definition needs the order of named classes, or a fresh head', async () => {
    const rows = Array.from({ length: 8 }, (_, row) => `${row},${['cat', 'dog'][row % 2]}`);
    const project = inProcessProject({
      'pets.csv': ['size,kind', ...rows].join('\n'),
      'w.safetensors': encodeSafetensors({ 'head.weight': zeros([2, 1]), 'head.bias': zeros([2]) }),
    });
    const nodes = (order, reset) => ({
      data: {
        type: 'loadData',
        format: 'csv',
        splits: { train: 'pets.csv' },
        target: 'kind',
        classes: order,
      },
      ...loading({ data: 'data', arch: { type: 'mlp', hidden: [] }, reset }),
    });
    expect(await project.refusal(nodes())).toContain('`classes: [cat, dog]`');
    const { network } = modelOf(await project.run(nodes(['dog', 'cat'])), 'net');
    expect(network.definition.targets.names).toEqual(['dog', 'cat']);
    await project.run(nodes(undefined, 'head.*'));
  });

  test("with no definition cannot give a token table to pipe's own vocabulary", async () => {
    const project = inProcessProject(reversals());
    const nodes = (options) => ({
      data: REVERSAL_DATA,
      net: { type: 'buildModel', data: 'data', arch: TINY_TRANSFORMER, ...options },
    });
    project.write({ 'w.safetensors': readFileSync((await project.run(nodes())).path('net')) });
    expect(await project.refusal(nodes({ weights: 'w.safetensors' }))).toContain('which token each row');
    await project.run(nodes({ weights: 'w.safetensors', reset: '*.embed_tokens.*' }));
  });

  test('is turned down with advice if it is a pickle, is cut short, or holds NaN', async () => {
    const refusal = (bytes) => inProcessProject(filesFor('mlp', bytes)).refusal(loading());
    expect(await refusal(Buffer.from('PK\x03\x04 archive/data.pkl'))).toContain('save_file');
    expect(await refusal(fixture('mlp').subarray(0, -4))).toContain('it ends before');
    const broken = changed('mlp', (tensors) => ({ ...tensors, 'head.bias': floats([3], [0, NaN, 0]) }));
    expect((await inProcessProject(broken).attempt(loading())).step('net').error).toContain(
      'head.bias holds NaN',
    );
  });
});

test("a colleague's checkpoint scores new data with no training node, matching classes by name", async () => {
  const project = inProcessProject();
  const score = (model, data) => ({ type: 'validate', model, data });
  const only = (names) => ({ ...CLUSTER_DATA, classes: names });
  const theirs = await project.run(
    basics({
      train: {
        epochs: 5,
        optimizer: { type: 'adam', lr: 0.05 },
        loss: { type: 'crossEntropy', labelSmoothing: 0.1 },
      },
      best: { type: 'checkpoint', model: 'train', to: 'sent' },
      fewer: only([1, 2]),
      score: score('best', 'fewer'),
    }),
  );
  const ours = await project.run(
    {
      fewer: only([1, 2]),
      reordered: only([2, 0, 1]),
      net: { type: 'buildModel', weights: 'sent/last.safetensors' },
      rebuilt: { type: 'buildModel', weights: 'sent/last.safetensors', data: 'reordered' },
      score: score('net', 'fewer'),
      again: score('rebuilt', 'fewer'),
    },
    { store: 'another' },
  );
  expect(theirs.metrics('score').accuracy).toBeGreaterThan(0.8);
  expect(ours.metrics('score')).toEqual(theirs.metrics('score'));
  expect(ours.metrics('again')).toEqual(theirs.metrics('score'));
});

describe('a model that is built from another', () => {
  test.each(['int8', { type: 'product', blockSize: 2, centroids: 2 }])(
    'has as many parameters after quantizing by %j',
    async (method) => {
      const report = await inProcessProject().run(
        basics({
          small: { type: 'quantize', model: 'net', method },
          again: { type: 'buildModel', from: 'small' },
          train: { model: 'small' },
        }),
      );
      const [matrices, biases] = [6 * 8 + 8 * 3, 8 + 3];
      expect(report.metrics('again').parameters).toBe(matrices + biases);
      expect(report.metrics('train@1').trainable).toBe(method === 'int8' ? biases / (matrices + biases) : 1);
    },
  );

  test('is strict, and starts afresh only what `reset` names', async () => {
    const project = inProcessProject();
    const nodes = (options) =>
      basics({
        two: { ...CLUSTER_DATA, classes: [0, 1] },
        next: { type: 'buildModel', from: 'train', data: 'two', ...options },
      });
    expect(await project.refusal(nodes())).toContain('head.weight is [8, 2] here, but [8, 3] in the source');
    expect(await project.refusal(nodes({ reset: 'haed.*' }))).toContain('Did you mean "head.*"?');
    const report = await project.run(nodes({ reset: 'head.*' }));
    expect(report.weights('next')['fc1.weight']).toEqual(report.weights('train@1')['fc1.weight']);
    expect(report.weights('next')['head.weight']).toHaveLength(16);
  });

  test("keeps the source's vocabulary, unless that table is reset", async () => {
    const files = reversals();
    const project = inProcessProject({ ...files, 'upper.txt': files['target.txt'].toUpperCase() });
    const from = (reset) => ({ type: 'buildModel', from: 'net', data: 'upper', reset });
    const report = await project.run({
      data: REVERSAL_DATA,
      upper: { ...REVERSAL_DATA, splits: { train: { inputs: 'source.txt', targets: 'upper.txt' } } },
      net: { type: 'buildModel', data: 'data', arch: TINY_TRANSFORMER },
      kept: from('head.*'),
      relearned: from(['head.*', 'decoder.embed_tokens.*']),
    });
    const letters = (id) =>
      modelOf(report, id).network.definition.targets.vocabulary.slice(4).sort().join('');
    expect([letters('kept'), letters('relearned')]).toEqual(['abcde', 'ABCDE']);
  });

  test.each([{ adapters: 3 }, { lora: 2 }, { prompts: 2 }])(
    'trains only %j and the head under the preset `additions`',
    async (addition) => {
      const report = await inProcessProject(reversals()).run(
        basics({
          data: REVERSAL_DATA,
          net: { arch: TINY_TRANSFORMER },
          tuned: { type: 'buildModel', from: 'net', ...addition },
          rules: { type: 'freeze', model: 'tuned', preset: 'additions' },
          train: { model: 'tuned', freeze: 'rules', batchSize: 18 },
        }),
      );
      const [base, before, after] = ['net', 'tuned', 'train@1'].map((id) => report.weights(id));
      const moved = Object.keys(after).filter((name) => after[name].join() !== before[name].join());
      expect(moved).toEqual(Object.keys(after).filter((name) => !(name in base) || name === 'head.weight'));
      expect(moved.length).toBeGreaterThan(1);

      const [first, second] = [modelOf(report, 'net'), modelOf(report, 'tuned')];
      const outputs = ({ network, weights }) => predict(network, weights, randomBatch(network));
      // Prompts take a share of the attention from the start.
      if (!addition.prompts) expectClose((await outputs(second)).output, (await outputs(first)).output);
    },
  );
});

test("a mismatch shows the source's names, however many of the model's are missing", () => {
  const named = (prefix) =>
    range(30).map((at) => ({ name: `${prefix}${at}.weight`, shape: [2], dtype: 'float32' }));
  const source = Object.fromEntries(named('theirs').map((spec) => [spec.name, spec]));
  for (const part of [
    'ours0.weight [2] is not in',
    'theirs0.weight [2] is only in',
    '22 more that are only in',
    '`rename`',
  ])
    expect(() => inherited(named('ours'), source, {})).toThrow(part);
});

test('without scaleEmbeddings, a table that is √width times as large gives the same', async () => {
  const withArch = (more) => networkFrom({ ...translator('pre'), arch: { ...TINY_TRANSFORMER, ...more } });
  const [scaled, plain] = [withArch({ scaleEmbeddings: true }), withArch({ scaleEmbeddings: false })];
  expect(scaled.definition).toEqual(withArch({}).definition);
  const [weights, batch] = [unevenWeights(scaled), randomBatch(scaled)];
  const enlarged = mapValues(weights, ({ shape, values }, name) =>
    floats(
      shape,
      values.map((value) => (name.includes('embed_tokens') ? value * Math.sqrt(8) : value)),
    ),
  );
  expectClose((await predict(plain, enlarged, batch)).output, (await predict(scaled, weights, batch)).output);
});
