// The commands of docs/data.md, with a few words added that make them small.
import { chmodSync, existsSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { seeded } from '../support/data.ts';
import { createProject, launch, PIPE, ROOT, reportOf } from '../support/project.ts';
import { tone, wav } from './support.ts';

/** A claim may be false at this size, but every step must succeed. */
async function follow(script, files) {
  const project = createProject({
    ...files,
    '.bin/pipe': `#!/bin/sh\nexec "${process.execPath}" "${PIPE}" "$@" --store store --threads 1 --json\n`,
  });
  chmodSync(project.path('.bin/pipe'), 0o755);
  for (const name of ['pipelines', 'node_modules']) symlinkSync(join(ROOT, name), project.path(name));
  const env = { PATH: project.path('.bin') + delimiter + process.env.PATH };
  const report = reportOf(await launch('sh', ['-ec', script], { cwd: project.folder, env }).done);
  expect([...report.having('failed'), ...report.having('skipped')], report.stderr).toEqual([]);
  return report;
}

test.skipIf(!existsSync('/usr/share/datasets/fashion-mnist'))(
  'Fashion-MNIST is learned from a folder of pictures',
  async () => {
    const report = await follow(`
    node pipelines/prepare/fashion.js fashion 2000
    pipe run fashion.yaml --set folder="$PWD/fashion"`);
    expect(report.step('clothes').metrics).toEqual({
      'train.count': 1900,
      'valid.count': 100,
      'test.count': 2000,
    });
    expect(report.step('score').metrics.accuracy).toBeGreaterThan(0.65);
  },
);

test('penguins are learned from CSV', async () => {
  const report = await follow(`
    node pipelines/prepare/penguins.js penguins.csv
    pipe run penguins.yaml --set table="$PWD/penguins.csv"`);
  expect(report.claims.map(({ holds }) => holds)).toEqual([true]);
});

test('the speeches are learned from text', async () => {
  const report = await follow('pipe run speeches.yaml --set passages=1500 --set speeches.limit.valid=100');
  const perplexityAt = (epoch) => report.step(`valid@${epoch}`).metrics.perplexity;
  expect(perplexityAt(1)).toBeLessThan(perplexityAt(0) / 3);
});

// The real recordings cannot be installed from a registry, so each digit is a noisy tone here.
test('recordings named as the spoken digits are learned', async () => {
  const random = seeded(1);
  const recordings = range(160).map((at) => {
    const [digit, take] = [at % 10, Math.floor(at / 10)];
    const sound = tone(300 + 300 * digit, 0.1 + take / 100).map((value) => value + 0.2 * random());
    return [`recordings/${digit}_synth_${take}.wav`, wav(sound)];
  });
  const report = await follow(
    'pipe run spoken.yaml --set recordings="$PWD/recordings"',
    Object.fromEntries(recordings),
  );
  expect(report.step('digits').metrics).toEqual({ 'train.count': 99, 'valid.count': 11, 'test.count': 50 });
  expect(report.claims.map(({ holds }) => holds)).toEqual([true]);
});
