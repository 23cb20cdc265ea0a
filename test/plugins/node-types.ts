// Node types that run on every epoch or give data, for nodes.slow.test.ts.
import { defineNode, floats, link, rowOf, z } from 'pipe-ml';

async function* predictions(model, data, split) {
  for (const batch of data.batches(split, { model })) {
    const logits = await model.forward(batch);
    for (let row = 0; row < logits.shape[0]; row++) {
      const values = [...rowOf(logits, row)];
      yield { found: values.indexOf(Math.max(...values)), wanted: batch.targets?.values[row] };
    }
  }
}

export const errors = defineNode({
  type: 'errors',
  options: { model: link.model, data: link.data, split: z.string().default('valid') },
  reports: { rate: 'min', size: 'min' },
  everyEpoch: true,
  async run({ options: { model, data, split } }) {
    let wrong = 0;
    for await (const { found, wanted } of predictions(model, data, split)) wrong += +(found !== wanted);
    const [first] = Object.values(model.weights);
    return { metrics: { rate: wrong / data.count(split), size: Math.hypot(...first.values) } };
  },
});

/** Each split is `[SPLIT, from, to]` of the other node's. */
export const slices = defineNode({
  type: 'slices',
  options: { data: link.data, splits: z.record(z.string(), z.tuple([z.string(), z.int(), z.int()])) },
  givesData: true,
  run: ({ options: { data, splits } }) => ({
    splits: Object.fromEntries(
      Object.entries(splits).map(([name, [split, from, to]]) => [name, data.samples(split).slice(from, to)]),
    ),
  }),
});

export const pseudoLabels = defineNode({
  type: 'pseudoLabels',
  options: { model: link.model, data: link.data, split: z.string() },
  givesData: true,
  run({ options: { model, data, split } }) {
    async function* labelled() {
      const samples = data.samples(split).values();
      for await (const { found } of predictions(model, data, split))
        yield { inputs: samples.next().value.inputs, target: model.classes[found] };
    }
    return { splits: { train: labelled() }, classes: model.classes };
  },
});

export const points = defineNode({
  type: 'points',
  reports: { first: null },
  givesData: true,
  seeded: true,
  run({ random }) {
    const draw = () => [random() - 0.5, random() - 0.5];
    const sample = ([x, y]) => ({ inputs: [floats([2], [x, y])], target: x > y ? 'below' : 'above' });
    const [train, valid] = [64, 32].map((length) => Array.from({ length }, () => sample(draw())));
    return { splits: { train, valid }, metrics: { first: train[0].inputs[0].values[0] } };
  },
});
