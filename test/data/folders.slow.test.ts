// A data set's folder that is divided into splits, as those of Hugging Face are.
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { run } from '../support/engine.ts';
import { loaded, png, refusal } from './support.ts';

let next = 0;
const rows = (count) => range(count).map(() => ({ size: next++ / 4, label: 'ab'[next % 2] }));
const WRITERS = {
  csv: (count) => ['size,label', ...rows(count).map(({ size, label }) => `${size},${label}`)].join('\n'),
  jsonl: (count) =>
    rows(count)
      .map((row) => JSON.stringify(row))
      .join('\n'),
};

/** A number stands for a table of so many rows. */
function hub(files) {
  const contentOf = (name, given) =>
    typeof given === 'number' ? WRITERS[name.split('.').at(-1)](given) : given;
  return Object.fromEntries(
    Object.entries(files).map(([name, given]) => [`hub/${name}`, contentOf(name, given)]),
  );
}

const table = (more, format = 'csv') => ({ format, target: 'label', splits: 'hub', ...more });
const countsOf = ({ metrics }) =>
  Object.fromEntries(Object.entries(metrics).map(([name, count]) => [name.replace('.count', ''), count]));
const USUAL = { train: 8, valid: 3, test: 2 };
const SHARDED = {
  'data/train-00000-of-00002.csv': 4,
  'data/train-00001-of-00002-1a2b.csv': 4,
  'data/validation-00000-of-00001.csv': 3,
  'data/test-00000-of-00001.csv': 2,
  'README.md': '# A data set',
};

test.each([
  ['shards', SHARDED, USUAL],
  [
    'folders',
    {
      'default/train/0000.csv': 4,
      'default/train/0001.csv': 4,
      'default/dev/0000.csv': 3,
      'default/test/0000.csv': 2,
    },
    USUAL,
  ],
  ['names', { 'churn (1)_Train.csv': 8, 'churn (1).val.csv': 3, 'churn (1)-testing.csv': 2 }, USUAL],
  [
    'a folder that is named as a split',
    { 'train_data/train.csv': 8, 'train_data/dev.csv': 3, 'train_data/test.csv': 2 },
    USUAL,
  ],
  ['partitions', { 'split=train/0.csv': 8, 'split=eval/0.csv': 3, 'split=test/0.csv': 2 }, USUAL],
  [
    'many files',
    { ...Object.fromEntries(range(12).map((at) => [`train_${at}.csv`, 1])), 'test_0.csv': 2 },
    { train: 12, test: 2 },
  ],
  [
    'shards of any name',
    {
      'train-00000-of-00001.csv': 8,
      'unsupervised-00000-of-00001.csv': 3,
      'validation_matched-00000-of-00001.csv': 2,
      'validation_mismatched-00000-of-00001.csv': 4,
    },
    { train: 8, unsupervised: 3, validation_matched: 2, validation_mismatched: 4 },
  ],
  ['no splits, but a word in one name', { 'test_scores.csv': 4, 'more.csv': 4 }, { train: 8 }],
  ['no splits, but a column', { 'mode=train/0.csv': 4, 'mode=test/0.csv': 4 }, { train: 8 }],
])('a folder with %s gives its splits', async (_, files, counts) => {
  const data = await loaded(hub(files), table());
  expect([countsOf(data), data.notices]).toEqual([counts, []]);
});

test('a split that names the whole folder gets only its own files, in its key too', async () => {
  const files = hub(SHARDED);
  const train = await loaded(files, table({ splits: { train: 'hub' } }));
  expect(countsOf(train)).toEqual({ train: 8 });
  expect(train.notices).toEqual([expect.stringMatching(/Those of test, valid are not read.*`splits: hub`/)]);
  train.project.write(hub({ 'data/test-00000-of-00001.csv': 5, 'README.md': '# Edited' }));
  expect((await run(train.project)).ran).toEqual([]);
  train.project.write(hub({ 'data/train-00000-of-00002.csv': 5 }));
  expect(countsOf((await run(train.project)).step('data'))).toEqual({ train: 9 });

  const each = await loaded(files, table({ splits: { train: 'hub', validation: 'hub/', test: 'hub/data' } }));
  expect(countsOf(each)).toEqual({ train: 8, validation: 3, test: 2 });
  expect(countsOf(await loaded(files, table({ splits: { train: 'hub/data/*' } })))).toEqual({ train: 13 });
});

test('what is left out or missing is told', async () => {
  const files = {
    'train-00001-of-00003.jsonl': 8,
    'test.jsonl': 2,
    'sample.jsonl': 2,
    'dataset_infos.json': '{}',
  };
  const data = await loaded(hub(files), table({}, 'jsonl'));
  expect(countsOf(data)).toEqual({ train: 8, test: 2 });
  expect(data.notices).toEqual(
    [
      'In hub, train-00001-of-00003.jsonl is one of 3 shards, and only 1 is there.',
      'In hub, 1 file is in no split, and left out: sample.jsonl.',
    ].map((note) => expect.stringContaining(note)),
  );
});

const CONFIGS = { 'cola/train.csv': 4, 'cola/test.csv': 2, 'mrpc/train.csv': 6, 'mrpc/test.csv': 3 };
const CARD = `---
license: mit
configs:
- config_name: absent
  data_files: absent/*.csv
- config_name: small
  data_files: a.csv
- config_name: 2024
  default: true
  data_files:
  - split: train
    path: [a.csv, "more/*.csv"]
  - split: validation
    path: train.csv
- config_name: mrpc
  data_dir: mrpc
---
# A data set
`;
const CARDED = { ...CONFIGS, 'README.md': CARD, 'a.csv': 4, 'more/1.csv': 5, 'train.csv': 3 };

test("a README's configs say which files are which, and `config` chooses", async () => {
  const usual = await loaded(hub(CARDED), table());
  expect(countsOf(usual)).toEqual({ train: 9, valid: 3 });
  expect(usual.notices).toEqual([expect.stringContaining('2024 is read. To choose another, give `config`')]);
  expect(countsOf(await loaded(hub(CARDED), table({ config: 'small' })))).toEqual({ train: 4 });
  for (const files of [CARDED, CONFIGS])
    expect(countsOf(await loaded(hub(files), table({ config: 'mrpc' })))).toEqual({ train: 6, test: 3 });
});

test.each([
  [
    CONFIGS,
    {},
    'hub holds several configs, each with splits of its own: cola, mrpc. Choose one, as in `config: cola`',
  ],
  [CONFIGS, { splits: { train: 'hub' } }, 'hub holds several configs'],
  [CONFIGS, { config: 'mrcp' }, 'Did you mean "mrpc"?'],
  [{ 'a.csv': 4 }, { config: 'mrpc' }, 'no split is such a folder'],
  [SHARDED, { holdout: { valid: 2 } }, 'The split valid exists already'],
  [
    SHARDED,
    { splits: { train: 'hub', other: 'hub' } },
    'hub is divided into the splits test, train, valid, and has no "other"',
  ],
])('a folder is refused where it is not clear what is meant (%#)', async (files, more, message) => {
  expect(await refusal(hub(files), table(more))).toContain(message);
});

test('texts and tagged words keep their splits too', async () => {
  const files = hub({ 'wiki.train.txt': 'a O\n\nb O\n', 'wiki.test.txt': 'c O\n', 'README.md': 'About it.' });
  for (const format of ['text', 'conll'])
    expect(countsOf(await loaded(files, { format, splits: 'hub' }))).toEqual({ train: 2, test: 1 });
});

test.each([
  ['above the classes', ['data/train/cat/1.png', 'data/train/dog/1.png', 'data/test/dog/1.png']],
  ['below the classes', ['cat/train/1.png', 'dog/train/1.png', 'dog/test/1.png']],
  [
    'and a metadata file',
    ['train/1.png', 'train/2.png', 'test/3.png'],
    'file_name,label\ntrain/1.png,cat\ntrain/2.png,dog\ntest/3.png,dog',
  ],
])('pictures keep their splits, with the folders of those %s', async (_, names, metadata) => {
  const files = Object.fromEntries(await Promise.all(names.map(async (name, at) => [name, await png([at])])));
  const data = await loaded(hub({ ...files, ...(metadata && { 'metadata.csv': metadata }) }), {
    format: 'images',
    splits: 'hub',
  });
  expect([data.classesOf('train'), data.classesOf('test'), data.notices]).toEqual([
    ['cat', 'dog'],
    ['dog'],
    [],
  ]);
});
