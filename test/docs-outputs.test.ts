// The check of the outputs that the docs show must itself be able to fail.
import { describe, expect, test } from 'vitest';
import { expectOutput, followMarkdown } from './support/docs.ts';
import { createProject, PIPE } from './support/project.ts';

const fenced = (words, text) => `\`\`\`${words}\n${text}\n\`\`\`\n`;
const follow = (...blocks) => followMarkdown(blocks.join('\n'), createProject());

describe('a page', () => {
  const pipeline = fenced('yaml file=a.yaml', 'nodes: { hello: { type: command, run: echo hello } }');
  const status = fenced('sh', `"${process.execPath}" "${PIPE}" status a.yaml`);
  const shown = (reason) => fenced('text output', `hello  stale  ${reason}\n\n1 step: 1 stale.`);

  test('passes with what pipe prints, and fails with another reason', async () => {
    await follow(pipeline, status, shown('it has not run before'));
    await expect(follow(pipeline, status, shown('run changed'))).rejects.toThrow('shows another output');
  });

  test('shows both streams, unless it asks for stdout alone', async () => {
    const both = fenced('sh', 'echo progress >&2\npwd');
    await follow(both, fenced('text output', 'progress\n/home/me/project'));
    await follow(both, fenced('text output=stdout', '/home/me/project'));
    await expect(follow(both, fenced('text output', '/home/me/project'))).rejects.toThrow('another output');
  });

  test.each([
    ['has no mark', [fenced('sh', 'echo a'), fenced('text', 'a')]],
    ['has a misspelt mark', [fenced('sh', 'echo a'), fenced('text output=stdot', 'a')]],
    ['follows no command', [fenced('text output', 'a')]],
    ['follows a command that is not run', [fenced('sh tested=.ci/run', 'npm'), fenced('text output', 'a')]],
  ])('fails if an output %s', async (_, blocks) => {
    await expect(follow(...blocks)).rejects.toThrow('Nothing checks this block');
  });
});

describe('an output', () => {
  const printed = [
    'train[lr=0.00125]@4  1 ran, 3 cached  loss 0.2519  updates 500',
    'valid@4              stale            momentum changed from 0.9 to 0.99',
    '    |   ^^^',
    '11 steps: 3 ran, in 1.2s. It stops after 90s.',
    'Run 20260105-160440-3cf4 wrote report.html (327.9 kB) and freed 3.7 MB.',
  ].join('\n');

  test.each([
    ['1.2s', '2m 5s'],
    ['20260105-160440-3cf4', '20270101-000000-ab12'],
    ['327.9 kB', '1.1 MB'],
    ['0.2519', '0.252'],
    ['valid@4      ', 'valid@4'],
  ])('may have, for %s, %s', (real, shown) => {
    expectOutput(printed.replace(real, shown), printed);
  });

  test.each([
    ['valid@4', 'valid@3'],
    ['1 ran, 3 cached', '4 ran'],
    ['momentum changed', 'lr changed'],
    ['0.99', '0.98'],
    ['lr=0.00125', 'lr=0.001251'],
    ['0.2519', '0.2549'],
    ['500', '501'],
    ['90s', '60s'],
    ['3.7 MB', '3.8 MB'],
    ['|   ^^^', '|    ^^^'],
    ['    |   ^^^\n', ''],
    ['MB.', 'MB.\nDone in 2 steps.'],
  ])('may not have, for %j, %j', (real, shown) => {
    expect(() => expectOutput(printed.replace(real, shown), printed)).toThrow(/^expected/);
  });
});
