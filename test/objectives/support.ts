// The four objectives of fixtures/objectives, against what PyTorch gives for the same data, start and draws.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { FIXTURES } from '../support/project.ts';
import { expectWeights, TOLERANCE } from '../support/trajectories.ts';

export const PIPELINE = join(FIXTURES, 'objectives/pipeline.yaml');
const expected = JSON.parse(readFileSync(join(FIXTURES, 'objectives/expected.json'), 'utf8'));
export const OBJECTIVES = Object.keys(expected);

export function expectAsInPyTorch(report) {
  expect(report.status, report.stderr).toBe(0);
  for (const [name, { metrics, outputs }] of Object.entries(expected)) {
    for (const [index, wanted] of metrics.entries()) {
      const found = report.step(`${name}@${index + 1}`).metrics;
      for (const [metric, value] of Object.entries(wanted))
        expect(Math.abs(found[metric] - value), `${name}@${index + 1} ${metric}`).toBeLessThanOrEqual(
          TOLERANCE,
        );
    }
    const last = report.step(`${name}@4`);
    expect(last.metrics.updates).toBe(20);
    expectWeights(last, outputs);
  }
}
