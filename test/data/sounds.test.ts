import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { resampled } from '../../src/data/modalities/spectrogram.ts';
import { FIXTURES } from '../support/project.ts';
import { loaded, newFiles, refusal, rowsOf, tone, wav } from './support.ts';

const { sound } = JSON.parse(readFileSync(join(FIXTURES, 'data/references.json'), 'utf8'));
const WAVE = sound.wave.map((value) => value / 2 ** 15);

const sounds = (format, more) => ({
  format: { type: 'wav', rate: 8000, mels: 12, ...format },
  splits: { train: 'said' },
  ...more,
});
const furthest = (a, b) => Math.max(...Array.from(a, (value, at) => Math.abs(value - b[at])));

test.each([
  ['16 bits', wav(WAVE)],
  ['24 bits', wav(WAVE, { bits: 24 })],
  ['32 bits', wav(WAVE, { bits: 32 })],
  ['floats', wav(WAVE, { bits: 32, float: true })],
  [
    'two channels',
    wav(
      WAVE.flatMap((value) => [2 * value, 0]),
      { channels: 2 },
    ),
  ],
  ['a length that was never filled in', Buffer.from(wav(WAVE)).fill(0xff, 40, 44)],
])("a recording with %s gives the log-mel spectrogram of PyTorch's STFT", async (_, content) => {
  const { batch, columns } = await loaded({ 'said/a/1.WAV': content }, sounds());
  const { mean, std } = columns.inputs.frames.sound;
  expect(batch().frames.shape).toEqual([1, 7, 12]);
  expect(
    furthest(
      sound.logMel,
      batch().frames.values.map((value) => value * std + mean),
    ),
  ).toBeLessThan(1e-4);
  expect(mean).toBeCloseTo(sound.logMel.reduce((a, b) => a + b) / sound.logMel.length, 4);
});

test('8 bits are unsigned', async () => {
  const coarse = WAVE.map((value) => Math.round(value * 128) / 128);
  const digestOf = async (bits) =>
    (await loaded({ 'said/a/1.wav': wav(coarse, { bits }) }, sounds())).digests.train;
  expect(await digestOf(8)).toBe(await digestOf(16));
});

test('resampling keeps a tone, and removes one that the new rate cannot hold', () => {
  const middleOf = (hertz, from) =>
    resampled(Float32Array.from(tone(hertz, 0.1, from)), from, 16_000).subarray(100, -100);
  for (const from of [8000, 44_100])
    expect(furthest(middleOf(440, from), tone(440, 0.1, 16_000).slice(100))).toBeLessThan(2e-3);
  expect(Math.max(...middleOf(15_000, 44_100))).toBeLessThan(2e-3);
});

test('a model gets recordings cut or padded with silence, at its own rate and scale', async () => {
  const files = {
    'said/a/1.wav': wav(tone(300, 0.02)),
    'said/b/1.wav': wav(tone(900, 0.3, 44_100), { rate: 44_100 }),
  };
  const { batch, columns, project } = await loaded(files, sounds({ seconds: 0.1 }));
  const { mean, std } = columns.inputs.frames.sound;
  expect(batch().frames.shape).toEqual([2, 11, 12]);
  expect(rowsOf(batch().frames)[0].at(-1) * std + mean).toBeCloseTo(Math.log(1e-6), 4);

  const other = await loaded(files, { format: 'wav', splits: { test: 'said' } });
  expect(other.batch('test', columns)).toEqual(batch());
  expect((await newFiles([project.path('said')], columns)).rows).toEqual(rowsOf(batch().frames));
  const unlike = await loaded(files, { format: 'wav', splits: { train: 'said' } });
  expect(() => unlike.batch('train', columns)).toThrow(
    '{type: wav, rate: 8000, mels: 12, window: 0.025, hop: 0.01}',
  );
});

test.each([
  ['cut short', wav(WAVE).subarray(0, 500), 'it ends after 456 of 1000 bytes'],
  ['silent for want of samples', wav([]), 'it holds no sound'],
  ['an MP3', 'ID3 and so on', 'Give the file its proper ending'],
])('a recording that is %s is refused', async (_, content, message) => {
  const errors = await refusal({ 'said/a/1.wav': content }, sounds());
  expect(errors).toContain('said/a/1.wav');
  expect(errors).toContain(message);
});

test('a window in samples, not seconds, is refused', async () => {
  expect(await refusal({ 'said/a/1.wav': wav(WAVE) }, sounds({ window: 400 }))).toContain('It is in seconds');
});
