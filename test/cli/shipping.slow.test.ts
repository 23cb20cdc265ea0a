// From `pipe init` to predictions and exported files.
import { existsSync, readFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import sharp from 'sharp';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { csvCell } from '../../src/common/csv.ts';
import { interpret } from '../../src/evaluation/inference/predictions.ts';
import { floats } from '../../src/tensors/arrays.ts';
import { basics, REVERSAL_DATA, reversals, TINY_TRANSFORMER } from '../support/in-process.ts';
import { createProject } from '../support/project.ts';

const jsonLines = (text) =>
  text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

async function succeeding(project, ...words) {
  const result = await project.pipe(...words);
  expect(result.status, result.stderr).toBe(0);
  return result;
}

describe('a table', () => {
  const rows = Array.from({ length: 200 }, (_, n) => `${n % 20},${n % 20 < 10 ? '=low' : 'high'}`);
  const fresh = 'note,size,prediction\n"=SUM(1,2)",1,x\n"two\nlines; é",18,y\n-3,2,z\n';
  const project = createProject(
    { 'my data.csv': `size,kind\n${rows.join('\n')}`, 'new.csv': fresh },
    { keep: true },
  );
  afterAll(project.remove);
  beforeAll(async () => {
    await succeeding(project, 'init', 'work', '--data', 'my data.csv', '--target', 'kind');
    await succeeding(project, 'run', 'work/table.yaml', '--set', 'epochs=8');
  });
  const FROM_NODE = ['work/table.yaml', '--set', 'epochs=8'];

  test('--reader takes the options of a format', async () => {
    project.write({ 'gaps.csv': 'size\n18\nunknown\n' });
    const words = ['predict', ...FROM_NODE, 'best', 'gaps.csv', '--json'];
    expect((await project.pipe(...words)).status).toBe(2);
    const { stdout } = await succeeding(project, ...words, '--reader', '{type: csv, missing: [unknown]}');
    expect(jsonLines(stdout)).toHaveLength(2);
  });

  test("predictions keep the user's columns, and no text becomes a formula", async () => {
    const { stderr } = await succeeding(
      project,
      'predict',
      ...FROM_NODE,
      'best',
      'new.csv',
      '--to',
      'out/answers.csv',
    );
    expect(stderr).toBe('Wrote out/answers.csv\n');
    expect(project.read('out/answers.csv')[0]).toBe('\uFEFF');
    expect(parse(project.read('out/answers.csv'), { bom: true }).map((row) => row.slice(0, 4))).toEqual([
      ['note', 'size', 'prediction', 'prediction_'],
      ["'=SUM(1,2)", '1', 'x', "'=low"],
      ['two\nlines; é', '18', 'y', 'high'],
      ['-3', '2', 'z', "'=low"],
    ]);
  });

  test('a model exported in either layout predicts what its node does, with no pipeline', async () => {
    await succeeding(
      project,
      'export',
      ...FROM_NODE,
      'train@3',
      '--to',
      'torch.safetensors',
      '--layout',
      'pytorch',
    );
    const predicted = async (...source) =>
      jsonLines(
        (await succeeding(project, 'predict', ...source, 'new.csv', '--json', '--probabilities')).stdout,
      );
    const [best, third] = [
      await predicted('work/model/model.safetensors'),
      await predicted(...FROM_NODE, 'train@3'),
    ];
    expect(best[0]).toMatchObject({
      note: '=SUM(1,2)',
      prediction_: '=low',
      probability: best[0]['probability_=low'],
    });
    expect(third).not.toEqual(best);
    expect(await predicted('torch.safetensors')).toEqual(third);
  });

  test('a bad row is named, and leaves an earlier file as it was', async () => {
    project.write({ 'bad.csv': 'size\n3\nlarge\n', 'kept.csv': 'earlier' });
    const { status, stderr } = await project.pipe(
      'predict',
      'work/model/model.safetensors',
      'bad.csv',
      '--to',
      'kept.csv',
    );
    expect([status, stderr, project.read('kept.csv')]).toEqual([
      2,
      expect.stringMatching(/bad\.csv.*3.*large/),
      'earlier',
    ]);
  });

  test.each([
    [['predict', ...FROM_NODE, 'best', 'new.csv', '--to', 'new.csv'], 'is also an input'],
    [['predict', ...FROM_NODE, 'best'], 'Name the files'],
    [['predict', ...FROM_NODE, 'data', 'new.csv'], 'data gives no model'],
    [['predict', ...FROM_NODE, 'train@99', 'new.csv'], 'has no epoch 99'],
    [['predict', 'work/model/model.safetensors', 'new.csv', '--beam', '2'], 'writes text'],
    [['predict', 'work/model/model.safetensors', 'new.csv', '--store', 'x'], 'none is named'],
    [['export', ...FROM_NODE, 'bets', '--to', 'a.onnx'], 'Did you mean "best"'],
    [['export', ...FROM_NODE, 'best', '--to', 'a.onnx', '--layout', 'pytorch'], 'does not apply to onnx'],
    [['init', '--data', 'new.csv'], '--target COLUMN'],
    [['init', '--template', 'images'], 'Add --data PATH'],
  ])('pipe %j is refused', async (words, message) => {
    const { status, stderr } = await project.pipe(...words);
    expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
  });
});

test('folders of pictures that have their own splits are trained on and predicted', async () => {
  const picture = (background, width) =>
    sharp({ create: { width, height: 20, channels: 3, background } })
      .png()
      .toBuffer();
  const files = { 'mystery.png': await picture({ r: 0, g: 9, b: 200 }, 50) };
  for (const [split, count] of [
    ['train', 10],
    ['Val', 2],
  ]) {
    for (let n = 0; n < count; n++) {
      const level = 120 + 10 * n + count;
      files[`photos/${split}/red/${n}.png`] = await picture({ r: level, g: 0, b: 0 }, 20 + n);
      files[`photos/${split}/blue/${n}.png`] = await picture({ r: 0, g: 0, b: level }, 20 + n);
    }
  }
  const project = createProject(files);
  await succeeding(project, 'init', '--data', 'photos');
  const report = await project.json('run', 'images.yaml', '--set', 'epochs=3');
  expect(report.step('data').metrics).toEqual({ 'train.count': 18, 'valid.count': 4, 'test.count': 2 });
  const { stdout } = await succeeding(project, 'predict', 'model/model.safetensors', 'mystery.png');
  expect(stdout).toMatch(/^sample,prediction,probability\nmystery\.png,blue,/);
});

test('the text template trains', async () => {
  const project = createProject({ 'book.txt': readFileSync('LICENSE', 'utf8').repeat(3) });
  await succeeding(project, 'init', '--data', 'book.txt');
  const report = await project.json('run', 'text.yaml');
  expect(report.step('valid@3').metrics.loss).toBeLessThan(report.step('valid@1').metrics.loss);
  expect(existsSync(project.path('model/model.json'))).toBe(true);
});

test('a model that writes text predicts what validation decodes', async () => {
  const data = { ...REVERSAL_DATA, holdout: undefined };
  const valid = {
    type: 'validate',
    model: 'train@last',
    data: 'data',
    split: 'train',
    metrics: ['sequenceErrorRate'],
    decode: { beam: 2, maxLength: 6 },
  };
  const nodes = basics({
    data,
    net: { arch: TINY_TRANSFORMER },
    train: { epochs: 6, optimizer: { type: 'adam', lr: 0.02 } },
    valid,
  });
  const project = createProject({ ...reversals(), 'pipeline.yaml': { nodes } });
  const { metrics } = (await project.run()).step('valid');
  const { stdout } = await succeeding(
    project,
    'predict',
    'pipeline.yaml',
    'train',
    'source.txt',
    '--json',
    '--beam',
    '2',
    '--max-length',
    '6',
  );
  const wanted = project.read('target.txt').split('\n');
  const wrong = jsonLines(stdout).filter(({ prediction }, line) => prediction !== wanted[line]);
  expect(wrong.length).toBeLessThan(wanted.length);
  expect(wrong.length / wanted.length).toBeCloseTo(metrics.sequenceErrorRate, 6);
});

test.each([
  ['+1 555 0100', "'+1 555 0100"],
  ['@cmd', "'@cmd"],
  [' =1', "' =1"],
  ['\t1', '"\'\t1"'],
  ['-1,5', '"-1,5"'],
  [-2e-7, '-2e-7'],
  ['say "hi"', '"say ""hi"""'],
  [null, ''],
])('the cell %j is written as %s', (value, wanted) => {
  expect(csvCell(value)).toBe(wanted);
});

test('scores become probabilities as the loss meant them', () => {
  const classes = { kind: 'classes', names: ['no', 'yes'] };
  const share = (value) => expect.closeTo(value, 6);
  const yes = [{ class: 'yes', probabilities: { no: share(0.25), yes: share(0.75) } }];
  expect(interpret(floats([1, 2], [5, 5 + Math.log(3)]), classes, 'crossEntropy')).toEqual(yes);
  expect(interpret(floats([1, 1], [Math.log(3)]), classes, 'binaryCrossEntropy')).toEqual(yes);
  const values = { kind: 'values', shape: [2] };
  expect(interpret(floats([1, 2], [0, 7]), values, 'mse')).toEqual([{ values: [0, 7] }]);
  expect(interpret(floats([1, 2], [0, Math.log(3)]), values, 'binaryCrossEntropy')).toEqual([
    { values: [0.5, share(0.75)] },
  ]);
});
