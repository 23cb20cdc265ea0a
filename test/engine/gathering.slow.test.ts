import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { defineNode } from '../../src/nodes/define.ts';
import { link } from '../../src/nodes/definition.ts';
import { command } from '../support/engine.ts';
import { study } from '../support/studies.ts';

const TRAIN = { epochs: 2, matrix: { losses: [1, 2, -1] }, halving: 'train.loss' };
const copying = (gather, to = 'rows.json') => command(`cp "$PIPE_GATHERED" ${to}`, [], to, { gather });

test('a command gets a row for each copy, whatever became of it, and runs again only if one changes', async () => {
  const project = study(TRAIN, { nodes: { table: copying('train') } });
  expect(await project.attempt()).toMatchObject({ status: 0 });
  const after = (epoch, loss) => ({ epoch, metrics: { loss } });
  expect(JSON.parse(project.read('rows.json'))).toEqual(
    [
      { losses: 1, status: 'done', metrics: { loss: 1 }, epochs: [after(1, 1), after(2, 1)] },
      { losses: 2, status: 'stopped', metrics: { loss: 2 }, epochs: [after(1, 2)] },
      { losses: -1, status: 'diverged', metrics: {}, epochs: [] },
    ].map(({ losses, ...row }) => ({
      id: `train[losses=${losses}]`,
      node: 'train',
      matrix: { losses },
      outputs: {},
      ...row,
    })),
  );
  expect((await project.attempt()).started).toEqual([]);
  const more = await project.attempt({ sweep: ['train.losses=1,2,3'] });
  expect(more.started).toEqual(['train[losses=3]@1', 'table']);
  expect(more.step('table').reason).toBe('the sweep that it gathers changed');
});

test("it gets other commands' outputs, along the axes in `over`", async () => {
  const nodes = {
    make: command('echo ${n} ${m} > out/${n}${m}.txt', [], 'out/${n}${m}.txt', {
      matrix: { n: [1, 2], m: [3, 4] },
    }),
    join: command('"${node}" join.cjs > all${m}.txt', [], 'all${m}.txt', {
      gather: { node: 'make', over: 'n' },
    }),
  };
  const script = `for (const { outputs } of require(process.env.PIPE_GATHERED))
    process.stdout.write(require('fs').readFileSync(Object.values(outputs)[0]));`;
  const params = { n: 0, m: 0, node: process.execPath };
  const project = study({ losses: 1, epochs: 1 }, { params, nodes, files: { 'join.cjs': script } });
  expect(await project.attempt()).toMatchObject({ status: 0 });
  expect([project.read('all3.txt'), project.read('all4.txt')]).toEqual(['1 3\n2 3\n', '1 4\n2 4\n']);
});

test("a plugin's node gets the same rows, with the outputs that it asks for", async () => {
  const total = defineNode({
    type: 'total',
    options: { trials: link.sweep },
    reports: { epochs: null, rows: null },
    run({ options: { trials } }) {
      const states = trials.flatMap(({ outputs }) =>
        outputs.weights ? JSON.parse(readFileSync(outputs.weights, 'utf8')) : [],
      );
      return { metrics: { rows: trials.length, epochs: states.reduce((sum, { epoch }) => sum + epoch, 0) } };
    },
  });
  const types = { total: { ...total, runsIn: 'engine' } };
  const summing = (trials) => study(TRAIN, { types, nodes: { sum: { type: 'total', trials } } }).attempt();
  expect((await summing({ node: 'train', outputs: 'weights' })).step('sum').metrics).toEqual({
    rows: 3,
    epochs: 3,
  });
  expect((await summing({ node: 'train@1', outputs: 'weights' })).step('sum').metrics).toEqual({
    rows: 3,
    epochs: 2,
  });
  await expect(summing({ node: 'train', outputs: 'wieghts' })).rejects.toThrow(
    /pipeline.yaml:.*Did you mean "weights"/s,
  );
});
