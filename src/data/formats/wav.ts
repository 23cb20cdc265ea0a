// The format `wav`: recordings, which a model gets as log-mel spectrograms.
import type wavefile from 'wavefile';
import { errorMessage, UserError } from '../../common/errors.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { requireOwn } from '../../common/package.ts';
import { count, positive } from '../../common/schema.ts';
import { readWhole } from './files.ts';
import { classFromOption, fileReader } from './folders.ts';
import { readers, type SourceFile } from './reader.ts';

const ENCODINGS = { aLaw: 6, muLaw: 7, extensible: 0xfffe };

/** The lengths that programs write when they stream, and so cannot know the real one. */
const UNKNOWN_LENGTH = 0x7fff0000;

interface Layout {
  audioFormat: number;
  numChannels: number;
  sampleRate: number;
  bitsPerSample: number;
  subformat: number[];
}

type Recording = { wave: Float32Array; rate: number };
type NumberReader = (view: DataView, at: number, littleEndian: boolean) => number;

/** By encoding (1 is whole numbers, 3 floats) and bits. They give -1 to 1. */
const NUMBERS: Record<string, NumberReader | undefined> = {
  '1:8': (view, at) => view.getUint8(at) / 128 - 1,
  '1:16': (view, at, little) => view.getInt16(at, little) / 2 ** 15,
  '1:24': (view, at, little) =>
    (256 * view.getInt16(at + +little, little) + view.getUint8(little ? at : at + 2)) / 2 ** 23,
  '1:32': (view, at, little) => view.getInt32(at, little) / 2 ** 31,
  '3:32': (view, at, little) => view.getFloat32(at, little),
  '3:64': (view, at, little) => view.getFloat64(at, little),
};

/** Several channels are averaged into one. */
function decode(bytes: Buffer): Recording {
  const wav = new (requireOwn('wavefile') as typeof wavefile).WaveFile(bytes);
  const { chunkSize, samples: present } = wav.data as { chunkSize: number; samples: Uint8Array };
  if (present.length < chunkSize && chunkSize < UNKNOWN_LENGTH)
    throw new Error(`it ends after ${present.length} of ${chunkSize} bytes of sound`);
  if ((wav.fmt as Layout).audioFormat === ENCODINGS.aLaw) wav.fromALaw();
  if ((wav.fmt as Layout).audioFormat === ENCODINGS.muLaw) wav.fromMuLaw();

  const { audioFormat, subformat, numChannels, sampleRate, bitsPerSample } = wav.fmt as Layout;
  const read =
    NUMBERS[`${audioFormat === ENCODINGS.extensible ? subformat[0] & 0xffff : audioFormat}:${bitsPerSample}`];
  if (!read || !numChannels || !sampleRate) throw new Error('it is compressed; save it as PCM');
  const { samples } = wav.data as { samples: Uint8Array };
  const [view, width] = [new DataView(samples.buffer, samples.byteOffset, samples.length), bitsPerSample / 8];
  const wave = new Float32Array(Math.floor(samples.length / width / numChannels));
  for (let at = 0; at < wave.length * numChannels; at++)
    wave[Math.floor(at / numChannels)] += read(view, at * width, wav.container !== 'RIFX') / numChannels;
  if (wave.length === 0) throw new Error('it holds no sound');
  if (!wave.every(Number.isFinite)) throw new Error('it holds NaN or an infinity');
  return { wave, rate: sampleRate };
}

async function readWav({ path, name }: SourceFile, wanted: number): Promise<Recording> {
  const bytes = await readWhole(path);
  try {
    const { wave, rate } = decode(bytes);
    if ((wave.length * wanted) / rate <= LIMITS.sampleValues) return { wave, rate };
    throw new Error(
      `from its rate of ${rate} to ${wanted}, it would grow past the limit of ${limitText('sampleValues')} samples`,
    );
  } catch (error) {
    throw new UserError(
      `${name} cannot be read as WAV (${errorMessage(error).replace(/\.$/, '')}). Replace it, or take it out.`,
    );
  }
}

readers.define({
  type: 'wav',
  version: 1,
  description:
    'Recordings, as standardised log-mel spectrograms of [time, mels]. A split is a folder that holds a folder for each class, or just recordings.',
  options: {
    rate: count.default(16_000).describe('Recordings are resampled to this many samples a second.'),
    mels: count.default(40).describe('The spectrogram has this many frequency bands.'),
    window: positive.default(0.025).describe('One frame covers this many seconds.'),
    hop: positive.default(0.01).describe('Frames start this many seconds apart.'),
    seconds: positive
      .optional()
      .describe(
        'Recordings are cut, or padded with silence, to this. Default: enough for 95% of the training ones.',
      ),
    classFrom: classFromOption,
  },
  create({ rate, mels, seconds, ...options }) {
    const [window, hop] = [Math.round(options.window * rate), Math.round(options.hop * rate)];
    if (window < 2 * mels || window > 2 ** 16)
      throw new UserError(
        `This window is ${window} samples. It is in seconds, and must hold from ${2 * mels} (two for each of the \`mels\`) to 65536.`,
        ['window'],
      );
    if (hop < 1 || hop > window)
      throw new UserError('`hop` is in seconds, from one sample up to the `window`.', ['hop']);
    const settings = { rate, mels, window, hop, seconds };
    return fileReader(['wav', 'wave'], options.classFrom, async (file) => ({
      kind: 'sound',
      ...(await readWav(file, rate)),
      settings,
    }));
  },
});
