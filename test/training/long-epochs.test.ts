import { expect, test } from 'vitest';
import { curveFromArrays, curveToArrays, updatesIn } from '../../src/training/curve.ts';
import { clusters } from '../support/data.ts';
import { attempt, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const schedule = { type: 'inverseSqrt', warmupUpdates: 10 };
const projectOf = (train) =>
  createProject({
    ...clusters(),
    'pipeline.yaml': training({ train: { epochs: 2, logEvery: 1, schedule, ...train } }),
  });

/** Runs until `last` updates are done. Gives the rate and the gradient's norm of each update that it made. */
async function trainTo(project, last) {
  const seen = [];
  const report = await attempt(project, {
    on({ kind, step, progress }, stop) {
      if (kind !== 'progress' || step.id !== 'train@1') return;
      if (progress.done <= last) seen.push([progress.done, progress.values.lr, progress.values.loss]);
      if (progress.done >= last) stop();
    },
  });
  return { seen, key: report.keys['train@1'] };
}

test('an epoch of a billion updates trains as a short one does, and resumes', async () => {
  const [stopped, straight] = [projectOf({ updatesPerEpoch: 1e9 }), projectOf({ updatesPerEpoch: 1e9 })];
  const { seen } = await trainTo(straight, 40);
  const short = await trainTo(projectOf({ updatesPerEpoch: 100 }), 40);
  expect(seen.map(([, rate]) => rate)).toEqual(short.seen.map(([, rate]) => rate));
  const meanLoss = short.seen.reduce((total, [, , loss]) => total + loss, 0) / 40;
  expect(seen[39][2]).toBeCloseTo(meanLoss, 1);

  await trainTo(stopped, 5);
  const resumed = await trainTo(stopped, 40);
  expect(resumed.seen[0][0]).toBeGreaterThan(5);
  expect(resumed.seen.at(-1)).toEqual(seen[39]);
});

test("a long epoch's key follows its rates, and the run's length only where they do", async () => {
  const keyOf = async (train) => (await trainTo(projectOf({ updatesPerEpoch: 1e9, ...train }), 1)).key;
  const usual = await keyOf({});
  expect(await keyOf({ epochs: 3 })).toBe(usual);
  expect(await keyOf({ schedule: { ...schedule, warmupUpdates: 11 } })).not.toBe(usual);
  expect(await keyOf({ schedule: 'cosine', epochs: 3 })).not.toBe(await keyOf({ schedule: 'cosine' }));
});

test('a saved curve tells how many updates it stands for', () => {
  const curve = [600, 600, 7].map((updates) => ({ loss: 1, size: 2, norm: 3, updates }));
  expect(updatesIn(curveFromArrays(curveToArrays(curve)))).toBe(1207);
});
