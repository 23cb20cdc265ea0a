// Resizes pictures of bytes or floats as Pillow does, to the byte, since pretrained models learned from that.
import { range, sum } from '../../common/collections.ts';
import { type NdArray, type Values, zeros } from '../../tensors/arrays.ts';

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
  /** They sum to 1. */
  shares: number[];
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
    const shares = heights.map((height) => height / total);
    const whole = (share: number): number => share * 2 ** PRECISION + Math.sign(share) / 2;
    return { first, shares, weights: new Int32Array(shares.map(whole)) };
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
function resampleBytes(bytes: Values, outer: number, source: number, inner: number, cut: Cut): Values {
  const values = bytes as Uint8Array;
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

function resampleFloats(values: Values, outer: number, source: number, inner: number, cut: Cut): Values {
  const taps = tapsFor(source, cut);
  const result = new Float32Array(outer * cut.length * inner);
  for (let block = 0, at = 0; block < outer; block++) {
    for (const { first, shares } of taps) {
      for (let offset = 0, start = (block * source + first) * inner; offset < inner; offset++, start++) {
        let total = 0;
        for (let tap = 0; tap < shares.length; tap++) total += shares[tap] * values[start + tap * inner];
        result[at++] = total;
      }
    }
  }
  return result;
}

export function resized({ shape, dtype, values }: NdArray, rows: Cut, columns: Cut): NdArray {
  const [height, width, channels] = shape;
  const resample = dtype === 'float32' ? resampleFloats : resampleBytes;
  const narrowed = resample(values, height, width, channels, columns);
  return {
    shape: [rows.length, columns.length, channels],
    dtype,
    values: resample(narrowed, 1, height, columns.length * channels, rows),
  };
}

/** Between grey and colour, with the weights of ITU-R 601. */
export function withChannels(picture: NdArray, channels: number): NdArray {
  const { shape, dtype, values } = picture;
  if (shape[2] === channels) return picture;
  const result = zeros([shape[0], shape[1], channels], dtype);
  // A byte is rounded down as it is written.
  const rounding = dtype === 'float32' ? 0 : 0x8000;
  for (let at = 0; at < result.values.length; at++) {
    result.values[at] =
      channels === 3
        ? values[Math.floor(at / 3)]
        : (19595 * values[3 * at] + 38470 * values[3 * at + 1] + 7471 * values[3 * at + 2] + rounding) /
          0x10000;
  }
  return result;
}
