import { expect, onTestFinished, test } from 'vitest';
import { createGate } from '../../src/engine/executors/local/gate.ts';
import { createWorkers } from '../../src/engine/executors/local/workers.ts';
import { until } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const SCRIPT = `process.on('message', () => {
  console.error('noise');
  console.log('on ' + process.env.DEVICE);
  process.send({ kind: 'memory', heldBytes: 100 });
  process.send({ kind: 'done', result: { device: process.env.DEVICE, pid: process.pid } });
});`;

test('jobs spread over the devices, a series keeps its worker, and what workers print is passed on', async () => {
  const script = createProject({ 'worker.cjs': SCRIPT }).path('worker.cjs');
  const environments = [{ DEVICE: 'a' }, { DEVICE: 'b' }];
  const workers = createWorkers({ script, environments, noise: /^noise/ }, new AbortController().signal);
  onTestFinished(() => workers.close());
  const lines = [];
  const run = (affinity) =>
    workers.run({ spec: {}, affinity, computes: true, report: ({ line }) => line && lines.push(line) });

  const first = await Promise.all(['x', 'y', 'z'].map(run));
  expect(first.map(({ device }) => device)).toEqual(['a', 'b', 'a']);
  expect([await run('y'), await run('z')]).toEqual(first.slice(1));
  await until(() => lines.length >= 5);
  expect(lines.sort()).toEqual(['on a', 'on a', 'on a', 'on b', 'on b']);
});

test("idle workers are ended to make room for a step, but not its own series' worker", async () => {
  const script = createProject({ 'worker.cjs': SCRIPT }).path('worker.cjs');
  const workers = createWorkers({ script }, new AbortController().signal);
  onTestFinished(() => workers.close());
  const run = (affinity, spareBytes) =>
    workers.run({ spec: {}, affinity, spareBytes, report: () => undefined });

  const [, , last] = await Promise.all([run('x'), run('y'), run('z')]);
  expect(workers.idleBytes()).toBe(300);
  expect(await run('z', 150)).toEqual(last);
  expect(workers.idleBytes()).toBe(200);
});

test('steps start by priority while slots and memory last, and one that is too large runs alone', async () => {
  const gate = createGate({ slots: 3, measure: () => 10, onShort: () => undefined });
  const running = new Set();
  const seen = [];
  function add(name, bytes, priority = 0) {
    async function work() {
      seen.push([...running.add(name)].join(''));
      await Promise.resolve();
      running.delete(name);
    }
    gate.add({ priority, slots: 1, bytes, work });
  }
  add('a', 4);
  add('b', 4);
  add('c', 4);
  add('H', 50, 1);
  for (const name of 'def') add(name, 1);
  await until(() => seen.length === 7);
  expect(seen).toEqual(['a', 'ab', 'H', 'c', 'cd', 'cde', 'f']);
});
