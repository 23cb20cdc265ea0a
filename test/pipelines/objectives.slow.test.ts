// The examples of pipelines/objectives, made tiny. A claim may be false at this size, but each is checked.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { createProject, ROOT } from '../support/project.ts';

// One store, so that the data is read and the classifier trained once.
const project = createProject({}, { keep: true });
afterAll(project.remove);
cpSync(join(ROOT, 'pipelines/objectives'), project.path('pipelines/objectives'), { recursive: true });

async function runSmall(command, ...sizes) {
  const words = command.replace('seed=11,12,13', 'seed=11').split(' ').slice(1);
  const overrides = ['samples=400', 'epochs=2', 'split=valid', ...sizes].flatMap((size) => ['--set', size]);
  const report = await project.json(...words, ...overrides, '-j', '1', '--store', 'store');
  expect([...report.having('failed'), ...report.having('skipped')], report.stderr).toEqual([]);
  expect(new Set(report.claims.map(({ holds }) => typeof holds))).toEqual(new Set(['boolean']));
  return report;
}

function expectFallingLoss(report, node) {
  const [first, second] = [1, 2].map((epoch) => report.step(`${node}@${epoch}`).metrics.loss);
  expect(second).toBeLessThan(first);
}

function expectPictures(report) {
  expect(readFileSync(report.step('drawn[seed=11]@2').outputs.samples.path, 'latin1')).toMatch(/^.PNG/);
}

test('the GAN trains both models, and draws', async () => {
  const report = await runSmall('pipe run objectives/gan.yaml --sweep seed=11,12,13', 'drawn.count=20');
  const [first, second] = [1, 2].map((epoch) => report.results[`train[seed=11]@${epoch}`]);
  for (const output of ['weights', 'weights.discriminator']) expect(second[output]).not.toBe(first[output]);
  expectPictures(report);
});

test.each(['vae', 'diffusion'])('%s learns, and draws', async (name) => {
  const report = await runSmall(`pipe run objectives/${name}.yaml --sweep seed=11`, 'drawn.count=20');
  expectFallingLoss(report, 'train[seed=11]');
  expectPictures(report);
});

test.each([
  ['byol', 'train', []],
  ['autoencoder', 'train[kind=deep]', []],
  ['distillation', 'student[way=taught]', ['student.updatesPerEpoch=10']],
])('%s learns', async (name, node, sizes) => {
  expectFallingLoss(await runSmall(`pipe run objectives/${name}.yaml`, ...sizes), node);
});
