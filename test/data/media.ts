// The files that test/fixtures/media/make.py wrote.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { FIXTURES } from '../support/project.ts';

export const mediaPath = (name) => join(FIXTURES, 'media', name);
export const media = (name) => readFileSync(mediaPath(name));
export const EXPECTED = JSON.parse(media('expected.json').toString());

/** The options of a loadData node that reads the folder `in`. */
export const reading = (type, format = {}, more = {}) => ({
  format: { type, ...format },
  splits: { train: 'in' },
  ...more,
});

export function expectNear(found, wanted, distance) {
  expect(found).toHaveLength(wanted.length);
  expect(Math.max(...wanted.map((value, at) => Math.abs(value - found[at])))).toBeLessThanOrEqual(distance);
}
