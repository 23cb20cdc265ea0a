// Whole training runs, against the metrics and weights that PyTorch gives for the same data and start.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { readWeights } from './data.ts';
import { createProject, FIXTURES, reportOf } from './project.ts';

const CASES = join(FIXTURES, 'trajectories');
export const TOLERANCE = 5e-4;

export const TRAJECTORIES = readdirSync(CASES);

export async function expectTrajectory(name, runtime, flags = [], env = {}) {
  const expected = JSON.parse(readFileSync(join(CASES, name, 'expected.json'), 'utf8'));
  const words = [
    'run',
    join(CASES, name, 'pipeline.yaml'),
    '--store',
    'store',
    '--runtime',
    runtime,
    '--json',
  ];
  const report = reportOf(await createProject().start([...words, ...flags], { env }).done);
  expect(report, report.stderr).toMatchObject({ ok: true, runtime });

  const last = report.steps.findLast((step) => step.node === 'train');
  expect(last.id).toBe(expected.last);
  for (const [id, metrics] of Object.entries(expected.metrics)) {
    for (const [metric, wanted] of Object.entries(metrics)) {
      const error = Math.abs(report.step(id).metrics[metric] - wanted);
      expect(error, `${id} ${metric}`).toBeLessThanOrEqual(metric === 'lr' ? 1e-5 * wanted : TOLERANCE);
    }
  }
  expectWeights(last, expected.outputs);
}

export function expectWeights(step, outputs) {
  for (const [output, tensors] of Object.entries(outputs)) {
    const found = readWeights(step.outputs[output].path);
    for (const [tensor, wanted] of Object.entries(tensors)) {
      const error = Math.max(...wanted.map((value, at) => Math.abs(found[tensor][at] - value)));
      expect(error, `${step.id} ${output} ${tensor}`).toBeLessThanOrEqual(TOLERANCE);
    }
  }
}
