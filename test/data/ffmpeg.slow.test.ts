// Compressed sound and video, through the ffmpeg that .ci/run installs.
import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { afterEach, expect, test, vi } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { decodeSound } from '../../src/data/formats/wav.ts';
import { run } from '../support/engine.ts';
import { expectNear, media, mediaPath, reading } from './media.ts';
import { bytesOf, loaded, newFiles, refusal, rowsOf } from './support.ts';

afterEach(() => vi.unstubAllEnvs());

const fileOf = (name) => ({ path: mediaPath(name), name });
const SETTINGS = { rate: 16_000, mels: 8, window: 400, hop: 160 };

test.each(['tone.flac', '24-bits.flac', 'flac.oga'])('%s is stored as the same WAV file is', async (name) => {
  const plain = await loaded({ 'in/a/1.wav': media('sounds/tone.wav') }, reading('wav'));
  const packed = await loaded({ [`in/a/${name}`]: media(`sounds/${name}`) }, reading('wav'));
  expect([packed.digests, packed.notices]).toEqual([plain.digests, []]);
  expect((await newFiles([packed.project.path('in')], plain.columns)).rows).toEqual(
    rowsOf(plain.batch().frames),
  );
});

test.each([
  ['mp3', 16_000],
  ['ogg', 16_000],
  ['opus', 48_000],
  ['m4a', 16_000],
  ['mp4', 16_000],
])('%s gives the mean of its channels, with no delay', async (ending, rate) => {
  const sound = await decodeSound(fileOf(`sounds/tone.${ending}`), SETTINGS, { warn: expect.unreachable });
  expect(sound.rate).toBe(rate);
  // AAC and Vorbis may fill their last frame, of up to 1,024 samples.
  expect(sound.wave.length).toBeGreaterThanOrEqual(rate / 5);
  expect(sound.wave.length).toBeLessThan(rate / 5 + 1024);
  const middle = range(rate / 10).map((at) => at + rate / 20);
  const wanted = middle.map((at) => 0.3 * Math.sin((2 * Math.PI * 440 * at) / rate));
  // One channel alone, or a delay of two samples at 16 kHz, would be 0.1 away.
  expectNear(
    middle.map((at) => sound.wave[at]),
    wanted,
    0.05,
  );
});

test.each([
  ['clip.mp4', 'mp4', [16, 32]],
  ['clip.webm', 'webm', [16, 32]],
  ['clip.png', 'apng', [16, 32]],
  ['upright.mov', 'MOV', [32, 16]],
])('%s is a video of each of its frames, once', async (name, ending, size) => {
  const files = { [`in/a/-a: b%d.${ending}`]: media(`videos/${name}`) };
  const { open, batch, columns, project } = await loaded(
    files,
    reading('videos', { frames: 5, channels: 1 }),
  );
  expect(open().read([0])[0].array[0].shape).toEqual([5, ...size, 1]);
  const [pixels] = bytesOf(rowsOf(batch().array));
  // Video has fewer levels of grey than a byte has.
  expectNear(
    pixels,
    range(5 * 512).map((at) => 30 + 40 * Math.floor(at / 512)),
    2,
  );
  expect((await newFiles([project.path('in')], columns)).rows).toEqual(rowsOf(batch().array));
});

test('a video is shrunk as it is decoded', async () => {
  const { open } = await loaded(
    { 'in/a/1.mp4': media('videos/clip.mp4') },
    reading('videos', { shrinkTo: 3 }),
  );
  expect(open().read([0])[0].array[0].shape.slice(0, 3)).toEqual([5, 3, 6]);
});

const cut = (name, bytes) => media(name).subarray(0, -bytes);

test.each([
  ['1.flac', 'wav', cut('sounds/tone.flac', 200), 'in/a/1.flac cannot be read as sound'],
  ['1.ogg', 'wav', cut('sounds/tone.ogg', 100), 'in/a/1.ogg was cut short'],
  ['1.mp3', 'wav', 'not sound', 'in/a/1.mp3 cannot be read as sound'],
  ['1.mp4', 'wav', media('videos/clip.mp4'), 'in/a/1.mp4 cannot be read as sound (it holds no sound)'],
  ['1.wav', 'wav', media('sounds/tone.mp3'), 'Give the file its proper ending'],
  ['1.mp4', 'videos', cut('videos/clip.mp4', 20), 'in/a/1.mp4 cannot be read as video'],
  ['1.mp4', 'videos', media('sounds/tone.mp4'), 'in/a/1.mp4 cannot be read as video (it holds no video)'],
])('a bad %s is refused by the format %s (%#)', async (name, type, content, message) => {
  expect(await refusal({ [`in/a/${name}`]: content }, reading(type))).toContain(message);
});

test('a playlist does not lead ffmpeg to another file', async () => {
  const files = {
    'in/a/1.mp4': 'ffconcat version 1.0\nfile other.bin\n',
    'in/a/other.bin': media('videos/clip.mp4'),
  };
  expect(await refusal(files, reading('videos'))).toContain('it is not a kind of video file that pipe reads');
});

test('another ffmpeg reads again what needs it, and nothing else', async () => {
  const { project } = await loaded({ 'in/a/1.flac': media('sounds/tone.flac') }, reading('wav'));
  const plain = await loaded({ 'in/a/1.wav': media('sounds/tone.wav') }, reading('wav'));
  expect((await run(project)).ran).toEqual([]);
  const real = execFileSync('which', ['ffmpeg'], { encoding: 'utf8' }).trim();
  project.write({
    'bin/ffmpeg': `#!/bin/sh\n[ "$1" = -version ] && echo ffmpeg version other\nexec ${real} "$@"\n`,
  });
  chmodSync(project.path('bin/ffmpeg'), 0o755);
  vi.stubEnv('PATH', project.path('bin'));
  expect((await run(project)).step('data')).toMatchObject({
    status: 'ran',
    reason: expect.stringContaining('other'),
  });
  expect((await run(plain.project)).ran).toEqual([]);

  const elsewhere = { warn: () => undefined, keyed: { ffmpeg: 'the first' } };
  await expect(decodeSound(fileOf('sounds/tone.flac'), SETTINGS, elsewhere)).rejects.toThrow(
    'planned with the first',
  );
});

test('a recording that is there in two kinds is pointed out', async () => {
  const files = { 'in/a/1.flac': media('sounds/tone.flac'), 'in/a/1.wav': media('sounds/tone.wav') };
  expect((await loaded(files, reading('wav'))).notices).toEqual([
    expect.stringContaining('count as two samples'),
  ]);
});

test('columns of recordings and of videos are read as their files are', async () => {
  const sounds = { 'in/1.flac': media('sounds/tone.flac'), 'in/2.mp3': media('sounds/tone.mp3') };
  for (const [name, files, type, format] of [
    ['sounds', sounds, 'wav', { mels: 8 }],
    ['videos', { 'in/1.mp4': media('videos/clip.mp4') }, 'videos', { frames: 3, size: 4 }],
  ]) {
    const path = mediaPath(`tables/${name}.parquet`);
    const folder = await loaded(files, reading(type, format));
    const table = await loaded({}, reading('parquet', format, { splits: { train: path } }));
    expect(table.digests).toEqual(folder.digests);
    expect((await newFiles([path], table.columns)).rows).toEqual(rowsOf(Object.values(folder.batch())[0]));
  }
});
