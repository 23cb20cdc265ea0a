import { expect, test } from 'vitest';
import { inOrder } from '../../src/compute/ir/graph.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { trace } from '../../src/compute/trace/tracer.ts';
import { zeros } from '../../src/tensors/arrays.ts';

const VARIABLES = { filter: zeros([3, 3, 2, 4]), bias: zeros([4]), head: zeros([36, 5]) };
const traced = (program) => trace(program, { x: zeros([2, 6, 6, 2]) }, (name) => VARIABLES[name]).graph;
const shapesOf = (graph, wanted) => inOrder(graph).flatMap(({ op, shape }) => (op === wanted ? [shape] : []));

const learning =
  (...names) =>
  ({ x }, { read }) => {
    const loss = () => {
      const features = tf.maxPool(
        tf.relu(tf.add(tf.conv2d(x, read('filter'), 1, 'same'), read('bias'))),
        2,
        2,
        'valid',
      );
      return tf.mean(tf.matMul(tf.reshape(features, [2, -1]), read('head')));
    };
    return valueAndGradients(loss, Object.fromEntries(names.map((name) => [name, read(name)]))).gradients;
  };

test.each([
  [
    'reads values',
    ({ x }) => ({ y: tf.scalar(x.dataSync()[0]) }),
    /cannot read a tensor's values[\s\S]*tracer\.test\.ts:\d+/,
  ],
  [
    'uses a kernel with no lowering',
    ({ x }) => ({ y: tf.topk(x).values }),
    /kernel TopK[\s\S]*tracer\.test\.ts:\d+/,
  ],
  ['draws random numbers', ({ x }) => ({ y: tf.dropout(x, 0.5) }), /draws random numbers/],
])('a program that %s is refused, and told where', (_, program, message) => {
  expect(() => traced(program)).toThrow(message);
  expect(tf.add(1, 2).dataSync()[0]).toBe(3);
});

test('a frozen trunk has no backward pass', () => {
  const backward = (graph) => inOrder(graph).flatMap(({ op }) => (/Grad|Backprop/.test(op) ? op : []));
  expect(backward(traced(learning('head')))).toEqual([]);
  expect(backward(traced(learning('filter')))).toEqual(['ReluGrad', 'MaxPoolGrad', 'Conv2DBackpropFilter']);
});

test("a ReLU before a pool, its gradient and the bias's work on the pooled values", () => {
  const graph = traced(learning('filter', 'bias'));
  expect(['Relu', 'ReluGrad', 'Add'].map((op) => shapesOf(graph, op))).toEqual([
    [[2, 3, 3, 4]],
    [[2, 3, 3, 4]],
    [],
  ]);
  expect(inOrder(graph).find(({ op }) => op === 'Sum').inputs[0].op).toBe('ReluGrad');
});

test('tracing leaves no tensor behind', () => {
  const before = tf.memory().numTensors;
  traced(learning('filter', 'bias', 'head'));
  expect(tf.memory().numTensors).toBe(before);
});
