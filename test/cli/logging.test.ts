import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseBytes, parseSeconds } from '../../src/common/quantities.ts';
import { createProject } from '../support/project.ts';

const command = (run, more) => ({ type: 'command', run, ...more });

/** From the most urgent, as the levels are. */
const LINES = [
  '✗ bad failed',
  '! To make room',
  '✓ good',
  '≡ after: it needs bad',
  'its key is the hash of {',
];

test.each(['error', 'warn', 'info', 'verbose', 'debug'].map((level, at) => [level, at]))(
  '--log-level %s shows that level and the more urgent ones, and the log of the run has all but debug',
  async (level, at) => {
    const nodes = {
      good: command('echo 1 > a', { outputs: 'a' }),
      bad: command('false', { inputs: 'a', outputs: 'b' }),
      after: command('true', { inputs: 'b' }),
    };
    const project = createProject({ 'pipeline.yaml': { nodes }, a: 'mine' });
    const { stderr, folder } = await project.json('run', 'pipeline.yaml', '--log-level', level);
    expect(LINES.filter((line) => stderr.includes(line))).toEqual(LINES.slice(0, at + 1));
    const entries = readFileSync(`${folder}/log.jsonl`, 'utf8').trim().split('\n').map(JSON.parse);
    expect(new Set(entries.map((entry) => entry.level))).toEqual(
      new Set(['error', 'warn', 'info', ...(level === 'debug' ? ['debug'] : [])]),
    );
    expect(entries.at(-1).message).toBe('run ended');
  },
);

test('every command takes a level, but not together with --quiet', async () => {
  const project = createProject({ 'pipeline.yaml': { nodes: { a: command('true') } } });
  expect((await project.pipe('runs')).stderr).toContain('There is no run');
  expect(await project.pipe('runs', '--log-level', 'error')).toMatchObject({ status: 0, stderr: '' });
  expect((await project.pipe('run', 'pipeline.yaml', '--quiet', '--log-level', 'debug')).status).toBe(2);
});

test('sizes and times are read as people type them', () => {
  const sizes = ['500', '500b', '2k', '20GB', '20 gb', '.5MB', '1.5GiB', 'lots', ''];
  expect(sizes.map((text) => parseBytes(text))).toEqual([
    500,
    500,
    2e3,
    2e10,
    2e10,
    5e5,
    1.5 * 2 ** 30,
    Number.NaN,
    Number.NaN,
  ]);
  expect(['16G', '16GB', '16GiB'].map((text) => parseBytes(text, true))).toEqual(Array(3).fill(2 ** 34));
  const times = ['90', '90s', '50ms', '1.5m', '2 min', '2H', '30d', '1w', 'soon'];
  expect(times.map(parseSeconds)).toEqual([90, 90, 0.05, 90, 120, 7200, 2_592_000, 604_800, Number.NaN]);
});
