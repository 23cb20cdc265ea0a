// The geometry of the OrienterNet miniature, on cases that can be worked out on paper.
import { expect, test, vi } from 'vitest';
import { fuse, likeliest } from '../../pipelines/orienternet/fusion.ts';
import { poseLikelihood } from '../../pipelines/orienternet/model.ts';
import { recalls } from '../../pipelines/orienternet/recall.ts';
import { photograph, TOWN_SIZE } from '../../pipelines/orienternet/world.ts';
import { range } from '../../src/common/collections.ts';
import { floats, zeros } from '../../src/tensors/arrays.ts';
import { compute, expectClose } from '../support/numbers.ts';

// As pipe does for a plugin, so that there is one TensorFlow.js.
vi.mock('pipe-ml', () => import('../../src/plugins/kit.ts'));

const EAST = Math.PI / 2;

test('recall counts errors strictly below a threshold, in metres, and wraps the yaw', () => {
  const pairs = [
    [
      [0, 0, 0],
      [1.5, 0, -0.1],
    ],
    [
      [0, 0, 0],
      [0, 0.25, 2 * Math.PI - 0.3],
    ],
  ];
  expect(recalls(pairs, { metres: [3, 3.1], degrees: [10, 20] })).toEqual([0.5, 1, 0.5, 1]);
});

test('the loss interpolates between poses, also from the last yaw to the first', async () => {
  // The entry at [y, x, yaw] is -(100 y + 10 x + yaw).
  const logP = floats(
    [1, 2, 3, 4],
    range(24).map((at) => -(100 * Math.floor(at / 12) + 10 * (Math.floor(at / 4) % 3) + (at % 4))),
  );
  const { sum } = poseLikelihood.definition.create();
  const poses = floats([1, 3], [1.5, 0.25, 3.25 * EAST]);
  const { loss } = await compute('onnx', (given) => ({ loss: sum(given.logP, given.poses) }), {
    logP,
    poses,
  });
  expectClose(loss, [25 + 15 + 0.75 * 3]);
});

test('a second frame settles what the first leaves open', () => {
  const logP = zeros([2, 6, 6, 4]);
  const favour = (frame, x, y, yaw, by) => logP.values.set([by], ((frame * 6 + y) * 6 + x) * 4 + yaw);
  favour(0, 1, 1, 0, 3);
  favour(0, 3, 2, 1, 2);
  // One cell ahead of the second candidate, which faces east, and turned to the right.
  favour(1, 4, 2, 2, 2);
  const beliefs = fuse(logP, [
    [7, 7, 0],
    [7, 6, EAST],
  ]);
  expect(beliefs.map(likeliest)).toEqual([
    [0, 0, 0],
    [2, 1, EAST],
  ]);
  expect(Math.max(...beliefs[1].values)).toBeCloseTo(4);
});

test('a wall is seen on its side of the image, at its height', () => {
  const town = Array(TOWN_SIZE ** 2).fill({ kind: 0, colour: [0, 0, 0] });
  town[52 * TOWN_SIZE + 58] = { kind: 3, colour: [1, 0, 0] };
  const { values } = photograph(town, [50, 50, EAST], () => 0.5);
  const rowsOfWall = (column) => range(16).filter((row) => values[(row * 32 + column) * 3] === 255);
  // 15 m ahead and 4 m to the right: from 2 m below the camera to 6 m above, at 16 pixels a radian.
  expect(rowsOfWall(20)).toEqual(range(8).map((row) => row + 2));
  expect(rowsOfWall(11)).toEqual([]);
});
