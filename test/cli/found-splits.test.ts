import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { TEMPLATES, templateFor } from '../../src/cli/commands/init-templates.ts';
import { walk } from '../../src/common/walk.ts';
import { createProject } from '../support/project.ts';

function drafted(names) {
  const project = createProject(Object.fromEntries(names.map((name) => [`d/${name}`, 'x'])));
  const path = project.path('d');
  const { data } = parse(TEMPLATES[templateFor(path)]({ path, spelled: 'd', target: 'y' })).nodes;
  const filesOf = (spelled) => {
    const glob = spelled === 'd' ? undefined : spelled.slice('d/'.length);
    return [...walk(path, { glob })].map(({ name }) => name);
  };
  const splits = Object.entries(data.splits).map(([split, spelled]) => [split, filesOf(spelled)]);
  return { format: data.format.type, splits: Object.fromEntries(splits) };
}

test.each([
  [{ train: ['churn_train.csv'], test: ['churn_test.csv'] }, 'README.txt', 'sample_submission.csv'],
  [{ train: ['train_churn.csv'], valid: ['churn-VAL.csv'], test: ['churn.test.csv.gz'] }],
  [{ train: ['ChurnTrain.pq'], test: ['ChurnTestSet.pq'] }, 'dataset_info.json'],
  [{ train: ['test_scores_train.jsonl'], test: ['test_scores_test.jsonl'] }],
  [{ train: ['train-00-of-02.parquet', 'train-01-of-02.parquet'], test: ['test-00-of-01.parquet'] }],
  [{ train: ['test1_train.csv'], test: ['test1.csv', 'test2.csv'] }],
  [{ train: ['a (1).csv', 'latest.csv'], test: ['test.csv'] }],
  [{ train: ['wiki.train.txt'], valid: ['wiki.valid.txt'], test: ['wiki.test.txt'] }],
  [{ train: ['north/train.csv', 'south/train.csv'], test: ['north/test.csv', 'south/test.csv'] }],
  [{ train: ['seg_train/cat/1.png'], test: ['seg_test/cat/1.png'] }],
  [{ train: ['pets/Training Set/cat/1.png'], test: ['pets/Testing Set/cat/1.png'] }],
  [{ train: ['cat/train/1.png', 'dog/train/1.png'], valid: ['cat/val/1.png', 'dog/val/1.png'] }],
  [{ train: ['cat/train_1.png', 'cat/train_22.png'], test: ['cat/test_1.png'] }],
  [{ train: ['car/1.png', 'train/1.png'] }],
  [{ train: ['flask/1.png', 'test_tube/1.png'] }],
])('init finds the splits %j', (splits, ...others) => {
  expect(drafted([...Object.values(splits).flat(), ...others]).splits).toEqual(splits);
});

test.each([
  ['a.pq', 'parquet'],
  ['a.json', 'jsonl'],
  ['a.tab', 'tsv'],
])('init reads %s as %s', (name, format) => {
  expect(drafted([name]).format).toBe(format);
});
