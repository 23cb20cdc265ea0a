// Deep pictures, all the way through a model.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inProcessProject } from '../support/in-process.ts';
import { FIXTURES } from '../support/project.ts';
import { media } from './media.ts';
import { newFiles } from './support.ts';

test('a pretrained model that is tuned on deep pictures keeps their `levels` for new files', async () => {
  const project = inProcessProject({
    'in/a/1.png': media('deep/grey.png'),
    'in/b/1.tif': media('deep/colour.tif'),
  });
  const { path, metrics } = await project.run({
    data: { type: 'loadData', format: { type: 'images', levels: [1000, 1161] }, splits: 'in' },
    net: { type: 'buildModel', data: 'data', weights: join(FIXTURES, 'pretrained/vit-classes') },
    train: {
      type: 'trainEpoch',
      model: 'net',
      data: 'data',
      epochs: 1,
      batchSize: 2,
      augment: ['flip', 'colorJitter'],
    },
  });
  expect(metrics('train@1').loss).toBeGreaterThan(0);
  const definition = JSON.parse(readFileSync(path('net', 'definition'), 'utf8'));
  const [row] = (await newFiles([project.path('in/a/1.png')], definition)).rows;
  // Without `levels`, all would lie below 0.02.
  expect(Math.max(...row) - Math.min(...row)).toBeGreaterThan(0.5);
  expect(new Set(row.map((level) => Math.round(255 * level))).size).toBeLessThan(new Set(row).size);
});
