import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { bpeSplitter, learnMerges, piecesOf } from '../../src/data/text/bpe.ts';
import { tokenizerOf } from '../../src/data/text/tokenizers.ts';
import { wantedWords, writtenWords } from '../../src/data/text/words.ts';
import { npy } from '../support/data.ts';
import { run } from '../support/engine.ts';
import { loaded, newFiles, refusal, rowsOf, utf16 } from './support.ts';

const text = (format, more) => ({ format: { type: 'text', ...format }, splits: { train: 'a.txt' }, ...more });
const spelled = (array, { vocabulary }) =>
  rowsOf(array).map((ids) =>
    ids
      .filter((id) => id > 2)
      .map((id) => vocabulary[id])
      .join('|'),
  );

const CLEAN = 'ça va\n“oui” va\n';

test.each([
  ['nothing special', CLEAN],
  ['a mark and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['UTF-16', utf16(CLEAN)],
  ['Windows-1252', Buffer.from('ça va\n\x93oui\x94 va', 'latin1')],
  ['accents as two characters', CLEAN.normalize('NFD')],
  ['blank lines and stray spaces', '\n ça\u00a0va \n\n\n“oui” va\t\n \n'],
  ['gzip', gzipSync(CLEAN)],
])('a text with %s gives the same characters', async (_, content) => {
  const { batch, columns } = await loaded({ 'a.txt': content }, text());
  expect(spelled(batch().targets, columns.targets)).toEqual(['ç|a| |v|a', '“|o|u|i|”| |v|a']);
});

test('a decoder reads each text shifted by one', async () => {
  const batch = (await loaded({ 'a.txt': 'ba\na' }, text())).batch();
  expect(rowsOf(batch.targets)).toEqual([
    [5, 4, 2, 0],
    [4, 2, 0, 0],
  ]);
  expect(rowsOf(batch.previous)).toEqual([
    [1, 5, 4, 0],
    [1, 4, 0, 0],
  ]);
});

test.each([
  [{ length: 4 }, ['a| |b|\n', '\n|c| |😀']],
  [{ length: 3, tokens: 'words' }, ['a|b|c', '😀']],
])('%j cuts a text into passages', async (format, passages) => {
  const { batch, columns } = await loaded({ 'a.txt': 'a b\n\nc 😀\n' }, text(format));
  expect(spelled(batch().targets, columns.targets)).toEqual(passages);
});

test.each([
  [{ type: 'words' }, ['a', 'b', 'c']],
  [{ type: 'words', minCount: 2 }, ['b', 'c']],
  [{ type: 'words', size: 5 }, ['c']],
])('the vocabulary of %j comes from train alone', async (tokens, words) => {
  const data = await loaded(
    { 'a.txt': 'c c b\nc b a <pad>', 'b.txt': 'c new <pad>' },
    text({ tokens }, { splits: { train: 'a.txt', test: 'b.txt' } }),
  );
  expect(data.columns.targets.vocabulary).toEqual(['<pad>', '<s>', '</s>', '<unk>', ...words]);
  expect(spelled(data.batch('test').targets, data.columns.targets)).toEqual(['c|<unk>|<unk>']);
  expect(wantedWords(data.columns.targets, data.open('test'), 0)).toEqual(['c', 'new', '<pad>']);
});

test('BPE joins the commonest pair first', () => {
  const counts = new Map(Object.entries({ hug: 10, pug: 5, pun: 12, bun: 4, hugs: 5 }));
  const merges = learnMerges(counts, 4);
  expect(merges.map((merge) => merge.join('+'))).toEqual(['u+g', 'u+n', 'h+ug', 'p+un']);
  expect(bpeSplitter(merges)('hugs bug')).toEqual(['hug', 's', ' ', 'b', 'ug']);
});

test('BPE loses no text', () => {
  const letters = fc.string({
    unit: fc.constantFrom('a', 'b', ' ', '\n', '1', ':', '😀'),
    maxLength: 200,
    size: 'max',
  });
  const losesNothing = fc.property(letters, letters, (training, other) => {
    const split = bpeSplitter(learnMerges(new Map(piecesOf(training).map((piece) => [piece, 2])), 20));
    expect(split(other).join('')).toBe(other);
  });
  fc.assert(losesNothing, { seed: 1, numRuns: 50 });
});

test("a model's BPE serves data that was read in another way, and metrics get words back", async () => {
  const { columns } = await loaded(
    { 'a.txt': 'low lower\nlow lowest' },
    text({ tokens: { type: 'bpe', size: 15 } }),
  );
  const other = await loaded(
    { 'a.txt': 'slow lowly' },
    text({ tokens: 'words' }, { splits: { test: 'a.txt' } }),
  );
  const { targets } = other.batch('test', columns);
  expect(columns.targets.vocabulary).toHaveLength(15);
  expect(spelled(targets, columns.targets)).toEqual(['s|low| low|l|<unk>']);
  expect(writtenWords(columns.targets, targets.values.subarray(0, 4))).toEqual(['slow', 'lowl']);
});

const wordPiece = (words) =>
  JSON.stringify({
    added_tokens: [],
    normalizer: { type: 'Lowercase' },
    pre_tokenizer: { type: 'BertPreTokenizer' },
    post_processor: null,
    decoder: { type: 'WordPiece', prefix: '##', cleanup: false },
    model: {
      type: 'WordPiece',
      unk_token: '[UNK]',
      continuing_subword_prefix: '##',
      max_input_chars_per_word: 100,
      vocab: Object.fromEntries(['[UNK]', ...words].map((word, id) => [word, id])),
    },
  });

test("a Hugging Face tokenizer travels in the column, and its file's content is in the key", async () => {
  const files = { 'a.txt': 'Playing games!', 'tokenizer.json': wordPiece(['play', '##ing', 'game', '##s']) };
  const options = text({ tokens: { type: 'huggingFace', file: 'tokenizer.json' } });
  const { columns, project, digests } = await loaded(files, options);
  expect(tokenizerOf(columns.targets).encode('Playing games!')).toEqual([1, 2, 3, 4, 0]);
  expect(writtenWords(columns.targets, [1, 2, 3, 4])).toEqual(['playing', 'games']);

  const moved = text({ tokens: { type: 'huggingFace', file: 'moved.json' } });
  project.write({
    'moved.json': files['tokenizer.json'],
    'pipeline.yaml': { nodes: { data: { type: 'loadData', ...moved } } },
  });
  expect((await run(project)).ran).toEqual([]);
  project.write({ 'moved.json': wordPiece(['playing']) });
  expect((await run(project)).results.data.train).not.toBe(digests.train);
  expect(await refusal({ ...files, 'tokenizer.json': '{}' }, options)).toContain(
    'In tokenizer.json: `model` is missing',
  );
});

test('a stored model whose tokenizer was renumbered reads and writes as it learned to', () => {
  const words = ['play', '##ing', 'game', '##s'];
  const vocabulary = ['<pad>', '<s>', '</s>', '<unk>', '[UNK]', ...words];
  const column = { kind: 'text', vocabulary, separator: ' ', tokenizer: wordPiece(words) };
  expect(tokenizerOf(column).encode('Playing games!')).toEqual([5, 6, 7, 8, 4, 2]);
  expect(writtenWords(column, [5, 6, 7, 8])).toEqual(['playing', 'games']);
});

const parallel = (train) => ({
  format: { type: 'parallelText', targetTokens: 'characters' },
  splits: { train },
});

test('parallel files pair up line by line, blank ones in the middle too', async () => {
  const files = {
    'a.txt': 'one two\r\n\r\nthree\r\n\r\n',
    'b.txt': '12\n0\n3',
    'f.npy': npy(Float32Array.from(range(6)), [3, 1, 2]),
  };
  const { batch, columns, open } = await loaded(
    files,
    parallel({ inputs: 'a.txt', targets: 'b.txt', frames: 'f.npy' }),
  );
  expect(spelled(batch().tokens, columns.inputs.tokens)).toEqual(['one|two', '', 'three']);
  expect(spelled(batch().targets, columns.targets)).toEqual(['1|2', '0', '3']);
  expect(rowsOf(batch().frames)).toEqual([
    [0, 1],
    [2, 3],
    [4, 5],
  ]);
  expect([...open().lengths]).toEqual([3, 3, 1, 2, 2, 2]);
});

test("new lines are read with the model's vocabulary", async () => {
  const { project, columns } = await loaded(
    { 'a.txt': 'one two', 'b.txt': '12', 'new.txt': 'two six\none' },
    parallel({ inputs: 'a.txt', targets: 'b.txt' }),
  );
  expect((await newFiles([project.path('new.txt')], columns)).rows).toEqual([
    [5, 3, 2, 0],
    [4, 2, 0, 0],
  ]);
});

test.each([
  [
    parallel({ inputs: 'a.txt', targets: 'b.txt' }),
    'a.txt has 3 samples, but b.txt has 1. They must pair up.',
  ],
  [parallel({ targets: 'b.txt' }), 'needs `inputs`, `images` or `frames`'],
  [text({ tokens: 'word' }), 'Did you mean "words"?'],
  [text({ tokens: { type: 'bpe', minCount: 2 } }), 'Unknown option "minCount"'],
  [text({ tokens: { type: 'bpe', size: 5 } }), 'a `size` of 5 cannot be kept'],
])('%j is refused', async (options, message) => {
  expect(await refusal({ 'a.txt': 'a\nb\nc', 'b.txt': 'x' }, options)).toContain(message);
});

test.each(['characters', 'bpe'])(
  'running text in %s keeps its blank lines and indentation',
  async (tokens) => {
    const text = '\n  def f():  \n\treturn 1\n   \n\n    x = 2';
    const files = { 'a.txt': `${text}\n \n`.replaceAll('\n', '\r\n') };
    const { batch, columns } = await loaded(files, {
      format: { type: 'text', tokens, length: 2 },
      splits: { train: 'a.txt' },
    });
    expect(spelled(batch().targets, columns.targets).join('').replaceAll('|', '')).toBe(text);
  },
);
