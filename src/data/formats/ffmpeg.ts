// The user's own ffmpeg, which decodes compressed sound and video. Another build may give other numbers,
// so a step that may need it has the build in its key.
import { spawn, spawnSync } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { UserError } from '../../common/errors.ts';
import { hashOf } from '../../common/identity.ts';
import { type Encoded, extensionOf, quickFilesIn } from './files.ts';
import type { Reading, Source } from './reader.ts';

export const COMPRESSED_SOUND_EXTENSIONS = ['flac', 'mp3', 'ogg', 'oga', 'opus', 'm4a', 'aac', 'aif', 'aiff'];
export const MOVIE_EXTENSIONS = ['mp4', 'm4v', 'mov', 'webm', 'mkv', 'avi', 'mpg', 'mpeg', 'ogv'];

/** Each of these holds its own data. A playlist would name other files and addresses, whatever it is called. */
const CONTAINERS = 'flac,mp3,ogg,mov,aac,aiff,wav,matroska,avi,mpeg,mpegvideo,apng';

/** After these, ffmpeg exits as if all were well. */
const DAMAGE = /partial file|ended prematurely|CRC mismatch/i;

const INSTALL =
  'Install it, as with `apt install ffmpeg` or `brew install ffmpeg`, so that it is on the PATH.';

export interface Ffmpeg {
  /** Its version, and a digest of its options and its libraries' versions. */
  build: string;
  /** Version 5.1 renamed the option that keeps every frame. */
  frameOption: '-fps_mode' | '-vsync';
}

export function findFfmpeg(): Ffmpeg | undefined {
  const { status, stdout } = spawnSync('ffmpeg', ['-version'], { encoding: 'utf8' });
  if (status !== 0) return undefined;
  const [major, minor] = (/libavformat\s+(\d+)\.\s*(\d+)/.exec(stdout) ?? []).slice(1).map(Number);
  return {
    build: `${/version (\S+)/.exec(stdout)?.[1]} (${hashOf([stdout, process.arch]).slice(0, 12)})`,
    frameOption: major < 59 || (major === 59 && minor < 27) ? '-vsync' : '-fps_mode',
  };
}

/** Whether any of its files has one of these endings. */
export function holdsAny(source: Source, extensions: readonly string[]): boolean {
  for (const path of quickFilesIn(source, extensions))
    if (extensions.includes(extensionOf(path))) return true;
  return false;
}

const foundFor = new WeakMap<Reading['warn'], Ffmpeg | undefined>();

/** Throws a UserError if there is none, or if it is not the one that the step's key names. */
export function requireFfmpeg(name: string, { keyed, warn }: Reading): Ffmpeg {
  if (keyed && !keyed.ffmpeg)
    throw new UserError(
      `${name} is compressed sound or video, but is not named so. Give the file its proper ending, such as .flac, .mp3 or .mp4. In Parquet, cast its column to Audio or Video.`,
    );
  if (!foundFor.has(warn)) foundFor.set(warn, findFfmpeg());
  const found = foundFor.get(warn);
  if (!found) throw new UserError(`${name} needs the program ffmpeg, which was not found. ${INSTALL}`);
  if (!keyed || keyed.ffmpeg === found.build) return found;
  throw new UserError(
    `${name} would be decoded by ffmpeg ${found.build}, but the run was planned with ${keyed.ffmpeg}. Put the same one on the PATH of every machine.`,
  );
}

async function withPath<T>(file: Encoded, use: (path: string) => Promise<T>): Promise<T> {
  if ('path' in file) return use(resolve(file.path));
  // Some containers cannot be read from a pipe.
  const folder = await mkdtemp(join(tmpdir(), 'pipe-'));
  try {
    await writeFile(join(folder, 'media'), file.bytes);
    return await use(join(folder, 'media'));
  } finally {
    await rm(folder, { recursive: true });
  }
}

function causeIn(complaints: string, path: string, what: string): string {
  if (/matches no streams/.test(complaints)) return `it holds no ${what}`;
  if (/not on whitelist/.test(complaints)) return `it is not a kind of ${what} file that pipe reads`;
  const [first] = complaints.split('\n');
  return first.replace(/^(\[.*?\] )+/, '').replace(`file:${path}: `, '') || 'ffmpeg stopped';
}

/** Runs ffmpeg on this one file, and hands what it writes to `read`. Call `requireFfmpeg` first. */
export function decodeWithFfmpeg<T>(
  file: Encoded,
  what: 'sound' | 'video',
  outputOptions: readonly string[],
  read: (output: AsyncIterable<Buffer>) => Promise<T>,
  { warn }: Reading,
): Promise<T> {
  return withPath(file, async (path) => {
    const words = [
      ...['-nostdin', '-loglevel', 'error', '-xerror', '-err_detect', 'crccheck'],
      // The same numbers on every processor.
      ...(what === 'sound' ? ['-cpuflags', '0'] : []),
      ...['-flags', '+bitexact', '-threads', '1'],
      ...['-protocol_whitelist', 'file', '-format_whitelist', CONTAINERS, '-i', `file:${path}`],
      ...['-map', what === 'sound' ? '0:a:0' : '0:V:0', '-map_metadata', '-1', ...outputOptions, 'pipe:1'],
    ];
    const child = spawn('ffmpeg', words, { stdio: ['ignore', 'pipe', 'pipe'] });
    const exit = new Promise((done) => child.on('close', done).on('error', done));
    try {
      const [result, complaints, status] = await Promise.all([read(child.stdout), text(child.stderr), exit]);
      if (status !== 0 || DAMAGE.test(complaints))
        throw new UserError(
          `${file.name} cannot be read as ${what} (${causeIn(complaints, path, what)}). Replace it, or take it out.`,
        );
      if (complaints)
        warn(`${file.name} was read, but may be damaged: ${causeIn(complaints, path, what)}`, 'ffmpeg');
      return result;
    } finally {
      child.kill('SIGKILL');
    }
  });
}
