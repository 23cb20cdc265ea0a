// A split's features in a scratch file, row after row, so that no more of them need be in memory than is being read.
import { appendFileSync } from 'node:fs';
import { bytesOf, floats, type NdArray, zeros } from '../../tensors/arrays.ts';
import { bytesFor, checkMemory } from '../../tensors/memory.ts';
import { reading } from '../../tensors/safetensors.ts';
import type { Labelled } from './evaluator.ts';

/** Node reads less than 2 GiB at a time. */
const MOST_IN_READ = 2 ** 28;

/** `batches` are [samples, features], and have a row for each label between them. */
export async function keepInScratchFile(
  path: string,
  batches: AsyncIterable<NdArray> | Iterable<NdArray>,
  labels: NdArray,
): Promise<Labelled> {
  let width = 0;
  for await (const { shape, values } of batches) {
    width = shape[1];
    appendFileSync(path, bytesOf(values));
  }
  const [count] = labels.shape;
  const readInto = (features: NdArray, first: number): NdArray => {
    const { values } = features;
    reading(path, (read) => {
      for (let at = 0; at < values.length; at += MOST_IN_READ)
        read(bytesOf(values.subarray(at, at + MOST_IN_READ)), 4 * (first * width + at));
    });
    return features;
  };
  let whole: NdArray | undefined;
  return {
    labels,
    width,
    get features() {
      const spec = { shape: [count, width], dtype: 'float32' } as const;
      if (!whole) checkMemory(bytesFor([spec]), "Holding a split's `features`", 'Read its `chunks` instead.');
      whole ??= readInto(zeros(spec.shape), 0);
      return whole;
    },
    chunks(size) {
      if (!Number.isInteger(size) || size < 1) throw new Error(`A chunk cannot have ${size} samples.`);
      const space = new Float32Array(Math.min(size, count) * width);
      return {
        *[Symbol.iterator]() {
          for (let first = 0; first < count; first += size) {
            const rows = Math.min(size, count - first);
            yield {
              features: readInto(floats([rows, width], space.subarray(0, rows * width)), first),
              labels: { ...labels, shape: [rows], values: labels.values.subarray(first, first + rows) },
            };
          }
        },
      };
    },
  };
}
