// The format `videos`. A video is one file, or a folder of numbered pictures.
import { parse } from 'node:path';
import { dirname } from 'node:path/posix';
import { allOf, chunks, remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { count } from '../../common/schema.ts';
import type { NdArray } from '../../tensors/arrays.ts';
import { holdsAny, MOVIE_EXTENSIONS } from './ffmpeg.ts';
import { contentsOf, type Encoded, extensionOf, type FoundFile, readRange } from './files.ts';
import { expression, labeller, labelOptions, sampleFilesIn } from './folders.ts';
import { PICTURE_EXTENSIONS, pictureOptions, pictureSettings } from './images.ts';
import { decodeMovie } from './movies.ts';
import { decodeFrames, frameCountOf } from './picture-files.ts';
import { type PictureSettings, type Reading, readers, type Value } from './reader.ts';

/** Such a file may be one picture or a whole video. */
export const ANIMATED_EXTENSIONS = ['gif', 'webp', 'tif', 'tiff'];
const THROUGH_FFMPEG = [...MOVIE_EXTENSIONS, 'apng'];
export const VIDEO_EXTENSIONS = [...THROUGH_FFMPEG, ...PICTURE_EXTENSIONS];

const FRAMES_AT_ONCE = 4;

export const framesOption = count
  .default(16)
  .describe('A model gets this many frames, spread evenly from the first to the last.');

/** The first bytes of GIF, WebP and TIFF files. */
const ANIMATED_START = /^(GIF8|RIFF....WEBP|II[*+]\0|MM\0[*+])/s;

/** A video that is one file. */
export async function decodeVideo(
  file: Encoded,
  settings: PictureSettings,
  framesKept: number,
  reading: Reading,
): Promise<Value> {
  const head = 'path' in file ? readRange(file.path, 0, 12) : file.bytes.subarray(0, 12);
  const frames = ANIMATED_START.test(head.toString('latin1'))
    ? await decodeFrames(file, 'all', settings, reading)
    : await decodeMovie(file, settings, reading);
  return { kind: 'picture', frames, settings, framesKept };
}

/** By the last number in each one's name. */
function inFrameOrder(files: readonly FoundFile[]): FoundFile[] {
  const numbered = files.map((file) => ({
    file,
    number: Number(/(\d+)\D*$/.exec(parse(file.path).name)?.[1]),
  }));
  const unnumbered = numbered.find(({ number }) => Number.isNaN(number));
  if (unnumbered)
    throw new UserError(
      `${unnumbered.file.name} has no number in its name, so it has no place in its video. Number it, or take it out.`,
    );
  numbered.sort((a, b) => a.number - b.number);
  const repeat = numbered.findIndex(({ number }, index) => number === numbered[index + 1]?.number);
  if (repeat >= 0)
    throw new UserError(
      `${numbered[repeat].file.name} and ${numbered[repeat + 1].file.name} are both frame ${numbered[repeat].number}. Give each video a folder of its own.`,
    );
  return numbered.map(({ file }) => file);
}

interface Video extends Omit<FoundFile, 'path'> {
  files: FoundFile[];
  isOneFile: boolean;
}

async function isWholeVideo(file: FoundFile): Promise<boolean> {
  const extension = extensionOf(file.name);
  if (THROUGH_FFMPEG.includes(extension)) return true;
  return ANIMATED_EXTENSIONS.includes(extension) && (await frameCountOf(file)) > 1;
}

/** A folder holds the frames of one video, or whole videos. */
async function videosIn(folder: string, files: FoundFile[], { warn }: Reading): Promise<Video[]> {
  const [whole, stills]: FoundFile[][] = [[], []];
  for (const file of files) ((await isWholeVideo(file)) ? whole : stills).push(file);
  if (whole.length === 0)
    return [{ name: dirname(files[0].name), relative: folder, files: inFrameOrder(files), isOneFile: false }];
  // Encoders join frames that are alike, so a GIF among animated ones may have only one.
  const endings = new Set(whole.map(({ name }) => extensionOf(name)));
  const stray = stills.find(({ name }) => !endings.has(extensionOf(name)));
  if (stray)
    throw new UserError(
      `${whole[0].name} is a whole video, but ${stray.name} beside it is one picture. Choose which are meant with a pattern, such as "**/*.${extensionOf(whole[0].name)}", or give the frames of each video a folder of their own.`,
    );
  if (stills.length > 0)
    warn(
      `${stills[0].name} has only one frame. It is read as a video of its own, since ${whole[0].name} beside it has several.`,
      'stills',
    );
  return files.map((file) => ({ ...file, files: [file], isOneFile: true }));
}

readers.define({
  type: 'videos',
  version: 2,
  description:
    'Videos of any length: folders of numbered pictures, animated GIF or WebP files, TIFF stacks, or with ffmpeg MP4 and the like. A split is a folder that holds a folder for each class, or just videos.',
  options: { ...pictureOptions, ...labelOptions, frames: framesOption },
  create(options) {
    const settings = pictureSettings(options);
    const classFrom = expression(options.classFrom, 'classFrom');

    async function decode({ files, isOneFile }: Video, reading: Reading): Promise<Value> {
      if (isOneFile) return decodeVideo(files[0], settings, options.frames, reading);
      const frames: NdArray[] = [];
      for (const some of chunks(files, FRAMES_AT_ONCE))
        frames.push(
          ...(await allOf(some.map((file) => decodeFrames(file, 'first', settings, reading)))).flat(),
        );
      return { kind: 'picture', frames, settings, framesKept: options.frames };
    }

    return {
      takes: ['target', 'groupBy'],
      folder: { extensions: VIDEO_EXTENSIONS, hasClassFolders: true },
      mayNeedFfmpeg: (source) => holdsAny(source, THROUGH_FFMPEG),
      async *read({ inputs }, reading) {
        const { files, metadata } = sampleFilesIn(inputs, VIDEO_EXTENSIONS, options, reading);
        const folders = new Map<string, FoundFile[]>();
        for (const file of files) remember(folders, dirname(file.relative), () => []).push(file);
        const videos: Video[] = [];
        for (const [folder, own] of folders)
          for (const video of await videosIn(folder, own, reading)) videos.push(video);
        const label = await labeller(videos, inputs, { classFrom, metadata }, reading);
        for (const video of videos) {
          yield {
            ...label(video),
            identity: () => contentsOf(video.files),
            inputs: async () => [await decode(video, reading)],
          };
        }
      },
    };
  },
});
