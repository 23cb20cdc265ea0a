// Small data sets for tests, and a reader of weights that shares no code with pipe's.
import { readFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';

const NPY_TYPES = { Float32Array: '<f4', Float64Array: '<f8', Int32Array: '<i4', Uint8Array: '|u1' };

export function npy(values, shape) {
  const descr = NPY_TYPES[values.constructor.name];
  const fields = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${shape.join(', ')},), }`;
  const header = `${fields.padEnd(117)}\n`;
  const lead = Buffer.from([0x93, ...Buffer.from('NUMPY'), 1, 0, header.length, 0]);
  return Buffer.concat([lead, Buffer.from(header), new Uint8Array(values.buffer)]);
}

export function zip(entries) {
  const numbers = (...values) => Buffer.from(Uint32Array.from(values).buffer);
  const [files, directory] = [[], []];
  for (const [name, entry] of Object.entries(entries)) {
    const content = Buffer.from(entry);
    const common = Buffer.concat([
      Buffer.from([10, 0]),
      numbers(0, 0, crc32(content), content.length, content.length, name.length),
    ]);
    directory.push(
      Buffer.from('PK\x01\x02\x0a\0'),
      common,
      Buffer.alloc(10),
      numbers(Buffer.concat(files).length),
      Buffer.from(name),
    );
    files.push(Buffer.from('PK\x03\x04'), common, Buffer.from(name), content);
  }
  const end = numbers(
    0x06054b50,
    0,
    Object.keys(entries).length * 0x10001,
    Buffer.concat(directory).length,
    Buffer.concat(files).length,
  );
  return Buffer.concat([...files, ...directory, end, Buffer.alloc(2)]);
}

/** Numbers from 0 to 1, the same for the same seed. */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** The files x.npy and y.npy: noisy samples of `shape`, around one centre for each class. */
export function clusters({ count = 48, shape = [6], classes = 3, noise = 1.5, seed = 1 } = {}) {
  const random = seeded(seed);
  const size = shape.reduce((a, b) => a * b, 1);
  const centres = Array.from({ length: classes * size }, () => 2 * random() - 1);
  const targets = Int32Array.from({ length: count }, (_, row) => row % classes);
  const inputs = Float32Array.from(
    { length: count * size },
    (_, at) => centres[targets[Math.floor(at / size)] * size + (at % size)] + noise * (random() - 0.5),
  );
  return { 'x.npy': npy(inputs, [count, ...shape]), 'y.npy': npy(targets, [count]) };
}

/** The node that reads `clusters()`. */
export const CLUSTER_DATA = {
  type: 'loadData',
  format: 'npy',
  splits: { train: { inputs: 'x.npy', targets: 'y.npy' } },
  holdout: { valid: 0.25 },
};

/** Each float32 tensor of a safetensors file, as a flat list of numbers. */
export function readWeights(path) {
  const bytes = readFileSync(path);
  const start = 8 + Number(bytes.readBigUInt64LE(0));
  const { __metadata__, ...header } = JSON.parse(bytes.subarray(8, start).toString());
  const numbers = ([from, to]) =>
    Array.from({ length: (to - from) / 4 }, (_, at) => bytes.readFloatLE(start + from + 4 * at));
  return Object.fromEntries(
    Object.entries(header).map(([name, entry]) => [name, numbers(entry.data_offsets)]),
  );
}
