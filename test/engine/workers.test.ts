import { expect, onTestFinished, test } from 'vitest';
import { createWorkers } from '../../src/engine/executors/local/workers.ts';
import { until } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const SCRIPT = `process.on('message', () => {
  console.error('noise');
  console.log('on ' + process.env.DEVICE);
  process.send({ kind: 'done', result: { device: process.env.DEVICE, pid: process.pid } });
});`;

test('jobs spread over the devices, a series keeps its worker, and what workers print is passed on', async () => {
  const script = createProject({ 'worker.cjs': SCRIPT }).path('worker.cjs');
  const environments = [{ DEVICE: 'a' }, { DEVICE: 'b' }];
  const workers = createWorkers({ script, environments, noise: /^noise/ }, new AbortController().signal);
  onTestFinished(() => workers.close());
  const lines = [];
  const run = (affinity) =>
    workers.run({ spec: {}, affinity, computes: true, report: ({ line }) => lines.push(line) });

  const first = await Promise.all(['x', 'y', 'z'].map(run));
  expect(first.map(({ device }) => device)).toEqual(['a', 'b', 'a']);
  expect([await run('y'), await run('z')]).toEqual(first.slice(1));
  await until(() => lines.length >= 5);
  expect(lines.sort()).toEqual(['on a', 'on a', 'on a', 'on b', 'on b']);
});
