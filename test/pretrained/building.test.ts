// What buildModel makes of a pretrained checkpoint: its task, its head, and the faults that it refuses.
import { cpSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadCheckpoint } from '../../src/models/pretrained/checkpoint.ts';
import { decodeSafetensors, encodeSafetensors } from '../../src/tensors/safetensors.ts';
import { inProcessProject } from '../support/in-process.ts';
import { ROOT } from '../support/project.ts';

const FIXTURES = join(ROOT, 'test/fixtures/pretrained');

/** A project with a copy of the checkpoint in `model`, and a table of texts with these labels. */
function projectWith(checkpoint, labels = ['a', 'b']) {
  const rows = [...labels, ...labels].map((label, row) => `text ${row},${label}`);
  const project = inProcessProject({
    'texts.csv': ['text,label', ...rows].join('\n'),
    'lines.txt': 'the cat sat on the mat\nso it did',
  });
  cpSync(join(FIXTURES, checkpoint), project.path('model'), { recursive: true });
  const editJson = (file, change) =>
    project.write({ [`model/${file}`]: JSON.stringify(change(JSON.parse(project.read(`model/${file}`)))) });
  return {
    ...project,
    editJson,
    configure: (changes) => editJson('config.json', (config) => ({ ...config, ...changes })),
    editTensors(change) {
      const tensors = change(
        decodeSafetensors(readFileSync(project.path('model/model.safetensors'))).tensors,
      );
      project.write({ 'model/model.safetensors': encodeSafetensors(tensors) });
    },
  };
}

const TABLE = {
  type: 'loadData',
  format: { type: 'csv', text: 'text' },
  target: 'label',
  splits: { train: 'texts.csv' },
};
const LINES = { type: 'loadData', format: 'text', splits: { train: 'lines.txt' } };
const net = (options) => ({ type: 'buildModel', weights: 'model', ...options });
const published = (name) => loadCheckpoint(join(FIXTURES, name), name).weights;
const definitionOf = (report, id) => JSON.parse(readFileSync(report.path(id, 'definition'), 'utf8'));

/** The weights of a node that are not those of the checkpoint. */
function changed(report, id, checkpoint) {
  const before = Object.values(published(checkpoint)).map((tensor) => tensor.values.join());
  return Object.entries(report.weights(id)).flatMap(([name, tensor]) =>
    before.includes(tensor.join()) ? [] : name,
  );
}

describe('the head', () => {
  const OUTPUT = ['classifier.bias', 'classifier.weight'];

  test.each([
    ['in another order', ['positive', 'negative', 'neutral'], ['negative', 'neutral', 'positive'], []],
    ['in another case', ['Positive', 'NEGATIVE', 'neutral'], ['NEGATIVE', 'neutral', 'Positive'], []],
    ['that are its numbers', ['2', '0', '1'], ['0', '1', '2'], []],
    ['that are as many, but others', ['x', 'y', 'z'], ['x', 'y', 'z'], OUTPUT],
    ['that are fewer', ['negative', 'positive'], ['negative', 'positive'], OUTPUT],
  ])('for classes %s', async (_, labels, names, fresh) => {
    const report = await projectWith('bert-pairs', labels).run({ data: TABLE, net: net({ data: 'data' }) });
    expect(definitionOf(report, 'net').targets.names).toEqual(names);
    expect(changed(report, 'net', 'bert-pairs')).toEqual(fresh);
  });

  test('follows the data from one task to the next, and the trunk stays', async () => {
    const report = await projectWith('bert-masked').run({
      lines: LINES,
      data: TABLE,
      masked: net({ data: 'lines' }),
      classifier: { type: 'buildModel', from: 'masked', data: 'data' },
      embedder: { type: 'buildModel', from: 'classifier', task: 'embedding', pooling: 'max' },
      headed: net({ heads: { one: 'data' } }),
    });
    const tasks = ['masked', 'classifier', 'embedder', 'headed'].map(
      (id) => definitionOf(report, id).arch.task,
    );
    expect(tasks).toEqual(['maskedLanguage', 'classification', 'embedding', 'embedding']);
    expect(changed(report, 'masked', 'bert-masked')).toEqual([]);
    expect(changed(report, 'classifier', 'bert-masked')).toEqual([
      'bert.pooler.dense.bias',
      'bert.pooler.dense.weight',
      ...OUTPUT,
    ]);
    expect(changed(report, 'embedder', 'bert-masked')).toEqual([]);
    expect(Object.keys(report.weights('embedder'))).toContain('embeddings.word_embeddings.weight');
    expect(changed(report, 'headed', 'bert-masked')).toEqual(['heads.one.bias', 'heads.one.weight']);
  });

  test('that pipe lacks is refused, and its trunk can have a new one', async () => {
    const project = projectWith('bert-pairs');
    project.configure({ architectures: ['BertForMultipleChoice'] });
    expect(await project.refusal({ net: net() })).toMatch(/is a BertForMultipleChoice.*Give it `data`/);
    const report = await project.run({ data: TABLE, net: net({ data: 'data' }) });
    expect(changed(report, 'net', 'bert-pairs')).toEqual(OUTPUT);
  });
});

test('older names, a missing prefix and the copies of tied weights are read', async () => {
  const project = projectWith('bert-masked');
  project.editTensors(({ 'bert.embeddings.word_embeddings.weight': table, ...rest }) => {
    const older = (name) =>
      name.replace('bert.', '').replace('Norm.weight', 'Norm.gamma').replace('Norm.bias', 'Norm.beta');
    const renamed = Object.fromEntries(Object.entries(rest).map(([name, tensor]) => [older(name), tensor]));
    return { ...renamed, 'cls.predictions.decoder.weight': table, 'embeddings.position_ids': table };
  });
  const report = await project.run({ net: net() });
  const lists = (weights) =>
    Object.entries(weights)
      .map(([name, each]) => [name, [...(Array.isArray(each) ? each : each.values)]])
      .sort();
  expect(lists(report.weights('net'))).toEqual(lists(published('bert-masked')));
});

test('only the files that count are in the key', async () => {
  const project = projectWith('bert-pairs');
  const status = async (options) => (await project.run({ net: net(options) })).step('net').status;
  expect(await status()).toBe('ran');
  project.write({ 'model/README.md': 'A card.', 'model/optimizer.pt': 'A pickle.' });
  expect(await status()).toBe('cached');
  expect(await status({ config: { hidden_dropout_prob: 0.1 } })).toBe('cached');
  expect(await status({ config: { hidden_dropout_prob: 0 } })).toBe('ran');
  project.configure({ layer_norm_eps: 1e-5 });
  expect(await status()).toBe('ran');
  project.editJson('tokenizer.json', (tokenizer) => ({ ...tokenizer, normalizer: null }));
  expect(await status()).toBe('ran');
  project.editTensors((tensors) => ({
    ...tensors,
    'bert.pooler.dense.bias': tensors['bert.embeddings.LayerNorm.bias'],
  }));
  expect(await status()).toBe('ran');
});

test("data that takes a model's tokenizer does not depend on its weights", async () => {
  const project = projectWith('gpt2-causal');
  const data = { ...LINES, format: { type: 'text', tokens: { type: 'pretrained', model: 'model' } } };
  await project.run({ data });
  project.write({ 'model/model.safetensors': '' });
  expect((await project.run({ data })).ran).toEqual([]);
  project.editJson('tokenizer_config.json', (config) => ({ ...config, add_prefix_space: true }));
  expect((await project.run({ data })).ran).toEqual(['data']);
});

describe('pairs of texts', () => {
  const PAIRS = { ...TABLE, format: { type: 'csv', text: ['text', 'other'] } };
  const withPairs = (checkpoint) => {
    const project = projectWith(checkpoint);
    project.write({ 'texts.csv': 'text,other,label\na b,c,0.1\nb,c d,0.7\nd,a,0.4' });
    return project;
  };

  test('give heads one whole embedding', async () => {
    const report = await withPairs('bert-masked').run({ data: PAIRS, net: net({ heads: { one: 'data' } }) });
    expect(report.weights('net')['heads.one.weight']).toHaveLength(8);
  });

  test('are read again, and cut as short, by the folder that is exported', async () => {
    const project = withPairs('bert-masked');
    const out = { type: 'export', model: 'net', to: 'tuned' };
    await project.run({ data: PAIRS, net: net({ data: 'data', maxLength: 9 }), out });
    const { tokens } = loadCheckpoint(project.path('tuned'), 'tuned').network.definition.inputs;
    expect(tokens).toMatchObject({ cell: ['text', 'other'], pair: 'joined', own: { maxLength: 9 } });
  });

  test('leave a sentence model fit for a probe on single texts', async () => {
    const project = withPairs('sentences');
    project.write({ 'single.csv': 'text,label\na,x\nb,y\nc,x\nd,y' });
    const report = await project.run({
      data: PAIRS,
      single: { ...TABLE, splits: { train: 'single.csv' }, holdout: { valid: 2 } },
      net: net({ data: 'data' }),
      probe: { type: 'downstreamEval', model: 'net', data: 'single', evaluators: [{ type: 'knn', k: 1 }] },
    });
    expect(report.ran).toContain('probe');
  });
});

test("`config` moves a model's truncation and its rotary base", async () => {
  const project = projectWith('llama-tied');
  project.configure({ rope_theta: undefined, rope_parameters: { rope_type: 'default', rope_theta: 3 } });
  const scored = (name, config) => ({
    [name]: net({ config }),
    [`${name}Score`]: { type: 'validate', model: name, data: 'lines', split: 'train' },
  });
  const report = await project.run({
    lines: LINES,
    ...scored('plain', { max_position_embeddings: 999 }),
    ...scored('scaled', { rope_scaling: { rope_type: 'linear', factor: 1 } }),
    ...scored('based', { rope_theta: 1e6 }),
  });
  expect(definitionOf(report, 'plain').targets.own.maxLength).toBe(999);
  const [plain, scaled, based] = ['plain', 'scaled', 'based'].map((id) => report.metrics(`${id}Score`).loss);
  expect(scaled).toBe(plain);
  expect(based).not.toBe(plain);
});

describe('is refused', () => {
  test.each([
    ['bert-pairs', { model_type: 'electra' }, /family "electra".*It has: bert, roberta/],
    ['bert-pairs', { hidden_act: 'mish' }, /config.json of model: `hidden_act`.*mish/],
    ['bert-pairs', { position_embedding_type: 'relative_key' }, /`position_embedding_type`.*relative_key/],
    ['bert-pairs', { quantization_config: { bits: 4 } }, /`quantization_config` is not supported/],
    ['bert-pairs', { num_hidden_layers: 1 }, /bert.encoder.layer.1.\S+ \[.*\] is only in the source/],
    ['bert-pairs', { num_hidden_layers: 3 }, /bert.encoder.layer.2.\S+ \[.*\] is not in the source/],
    ['bert-pairs', { vocab_size: 20 }, /has 99 tokens.*vocab_size of 20/],
    [
      'bert-masked',
      { architectures: ['BertForSequenceClassification'] },
      /classifier.weight .* not in the source/,
    ],
    ['llama-tied', { rope_scaling: { rope_type: 'yarn', factor: 4 } }, /`rope_type`.*yarn/],
    ['llama-tied', { tie_word_embeddings: false }, /lm_head.weight .* not in the source/],
  ])('%s with %j in its config', async (checkpoint, changes, message) => {
    const project = projectWith(checkpoint);
    project.configure(changes);
    expect(await project.refusal({ net: net() })).toMatch(message);
  });

  test.each([
    [{ config: { hidden_dropout: 0 } }, /hidden_dropout.*Did you mean/],
    [{ task: 'textToText' }, /bert model cannot do textToText/],
    [{ task: 'tokenClassification' }, /needs `data`/],
    [{ maxLength: 65 }, /only 64 positions/],
    [{ pooling: 'max' }, /`pooling` would do nothing/],
    [{ maskRate: 0.2 }, /`maskRate` would do nothing/],
    [{ arch: 'mlp' }, /brings its architecture/],
    [{ layout: 'pipe' }, /layout/],
    [{ weights: undefined, arch: 'mlp', data: 'data', task: 'embedding' }, /for a pretrained model/],
  ])('the options %j', async (options, message) => {
    expect(await projectWith('bert-pairs').refusal({ data: TABLE, net: net(options) })).toMatch(message);
  });

  test('a fresh T5 on two vocabularies', async () => {
    const arch = { type: 'pretrained', family: { type: 't5', d_model: 4, d_ff: 4, num_layers: 1 } };
    const project = projectWith('t5-relu');
    project.write({ 'other.txt': 'x\ny' });
    const splits = { train: { inputs: 'lines.txt', targets: 'other.txt' } };
    const data = { type: 'loadData', format: 'parallelText', splits };
    const refusal = await project.refusal({ data, net: { type: 'buildModel', data: 'data', arch } });
    expect(refusal).toContain('one table for the tokens');
  });

  test('a folder that is not whole', async () => {
    const project = projectWith('bert-pairs');
    const refusal = () => project.refusal({ net: net() });
    const weights = project.path('model/model.safetensors');
    project.write({ 'model/model.safetensors': readFileSync(weights).subarray(0, -10) });
    expect(await refusal()).toMatch(/model.safetensors of model is not a whole safetensors file/);
    renameSync(weights, project.path('model/pytorch_model.bin'));
    expect(await refusal()).toMatch(/does not read pytorch_model.bin, since a pickle can run code/);
    project.write({ 'model/model.safetensors.index.json': '{"weight_map": {"a": "one.safetensors"}}' });
    expect(await refusal()).toMatch(/lacks one.safetensors/);
    project.write({ 'model/model.safetensors.index.json': '{"weight_map": {"a": "../texts.csv"}}' });
    expect(await refusal()).toMatch(/must be a file in the same folder/);
    rmSync(project.path('model/config.json'));
    expect(await refusal()).toMatch(/has no config.json/);
  });

  test('a sentence model with a module that pipe lacks', async () => {
    const project = projectWith('sentences');
    project.editJson('modules.json', (all) => [
      ...all,
      { type: 'sentence_transformers.models.Dense', path: '3' },
    ]);
    expect(await project.refusal({ net: net() })).toMatch(/has the modules .*Dense/);
  });
});
