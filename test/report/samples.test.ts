// How much of a large sweep's pictures a report holds, and how it shows samples that are no pictures.
import { randomBytes } from 'node:crypto';
import { decode } from 'fast-png';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { writeBlob } from '../../src/engine/store/blobs.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { thumbnailsOf } from '../../src/evaluation/showing/thumbnails.ts';
import { storedSplit } from '../../src/nodes/load-data/splits.ts';
import { picturesIn } from '../../src/report/content/pictures.ts';
import { png, wav } from '../data/support.ts';
import { clusters } from '../support/data.ts';
import { inProcessProject } from '../support/in-process.ts';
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

test('any input has a small thumbnail', async () => {
  const arrays = { vector: [20], frames: [6, 5], video: [9, 4, 4, 3], cube: [2, 2, 5] };
  const files = {
    'sounds/a/1.wav': wav(range(4000).map((at) => Math.sin(at) / 2)),
    'photos/a/1.png': await png([9], 200, 400),
  };
  const nodes = {
    sound: { type: 'loadData', format: 'wav', splits: { train: 'sounds' } },
    photo: { type: 'loadData', format: 'images', splits: { train: 'photos' } },
  };
  for (const [name, shape] of Object.entries(arrays)) {
    files[`${name}.npy`] = clusters({ count: 2, shape })['x.npy'];
    nodes[name] = { type: 'loadData', format: 'npy', splits: { train: { inputs: `${name}.npy` } } };
  }
  const run = await inProcessProject(files).run(nodes);
  function shown(name) {
    const [{ source, text }] = thumbnailsOf(storedSplit(run.store, run.digest(name, 'train'), 0), 0);
    if (text) return text.split(', ').length;
    const { height, width } = decode(Buffer.from(source.split(',')[1], 'base64'));
    return [height, width];
  }
  expect(['vector', 'cube', 'frames', 'photo'].map(shown)).toEqual([13, 13, [5, 6], [64, 128]]);
  for (const side of ['sound', 'video'].flatMap(shown)) expect(side).toBeLessThanOrEqual(256);
});
