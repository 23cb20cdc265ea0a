// The README's command, on a tenth of the digits. A claim may be false at this size, but each is checked.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createProject, ROOT } from '../support/project.ts';

test('every way of training gets a threshold with the recall that was asked for', async () => {
  const project = createProject();
  cpSync(join(ROOT, 'pipelines/unbalanced'), project.path('pipelines/unbalanced'), { recursive: true });
  const sizes = ['mnist.limit={train: 1000, test: 1000}', 'mnist.holdout.valid=1000', 'train.epochs=1'];
  const [, ...words] = 'pipe run unbalanced'.split(' ');
  const report = await project.json(...words, '-j', '1', ...sizes.flatMap((size) => ['--set', size]));
  expect(
    report.claims.map(({ holds }) => typeof holds),
    report.stderr,
  ).toEqual(Array(3).fill('boolean'));
  const tuned = report.steps.filter(({ node }) => node === 'tuned');
  expect(tuned.map(({ metrics }) => metrics.recall >= 0.9)).toEqual(Array(4).fill(true));
});
