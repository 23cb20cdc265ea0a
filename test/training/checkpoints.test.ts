import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { basics, inProcessProject, scoring } from '../support/in-process.ts';

const keeping = (scores, options) =>
  basics({
    train: { epochs: scores.length, batchSize: 36 },
    valid: scoring(scores),
    best: { type: 'checkpoint', model: 'train', metric: 'valid.score', mode: 'max', to: 'kept', ...options },
  });

const weightsIn = (project) =>
  readdirSync(project.path('kept'))
    .flatMap((name) => name.match(/^(.*)\.safetensors$/)?.[1] ?? [])
    .sort()
    .join(' ');

test.each([
  ['the highest', [2, 6, 4], {}, 2, 'best epoch-2 epoch-3'],
  ['the lowest', [2, 6, 4], { mode: 'min' }, 1, 'best epoch-1 epoch-3'],
  ['the earlier of equals', [5, 7, 7, 7], {}, 2, 'best epoch-2 epoch-3'],
  ['no NaN', [NaN, 1, NaN], {}, 2, 'best epoch-2'],
  ['negative scores', [-3, -1, -2], {}, 2, 'best epoch-2 epoch-3'],
  ['10.2 above 9.9', [9.9, 10.2, 9.8], {}, 2, 'best epoch-1 epoch-2'],
  [
    'the last and every Nth besides',
    [9, 1, 1, 8, 1],
    { keepBest: 1, keepLast: 1, keepEvery: 2 },
    1,
    'best epoch-1 epoch-2 epoch-4 epoch-5 last',
  ],
])('a checkpoint keeps %s', async (_, scores, options, epoch, files) => {
  const project = inProcessProject();
  const report = await project.run(keeping(scores, { keepBest: 2, ...options }));
  expect(report.metrics('best')).toEqual({ epoch, score: scores[epoch - 1] });
  expect(weightsIn(project)).toBe(files);
  expect(readFileSync(project.path('kept/best.safetensors'))).toEqual(
    readFileSync(report.path(`train@${epoch}`)),
  );
  expect(JSON.parse(project.read('kept/manifest.json')).checkpoints[0]).toEqual({
    name: 'best',
    epoch,
    metrics: { score: scores[epoch - 1] },
  });
});

test('a longer run prunes the files that pipe wrote, and no others', async () => {
  const project = inProcessProject();
  await project.run(keeping([2, 3, 1], { keepBest: 3 }));
  project.write({
    'kept/epoch-1.json': 'edited by hand',
    'kept/epoch-9.safetensors': 'a namesake',
    'kept/notes.txt': 'mine',
  });
  const report = await project.run(keeping([2, 3, 1, 6, 4], { keepBest: 2 }));
  expect(report.ran).toEqual(['best', 'train@4', 'train@5', 'valid@4', 'valid@5']);
  expect(weightsIn(project)).toBe('best epoch-4 epoch-5 epoch-9');
  expect(['epoch-1.json', 'notes.txt'].map((name) => project.read(`kept/${name}`))).toEqual([
    'edited by hand',
    'mine',
  ]);
  expect(existsSync(project.path('kept/epoch-2.json'))).toBe(false);
});

test('a manifest cannot have a file outside its folder removed', async () => {
  const project = inProcessProject();
  await project.run(keeping([1]));
  const { files } = JSON.parse(project.read('kept/manifest.json'));
  project.write({
    'mine.json': project.read('kept/best.json'),
    'kept/manifest.json': JSON.stringify({ files: { '../mine.json': files['best.json'] } }),
  });
  await project.run(keeping([1, 2]));
  expect(existsSync(project.path('mine.json'))).toBe(true);
});

test('a deleted folder comes back with nothing trained', async () => {
  const project = inProcessProject();
  await project.run(keeping([1, 2]));
  rmSync(project.path('kept'), { recursive: true });
  expect((await project.run(keeping([1, 2]))).ran).toEqual([]);
  expect(weightsIn(project)).toBe('best');
});

test('a known metric knows its direction, and the EMA is kept if that was scored', async () => {
  const report = await inProcessProject().run(
    basics({
      train: { epochs: 3, ema: 0.5, optimizer: { type: 'adam', lr: 0.02 } },
      valid: { type: 'validate', model: 'train', data: 'data', useEma: true },
      best: { type: 'checkpoint', model: 'train', metric: 'valid.loss' },
    }),
  );
  expect(report.metrics('best')).toEqual({ epoch: 3, ...report.metrics('valid@3') });
  expect(report.digest('best')).toBe(report.digest('train@3', 'ema'));
});

test('an unknown metric needs a direction, and one that was always NaN chooses nothing', async () => {
  expect(await inProcessProject().refusal(keeping([1], { mode: undefined }))).toContain(
    'Add `mode: max` or `mode: min`',
  );
  expect((await inProcessProject().attempt(keeping([NaN]))).step('best').error).toContain(
    'NaN at every epoch',
  );
});
