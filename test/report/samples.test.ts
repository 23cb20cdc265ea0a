// How much of a large sweep's pictures a report holds.
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { writeBlob } from '../../src/engine/store/blobs.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { picturesIn } from '../../src/report/content/pictures.ts';
import { createProject } from '../support/project.ts';

/** Every trial has the same picture at an epoch. A later trial has a lower loss. */
async function sweepOf(trials, sizes) {
  const store = openStore(createProject().path('artifacts'));
  const blobs = await Promise.all(sizes.map((size) => writeBlob(store, randomBytes(size))));
  const nodes = range(trials).map((trial) => ({
    ...{ id: `seen[trial=${trial}]`, name: 'seen', matrix: { trial }, options: {}, upstream: [] },
    steps: blobs.map((blob, at) => ({
      ...{ epoch: at + 1, made: {}, metrics: { loss: -trial } },
      outputs: { grid: { ...blob, extension: '.png' } },
    })),
  }));
  return picturesIn({ store, nodes });
}

test('of 200 trials the 24 best are shown, at as many evenly spread epochs as fit', async () => {
  const { nodes, sources, leftOut } = await sweepOf(200, Array(17).fill(450_000));
  const [{ reels, copiesLeftOut }] = nodes;
  expect(reels.map(({ copy }) => copy)).toEqual(range(24).map((at) => `trial=${199 - at}`));
  expect(reels[23].frames.map(({ epoch }) => epoch)).toEqual(range(9).map((at) => 2 * at + 1));
  expect([copiesLeftOut, sources.length, leftOut]).toEqual([176, 9, 0]);
});

test('a picture that is too large is counted, and the earlier ones stay', async () => {
  const { nodes, leftOut } = await sweepOf(1, [100, 100, 10_000_001]);
  expect([nodes[0].reels[0].frames.map(({ epoch }) => epoch), leftOut]).toEqual([[1, 2], 1]);
});
