// The batches that each text task makes with a tokenizer's own ids.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { collator, tokenCount } from '../../src/data/batching/collate.ts';
import { textBatch } from '../../src/data/batching/texts.ts';
import { matchClasses } from '../../src/data/columns.ts';
import { pretrainedColumn } from '../../src/data/text/pretrained.ts';
import { run } from '../support/engine.ts';
import { TINY_TRANSFORMER } from '../support/in-process.ts';
import { createProject, FIXTURES } from '../support/project.ts';
import { loaded, rowsOf } from './support.ts';

const TOKENS = '[PAD] [UNK] [CLS] [SEP] [MASK] a b c d e ##s yes no'.split(' ');
function columnOf(files) {
  const { folder, remove } = createProject(files, { keep: true });
  const column = pretrainedColumn(folder, 'net');
  remove();
  return column;
}
const bert = columnOf({ 'vocab.txt': TOKENS.join('\n'), 'config.json': '{"model_type": "bert"}' });
/** The same words, with `before` and `after` as the only special tokens around a text. */
function framed(before, after) {
  const ends = { bos_token: '[CLS]', eos_token: '[SEP]', add_bos_token: before, add_eos_token: after };
  const config = JSON.stringify({ tokenizer_class: 'LlamaTokenizer', unk_token: '[UNK]', ...ends });
  return columnOf({ 'tokenizer.json': bert.tokenizer, 'tokenizer_config.json': config });
}
const limited = (column, own) => ({ ...column, own: { ...column.own, ...own } });
const spelled = (array, names = TOKENS) =>
  rowsOf(array).map((ids) =>
    ids
      .map((id) => names[id] ?? '_')
      .join(' ')
      .replace(/( _)+$/, ''),
  );

const table = (content, text, more) =>
  loaded({ 'a.csv': content }, { format: { type: 'csv', text }, splits: { train: 'a.csv' }, ...more });
const lines = (content) => loaded({ 'a.txt': content }, { format: 'text', splits: { train: 'a.txt' } });
const PAIRS = 'x,y,label\na bs,c,no\na b c d e,e d c,yes\n';

test('a pair is joined or kept apart, is cut longest first, and is batched alike for predicting', async () => {
  const { batch, open } = await table(PAIRS, ['x', 'y'], { target: 'label' });
  const tokens = { ...limited(bert, { maxLength: 7 }), pair: 'joined' };
  const truncated = new Set();
  const joined = collator(open(), { inputs: { tokens } }, truncated)(open(), [1, 0]);
  expect(spelled(joined.tokens)).toEqual(['[CLS] a b [SEP] e d [SEP]', '[CLS] a b ##s [SEP] c [SEP]']);
  expect(rowsOf(joined.segments)).toEqual([
    [0, 0, 0, 0, 1, 1, 1],
    [0, 0, 0, 0, 0, 1, 1],
  ]);
  expect([...truncated]).toEqual([1]);
  const texts = [
    { text: 'a b c d e', second: 'e d c' },
    { text: 'a bs', second: 'c' },
  ];
  expect(textBatch(tokens, texts)).toEqual(joined);

  const apart = batch('train', { inputs: { tokens: { ...bert, pair: 'apart' } } });
  expect(rowsOf(apart.second)[0]).toEqual([2, 7, 3, -1, -1, -1, -1, -1]);
  expect(apart.tokens.shape).toEqual(apart.second.shape);
  expect(() => batch('train', { inputs: { tokens: bert } })).toThrow(
    "pairs of texts, but the model's are text",
  );
});

test('data of only texts fits a causal model and an embedding, as lines or as a table', async () => {
  for (const { batch } of [await lines('a b c\nd\n'), await table('x\na b c\nd\n', 'x')]) {
    const targets = framed(true, false);
    const causal = batch('train', { inputs: {}, targets });
    expect(spelled(causal.previous)).toEqual(['[CLS] a b', '[CLS]']);
    expect(spelled(causal.targets)).toEqual(['a b c', 'd']);
    expect(tokenCount(causal, targets)).toBe(4);
    expect(spelled(batch('train', { inputs: { tokens: bert } }).tokens)[1]).toBe('[CLS] d [SEP]');
  }
});

test('only a completion and its end are scored, and a long prompt loses its start', async () => {
  const { batch } = await table(PAIRS, 'x', {
    target: 'label',
  });
  const found = batch('train', { inputs: {}, targets: limited(framed(true, false), { maxLength: 6 }) });
  expect(spelled(found.previous)).toEqual(['[CLS] a b ##s no', '[CLS] c d e yes']);
  expect(spelled(found.targets)).toEqual(['_ _ _ no [SEP]', '_ _ _ yes [SEP]']);
});

test.each([true, false])(
  "a decoder reads its start token first, and learns one end (the tokenizer's: %s)",
  async (ends) => {
    const splits = { train: { inputs: 'a.txt', targets: 'b.txt' } };
    const { batch } = await loaded(
      { 'a.txt': 'a\nb', 'b.txt': 'c ds\ne' },
      { format: 'parallelText', splits },
    );
    const column = limited(framed(false, ends), { start: 0 });
    const found = batch('train', { inputs: { tokens: column }, targets: column });
    expect(spelled(found.previous)).toEqual(['[PAD] c d ##s', '[PAD] e']);
    expect(spelled(found.targets)).toEqual(['c d ##s [SEP]', 'e [SEP]']);
  },
);

test("masking follows BERT's shares and the batch's key, and spares special tokens", async () => {
  const { open } = await lines(`${'a b c d e '.repeat(20)}\n`.repeat(100));
  const split = open();
  const collate = collator(split, { inputs: { tokens: bert }, targets: { ...bert, masked: 0.15 } });
  const [plain] = rowsOf(textBatch(bert, [{ text: 'a b c d e '.repeat(20) }]).tokens);
  const batch = collate(split, range(100), [1]);
  expect(collate(split, range(100), [1])).toEqual(batch);
  expect(collate(split, range(100), [2])).not.toEqual(batch);
  const cells = [...batch.tokens.values].map((token, at) => ({
    token,
    target: batch.targets.values[at],
    original: plain[at % plain.length],
  }));
  const chosen = cells.filter(({ target }) => target >= 0);
  expect(chosen).toHaveLength(1500);
  expect(chosen.every(({ target, original }) => target === original && original > 4)).toBe(true);
  expect(cells.every(({ token, target, original }) => target >= 0 || token === original)).toBe(true);
  const shareOf = (test) => chosen.filter(test).length / chosen.length;
  // A random token may be the mask or the original too. The margin is three standard deviations.
  expect(Math.abs(shareOf(({ token }) => token === 4) - (0.8 + 0.1 / 13))).toBeLessThan(0.03);
  expect(Math.abs(shareOf(({ token, original }) => token === original) - (0.1 + 0.1 / 13))).toBeLessThan(
    0.024,
  );
});

test("a tag is scored at its word's first token, also where the word has a space or no token", async () => {
  const row = { words: ['as', 'b c', '\u200b', 'd'], tags: ['X', 'O', 'X', 'O'] };
  const options = { format: { type: 'jsonl', text: 'words' }, target: 'tags', splits: { train: 'a.jsonl' } };
  const { batch } = await loaded({ 'a.jsonl': JSON.stringify(row) }, options);
  const names = ['Y', 'X', 'O'];
  const found = batch('train', { inputs: { tokens: bert }, targets: { kind: 'tags', names } });
  expect(spelled(found.tokens)).toEqual(['[CLS] a ##s b c [UNK] d [SEP]']);
  expect(spelled(found.targets, names)).toEqual(['_ X _ O _ X O']);
});

test.each([
  [['b'], ['a', 'b'], [1]],
  [
    ['positive', 'negative'],
    ['NEGATIVE', 'POSITIVE'],
    [1, 0],
  ],
  [
    ['0', '1'],
    ['NEGATIVE', 'POSITIVE'],
    [0, 1],
  ],
  [
    ['0', '1'],
    ['1', '0'],
    [1, 0],
  ],
  [['0', '1'], ['1', '2'], undefined],
  [['0', '1'], ['low', 'middle', 'high'], undefined],
  [['1', '2'], ['NEGATIVE', 'POSITIVE'], undefined],
  [['a', 'A'], ['a', 'b'], undefined],
  [['AB'], ['ab', 'Ab'], undefined],
])("the classes %j are among a model's %j at %j", (names, known, numbers) => {
  expect(matchClasses(names, known)).toEqual(numbers);
});

const stages = (train) => ({
  train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, ...train },
  score: { type: 'validate', model: 'train', data: 'data', split: 'train' },
});

test('truncation is counted in a notice and beside the scores, and maxTokens counts what is left', async () => {
  const nodes = {
    data: { type: 'loadData', format: 'text', splits: { train: 'a.txt' } },
    net: {
      type: 'buildModel',
      weights: join(FIXTURES, 'pretrained/gpt2-causal'),
      data: 'data',
      maxLength: 8,
    },
    ...stages({ maxTokens: 16 }),
  };
  const report = await run(
    createProject({ 'a.txt': `a b\n${'q z '.repeat(30)}\n`, 'pipeline.yaml': { nodes } }),
  );
  expect(report.step('train@1').metrics.updates).toBe(1);
  expect(report.step('score@1').metrics.truncated).toBe(1);
  expect(report.notices).toEqual([
    expect.stringMatching(/^1 training sample had more than .* 8 tokens/),
    expect.stringMatching(/^1 scored sample .* neither read nor scored/),
  ]);
});

const tokenizer = readFileSync(join(FIXTURES, 'tokenizers/prefixed-bpe/tokenizer.json'), 'utf8');
const { expected, given } = JSON.parse(readFileSync(join(FIXTURES, 'tokenizers/expected.json'), 'utf8'));

test('a tokenizer on data keeps its ids', async () => {
  const files = { 'a.txt': given.texts[2], 'tokenizer.json': tokenizer };
  const tokens = { type: 'huggingFace', file: 'tokenizer.json' };
  const { open } = await loaded(files, { format: { type: 'text', tokens }, splits: { train: 'a.txt' } });
  expect([...open().read([0])[0].targets[0].values]).toEqual(expected['prefixed-bpe'].ids[2]);
});

test.each([
  ['words', 'words'],
  ['its own ids', { type: 'huggingFace', file: 'tokenizer.json' }],
])("pipe's transformer reads the second text of a pair as %s, whatever the padding", async (_, tokens) => {
  const format = { type: 'csv', text: ['x', 'y'], tokens };
  const nodes = {
    data: { type: 'loadData', format, target: 'label', splits: { train: 'a.csv' } },
    net: { type: 'buildModel', data: 'data', arch: { ...TINY_TRANSFORMER, maxLength: 11 } },
    ...stages({ batchSize: 1, optimizer: { type: 'adam', lr: 0.01 } }),
    alone: { type: 'validate', model: 'train', data: 'data', split: 'train', batchSize: 1 },
  };
  const content = `x,y,label\n${'a,t,yes\na,e,no\na a a a a a a,t,yes\na a a a a a a,e,no\n'.repeat(20)}`;
  const report = await run(
    createProject({ 'a.csv': content, 'tokenizer.json': tokenizer, 'pipeline.yaml': { nodes } }),
  );
  expect(report.step('score@1').metrics.accuracy).toBe(1);
  expect(report.step('alone@1').metrics.loss).toBeCloseTo(report.step('score@1').metrics.loss, 5);
});
