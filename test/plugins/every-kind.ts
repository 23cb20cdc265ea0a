// A plugin with one component of each kind, each with an effect that is easy to tell.
import { readFileSync } from 'node:fs';
import {
  defineArchitecture,
  defineAugmentation,
  defineEvaluator,
  defineLoss,
  defineMetric,
  defineNode,
  defineOptimizer,
  defineReader,
  defineSchedule,
  floats,
  init,
  link,
  tf,
  z,
} from 'pipe-ml';

export const pixels = defineReader({
  type: 'pixels',
  create: () => ({
    *read({ inputs }) {
      for (const [line, text] of readFileSync(inputs.path, 'utf8').trim().split('\n').entries()) {
        const [value, target] = text.split(' ');
        yield { name: `${inputs.name}:${line + 1}`, inputs: [floats([1, 1, 1], [Number(value)])], target };
      }
    },
  }),
});

export const scaling = defineArchitecture({
  type: 'scaling',
  create: () => (blueprint) => {
    const weight = blueprint.weight('scale', [2], init.constant(1));
    const show = blueprint.features([1]);
    return {
      shape: [2],
      forward: ({ image }, pass) => tf.mul(show(tf.reshape(image, [-1, 1]), pass), pass.weight(weight)),
    };
  },
});

export const total = defineLoss({
  type: 'total',
  options: { times: z.number() },
  create: ({ times }) => ({ takes: ['classes'], sum: (output) => tf.mul(tf.sum(output), times) }),
});

/** It hides the built-in one. */
export const sgd = defineOptimizer({
  type: 'sgd',
  create: () => ({
    slots: ['count'],
    scalars: (lr) => ({ lr }),
    update: ({ weight, gradient, slots, scalars }) => ({
      weight: tf.add(weight, tf.mul(gradient, scalars.lr)),
      slots: { count: tf.add(slots.count, 1) },
    }),
  }),
});

export const halving = defineSchedule({
  type: 'halving',
  create:
    () =>
    ({ lr }) =>
    (update) =>
      lr / 2 ** update,
});

export const fill = defineAugmentation({
  type: 'fill',
  create: () => ({ each: (image) => image.values.fill(3) }),
});

export const seen = defineMetric({
  type: 'seen',
  create: () => ({
    takes: ['classes'],
    reports: { seen: 'max' },
    start() {
      let count = 0;
      return {
        add({ targets }) {
          count += targets.shape[0];
        },
        result: () => ({ metrics: { seen: count } }),
      };
    },
  }),
});

export const largest = defineEvaluator({
  type: 'largest',
  create: () => ({
    reports: { value: 'max' },
    evaluate: async ({ tests }) =>
      tests.map(({ features }) => ({ metrics: { value: Math.max(...features.values) } })),
  }),
});

export const describe = defineNode({
  type: 'describe',
  options: { model: link.model, data: link.data, title: link.file },
  reports: { first: null, draw: null },
  files: ['notes.txt'],
  seeded: true,
  async run({ options: { model, data, title }, random }) {
    const [batch] = data.batches('train', { model });
    const [first] = (await model.forward(batch)).values;
    return {
      metrics: { first, draw: random() },
      files: { 'notes.txt': `${readFileSync(title)} ${model.classes}` },
    };
  },
});
