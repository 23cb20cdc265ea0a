import { decode } from 'fast-png';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import {
  defineEvaluator,
  draw,
  floats,
  ints,
  pictureGrid,
  textList,
} from '../../src/plugins/component-kit.ts';
import { addBuiltIn } from '../../src/plugins/define.ts';
import { basics, inProcessProject } from '../support/in-process.ts';

/** Its size, and the colour in the middle of each of so many cells. */
function cellsOf(file, rows, columns) {
  const { width, height, data } = decode(file);
  const colourAt = (row, column) => {
    const [y, x] = [((row + 0.5) * height) / rows, ((column + 0.5) * width) / columns].map(Math.floor);
    return [...data.subarray(3 * (y * width + x), 3 * (y * width + x + 1))];
  };
  return { width, height, colours: range(rows).map((row) => range(columns).map((at) => colourAt(row, at))) };
}

const small = (pictures, options) => pictureGrid(pictures, { maxSize: 40, ...options });
const greys = (file, ...size) => cellsOf(file, ...size).colours.map((row) => row.map(([red]) => red));

test('one batch makes a square, in the range that is asked for', () => {
  const batch = floats([3, 1, 1, 1], [-1, 0, 0.2]);
  expect(greys(small(batch), 2, 2)).toEqual([
    [0, 0],
    [51, 255],
  ]);
  expect(greys(small(batch, { range: [-1, 1], columns: 3 }), 1, 3)).toEqual([[0, 128, 153]]);
  expect(greys(small(batch, { range: 'auto', columns: 3 }), 1, 3)).toEqual([[0, 212, 255]]);
});

test('several batches stay above each other, and classes have the colours of Pascal VOC', () => {
  const rows = [
    floats([2, 1, 1, 3], [1, 0, 0, 0, 0, 1]),
    ints([2, 1, 1], [15, -1]),
    { scores: floats([2, 1, 1, 3], [0, 5, 1, 0, 1, 5]) },
  ];
  expect(cellsOf(small(rows, { columns: 1 }), 6, 1).colours.join(' ')).toBe(
    '255,0,0 192,128,128 128,0,0 0,0,255 224,224,192 0,128,0',
  );
});

test('a grid is bounded, and says what is wrong with its arrays', () => {
  const blank = (...shape) => floats(shape, new Float32Array(shape.reduce((a, b) => a * b)));
  expect(cellsOf(pictureGrid(blank(4, 100, 200), { maxSize: 102 }), 1, 1)).toMatchObject({
    width: 102,
    height: 52,
  });
  expect(() => pictureGrid(blank(1025, 1, 1))).toThrow('1 to 1024 pictures, and this has 1025');
  expect(() => pictureGrid(blank(2, 784))).toThrow('1568 values of shape [2, 784]');
  expect(() => pictureGrid(Promise.resolve())).toThrow('Is an `await` missing?');
});

test('a list of texts is bounded, and cuts no character in two', () => {
  const lines = textList(['😀'.repeat(2001), { prompt: '', written: 'a\nb', wanted: 'c' }]).split('\n', 2);
  expect(lines.map((line) => JSON.parse(line))).toEqual([
    { sample: 0, written: `${'😀'.repeat(2000)}…` },
    { sample: 1, prompt: '', written: 'a\nb', wanted: 'c' },
  ]);
  expect(() => textList(range(101).map(String))).toThrow('at most 100 texts');
  expect(() => textList(['a', 7])).toThrow('number 1 is neither');
});

test('an evaluator runs each epoch on the same noise and the same samples', async () => {
  const first = ({ values }) => values[0];
  const create = () => ({
    reads: 'model',
    reports: { noise: null, sample: null, output: null, count: null },
    async evaluate({ model, samples, random }) {
      const noise = draw.noise(random, [1, ...model.inputs.vector]);
      const [sample, output] = [samples.some(3, { model }).vector, await model.forward(noise)].map(first);
      return {
        metrics: { noise: first(noise), sample, output, count: [...samples.batches({ size: 1 })].length },
      };
    },
  });
  addBuiltIn(defineEvaluator({ type: 'look', create }), 1);
  const project = inProcessProject();
  const seen = { type: 'downstreamEval', model: 'train', data: 'data', evaluators: 'look' };
  const run = await project.run(basics({ train: { epochs: 2 }, seen }));
  const [{ 'look.output': before, ...given }, { 'look.output': after, ...again }] = ['seen@1', 'seen@2'].map(
    run.metrics,
  );
  expect(again).toEqual(given);
  expect(after).not.toBe(before);
  expect(given['look.count']).toBe(run.metrics('data')['valid.count']);
  expect(await project.refusal(basics({ seen: { ...seen, layer: 'output' } }))).toContain('is unused');
});
