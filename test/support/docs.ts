// Follows a page of the docs in a project, block by block. The words after a fence say what a block is:
//   ```LANGUAGE file=NAME   is written to NAME
//   ```sh                   is run, and must succeed; with exit=N, must end with that status
//   ```text output          is all that the sh block just before it prints, stdout and stderr as they come
//   ```text output=stdout   is all that it prints on stdout. Use it after `pipe run`, whose progress on
//                           stderr comes in another order each time
//   ```sh tested=FILE       is run, word for word, by that file of the repository
//   ```yaml from=FILE       is an excerpt of that shipped pipeline
//   ```text diagram         is a drawing, and so is ```mermaid
// Any other block fails, so a page cannot show an output that nothing checks.
//
// An output must match line for line and word for word, except in what must vary:
//   - measured times (`0.19s`, `2m 5s`), the ids of runs, and the size of an HTML report;
//   - the project's folder, which a page writes as /home/me/project;
//   - the width of the gaps between columns;
//   - a decimal of three or more significant digits, by up to 0.5%, since another processor rounds
//     differently. Whole numbers, short decimals such as 0.003, and values after `=` must be exact.
// Training at a high rate makes rounding grow past that. Check a new output with `--threads 1` too.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { launch, ROOT } from './project.ts';

export const FENCED = /^```(\w*)(.*)\n([\s\S]*?)^```$/gm;

const SHOWN_FOLDER = '/home/me/project';
const TOLERANCE = 0.005;
const NUMBER = /(?<![\w.=])(\d+(?:\.\d+)?)(?!\.?\w)/;

export const read = (name) => readFileSync(join(ROOT, name), 'utf8');
const linesOf = (text) => text.split('\n').flatMap((line) => line.trim() || []);

function blocksOf(markdown) {
  return [...markdown.matchAll(FENCED)].map(([, language, words, text]) => {
    const marks = words.split(' ').map((word) => (word.includes('=') ? word.split('=') : [word, true]));
    return { language, text, ...Object.fromEntries(marks) };
  });
}

function withoutWhatVaries(output) {
  return output
    .replace(/\b(\d+\.\d+s|\d+m \d+s)\b/g, 'TIME')
    .replace(/\b\d{8}-\d{6}-[0-9a-f]{4}\b/g, 'RUN')
    .replace(/(?<=\.html \()[\d.]+ [kM]B/g, 'SIZE')
    .replace(/(?<=[^\s|]) {2,}/g, '  ') // After a `|`, the spaces place an error's carets.
    .replace(/^\n+|\s+$/g, '');
}

function differsByRounding(shown, printed) {
  const isRounded = (number) => number.includes('.') && number.replace(/^[0.]+|\./g, '').length >= 3;
  return [shown, printed].some(isRounded) && Math.abs(shown - printed) <= TOLERANCE * printed;
}

/** Fails with a diff that has only the differences which matter. */
export function expectOutput(shown, printed, message) {
  // The numbers are at the odd places.
  const [wanted, got] = [shown, printed].map((output) => withoutWhatVaries(output).split(NUMBER));
  const rounded = got.map((part, at) =>
    at % 2 === 1 && at < wanted.length && differsByRounding(wanted[at], part) ? wanted[at] : part,
  );
  expect(rounded.join(''), message).toBe(wanted.join(''));
}

async function runBlock({ text, exit = 0 }, next, project, env) {
  const script = next?.output === true ? `exec 2>&1\n${text}` : text;
  const { status, stdout, stderr } = await launch('sh', ['-ec', script], { cwd: project.folder, env }).done;
  expect(status, `${text}\n${stderr || stdout}`).toBe(Number(exit));
  if (!next?.output) return;
  const printed = stdout.replaceAll(project.folder, SHOWN_FOLDER);
  expectOutput(next.text, printed, `The page shows another output for:\n${text}`);
}

const isRun = (block) => block?.language === 'sh' && !block.file && !block.tested;

export async function followMarkdown(markdown, project, env) {
  const blocks = blocksOf(markdown);
  for (const [at, block] of blocks.entries()) {
    const { language, text, file, from, tested, output, diagram } = block;
    if (file) project.write({ [file]: text });
    else if (from) expect(linesOf(read(from)).join('\n')).toContain(linesOf(text).join('\n'));
    else if (tested)
      for (const line of linesOf(text)) expect(read(tested)).toContain(line.split(' #')[0].trim());
    else if (isRun(block)) await runBlock(block, blocks[at + 1], project, env);
    else {
      const isCompared = [true, 'stdout'].includes(output) && isRun(blocks[at - 1]);
      if (!isCompared && !diagram && language !== 'mermaid')
        expect.fail(`Nothing checks this block. test/support/docs.ts says how to mark it:\n${text}`);
    }
  }
}

export const followPage = (page, project, env) => followMarkdown(read(page), project, env);
