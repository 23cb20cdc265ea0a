// The frames of a video file, through ffmpeg.
import { UserError } from '../../common/errors.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import type { NdArray } from '../../tensors/arrays.ts';
import { decodeWithFfmpeg, requireFfmpeg } from './ffmpeg.ts';
import type { Encoded } from './files.ts';
import { finishedFrame, shrunkSide } from './picture-files.ts';
import type { PictureSettings, Reading } from './reader.ts';

const PPM_HEADER = /^P6\n(\d+) (\d+)\n255\n/;
const LONGEST_HEADER = 32;

/** PPM files, one after another. Each states its size, which a video that is turned or shrunk does not. */
async function* ppmFrames(output: AsyncIterable<Buffer>): AsyncGenerator<NdArray> {
  let [chunks, held, needed] = [[] as Buffer[], 0, 0];
  for await (const chunk of output) {
    chunks.push(chunk);
    held += chunk.length;
    while (held > 0 && held >= needed) {
      const bytes = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks);
      chunks = [bytes];
      const [header, width, height] = PPM_HEADER.exec(bytes.toString('latin1', 0, LONGEST_HEADER)) ?? [];
      needed = header ? header.length + 3 * Number(width) * Number(height) : held + 1;
      if (!header || held < needed) break;
      const values = new Uint8Array(bytes.subarray(header.length, needed));
      yield { shape: [Number(height), Number(width), 3], dtype: 'uint8', values };
      [chunks, held, needed] = [[bytes.subarray(needed)], held - needed, 0];
    }
  }
}

/** Every frame once, however they are timed. */
export async function decodeMovie(
  file: Encoded,
  settings: PictureSettings,
  reading: Reading,
): Promise<NdArray[]> {
  const { frameOption } = requireFfmpeg(file.name, reading);
  const share = `min(1,${shrunkSide(settings)}/min(iw,ih))`;
  const scale = `scale=w='round(iw*${share})':h='round(ih*${share})':flags=bicubic+bitexact+accurate_rnd`;
  const options = [frameOption, 'passthrough', '-vf', scale, '-pix_fmt', 'rgb24', '-c:v', 'ppm'];

  async function read(output: AsyncIterable<Buffer>): Promise<NdArray[]> {
    const frames: NdArray[] = [];
    for await (const frame of ppmFrames(output)) {
      const finished = finishedFrame(frame, settings);
      if (frames.push(finished) * finished.values.length > LIMITS.sampleValues)
        throw new UserError(
          `The frames of ${file.name} hold more than ${limitText('sampleValues')} numbers, which is the limit. Give the format a smaller \`size\`, or cut the video into clips.`,
        );
    }
    return frames;
  }

  const frames = await decodeWithFfmpeg(file, 'video', [...options, '-f', 'image2pipe'], read, reading);
  if (frames.length === 0) throw new UserError(`${file.name} has no frames. Replace it, or take it out.`);
  return frames;
}
