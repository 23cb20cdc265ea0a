// Plugins whose models are made of tf.layers, or keep running statistics.
import { expect, test } from 'vitest';
import { CLUSTER_DATA, clusters, readWeights } from '../support/data.ts';
import { createProject, reportOf } from '../support/project.ts';
import { training } from './support.ts';

const SPY = `process.on('exit', () => Object.keys(require.cache).join().includes('@tensorflow') && console.error('spy: loaded'));`;

const kerasWith = (units) => `import { defineArchitecture, fromLayers, tf } from 'pipe-ml';
export const keras = defineArchitecture({
  type: 'keras',
  create: () => fromLayers(({ inputShape, outputs }) =>
    tf.sequential({ layers: [tf.layers.dense({ inputShape, units: ${units} }), tf.layers.dense({ units: outputs })] })),
});`;

test('a run with nothing to do builds no tf.layers model, and an edited one is built anew', async () => {
  const nodes = {
    data: CLUSTER_DATA,
    net: { type: 'buildModel', data: 'data', arch: 'keras' },
    frozen: { type: 'freeze', model: 'net', preset: 'gradual' },
    train: training('net', 'data', { freeze: 'frozen' }),
    valid: { type: 'validate', model: 'train', data: 'data' },
    again: { type: 'buildModel', from: 'train', reset: 'dense2.*' },
  };
  const files = { 'spy.cjs': SPY, 'keras.ts': kerasWith(4), 'pipeline.yaml': { plugins: 'keras.ts', nodes } };
  const project = createProject({ ...clusters(), ...files });
  const env = { NODE_OPTIONS: `--require ${project.path('spy.cjs')}` };
  const run = async (verb) => reportOf(await project.start([verb, 'pipeline.yaml', '--json'], { env }).done);

  const first = await run('run');
  expect([first.status, first.stderr]).toEqual([0, expect.stringContaining('spy: loaded')]);
  const second = await run('run');
  expect(second.having('cached')).toEqual(first.having('ran'));
  expect(second.stderr).not.toContain('spy');

  project.write({ 'keras.ts': kerasWith(5) });
  expect((await run('run')).step('net').metrics.parameters).toBe(6 * 5 + 5 + 5 * 3 + 3);
});

const CENTRE = `import { defineLayer, init, tf } from 'pipe-ml';
export const centre = defineLayer({
  type: 'centre',
  create: () => ({
    build({ blueprint, name, shape }) {
      const mean = blueprint.weight(name + '.mean', shape, init.constant(0), { role: 'statistic' });
      const apply = (x, pass) => {
        if (pass.isLive(mean)) pass.observe(mean, tf.mean(x, 0), 1);
        return tf.sub(x, pass.weight(mean));
      };
      return { shape, apply };
    },
  }),
});`;

test("a layer's statistics follow the data whatever it is called, until its block is frozen", async () => {
  const names = ['first', 'fc.inner', 'other'];
  const [first, ...others] = names.map((name) => ({ type: 'centre', name }));
  const layers = [first, { type: 'dense', name: 'fc', units: 4 }, ...others, 'dense'];
  const nodes = {
    data: CLUSTER_DATA,
    net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers } },
    frozen: { type: 'freeze', model: 'net', rules: [{ freeze: ['fc.weight', 'fc.bias'] }] },
    all: training('net', 'data'),
    some: training('net', 'data', { freeze: 'frozen' }),
  };
  const project = createProject({
    ...clusters(),
    'centre.ts': CENTRE,
    'pipeline.yaml': { plugins: 'centre.ts', nodes },
  });
  const report = await project.json('run', 'pipeline.yaml');
  const movedIn = (id) => {
    const weights = readWeights(report.step(id).outputs.weights.path);
    return names.filter((name) => weights[`${name}.mean`].some(Boolean));
  };
  expect([movedIn('all@1'), movedIn('some@1')]).toEqual([names, ['first']]);
});

test('a statistic that is frozen with a weight that the model lacks is refused', async () => {
  const layers = [{ type: 'dense', name: 'fc', units: 4 }, 'centre', 'dense'];
  const nodes = {
    data: CLUSTER_DATA,
    net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers } },
  };
  const project = createProject({
    ...clusters(),
    'centre.ts': CENTRE.replace("role: 'statistic'", "role: 'statistic', frozenWith: ['fc.wieght']"),
    'pipeline.yaml': { plugins: 'centre.ts', nodes },
  });
  const { status, stdout, stderr } = await project.start(['run', 'pipeline.yaml']).done;
  expect(status).not.toBe(0);
  expect(stdout + stderr).toMatch(/"fc\.wieght", which the model lacks.*fc\.weight/s);
});
