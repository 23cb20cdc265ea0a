import {
  chmodSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { suppress, UserError } from '../../src/common/errors.ts';
import { batchStream } from '../../src/data/batching/stream.ts';
import { readers } from '../../src/data/formats/index.ts';
import { decoded } from '../../src/data/loading/decode.ts';
import { damageFinder } from '../../src/data/storage/checks.ts';
import { blobPath } from '../../src/engine/store/blobs.ts';
import { readListing } from '../../src/engine/store/trees.ts';
import { floats } from '../../src/tensors/arrays.ts';
import { CLUSTER_DATA, clusters, npy } from '../support/data.ts';
import { run } from '../support/engine.ts';
import { createProject } from '../support/project.ts';
import { loaded, rowsOf } from './support.ts';

const SMALL = { format: 'npy', splits: CLUSTER_DATA.splits };
const NEVER_WHOLE = 0;

function firstShard(store, digest) {
  return blobPath(store, readListing(store, digest).find(([name]) => name.startsWith('shard'))[1]);
}

/** As a failing disk would: the file's size and time stay. */
function flipLastBit(path) {
  const [bytes, { mtime }] = [readFileSync(path), statSync(path)];
  bytes[bytes.length - 1] ^= 1;
  chmodSync(path, 0o644);
  writeFileSync(path, bytes);
  utimesSync(path, mtime, mtime);
}

test('samples come back from several shards in any order, from memory or from the disk', async () => {
  const width = 2 ** 18;
  const values = new Float32Array(20 * width);
  for (const row of range(20)) values.fill(row, row * width, (row + 1) * width);
  const data = await loaded({ x: npy(values, [20, width]) }, { format: 'npy', splits: { train: 'x' } });
  expect(
    readListing(data.store, data.digests.train).filter(([name]) => name.startsWith('shard')),
  ).toHaveLength(2);

  const order = [19, 0, 15, 14, 0, 16];
  const endsOf = (split) =>
    split.read(order).map(({ vector: [{ values: row }] }) => [row[0], row.at(-1), row.length]);
  const [whole, paged] = [data.open(), data.open('train', NEVER_WHOLE)];
  const expected = order.map((row) => [row, row, width]);
  expect([endsOf(whole), endsOf(paged), paged.bytesHeld]).toEqual([expected, expected, 0]);
  rmSync(firstShard(data.store, data.digests.train));
  expect(() => endsOf(data.open('train', NEVER_WHOLE))).toThrow('is missing');
});

test.runIf(process.platform === 'linux')(
  'a split that is read from the disk leaves no shard open',
  async () => {
    const { open, store, digests } = await loaded(clusters(), SMALL);
    const shard = realpathSync(firstShard(store, digests.train));
    const isOpen = () =>
      readdirSync('/proc/self/fd').some(
        (fd) => suppress(() => readlinkSync(`/proc/self/fd/${fd}`)) === shard,
      );
    open('train', NEVER_WHOLE).read([0]);
    expect(isOpen()).toBe(true);
    await expect.poll(isOpen, { timeout: 10_000 }).toBe(false);
  },
);

test('any changed byte of a batch is laid to its sample, whether the records have one size or several', () => {
  const sizesOf = fc.oneof(
    fc.integer({ min: 1, max: 9000 }).map((size) => Array(6).fill(size)),
    fc.array(fc.integer({ min: 1, max: 50 }), { minLength: 6, maxLength: 6 }),
  );
  const batchOf = fc.array(fc.nat(5), { minLength: 1 });
  const holds = (sizes, samples, row, place) => {
    const records = sizes.map((size, sample) => Buffer.alloc(size, `record ${sample}`));
    const find = damageFinder(
      Int32Array.from(sizes),
      Int32Array.from(records, (record) => crc32(record)),
    );
    const batch = samples.map((sample) => Buffer.from(records[sample]));
    expect(find(Buffer.concat(batch), samples)).toBeUndefined();
    const record = batch[row % batch.length];
    record[place % record.length] ^= 16;
    expect(find(Buffer.concat(batch), samples)).toBe(samples[row % batch.length]);
  };
  fc.assert(fc.property(sizesOf, batchOf, fc.nat(), fc.nat(), holds), { seed: 1, numRuns: 60 });
});

test.each([
  ['a flipped bit', flipLastBit],
  ['a shard that was cut short', (path) => truncateSync(path, statSync(path).size - 4)],
])('%s is never used, even after the split was opened and read', async (_, damage) => {
  const { open, store, digests } = await loaded(clusters(), SMALL);
  const paged = open('train', NEVER_WHOLE);
  paged.read([47]);
  damage(firstShard(store, digests.train));
  expect(() => paged.read([47])).toThrow('is damaged');
  expect(() => paged.read([3, 47])).toThrow('is damaged');
  expect(() => open()).toThrow('is damaged');
});

test('a stream gives the same batches from any position', async () => {
  const split = (await loaded(clusters(), SMALL)).open('train', NEVER_WHOLE);
  function draws(from, count) {
    const stream = batchStream([{ split, batching: { batchSize: 10, shuffle: true }, weight: 1 }], 1, from);
    return range(count).map(() => stream.next().value.samples);
  }
  expect(draws(7, 5)).toEqual(draws(0, 12).slice(7));
});

describe('decoding several samples at a time', () => {
  /** Each sample takes fewer turns than the one before it, so they finish backwards. */
  async function collect(atOnce, broken = []) {
    const tally = { busy: 0, most: 0, order: [] };
    async function decode(at) {
      tally.most = Math.max(tally.most, ++tally.busy);
      for (const _ of range(10 - at)) await new Promise(setImmediate);
      tally.busy--;
      if (broken.includes(at)) throw new UserError(`${at} is broken`);
      return [at];
    }
    async function* items() {
      for (const at of range(10)) yield { sample: { inputs: () => decode(at) } };
    }
    for await (const [, [at]] of decoded(items(), atOnce)) tally.order.push(at);
    return tally;
  }

  test.each([1, 4])(
    '%i at a time keeps their order, and reports the first that is broken',
    async (atOnce) => {
      expect(await collect(atOnce)).toEqual({ busy: 0, most: atOnce, order: range(10) });
      await expect(collect(atOnce, [5, 6])).rejects.toThrow('5 is broken');
    },
  );
});

test("a reader of one's own needs only to yield samples, and only those that are kept are decoded", async () => {
  const decodedRows = [];
  readers.define({
    type: 'numbers',
    version: 1,
    description: 'A number on each line.',
    options: {},
    create: () => ({
      *read({ inputs }) {
        for (const line of readFileSync(inputs.path, 'utf8').split('\n')) {
          yield {
            name: line,
            target: line % 2 ? 'odd' : 'even',
            inputs: () => decodedRows.push(line) && [floats([1], [Number(line)])],
          };
        }
      },
    }),
  });
  const { batch } = await loaded(
    { n: '1\n2\n3\n4' },
    { format: 'numbers', splits: { train: 'n' }, classes: ['even'] },
  );
  expect(rowsOf(batch().vector)).toEqual([[2], [4]]);
  expect(new Set(decodedRows)).toEqual(new Set(['2', '4']));
});

describe('below a loadData node', () => {
  const table = (delimiter) =>
    ['kind,x', ...range(12).map((row) => `${'ab'[row % 2]},${row}`)].join('\n').replaceAll(',', delimiter);
  const pipeline = {
    nodes: {
      data: { type: 'loadData', format: 'csv', splits: { train: 'a.csv', test: 'b.csv' }, target: 'kind' },
      net: { type: 'buildModel', data: 'data', arch: { type: 'mlp', hidden: [4] } },
      train: {
        type: 'trainEpoch',
        model: 'net',
        data: 'data',
        epochs: 1,
        batchSize: 4,
        optimizer: { type: 'sgd', lr: 0.1 },
      },
      score: { type: 'validate', model: 'train', data: 'data', split: 'test' },
    },
  };
  const files = { 'a.csv': table(','), 'b.csv': 'kind,x\na,0.5', 'pipeline.yaml': pipeline };

  test('a file saved in another way reruns nothing, and another test split no training', async () => {
    const project = createProject(files);
    await run(project);
    project.write({ 'a.csv': `Title\r\n${table(';')}` });
    expect((await run(project)).ran).toEqual(['data']);
    project.write({ 'b.csv': 'kind,x,more\nb,99,1' });
    expect((await run(project)).ran).toEqual(['data', 'score@1']);
  });

  test('a damaged shard is rebuilt, and training gives the same bytes', async () => {
    const expected = (await run(createProject(files))).results;
    const project = createProject({ ...files, 'pipeline.yaml': { nodes: { data: pipeline.nodes.data } } });
    const { results } = await run(project);
    flipLastBit(firstShard({ folder: project.path('artifacts') }, results.data.train));
    project.write(files);
    const report = await run(project);
    expect(report.notices).toEqual([expect.stringContaining('The stored output train of data is damaged')]);
    expect(report.results).toEqual(expected);
  });
});
