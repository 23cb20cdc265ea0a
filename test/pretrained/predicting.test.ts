// What each task predicts for new files, against the outputs that transformers gave for the same texts.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { loadModel } from '../../src/api/model.ts';
import { range, sum } from '../../src/common/collections.ts';
import { batchesByLength } from '../../src/data/batching/by-length.ts';
import { ownTokenizer } from '../../src/data/text/own.ts';
import { predictionLines } from '../../src/evaluation/inference/lines.ts';
import { tagged } from '../../src/evaluation/inference/predictions.ts';
import { loadCheckpoint } from '../../src/models/pretrained/checkpoint.ts';
import { argMax, ints } from '../../src/tensors/arrays.ts';
import { npy } from '../support/data.ts';
import { inProcessProject } from '../support/in-process.ts';
import { all, predictorOf, tiny } from '../support/predicting.ts';
import { createProject } from '../support/project.ts';

const jsonIn = (path) => JSON.parse(readFileSync(tiny(path), 'utf8'));
const labelsOf = (name) => Object.values(jsonIn(`${name}/config.json`).id2label);
const near = (numbers) => numbers.map((number) => expect.closeTo(number, 4));
const softmax = (logits) => logits.map((logit) => Math.exp(logit) / sum(logits.map(Math.exp)));
const linesOf = (samples) => samples.map(({ text }) => text).join('\n');
const pairsOf = (samples) =>
  ['premise\thypothesis', ...samples.map(({ text, second }) => `${text}\t${second}`)].join('\n');

test('pipe predict classifies the lines of a file with a folder, by its own labels', async () => {
  const { samples, outputs } = jsonIn('expected/distilbert-classes.json');
  const project = createProject({ 'reviews.txt': linesOf(samples) });
  const { stdout, stderr } = await project.pipe(
    'predict',
    tiny('distilbert-classes'),
    'reviews.txt',
    '--probabilities',
    '--json',
  );
  const labels = labelsOf('distilbert-classes');
  const wanted = outputs.map(softmax).map((shares, at) => ({
    sample: `reviews.txt, line ${at + 1}`,
    prediction: labels[argMax(shares)],
    probability: expect.closeTo(Math.max(...shares), 4),
    ...Object.fromEntries(labels.map((label, id) => [`probability_${label}`, near(shares)[id]])),
  }));
  expect(stdout.trim().split('\n').map(JSON.parse), stderr).toEqual(wanted);
});

test('a classifier reads pairs from a table', async () => {
  const { samples, outputs } = jsonIn('expected/bert-pairs.json');
  const found = await (await predictorOf(tiny('bert-pairs')))('pairs.tsv', pairsOf(samples));
  expect(found.map(({ probabilities }) => Object.values(probabilities))).toEqual(
    outputs.map(softmax).map(near),
  );
});

test('a sentence model embeds texts, and compares pairs', async () => {
  const { samples, embeddings, outputs } = jsonIn('expected/sentences.json');
  const predict = await predictorOf(tiny('sentences'));
  expect((await predict('texts.txt', linesOf(samples))).map(({ values }) => values)).toEqual(
    embeddings.map(near),
  );
  expect((await predict('pairs.tsv', pairsOf(samples))).map(({ values }) => values)).toEqual(
    outputs.map(near),
  );
  const warnings = [];
  await predict('long.txt', `${'tea '.repeat(99)}\n`.repeat(2), {
    batchSize: 1,
    onWarning: (each) => warnings.push(each),
  });
  expect(warnings).toEqual([expect.stringContaining("longer than the model's 24 tokens")]);
});

describe('a tagger', () => {
  test('gives each word the tag of its first token', async () => {
    const { samples, outputs } = jsonIn('expected/bert-tokens.json');
    const { tokens } = loadCheckpoint(tiny('bert-tokens'), 'it').network.definition.inputs;
    const found = await (await predictorOf(tiny('bert-tokens')))(
      'a.txt',
      'Anna visited Zürich yesterday.\nUnbelievably, Bob left\nRain!',
    );
    for (const [row, { words }] of samples.entries()) {
      const lengths = ownTokenizer(tokens)
        .splitWords(words)
        .map(({ length }) => length);
      const tags = words.map(
        (_, at) => labelsOf('bert-tokens')[argMax(outputs[row][1 + sum(lengths.slice(0, at))])],
      );
      expect(found[row]).toMatchObject({ words, tags });
    }
  });

  test('lists entities as the text spells them, and leaves words that were cut off untagged', async () => {
    const tags = ['B-PER', 'I-PER', 'I-PER', 'O', 'B-LOC'];
    const answer = tagged(
      'Jean-Luc  in Rome, Italy',
      ['Jean', '-', 'Luc', 'in', 'Rome', ',', 'Italy'],
      tags,
      tags,
    );
    const [line] = await all(predictionLines([{ sample: 'a', ...answer }], 'jsonl', false));
    expect(JSON.parse(line)).toMatchObject({
      prediction: [...tags, '', ''],
      entities: [
        { text: 'Jean-Luc', type: 'PER' },
        { text: 'Rome', type: 'LOC' },
      ],
    });
  });
});

test('a masked language model fills in its likeliest token', async () => {
  const { split, finish, special, decode } = ownTokenizer(
    loadCheckpoint(tiny('bert-masked'), 'it').network.definition.targets,
  );
  const { ids } = finish([split('The [MASK] was warm')]);
  const logits = await (await loadModel(tiny('bert-masked'), { threads: 1 })).forward(
    ints([1, ids.length], ids),
  );
  const [size, at] = [logits.shape[2], ids.indexOf(special('mask'))];
  const shares = softmax([...logits.values.subarray(at * size, (at + 1) * size)]);
  const token = decode([argMax(shares)], true).replace('##', '');
  const predict = await predictorOf(tiny('bert-masked'));
  expect(
    (await predict('a.txt', 'Nobody came, and [MASK] [MASK] again\nThe [MASK] was warm'))[1],
  ).toMatchObject({
    text: `The ${token} was warm`,
    probability: expect.closeTo(Math.max(...shares), 5),
  });
});

test.each([
  ['bert-masked', 'a.txt', 'A [MASK]\nNo gap', {}, 'a.txt, line 2: It has no [MASK]'],
  ['bert-pairs', 'a.csv', 'id,review\n1,Good', {}, 'has the columns id, review. Say which'],
  ['bert-pairs', 'a.txt', 'Good', { topK: 3 }, '`topK` is for a model that writes text'],
  ['gpt2-causal', 'a.csv', 'text,text_pair\na,b', {}, 'line 2: It is a pair of texts'],
])('%s refuses %s with %j and %j', async (name, file, content, options, message) => {
  await expect((await predictorOf(tiny(name)))(file, content, options)).rejects.toThrow(message);
});

test('batches hold each text once, and a bounded number of tokens', () => {
  const lengths = [5000, ...range(300).map((at) => 1 + ((at * 37) % 200))];
  const [alone, ...batches] = batchesByLength(lengths);
  expect([alone, batches.flat().sort((a, b) => a - b)]).toEqual([[0], range(301).slice(1)]);
  for (const batch of batches)
    expect(batch.length * Math.max(...batch.map((at) => lengths[at]))).toBeLessThanOrEqual(1024);
});

describe("pipe's own transformer", () => {
  const arch = { type: 'transformer', width: 8, heads: 2, layers: 1 };

  test('takes a file for each of several inputs, and writes what validate does', async () => {
    const project = inProcessProject({
      'q.txt': 'a b\nb\na a b',
      'a.txt': 'x y\ny z w\nz',
      'f.npy': npy(Float32Array.from(range(24), Math.sin), [3, 2, 4]),
      'short.txt': 'a',
    });
    const report = await project.run({
      data: {
        type: 'loadData',
        format: 'parallelText',
        splits: { train: { inputs: 'q.txt', frames: 'f.npy', targets: 'a.txt' } },
      },
      net: { type: 'buildModel', data: 'data', arch },
      valid: { type: 'validate', model: 'net', data: 'data', split: 'train', metrics: 'texts' },
    });
    const model = await loadModel(report.step('net'), { threads: 1 });
    const [tokens, frames] = ['q.txt', 'f.npy'].map((name) => project.path(name));
    const written = readFileSync(report.path('valid', 'texts'), 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).written);
    expect((await all(model.predict({ tokens, frames }, { maxLength: 6 }))).map(({ text }) => text)).toEqual(
      written,
    );
    await expect(all(model.predict(tokens))).rejects.toThrow('tokens=PATH');
    await expect(all(model.predict({ tokens: project.path('short.txt'), frames }))).rejects.toThrow(
      'must pair up',
    );
  });

  test('continues prompts with a cache as it would by reading each text whole', async () => {
    const project = inProcessProject({ 'a.txt': 'abcdefgh\nd\nhgf' });
    const report = await project.run({
      data: { type: 'loadData', format: 'text', splits: { train: 'a.txt' } },
      net: { type: 'buildModel', data: 'data', arch, prompts: 2 },
    });
    const model = await loadModel(report.step('net'), { threads: 1 });
    const found = await all(model.predict(project.path('a.txt'), { minLength: 20, maxLength: 20 }));
    // The four special tokens come first, and of those only the last may be written.
    const tokens = ['', '', '', '<unk>', ...'abcdefgh'];
    for (const [row, prompt] of project.read('a.txt').split('\n').entries()) {
      const ids = (prompt + found[row].text).match(/<unk>|./g).map((token) => tokens.indexOf(token));
      const { values } = await model.forward(
        ints(
          [1, 32],
          range(32).map((at) => [1, ...ids][at] ?? 0),
        ),
      );
      const best = ids.map(
        (_, at) => 3 + argMax(values.subarray(at * tokens.length + 3, (at + 1) * tokens.length)),
      );
      expect([ids.length, ids.slice(prompt.length)]).toEqual([prompt.length + 20, best.slice(prompt.length)]);
    }
  });
});

describe('new files', () => {
  test('in CoNLL give a tagger whole sentences', async () => {
    const predict = await predictorOf(tiny('bert-tokens'));
    const [found, wanted] = [
      await predict('a.conll', 'the O\ncat B-X\n\nsat O\n'),
      await predict('a.txt', 'the cat\nsat'),
    ];
    const unnamed = (predictions) => predictions.map(({ sample: _, ...rest }) => rest);
    expect(unnamed(found)).toEqual(unnamed(wanted));
  });

  test('with one column and no header are refused, and unquoted ones raise no warning', async () => {
    const predict = await predictorOf(tiny('distilbert-classes'));
    await expect(predict('a.csv', 'a very fine film\nnot so fine')).rejects.toThrow('should name its column');
    const warnings = [];
    const options = { onWarning: (each) => warnings.push(each) };
    expect(await predict('a.tsv', 'sentence\tid\n"so he said\t1\nfine\t2\n', options)).toHaveLength(2);
    expect(warnings).toEqual([]);
  });

  test('are read verbatim if the training data was', async () => {
    const rows = ['a ', 'a'].map((text) => JSON.stringify({ text, label: text.length })).join('\n');
    const project = inProcessProject({ 'a.jsonl': rows });
    const format = { type: 'jsonl', text: 'text', verbatim: true };
    const report = await project.run({
      data: { type: 'loadData', format, target: 'label', splits: { train: 'a.jsonl' } },
      net: { type: 'buildModel', weights: tiny('gpt2-causal'), data: 'data' },
    });
    const model = await loadModel(report.step('net'));
    const [spaced, plain] = await all(model.predict(project.path('a.jsonl')));
    expect(spaced.probabilities).not.toEqual(plain.probabilities);
  });
});
