// What the rest of pipe makes of the models that an objective has trained.
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { loadModel } from '../../src/api/model.ts';
import { tf } from '../../src/plugins/component-kit.ts';
import { objectives } from '../../src/training/objectives/objective.ts';
import { DATA, FRESH, pastProject, scoring, training } from '../past/support.ts';

objectives.define({
  type: 'mutual',
  version: 1,
  description: '',
  options: {},
  create: () => ({
    models: { peer: { role: 'trained' } },
    usesLoss: true,
    compute: ({ models, loss }) => ({ loss: tf.add(loss(models.model()), loss(models.peer())) }),
  }),
});

const MUTUAL = training({
  other: { type: 'buildModel', data: 'data', arch: { type: 'mlp', hidden: [3] } },
  train: { objective: 'mutual', models: { peer: 'other' } },
  peer: { type: 'buildModel', from: 'train', fromModel: 'peer' },
  fresh: FRESH,
  test: scoring('peer'),
});

test("`pipe eval` takes another model out of a past run's epochs, and latest/ has that model's own definition", async () => {
  const project = pastProject({ 'fruit.yaml': MUTUAL });
  const run = await project.run();
  const past = await project.evaluate({ file: 'fruit.yaml', targets: ['test'], epoch: 'all' });
  expect(past.errors).toEqual([]);
  const losses = past.values();
  expect(new Set(losses).size).toBe(2);
  expect(losses[1]).toBe(run.step('test').metrics.loss);
  const archOf = (name) => JSON.parse(project.read(`artifacts/latest/fruit/train/${name}.json`)).arch.type;
  expect([archOf('weights'), archOf('weights.peer')]).toEqual(['sequential', 'mlp']);
});

function autoencoder(data) {
  const arch = { type: 'sequential', layers: [{ type: 'dense', units: 2 }] };
  const train = { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 8 };
  const net = { type: 'buildModel', data: 'data', arch };
  return { nodes: { data, net, train: { ...train, objective: 'reconstruction' } } };
}

test('an autoencoder predicts values, also where it gives as many as its data has classes', async () => {
  const project = pastProject({ 'fruit.yaml': autoencoder({ ...DATA, splits: { train: 'new.csv' } }) });
  await project.run();
  const model = await loadModel(project.path('artifacts/latest/fruit/train/weights.safetensors'));
  const { value: answer } = await model.predict(project.path('new.csv'))[Symbol.asyncIterator]().next();
  expect(answer).not.toHaveProperty('probabilities');
  expect(answer.values).toHaveLength(2);
});

test('a model that is scaled to targets which its objective does not use is refused', async () => {
  const prices = { type: 'loadData', format: 'csv', splits: { train: 'prices.csv' } };
  const project = pastProject({
    'prices.csv': 'a,b,price\n0.1,0.2,1000.5\n0.3,0.1,2000.5\n0.5,0.7,4000.5\n',
    'fruit.yaml': autoencoder({ ...prices, target: 'price' }),
    'mended.yaml': autoencoder({ ...prices, format: { type: 'csv', ignore: 'price' } }),
  });
  await expect(project.run()).rejects.toThrow('"net" scales its outputs');
  const mended = await project.run({ file: 'mended.yaml' });
  expect(mended.notices).toEqual([]);
  expect(mended.step('train@1').metrics.loss).toBeLessThan(10);
});
