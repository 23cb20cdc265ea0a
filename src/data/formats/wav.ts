// The format `wav`: recordings, which a model gets as log-mel spectrograms.
import type wavefile from 'wavefile';
import type * as z from 'zod';
import { sum } from '../../common/collections.ts';
import { errorMessage, UserError } from '../../common/errors.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { requireOwn } from '../../common/package.ts';
import { count, positive } from '../../common/schema.ts';
import {
  COMPRESSED_SOUND_EXTENSIONS,
  decodeWithFfmpeg,
  holdsAny,
  MOVIE_EXTENSIONS,
  requireFfmpeg,
} from './ffmpeg.ts';
import { contentOf, type Encoded, extensionOf } from './files.ts';
import { fileReader, labelOptions } from './folders.ts';
import { type Reading, readers, type Value } from './reader.ts';

/** The format also reads the sound of video files. */
export const SOUND_EXTENSIONS = ['wav', 'wave', ...COMPRESSED_SOUND_EXTENSIONS];
const THROUGH_FFMPEG = [...COMPRESSED_SOUND_EXTENSIONS, ...MOVIE_EXTENSIONS];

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

/** The first bytes of FLAC, Ogg, MP3, AAC, AIFF, MP4 and Matroska files. */
export const COMPRESSED_START = /^(fLaC|OggS|ID3|\xff[\xe0-\xfd]|FORM|....ftyp|.E\xdf\xa3)/s;

const TO_WAV = ['-c:a', 'pcm_f32le', '-f', 'wav'];

/** ffmpeg does not tell if the last page of an Ogg file lacks its end. */
function isCutOgg(bytes: Buffer): boolean {
  if (bytes.toString('latin1', 0, 4) !== 'OggS') return false;
  let at = 0;
  while (bytes.toString('latin1', at, at + 4) === 'OggS') {
    const segments = bytes[at + 26] ?? 0;
    at += 27 + segments + sum(bytes.subarray(at + 27, at + 27 + segments));
  }
  return at > bytes.length;
}

async function asWav(file: Encoded, reading: Reading): Promise<Buffer> {
  const bytes = await contentOf(file);
  const head = bytes.toString('latin1', 0, 12);
  const isNamedSo = THROUGH_FFMPEG.includes(extensionOf(file.name));
  if (head.endsWith('WAVE') || !(isNamedSo || COMPRESSED_START.test(head))) return bytes;
  requireFfmpeg(file.name, reading);
  if (isCutOgg(bytes)) throw new UserError(`${file.name} was cut short. Replace it, or take it out.`);

  async function read(output: AsyncIterable<Buffer>): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of output) {
      chunks.push(chunk);
      size += chunk.length;
      if (size / 4 > LIMITS.sampleValues)
        throw new UserError(
          `${file.name} holds more than ${limitText('sampleValues')} numbers, which is the limit. Cut it into clips.`,
        );
    }
    return Buffer.concat(chunks);
  }
  return decodeWithFfmpeg(file, 'sound', TO_WAV, read, reading);
}

type SoundSettings = Extract<Value, { kind: 'sound' }>['settings'];

export async function decodeSound(file: Encoded, settings: SoundSettings, reading: Reading): Promise<Value> {
  const bytes = await asWav(file, reading);
  try {
    const { wave, rate } = decode(bytes);
    if ((wave.length * settings.rate) / rate <= LIMITS.sampleValues)
      return { kind: 'sound', wave, rate, settings };
    throw new Error(
      `from its rate of ${rate} to ${settings.rate}, it would grow past the limit of ${limitText('sampleValues')} samples`,
    );
  } catch (error) {
    throw new UserError(
      `${file.name} cannot be read as WAV (${errorMessage(error).replace(/\.$/, '')}). Replace it, or take it out.`,
    );
  }
}

export const soundOptions = {
  rate: count.default(16_000).describe('Recordings are resampled to this many samples a second.'),
  mels: count.default(40).describe('The spectrogram has this many frequency bands.'),
  window: positive.default(0.025).describe('One frame covers this many seconds.'),
  hop: positive.default(0.01).describe('Frames start this many seconds apart.'),
  seconds: positive
    .optional()
    .describe(
      'Recordings are cut, or padded with silence, to this. Default: enough for 95% of the training ones.',
    ),
};

export function soundSettings(options: z.output<z.ZodObject<typeof soundOptions>>): SoundSettings {
  const { rate, mels, seconds } = options;
  const [window, hop] = [Math.round(options.window * rate), Math.round(options.hop * rate)];
  if (window < 2 * mels || window > 2 ** 16)
    throw new UserError(
      `This window is ${window} samples. It is in seconds, and must hold from ${2 * mels} (two for each of the \`mels\`) to 65536.`,
      ['window'],
    );
  if (hop < 1 || hop > window)
    throw new UserError('`hop` is in seconds, from one sample up to the `window`.', ['hop']);
  return { rate, mels, window, hop, seconds };
}

readers.define({
  type: 'wav',
  version: 2,
  description:
    'Recordings (WAV, and with ffmpeg FLAC, MP3, Ogg, MP4 and the like), as standardised log-mel spectrograms of [time, mels]. A split is a folder that holds a folder for each class, or just recordings.',
  options: { ...soundOptions, ...labelOptions },
  create(options) {
    const settings = soundSettings(options);
    return {
      ...fileReader([...SOUND_EXTENSIONS, ...MOVIE_EXTENSIONS], options, (file, reading) =>
        decodeSound(file, settings, reading),
      ),
      mayNeedFfmpeg: (source) => holdsAny(source, THROUGH_FFMPEG),
    };
  },
});
