import { expect, test } from 'vitest';
import { mixesSamples, originsOf } from '../../src/compute/passes/samples.ts';
import { tf } from '../../src/compute/tf.ts';
import { trace } from '../../src/compute/trace/tracer.ts';
import { sampleCount } from '../../src/data/batching/collate.ts';
import { forwardGraph } from '../../src/training/data-parallel/checks.ts';
import { networkFrom, randomBatch, unevenWeights, ZOO } from '../support/networks.ts';

// Every axis is as long as the batch, so that no shape gives the answer away.
const graphOf = (layer) =>
  trace(
    ({ x }) => ({ y: layer(x) }),
    { x: { shape: [4, 4, 4], dtype: 'float32' } },
    () => undefined,
  ).graph;
const flat = (x) => tf.reshape(x, [4, -1]);

test.each(
  Object.entries({
    'a mean over the batch': (x) => tf.sub(x, tf.mean(x, 0)),
    'the largest of all values': (x) => tf.div(x, tf.max(x)),
    'statistics of flattened rows': (x) => tf.mul(x, tf.moments(tf.reshape(x, [-1, 4]), 0).variance),
    'attention between samples': (x) =>
      tf.matMul(tf.softmax(tf.matMul(flat(x), flat(x), false, true)), flat(x)),
    'a roll': (x) => tf.add(x, tf.concat([tf.slice(x, 1), tf.slice(x, 0, 1)])),
    'a reversal': (x) => tf.reverse(x, 0),
    'a fixed shuffle': (x) => tf.add(x, tf.gather(x, [1, 0, 3, 2])),
    'the first sample': (x) => tf.sub(x, tf.slice(x, 0, 1)),
    'a running sum': (x) => tf.cumsum(x, 0),
    'a transpose that is not undone': (x) => tf.add(x, tf.transpose(x, [1, 0, 2])),
  }),
)('%s mixes samples', (_, layer) => expect(mixesSamples(graphOf(layer), 4)).toBe(true));

test.each(
  Object.entries({
    'a mean within each': (x) => tf.sub(x, tf.mean(x, [1, 2], true)),
    'attention within each': (x) => tf.matMul(tf.softmax(tf.matMul(x, x, false, true)), x),
    'time first': (x) => tf.transpose(tf.cumsum(tf.transpose(x, [1, 0, 2]), 0), [1, 0, 2]),
    'a loop over samples': (x) => tf.stack(tf.unstack(x).map((one) => tf.div(one, tf.max(one)))),
    'two views in one batch': (x) => tf.addN(tf.split(tf.relu(tf.concat([x, tf.neg(x)])), 2)),
    'a choice': (x) => tf.where(tf.greater(x, 0), x, tf.reverse(x, 1)),
  }),
)('%s keeps them apart', (_, layer) =>
  expect(originsOf(graphOf(layer), 4)).toEqual([{ stride: 16, samples: [0, 1, 2, 3] }]),
);

test.each(Object.keys(ZOO))('the samples are followed through %s, and stay apart', (name) => {
  const network = networkFrom(ZOO[name]);
  const batch = randomBatch(network);
  const statistics = network.weights.filter(({ role }) => role === 'statistic').map((spec) => spec.name);
  for (const output of Object.keys(network.outputs)) {
    const graph = forwardGraph(network, output, statistics, batch, unevenWeights(network));
    expect(mixesSamples(graph, sampleCount(batch))).toBe(false);
    expect(originsOf(graph, sampleCount(batch))).not.toContain('lost');
  }
});
