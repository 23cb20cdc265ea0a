// What a model's outputs mean must survive a change of data.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLUSTER_DATA } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';

const ARCH = { type: 'mlp', hidden: [8] };
const withClasses = (classes) => ({ ...CLUSTER_DATA, classes });

test.each([
  ['output layer', (data) => ({ data }), 'head.*'],
  ['head', (data) => ({ heads: { kind: data } }), 'heads.kind.*'],
])('an inherited %s keeps the numbers of its classes, or is refused', async (_, on, reset) => {
  const project = inProcessProject();
  const nodes = (classes, more) => ({
    old: withClasses([0, 1]),
    other: withClasses(classes),
    net: { type: 'buildModel', arch: ARCH, ...on('old') },
    next: { type: 'buildModel', from: 'net', ...on('other'), ...more },
  });
  const turned = await project.run(nodes([1, 0]));
  expect(turned.digest('next', 'definition')).toBe(turned.digest('net', 'definition'));
  expect(await project.refusal(nodes([1, 2]))).toMatch(
    /learned the classes 0, 1, .* the classes 1, 2.*`reset`/,
  );
  expect((await project.run(nodes([0, 2]))).ran).toContain('next');
  expect((await project.run(nodes([1, 2], { reset }))).ran).toContain('next');
});

test("a table's large targets are learned as they are, and keep their scale in the next stage", async () => {
  const rows = (factor) =>
    Array.from({ length: 200 }, (_, n) => `${n},${factor * (300 + 2 * n)}.5`).join('\n');
  const project = inProcessProject({
    'a.csv': `area,price\n${rows(1000)}`,
    'b.csv': `area,price\n${rows(1)}`,
  });
  const table = (train) => ({ type: 'loadData', format: 'csv', target: 'price', splits: { train } });
  const report = await project.run(
    basics({
      data: table('a.csv'),
      train: { epochs: 5, optimizer: { type: 'adam', lr: 0.02 } },
      valid: { type: 'validate', model: 'train@last', data: 'data', split: 'train' },
      small: table('b.csv'),
      kept: { type: 'buildModel', from: 'train', data: 'small' },
      fresh: { type: 'buildModel', from: 'train', data: 'small', reset: 'head.*' },
    }),
  );
  // The prices have a deviation of 115,000.
  expect(Math.sqrt(report.metrics('valid').loss)).toBeLessThan(10_000);
  const meanOf = (id) => JSON.parse(readFileSync(report.path(id, 'definition'), 'utf8')).outputScale.mean;
  expect(['kept', 'fresh'].map(meanOf)).toEqual([expect.closeTo(499_000.5), expect.closeTo(499.5)]);
});
