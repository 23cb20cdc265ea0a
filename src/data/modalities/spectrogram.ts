// Log-mel spectrograms: a periodic Hann window, power, triangular filters on the HTK scale, and the natural logarithm.
import type FFT from 'fft.js';
import { range, remember } from '../../common/collections.ts';
import { canonical } from '../../common/identity.ts';
import { requireOwn } from '../../common/package.ts';
import { type NdArray, zeros } from '../../tensors/arrays.ts';
import type { Spectrogram } from '../columns.ts';

/** Added to the power, so that silence has a logarithm. */
const FLOOR = 1e-6;
export const SILENCE = Math.log(FLOOR);

const ZERO_CROSSINGS = 6;
const ROLL_OFF = 0.99;

/** With a windowed sinc, which first removes what the lower rate cannot hold. */
export function resampled(wave: Float32Array, from: number, to: number): Float32Array {
  if (from === to) return wave;
  const cutoff = ROLL_OFF * Math.min(1, to / from);
  const reach = Math.ceil(ZERO_CROSSINGS / cutoff);
  const kernels = new Map<number, Float64Array>();
  const kernelAt = (phase: number): Float64Array =>
    Float64Array.from({ length: 2 * reach + 1 }, (_, tap) => {
      const angle = Math.PI * cutoff * (tap - reach - phase / to);
      if (Math.abs(angle) >= Math.PI * ZERO_CROSSINGS) return 0;
      return cutoff * (angle === 0 ? 1 : Math.sin(angle) / angle) * Math.cos(angle / ZERO_CROSSINGS / 2) ** 2;
    });
  const result = new Float32Array(Math.ceil((wave.length * to) / from));
  for (let at = 0; at < result.length; at++) {
    const [first, phase] = [Math.floor((at * from) / to) - reach, (at * from) % to];
    const kernel = remember(kernels, phase, () => kernelAt(phase));
    let total = 0;
    for (let tap = Math.max(0, -first); tap < kernel.length && first + tap < wave.length; tap++)
      total += kernel[tap] * wave[first + tap];
    result[at] = total;
  }
  return result;
}

interface Analysis {
  fft: FFT;
  hann: number[];
  filters: { first: number; weights: number[] }[];
}

function analysisFor({ rate, window, mels }: Spectrogram): Analysis {
  const size = 2 ** Math.ceil(Math.log2(window));
  const top = Math.log10(1 + rate / 2 / 700);
  const edges = range(mels + 2).map((edge) => (700 * (10 ** ((top * edge) / (mels + 1)) - 1) * size) / rate);
  const filters = range(mels).map((mel) => {
    const [low, peak, high] = edges.slice(mel, mel + 3);
    const first = Math.ceil(low);
    const bins = range(Math.min(size / 2, Math.floor(high)) + 1 - first).map((bin) => first + bin);
    return {
      first,
      weights: bins.map((bin) => Math.min((bin - low) / (peak - low), (high - bin) / (high - peak))),
    };
  });
  const hann = range(window).map((at) => Math.sin((Math.PI * at) / window) ** 2);
  return { fft: new (requireOwn('fft.js') as typeof FFT)(size), hann, filters };
}

const analyses = new Map<string, Analysis>();

export function frameCount(samples: number, hop: number): number {
  return 1 + Math.floor(samples / hop);
}

/** [frames, mels]. Frame n is centred on sample n × hop, and beyond the ends lies silence. */
export function logMel(wave: Float32Array, settings: Spectrogram): NdArray {
  const { window, hop, mels } = settings;
  const { fft, hann, filters } = remember(analyses, canonical(settings), () => analysisFor(settings));
  const result = zeros([frameCount(wave.length, hop), mels]);
  const [piece, spectrum] = [new Float64Array(fft.size), new Float64Array(2 * fft.size)];
  for (let frame = 0, out = 0; frame < result.shape[0]; frame++) {
    const start = frame * hop - Math.ceil(window / 2);
    for (let at = 0; at < window; at++)
      piece[at] = start + at >= 0 && start + at < wave.length ? hann[at] * wave[start + at] : 0;
    fft.realTransform(spectrum, piece);
    for (const { first, weights } of filters) {
      let power = FLOOR;
      for (let bin = first; bin < first + weights.length; bin++)
        power += weights[bin - first] * (spectrum[2 * bin] ** 2 + spectrum[2 * bin + 1] ** 2);
      result.values[out++] = Math.log(power);
    }
  }
  return result;
}
