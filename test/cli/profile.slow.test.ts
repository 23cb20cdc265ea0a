import { mkdirSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { unique } from '../../src/common/collections.ts';
import { clusters } from '../support/data.ts';
import { basics } from '../support/in-process.ts';
import { createProject, reportOf } from '../support/project.ts';
import { DEFAULT_RUNTIME } from '../support/runtimes.ts';

function profiledProject() {
  const nodes = basics({ train: { epochs: 2 }, valid: { type: 'validate', model: 'train', data: 'data' } });
  return createProject({ ...clusters(), 'pipeline.yaml': { nodes } });
}

/** The share of each row, in percent, of the table with this heading. Nothing if there is no such table. */
function sharesIn(stderr, heading) {
  const table = stderr.split('\n\n').find((text) => new RegExp(`^ *${heading} +seconds +share\n`).test(text));
  const rows = table?.trim().split('\n').slice(1);
  const cells = rows?.map((row) => /^ *(.+?) +\d+\.\d\d +(\d+\.\d)%$/.exec(row));
  return cells && Object.fromEntries(cells.map(([, name, share]) => [name, Number(share)]));
}

function expectWholeAndSorted(shares) {
  const { 'the rest': rest = 0, ...named } = shares;
  const values = Object.values(named);
  expect(values).toEqual(values.toSorted((a, b) => b - a));
  // Each share is rounded to a tenth.
  const total = values.reduce((sum, value) => sum + value, rest);
  expect(Math.abs(total - 100)).toBeLessThanOrEqual(0.05 * (values.length + 1));
}

const PRODUCTS = { avx: /^BatchMatMul$/, onnx: /MatMul.*: (Gemm|\w*MatMul)$/ };

test.each(unique([DEFAULT_RUNTIME, 'onnx']))(
  'on %s, --profile shows the time by phase and by operator, changes no result, and leaves no file',
  async (runtime) => {
    const project = profiledProject();
    mkdirSync(project.path('temporary'));
    const words = ['run', 'pipeline.yaml', '--runtime', runtime, '--profile', '--json'];
    const report = reportOf(await project.start(words, { env: { TMPDIR: project.path('temporary') } }).done);
    expect(report.status, report.stderr).toBe(0);

    const phases = sharesIn(report.stderr, 'phase');
    for (const name of ['train: compiling', 'train: updates', 'train: batching', 'valid: evaluating'])
      expect(Object.keys(phases)).toContain(name);
    expectWholeAndSorted(phases);
    const operators = sharesIn(report.stderr, 'operator');
    expect(Object.keys(operators)).toContainEqual(expect.stringMatching(PRODUCTS[runtime]));
    expectWholeAndSorted(operators);
    expect(readdirSync(project.path('temporary')).filter((name) => name.includes('profile'))).toEqual([]);

    const plain = await project.run('--runtime', runtime, '--store', 'plain');
    expect(plain.results).toEqual(report.results);
    expect(sharesIn(plain.stderr, 'phase')).toBeUndefined();
    expect((await project.run('--profile')).stderr).toContain('nothing to profile. Add --force NODE');
  },
);

test('on reference, --profile has phases but no operators', async () => {
  const { stderr } = await profiledProject().run('--profile', '--runtime', 'reference');
  expect(Object.keys(sharesIn(stderr, 'phase'))).toContain('train: updates');
  expect(sharesIn(stderr, 'operator')).toBeUndefined();
});
