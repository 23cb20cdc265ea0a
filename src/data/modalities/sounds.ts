// Sounds. A whole recording's spectrogram is stored, and is cut or padded to the model's length with each batch.
// Where there is no training split the wave is stored instead, with its rate, so that any model's spectrogram can be made.
import { UserError } from '../../common/errors.ts';
import { inline } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import { floats, ints, type NdArray } from '../../tensors/arrays.ts';
import { type Spectrogram, spectrogramOf, type ValuesColumn } from '../columns.ts';
import type { Value } from '../formats/reader.ts';
import type { ColumnEncoder, EncoderContext, Transform } from './modality.ts';
import { emptyMoments, observe, scaleOf } from './moments.ts';
import { frameCount, logMel, resampled, SILENCE } from './spectrogram.ts';

type Sound = Extract<Value, { kind: 'sound' }>;

/** Without `seconds`, this share of the training recordings fits whole. */
const SHARE_UNCUT = 0.95;

export function storedWave({ wave, rate }: Sound): NdArray[] {
  return [floats([wave.length], wave), ints([], [rate])];
}

function analysed([wave, rate]: readonly NdArray[], settings: Spectrogram): NdArray {
  return logMel(resampled(wave.values as Float32Array, rate.values[0], settings.rate), settings);
}

export function soundEncoder(first: Sound, { hasTraining }: EncoderContext): ColumnEncoder<Sound> {
  const { seconds, ...settings } = first.settings;
  const [moments, lengths] = [emptyMoments(), [] as number[]];
  return {
    encode(sound, { isForFitting }) {
      const spectrogram = analysed(storedWave(sound), settings);
      if (isForFitting) {
        lengths.push(spectrogram.shape[0]);
        for (const value of spectrogram.values) observe(moments, value);
      }
      return hasTraining ? [spectrogram] : storedWave(sound);
    },
    column() {
      const { mels, ...timing } = settings;
      const frames = seconds
        ? frameCount(Math.round(seconds * timing.rate), timing.hop)
        : lengths.sort((a, b) => a - b)[Math.ceil(SHARE_UNCUT * lengths.length) - 1];
      return {
        kind: 'values',
        shape: [frames, mels],
        sound: { ...timing, ...scaleOf(moments) },
        cell: first.cell,
      };
    },
  };
}

export function soundTransform(data: ValuesColumn | undefined, model: ValuesColumn): Transform {
  const settings = spectrogramOf(model) as Spectrogram;
  const { mean = 0, std = 1 } = model.sound ?? {};
  const isAlike = data && sameValue(spectrogramOf(data), settings);
  return (stored, row) => {
    if (stored.length === 1 && !isAlike) {
      const { rate, window, hop, mels } = settings;
      const wanted = inline({ type: 'wav', rate, mels, window: window / rate, hop: hop / rate });
      throw new UserError(
        `The data's spectrograms were made in another way than the model's. Give it \`format: ${wanted}\`.`,
      );
    }
    const { values } = stored.length === 1 ? stored[0] : analysed(stored, settings);
    for (let at = 0; at < row.length; at++)
      row[at] = ((at < values.length ? values[at] : SILENCE) - mean) / std;
  };
}
