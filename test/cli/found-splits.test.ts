import { expect, test } from 'vitest';
import { endsIn, sourceAt, splitsOf } from '../../src/cli/init/layout.ts';
import { LAYOUTS, templateFor } from '../../src/cli/init/templates.ts';
import { range } from '../../src/common/collections.ts';
import { walk } from '../../src/common/walk.ts';
import { TABLE_EXTENSIONS, tableFormatOf } from '../../src/data/formats/tables/index.ts';
import { createProject } from '../support/project.ts';

function sourceWith(files, flags = {}) {
  const entries = Array.isArray(files) ? files.map((name) => [name, 'x']) : Object.entries(files);
  const project = createProject(Object.fromEntries(entries.map(([name, text]) => [`d/${name}`, text])));
  return sourceAt(project.path('d'), flags);
}

/** The files that a path or a pattern in the folder gives. */
function filesOf({ path }, spelled) {
  const glob = spelled === path ? undefined : spelled.slice(path.length + 1);
  return [...walk(path, { glob })].map(({ name }) => name);
}

function drafted(names) {
  const source = sourceWith(names);
  const format = names[0].endsWith('.png') ? 'images' : tableFormatOf(source.files);
  const isRead = endsIn(TABLE_EXTENSIONS[format] ?? ['png']);
  const { splits } = splitsOf(source, format, source.files.filter(isRead), isRead);
  const files = Object.entries(splits).map(([split, spelled]) => [split, filesOf(source, spelled)]);
  return { format, splits: Object.fromEntries(files) };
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

const numbered = (count, name) => range(count).map(name);
const rows = (row, count = 12) => `${numbered(count, row).join('\n')}\n`;

test.each([
  ['images', ['mask/1.png', 'mask/2.png', 'no_mask/1.png', 'no_mask/2.png']],
  ['images', ['a/images/1.jpg', 'a/images/2.jpg', 'b/images/1.jpg', 'b/images/2.jpg', 'a/boxes.txt']],
  ['images', ['a/1.bmp', 'a/2.bmp', 'b/1.bmp', 'classes.csv']],
  ['segmentation', ['train/img/1.jpg', 'train/labels/1.png', 'val/img/2.jpg', 'val/labels/2.png']],
  ['segmentation', ['1.tif', '1_mask.tif', '2.tif', '2_mask.tif']],
  ['videos', ['run/a', 'run/b', 'sit/a', 'sit/b'].flatMap((video) => [`${video}/0.jpg`, `${video}/1.jpg`])],
  ['videos', ['run/1.mp4', 'sit/1.webm']],
  ['sound', ['yes/1.mp3', 'yes/1.txt', 'no/1.ogg', 'no/1.txt']],
  ['arrays', ['x.npy', 'y.npy', 'README.md']],
  ['table', { 'iris.data': rows((n) => `5.${n},3.${n},setosa`) }],
  ['table', { SMSSpamCollection: rows((n) => `ham\tsee you, then, at ${n}`) }],
  ['text', { 'book.txt': rows((n) => `Well, it was day ${n}`) }],
  ['text', { 'a.txt': rows((n) => `line ${n} of one`), 'b.txt': rows((n) => `line ${n} of another`, 15) }],
  ['parallel', { 'train.src': rows((n) => `a ${n}`), 'train.tgt': rows((n) => `b ${n}`) }],
  ['tags', { 'eng.tsv': rows(() => 'Ada\tB-PER\nleft\tO\n') }],
])('init takes for %s: %j', async (template, files) => {
  expect(await templateFor(sourceWith(files))).toBe(template);
});

test('init names the endings that it cannot read', async () => {
  await expect(templateFor(sourceWith({ 'a.dcm': '\0\0' }))).rejects.toThrow(
    'no file of a kind that pipe reads, only .dcm',
  );
});

test.each([
  [numbered(6, (n) => `${n % 2}_theo_${n}.png`), ['0', '1']],
  [
    numbered(6, (n) => `${['english_setter', 'english_spaniel'][n % 2]}_${n}.png`),
    ['english_setter', 'english_spaniel'],
  ],
  [numbered(6, (n) => `${['cat', 'dog'][n % 2]}.${n}.png`), ['cat', 'dog']],
])('init finds the classes in the names %j', (names, classes) => {
  const pattern = new RegExp(LAYOUTS.images(sourceWith(names)).format.classFrom);
  expect(names.slice(0, 2).map((name) => pattern.exec(name)[1])).toEqual(classes);
});

test.each([
  [['train.en-de.de', 'train.en-de.en'], {}, 'train.en-de.de'],
  [['answers.txt', 'questions.txt'], {}, 'answers.txt'],
  [['train.de', 'train.en'], { target: 'de' }, 'train.de'],
])('of %j with %j, init takes %s for the targets', (names, flags, wanted) => {
  const source = sourceWith(names, flags);
  expect(filesOf(source, LAYOUTS.parallel(source).splits.train.targets)).toEqual([wanted]);
});
