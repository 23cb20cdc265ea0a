// Resizes pictures of bytes as Pillow does, to the byte, since pretrained models learned from that.
import { range, sum } from '../../common/collections.ts';
import { type NdArray, zeros } from '../../tensors/arrays.ts';

/** Weights are whole numbers, scaled by 2 to this power. */
const PRECISION = 22;

/** Keys' cubic kernel, by the distance from its centre. Pillow has a `slope` of -0.5, and PyTorch one of -0.75. */
export function cubic(distance: number, slope: number): number {
  if (distance < 1) return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * slope : 0;
}

const FILTERS = {
  bilinear: { radius: 1, heightAt: (distance: number) => Math.max(0, 1 - distance) },
  bicubic: { radius: 2, heightAt: (distance: number) => cubic(distance, -0.5) },
};

type Filter = keyof typeof FILTERS;

/** Of a side that is resized to `resized`, `length` pixels from `from` on are kept. */
export interface Cut {
  resized: number;
  from: number;
  length: number;
  filter?: Filter;
}

interface Taps {
  first: number;
  weights: Int32Array;
}

/** The filter is widened when shrinking, so that every source pixel counts. */
function tapsFor(source: number, { resized, from, length, filter = 'bilinear' }: Cut): Taps[] {
  const { radius, heightAt } = FILTERS[filter];
  const scale = source / resized;
  const widening = Math.max(scale, 1);
  const reach = radius * widening;
  return range(length).map((index) => {
    const centre = (from + index + 0.5) * scale;
    const first = Math.max(0, Math.trunc(centre - reach + 0.5));
    const end = Math.min(source, Math.trunc(centre + reach + 0.5));
    const heights = range(end - first).map((tap) =>
      heightAt(Math.abs(first + tap - centre + 0.5) / widening),
    );
    const total = sum(heights);
    const whole = (height: number): number => (height / total) * 2 ** PRECISION + Math.sign(height) / 2;
    return { first, weights: new Int32Array(heights.map(whole)) };
  });
}

const HALF = 1 << (PRECISION - 1);

/** Writes the `inner` values of one place, from those that start at `start`. Three at a time share their weights. */
function filterInto(
  result: Uint8ClampedArray,
  at: number,
  values: Uint8Array,
  start: number,
  inner: number,
  weights: Int32Array,
): void {
  let offset = 0;
  for (; offset + 3 <= inner; offset += 3) {
    let first = HALF;
    let second = HALF;
    let third = HALF;
    for (let tap = 0, from = start + offset; tap < weights.length; tap++, from += inner) {
      const weight = weights[tap];
      first = (first + Math.imul(weight, values[from])) | 0;
      second = (second + Math.imul(weight, values[from + 1])) | 0;
      third = (third + Math.imul(weight, values[from + 2])) | 0;
    }
    result[at + offset] = first >> PRECISION;
    result[at + offset + 1] = second >> PRECISION;
    result[at + offset + 2] = third >> PRECISION;
  }
  for (; offset < inner; offset++) {
    let total = HALF;
    for (let tap = 0; tap < weights.length; tap++)
      total += weights[tap] * values[start + tap * inner + offset];
    result[at + offset] = total >> PRECISION;
  }
}

/** Resamples the middle axis of [outer, source, inner]. */
function resample(values: Uint8Array, outer: number, source: number, inner: number, cut: Cut): Uint8Array {
  const taps = tapsFor(source, cut);
  const result = new Uint8ClampedArray(outer * cut.length * inner);
  for (let block = 0, at = 0; block < outer; block++) {
    for (let place = 0; place < taps.length; place++, at += inner)
      filterInto(
        result,
        at,
        values,
        (block * source + taps[place].first) * inner,
        inner,
        taps[place].weights,
      );
  }
  return new Uint8Array(result.buffer);
}

export function resized({ shape, values }: NdArray, rows: Cut, columns: Cut): NdArray {
  const [height, width, channels] = shape;
  const narrowed = resample(values as Uint8Array, height, width, channels, columns);
  return {
    shape: [rows.length, columns.length, channels],
    dtype: 'uint8',
    values: resample(narrowed, 1, height, columns.length * channels, rows),
  };
}

/** Between grey and colour, with the weights of ITU-R 601. */
export function withChannels(picture: NdArray, channels: number): NdArray {
  const { shape, values } = picture;
  if (shape[2] === channels) return picture;
  const result = zeros([shape[0], shape[1], channels], 'uint8');
  for (let at = 0; at < result.values.length; at++) {
    result.values[at] =
      channels === 3
        ? values[Math.floor(at / 3)]
        : (19595 * values[3 * at] + 38470 * values[3 * at + 1] + 7471 * values[3 * at + 2] + 0x8000) >> 16;
  }
  return result;
}
