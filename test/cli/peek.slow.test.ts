// `pipe peek` shows what training gets, and trains nothing.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { peek } from '../../src/api/peek.ts';
import { pictureLines } from '../../src/cli/terminal/pictures.ts';
import { sampleText } from '../../src/cli/terminal/samples.ts';
import { range } from '../../src/common/collections.ts';
import { png } from '../../src/data/formats/png.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { floats } from '../../src/tensors/arrays.ts';
import { tone, wav } from '../data/support.ts';
import { seeded } from '../support/data.ts';
import {
  basics,
  IN_PROCESS,
  inProcessProject,
  REVERSAL_DATA,
  reversals,
  TINY_TRANSFORMER,
} from '../support/in-process.ts';
import { createProject, FIXTURES } from '../support/project.ts';

async function peeked(project, nodes, id, flags = {}) {
  project.write({ 'pipeline.yaml': { nodes } });
  const pipeline = loadPipeline(project.path('pipeline.yaml'), IN_PROCESS, { targets: [id] });
  const ran = [];
  const listener = ({ kind, step }) => kind === 'started' && ran.push(step.id);
  const store = openStore(project.path('artifacts'));
  const sets = await peek(pipeline, store, pipeline.graph.node(id), { count: 4, listener, ...flags });
  return { ...sets[0], sets, ran };
}

const PLAIN = { width: 80, depth: 0, paint: (_, text) => text };

function photos() {
  const random = seeded(3);
  const photo = () => png(floats([6, 6, 3], range(108).map(random)));
  return Object.fromEntries(range(12).map((n) => [`photos/${n % 3 ? 'cat' : 'dog'}/${n}.png`, photo()]));
}

const PHOTOS = { type: 'loadData', format: 'images', splits: { train: 'photos' }, holdout: { valid: 3 } };
const load = (format, train, more) => ({ data: { type: 'loadData', format, splits: { train }, ...more } });

test('it shows the very batch that training starts with', async () => {
  const project = inProcessProject(photos());
  const nodes = basics({
    data: PHOTOS,
    net: { arch: { type: 'mlp', hidden: [] } },
    train: { batchSize: 4, epochs: undefined, maxUpdates: 1, augment: ['flip', 'crop', 'mixup'] },
  });
  const { samples, ran } = await peeked(project, nodes, 'train');
  expect(ran).toEqual(['data']);

  // The loss of the first update, worked out from what was shown and from the fresh weights.
  const report = await project.run(nodes);
  expect(report.step('data').status).toBe('cached');
  const { 'head.weight': weight, 'head.bias': bias } = report.weights('net');
  const losses = samples.map(({ drawings: { image }, values: { targets } }) => {
    const logits = bias.map((each, at) =>
      image.values.reduce((sum, x, row) => sum + x * weight[2 * row + at], each),
    );
    const total = Math.log(Math.exp(logits[0]) + Math.exp(logits[1]));
    return ['cat', 'dog'].reduce(
      (sum, name, at) => sum + (targets.shares[name] ?? 0) * (total - logits[at]),
      0,
    );
  });
  expect(report.metrics('train@1').loss).toBeCloseTo(losses.reduce((a, b) => a + b) / 4, 5);
  expect(samples[0].drawings.image.values).not.toEqual(samples[0].drawings['image before augment'].values);
});

test('a later stage needs no trained model, another split is not augmented, and lost data is read again', async () => {
  const project = inProcessProject(photos());
  const later = {
    type: 'trainEpoch',
    model: 'train',
    data: 'data',
    epochs: 1,
    batchSize: 2,
    augment: 'flip',
  };
  const nodes = basics({ data: PHOTOS, later });
  const { samples, ran, augment } = await peeked(project, nodes, 'later', { split: 'valid' });
  expect([ran, augment, samples.map(({ drawings }) => Object.keys(drawings))]).toEqual([
    ['data'],
    [],
    Array(3).fill(['image']),
  ]);
  await expect(peeked(project, nodes, 'later', { split: 'vaild' })).rejects.toThrow('Did you mean "valid"?');
  rmSync(project.path('artifacts/store/blobs'), { recursive: true });
  expect((await peeked(project, nodes, 'later', { split: 'valid' })).samples).toEqual(samples);
});

test('a row shows each cell with the features that it became', async () => {
  const project = createProject({ 't.csv': 'size,skin,kind\n1,rough,a\n3,smooth,b\n,rough,a\n' });
  const { samples } = await peeked(project, load('csv', 't.csv', { target: 'kind' }), 'data');
  expect(
    samples.map(({ values }) => values.vector.cells.map(({ cell, features }) => [cell, features])),
  ).toEqual([
    [
      [1, [-1, 0]],
      ['rough', [1, 0]],
    ],
    [
      [null, [0, 1]],
      ['rough', [1, 0]],
    ],
    [
      [3, [1, 0]],
      ['smooth', [0, 1]],
    ],
  ]);
});

test("texts show a pretrained model's tokens, and where it cuts them", async () => {
  const project = createProject({ 't.csv': 'text,kind\nthe the the the the the,a\nthe,b\n' });
  const nodes = basics({
    ...load({ type: 'csv', text: 'text' }, 't.csv', { target: 'kind' }),
    net: { arch: undefined, weights: join(FIXTURES, 'pretrained/bert-masked'), maxLength: 5 },
    train: { shuffle: false },
  });
  const { samples } = await peeked(project, nodes, 'train');
  expect(samples.map(({ truncated, values }) => [truncated, values.tokens.tokens.join(' ')])).toEqual([
    [true, '[CLS] the the the [SEP]'],
    [false, '[CLS] the [SEP]'],
  ]);
});

test.each([
  ['tags', { 't.conll': 'Ada B-PER\nwrote O\n' }, load('conll', 't.conll'), /Ada\/B-PER wrote\/O/],
  [
    'sound',
    { 's/a/1.wav': wav(tone(440, 0.5)) },
    load({ type: 'wav', seconds: 0.2 }, 's'),
    /0\.5\ds, cut to 0\.2\ds/,
  ],
  [
    'parallel text',
    reversals(),
    basics({ data: REVERSAL_DATA, net: { arch: TINY_TRANSFORMER } }),
    /tokens +"(\w) (\w)"\n.*\1 \2 <\/s>\n +target +"\2 \1"/,
  ],
  [
    'controls',
    { 't.txt': 'a\x1b[2Jb\u202ec\n' },
    load('text', 't.txt'),
    /"a\\u001b\[2Jb\\u202ec"\n.*a \\u001b \[ 2 J/,
  ],
])('%s as the terminal shows it', async (_, files, nodes, expected) => {
  const { samples } = await peeked(createProject(files), nodes, 'data');
  const text = sampleText(samples[0], PLAIN);
  expect(text).toMatch(expected);
  expect(text).not.toMatch(/[^\P{Cc}\n]/u);
});

test('a picture is drawn in shades, or in colours where the terminal has them', () => {
  const halves = floats(
    [1, 16, 16, 3],
    range(768).map((at) => +(at % 48 < 24 && at % 3 === 0)),
  );
  expect(pictureLines(halves, 0)).toEqual(Array(8).fill(expect.stringMatching(/^-{7}.. {7}$/)));
  expect(pictureLines(halves, 24)[0]).toContain('[38;2;255;0;0;48;2;255;0;0m▀');
  expect(pictureLines(halves, 8)[0]).toContain('[38;5;196;48;5;196m▀');
});

test('the command prints the counts, saves a sheet, and replaces no file of the user', async () => {
  const project = createProject({ ...photos(), 'pipeline.yaml': { nodes: basics({ data: PHOTOS }) } });
  const { stdout } = await project.pipe('peek', 'pipeline.yaml', '--json', '-n', '2');
  const { node, data, sheet } = JSON.parse(stdout);
  expect([node, sheet, data[0].samples.length]).toEqual(['train', project.path('peek.png'), 2]);
  expect(data[0].splits.valid).toMatchObject({ count: 3, classes: { cat: 2, dog: 1 } });
  const { width, height } = await sharp(readFileSync(sheet)).metadata();
  expect(width).toBe(2 * height + 2);

  project.write({ 'peek.png': 'mine' });
  const again = await project.pipe('peek', 'pipeline.yaml', 'data');
  expect(again).toMatchObject({ status: 0, stdout: expect.stringMatching(/cat +6 +2\n +dog +3 +1/) });
  expect([again.stderr, project.read('peek.png')]).toEqual([
    expect.stringMatching(/^! No sheet is saved/),
    'mine',
  ]);
  expect(existsSync(project.path('artifacts/latest/train'))).toBe(false);
  expect(await project.pipe('peek', 'pipeline.yaml', 'net')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('Name a data node or a trainEpoch node: data, train.'),
  });
});
