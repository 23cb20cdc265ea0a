// Small files that stand for huge ones.
import { readFileSync } from 'node:fs';
import { crc32, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { npy } from '../support/data.ts';
import { png, refusal, wav } from './support.ts';

const refused = (format, name, content) => refusal({ [name]: content }, { format, splits: { train: name } });
const MEGABYTE = gzipSync('7'.repeat(1e6));
const line = (megabytes) => Buffer.concat([gzipSync('a\n'), ...Array(megabytes).fill(MEGABYTE)]);

test.each(['csv', 'text', 'parallelText'])('%s refuses a line past the limit', async (format) => {
  expect(await refused(format, 'a.gz', line(51))).toContain(
    'a.gz, line 2, is longer than 50,000,000 characters',
  );
});

test('an npz array that unpacks past the limit is refused unread', async () => {
  const zip = readFileSync(new URL('../fixtures/data/keras.npz', import.meta.url));
  for (let at = zip.indexOf('PK\x01\x02'); at >= 0; at = zip.indexOf('PK\x01\x02', at + 1))
    zip.writeUInt32LE(4e9, at + 24);
  const format = { type: 'npz', x: 'x_{split}', y: 'y_{split}' };
  expect(await refused(format, 'a.npz', zip)).toContain('unpacks to more than 1,000,000,000 bytes');
});

test('an array whose header claims huge samples is refused', async () => {
  const file = npy(Float32Array.of(1), [1, 100_000, 100_000]);
  expect(await refused('npy', 'a.npy', file)).toContain('more than 250,000,000 numbers');
});

test('a picture whose header claims a huge size is refused', async () => {
  const file = await png([1]);
  for (const at of [16, 20]) file.writeUInt32BE(50_000, at);
  file.writeUInt32BE(crc32(file.subarray(12, 29)), 29);
  expect(await refused('images', 'a.png', file)).toContain('more than 268,402,689 pixels');
});

test('a recording whose rate would make it huge is refused', async () => {
  const file = wav(Array(20_000).fill(0), { rate: 1 });
  expect(await refused('wav', 'a.wav', file)).toContain('the limit of 250,000,000 samples');
});
