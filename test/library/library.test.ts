// The built package, as a program imports it.
import { expect, test } from 'vitest';
import * as api from '../../dist/index.js';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { createProject } from '../support/project.ts';
import { DEFAULT_RUNTIME } from '../support/runtimes.ts';

const { definePipeline, floats, loadModel, loadPipeline, UserError } = api;
const QUICK = { threads: 1, runtime: DEFAULT_RUNTIME };
const nodes = {
  data: CLUSTER_DATA,
  net: { type: 'buildModel', data: 'data', arch: { type: 'mlp', hidden: [5] } },
  train: {
    type: 'trainEpoch',
    model: 'net',
    data: 'data',
    epochs: 2,
    batchSize: 4,
    logEvery: 1,
    optimizer: { type: 'adam', lr: 0.05 },
  },
};
const statuses = ({ steps }) => steps.map(({ id, status }) => `${id} ${status}`);

test('the exports are those that are promised', () => {
  expect(Object.keys(api).sort()).toMatchSnapshot();
});

test('a pipeline built in code shares its results with the same one in YAML, and its model can be used', async () => {
  const project = createProject({ ...clusters(), 'pipeline.yaml': { nodes } });
  const events = [];
  const report = await definePipeline({ nodes }, { folder: project.folder }).run({
    ...QUICK,
    onEvent: (event) => events.push(event),
  });
  expect(report.ok).toBe(true);
  expect(events.filter(({ step }) => step === 'train@2').map(({ kind }) => kind)).toEqual([
    'started',
    ...Array(9).fill('progress'),
    'finished',
  ]);
  expect(events.at(-1).metrics).toEqual(report.steps.at(-1).metrics);
  expect((await project.run()).ran).toEqual([]);

  const longer = loadPipeline(project.path('pipeline.yaml'), {
    set: { 'train.epochs': 3 },
    sweep: { 'net.arch.hidden': [[5], [3, 3]] },
  });
  const plan = await longer.status({ targets: ['train[arch.hidden=[5]]'] });
  expect(plan.steps.map(({ status }) => status)).toEqual(['cached', 'cached', 'cached', 'cached', 'stale']);

  const model = await loadModel(report.steps.at(-1), { threads: 1 });
  expect([model.classes, model.inputs]).toEqual([['0', '1', '2'], { vector: [6] }]);
  const classes = [];
  for await (const prediction of model.predict(project.path('x.npy'))) classes.push(prediction.class);
  expect(classes.filter((name, row) => name === `${row % 3}`).length).toBeGreaterThan(40);

  const batches = [1, 2].map((value) => floats([1, 6], Array(6).fill(value)));
  const together = await Promise.all(batches.map((batch) => model.forward(batch)));
  expect(together).toEqual([await model.forward(batches[0]), await model.forward(batches[1])]);
  expect((await model.forward(batches[0], { layer: 'fc1' })).shape).toEqual([1, 5]);
  await expect(model.forward(floats([1, 5], Array(5).fill(0)))).rejects.toThrow(
    'takes float32 of shape [batch, 6]',
  );
});

test('a signal stops a run, and so does a listener that throws', async () => {
  const { folder } = createProject();
  const pipeline = definePipeline(
    { nodes: { wait: { type: 'command', run: 'echo ready; sleep 600' } } },
    { folder },
  );
  const stop = new AbortController();
  const report = await pipeline.run({
    signal: stop.signal,
    onEvent: ({ kind }) => kind === 'output' && stop.abort(),
  });
  expect([report.ok, statuses(report)]).toEqual([false, ['wait skipped']]);
  const onEvent = ({ kind }) => {
    if (kind === 'output') throw new Error('mine');
  };
  await expect(pipeline.run({ onEvent })).rejects.toThrow('mine');
});

test('runs at the same time keep their own plugins', async () => {
  const widthOf = async (units) => {
    const text = `import { defineLayer, nn } from 'pipe-ml';
export const own = defineLayer({ type: 'own', create: () => ({ weights: 'opens',
  build: ({ blueprint, name }) => ({ shape: [${units}], apply: nn.dense(blueprint, name, 6, ${units}) }) }) });`;
    const { folder } = createProject({ ...clusters(), 'parts.ts': text });
    const net = { ...nodes.net, arch: { type: 'sequential', layers: ['own'] } };
    const copy = { type: 'buildModel', from: 'net' };
    const { steps } = await definePipeline(
      { plugins: 'parts.ts', nodes: { data: nodes.data, net, copy } },
      { folder },
    ).run(QUICK);
    const model = await loadModel(steps.at(-1), { plugins: [`${folder}/parts.ts`], threads: 1 });
    return model.weights['own1.bias'].shape;
  };
  expect(await Promise.all([2, 7].map(widthOf))).toEqual([[2], [7]]);
  const { folder } = createProject(clusters());
  const without = { data: nodes.data, net: { ...nodes.net, arch: { type: 'sequential', layers: ['own'] } } };
  expect(() => definePipeline({ nodes: without }, { folder })).toThrow('Unknown layer "own"');
});

test('mistakes throw a UserError that says where', async () => {
  const { folder } = createProject(clusters());
  const misspelt = () =>
    definePipeline({ nodes: { ...nodes, train: { ...nodes.train, epoch: 2 } } }, { folder });
  expect(misspelt).toThrow(UserError);
  expect(misspelt).toThrow(/Did you mean "epochs"\?\n.*epoch: 2/);
  await expect(definePipeline({ nodes }, { folder }).run({ thread: 1 })).rejects.toThrow(
    'Did you mean "threads"',
  );
  await expect(loadModel(`${folder}/x.npy`)).rejects.toThrow('no definition');
});
