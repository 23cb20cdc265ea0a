// What `pipe init --model` makes of a table, and what it refuses. init-model.slow.test.ts runs its pipelines.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { draftPipeline } from '../../src/cli/init/index.ts';
import { png } from '../../src/data/formats/png.ts';
import { zeros } from '../../src/tensors/arrays.ts';
import { createProject, FIXTURES } from '../support/project.ts';

const table = (header, row) => [header, ...Array.from({ length: 30 }, (_, n) => row(n))].join('\n');
const FILES = {
  'one.csv': table(
    'id,When,Review,shop,stars',
    (n) => `A-${n},2020-01-${n} 10:00,it was fine ${n},the old shop,${n % 2}`,
  ),
  'pair.tsv': table('same\tfirst\tsecond', (n) => `${n % 2}\t"so he said ${n}\t今天天气${n}`),
  'words.jsonl': '{"word": "cat", "kind": "a"}\n{"word": "oak", "kind": "b"}\n'.repeat(15),
  'numbers.csv': table('a,b,y', (n) => `${n},${n},${n % 2}`),
  'glue/train.tsv': table('sentence\tlabel', (n) => `it was fine ${n}\t${n % 2}`),
  'glue/test.tsv': table('index\tsentence', (n) => `${n}\tit was fine`),
  'parts/train_1.csv': table('text,y', (n) => `it was fine ${n},${n % 2}`),
  'parts/train_2.csv': table('text,y', (n) => `"it was fine ${n},${n % 2}`),
  'uci/mail.data': table('text,tags,label', (n) => `it was fine ${n},${n % 3},${n % 2}`),
  'uci/mail.names': 'This file describes the data.',
  'uci/Index': 'Index of mail',
  'empty.csv': 'text,y\n',
  'book.txt': 'Once upon a time.',
  'photos/cat/1.png': png(zeros([2, 2, 1])),
  'photos/dog/1.png': png(zeros([2, 2, 1])),
  'names.conll': 'Ada B-PER\nleft O\n\n'.repeat(30),
};

async function drafted(template, data, { model = 'bert-masked', ...flags }) {
  const { folder, path: at } = createProject(FILES);
  const path = model.startsWith('hf:') ? model : join(FIXTURES, 'pretrained', model);
  return parse((await draftPipeline(folder, { data: at(data), template, model: path, ...flags })).text).nodes;
}

test.each([
  ['one.csv', { target: 'Stars' }, 'Review'],
  ['one.csv', { target: 'stars', text: ['shop'] }, 'shop'],
  ['one.csv', { text: ['review'] }, 'review'],
  ['pair.tsv', { target: 'same' }, ['first', 'second']],
  ['words.jsonl', { target: 'kind' }, 'word'],
])('in %s with %j, the text is %j', async (data, flags, text) => {
  expect((await drafted('table', data, flags)).data.format.text).toEqual(text);
});

test('a test file with no labels is left out', async () => {
  const { data } = await drafted('table', 'glue', { target: 'label' });
  expect(data).toMatchObject({ holdout: { valid: 0.1, test: 0.1 } });
  expect(data.splits).toEqual({ train: expect.stringMatching(/glue\/train.tsv$/) });
});

test("a UCI folder's notes are no data, and `label` goes before `tags`", async () => {
  const { data } = await drafted('table', 'uci', {});
  expect(data).toMatchObject({ target: 'label', splits: { train: expect.stringMatching(/mail.data$/) } });
});

test('tagged words get a tagger', async () => {
  expect((await drafted('tags', 'names.conll', {})).net.task).toBe('tokenClassification');
});

test.each([
  ['table', 'one.csv', {}, '--target COLUMN'],
  // With the Hub off, this shows that the table is looked at first.
  ['table', 'one.csv', { target: 'star', model: 'hf:acme/tiny' }, 'no column "star". Did you mean "stars"?'],
  ['table', 'one.csv', { target: 'stars', model: 'hf:acme/tiny' }, 'HF_HUB_OFFLINE is set'],
  ['table', 'one.csv', { target: 'stars', text: ['stars'] }, 'cannot be the --text too'],
  ['table', 'one.csv', { target: 'stars', text: ['id', 'shop', 'review'] }, 'at most twice'],
  ['table', 'parts', { target: 'y' }, 'train_2.csv'],
  ['table', 'empty.csv', { target: 'y' }, 'has no rows'],
  ['table', 'numbers.csv', { target: 'y' }, 'Say which column has the text'],
  ['table', 'one.csv', { target: 'stars', model: 'nowhere' }, 'There is no folder'],
  ['table', 'one.csv', { target: 'stars', model: 't5-relu' }, 'cannot predict a class'],
  ['text', 'book.txt', { model: 'sentences' }, 'needs a causal or a masked language model'],
  ['images', 'photos', {}, 'reads text, and'],
])('the %s %s with %j is refused', async (template, data, flags, message) => {
  await expect(drafted(template, data, flags)).rejects.toThrow(message);
});
