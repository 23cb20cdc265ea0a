// Whole training runs, against the metrics and weights that PyTorch gives for the same data and start.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readWeights } from './support/data.ts';
import { createProject, FIXTURES } from './support/project.ts';
import { RUNTIMES } from './support/runtimes.ts';

const CASES = join(FIXTURES, 'trajectories');
const TOLERANCE = 5e-4;

describe.each(RUNTIMES)('on %s', (runtime) => {
  test.each(readdirSync(CASES))('%s follows PyTorch', async (name) => {
    const expected = JSON.parse(readFileSync(join(CASES, name, 'expected.json'), 'utf8'));
    const file = join(CASES, name, 'pipeline.yaml');
    const report = await createProject().json('run', file, '--store', 'store', '--runtime', runtime);
    expect(report, report.stderr).toMatchObject({ ok: true, runtime });

    const last = report.steps.findLast((step) => step.node === 'train');
    expect(last.id).toBe(expected.last);
    for (const [id, metrics] of Object.entries(expected.metrics)) {
      for (const [metric, wanted] of Object.entries(metrics)) {
        const error = Math.abs(report.step(id).metrics[metric] - wanted);
        expect(error, `${id} ${metric}`).toBeLessThanOrEqual(metric === 'lr' ? 1e-5 * wanted : TOLERANCE);
      }
    }
    for (const [output, tensors] of Object.entries(expected.outputs)) {
      const found = readWeights(last.outputs[output].path);
      for (const [tensor, wanted] of Object.entries(tensors)) {
        const error = Math.max(...wanted.map((value, at) => Math.abs(found[tensor][at] - value)));
        expect(error, `${output} ${tensor}`).toBeLessThanOrEqual(TOLERANCE);
      }
    }
  });
});
