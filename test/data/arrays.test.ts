import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { npy } from '../support/data.ts';
import { FIXTURES } from '../support/project.ts';
import { bytesOf, loaded, newFiles, refusal, rowsOf } from './support.ts';

const fixture = (name) => readFileSync(join(FIXTURES, 'data', name));
const X = npy(Float32Array.from(range(24)), [4, 2, 3]);
const ROWS = range(4).map((row) => range(6).map((at) => 6 * row + at));
const pair = (format = 'npy') => ({ format, splits: { train: { inputs: 'x', targets: 'y' } } });
const Y = npy(Int32Array.of(7, 3, 7, 10), [4]);

test.each([
  ['float32', X],
  ['gzip', gzipSync(X)],
  ...['transposed', 'big-endian', 'half'].map((name) => [name, fixture(`${name}.npy`)]),
])('npy as %s gives the same numbers', async (_, x) => {
  const { batch, columns } = await loaded({ x, y: Y }, pair());
  expect(batch().frames.shape).toEqual([4, 2, 3]);
  expect(rowsOf(batch().frames)).toEqual(ROWS);
  expect([columns.targets.names, [...batch().targets.values]]).toEqual([
    ['3', '7', '10'],
    [1, 0, 1, 2],
  ]);
});

test('npz archives are read by their usual names, or by those given', async () => {
  const plain = await loaded({ a: fixture('plain.npz') }, { format: 'npz', splits: { train: 'a' } });
  const keras = await loaded(
    { a: fixture('keras.npz') },
    { format: { type: 'npz', x: 'x_{split}', y: 'y_{split}' }, splits: { train: 'a', test: 'a' } },
  );
  expect(rowsOf(plain.batch().frames)).toEqual(ROWS);
  expect(plain.classesOf()).toEqual(['7', '3', '7', '10']);
  expect(keras.digests.train).toBe(plain.digests.train);
  expect(rowsOf(keras.batch('test').frames)).toEqual([ROWS[0].map((value) => value + 100)]);
  expect((await newFiles([plain.project.path('a')], plain.columns)).rows).toEqual(ROWS);
});

test('IDX bytes are pixels with one channel', async () => {
  const x = gzipSync(Uint8Array.of(0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 51, 102, 255));
  const { batch, classesOf } = await loaded(
    { x, y: Uint8Array.of(0, 0, 8, 1, 0, 0, 0, 2, 9, 4) },
    pair('idx'),
  );
  expect(batch().image.shape).toEqual([2, 1, 2, 1]);
  expect(bytesOf(rowsOf(batch().image))).toEqual([
    [0, 51],
    [102, 255],
  ]);
  expect(classesOf()).toEqual(['9', '4']);
});

test('whole numbers are token numbers unless they are called values, and float targets are quantities', async () => {
  const files = { x: npy(Int32Array.of(0, 5, 2, 1), [2, 2]), y: npy(Float64Array.of(0.5, 2), [2]) };
  const { batch, columns } = await loaded(files, pair());
  expect(columns).toEqual({
    inputs: { tokens: { kind: 'ids', shape: [2], size: 6 } },
    targets: { kind: 'values', shape: [1] },
  });
  expect([batch().tokens.values, batch().targets.values]).toEqual([
    Int32Array.of(0, 5, 2, 1),
    Float32Array.of(0.5, 2),
  ]);
  expect((await loaded(files, pair({ type: 'npy', inputs: 'values' }))).batch().vector.values).toEqual(
    Float32Array.of(0, 5, 2, 1),
  );
});

const flipped = (bytes, at) => Buffer.from(bytes).fill(bytes[at] ^ 1, at, at + 1);
const archive = { format: 'npz', splits: { train: 'x' } };

test.each([
  [
    'cut short',
    { x: X.subarray(0, -4) },
    pair(),
    'x has 220 bytes, but its header describes 224. It was cut short',
  ],
  [
    'with NaN',
    { x: npy(Float32Array.of(1, 2, Number.NaN, 4), [4]) },
    pair(),
    'x, sample 2 (from 0) holds NaN',
  ],
  [
    'with a negative token',
    { x: npy(Int32Array.of(1, -2, 3, 4), [4]) },
    pair(),
    'x, sample 1 (from 0) is read as token numbers from 0, but holds -2',
  ],
  [
    'of another length than its targets',
    { x: npy(Float32Array.of(1), [1]) },
    pair(),
    'x has 1 sample, but y has 4',
  ],
  [
    'with one-hot targets',
    { y: npy(new Int32Array(8), [4, 2]) },
    pair(),
    'several whole numbers for each sample',
  ],
  ['in another format', {}, pair('idx'), 'It is npy: set `format: npy`'],
  ['that is a folder', { 'z/x': X }, { format: 'npy', splits: { train: 'z' } }, 'z is a folder'],
  [
    'of another shape than train',
    { z: npy(new Float32Array(2), [1, 2]) },
    { format: 'npy', splits: { train: 'x', test: 'z' } },
    'z, sample 0 (from 0) holds values of shape [2], but x, sample 0 (from 0) holds values of shape [2, 3]',
  ],
  [
    'in an archive with unusual names',
    { x: fixture('keras.npz') },
    archive,
    'x holds x_train, y_train, x_test, y_test',
  ],
  [
    'in an archive that was cut short',
    { x: fixture('plain.npz').subarray(0, 400) },
    archive,
    'x is damaged or cut short',
  ],
  [
    'in an archive with a flipped bit',
    { x: flipped(fixture('plain.npz'), 220) },
    archive,
    'the checksum of arr_0 is wrong',
  ],
])('an array %s is refused', async (_, files, options, message) => {
  expect(await refusal({ x: X, y: Y, ...files }, options)).toContain(message);
});
