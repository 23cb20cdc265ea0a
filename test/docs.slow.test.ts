// Follows each page of the docs in an empty project, block by block. A fence's words say what a block is:
//   ```LANGUAGE file=NAME   is written to NAME
//   ```sh                   is run, and must succeed; with exit=N, must end with that status
//   ```sh tested=FILE       is run, word for word, by that file of the repository
//   ```yaml from=FILE       is an excerpt of that shipped pipeline
//   ```text                 is output or a diagram
import { chmodSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createProject, launch, PIPE, ROOT } from './support/project.ts';

const DOCS = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
const PAGES = ['README.md', ...DOCS.map((name) => `docs/${name}`)];
const FENCED = /^```(\w*)(.*)\n([\s\S]*?)^```$/gm;

const read = (name) => readFileSync(join(ROOT, name), 'utf8');
const linesOf = (text) => text.split('\n').flatMap((line) => line.trim() || []);

function blocksOf(page) {
  return [...read(page).matchAll(FENCED)].map(([, language, words, text]) => ({
    language,
    text,
    ...Object.fromEntries(words.split(' ').map((word) => word.split('='))),
  }));
}

function anchorsOf(page) {
  const headings = [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) => heading.toLowerCase());
  return headings.map((heading) => heading.replace(/[^\w -]/g, '').replaceAll(' ', '-'));
}

describe.each(PAGES)('%s', (page) => {
  test('has examples that work', async () => {
    const project = createProject({ '.bin/pipe': `#!/bin/sh\nexec "${process.execPath}" "${PIPE}" "$@"\n` });
    chmodSync(project.path('.bin/pipe'), 0o755);
    const env = { PATH: project.path('.bin') + delimiter + process.env.PATH, PIPE_CHECKOUT: ROOT };
    for (const { language, text, file, from, tested, exit = 0 } of blocksOf(page)) {
      if (file) project.write({ [file]: text });
      else if (from) expect(linesOf(read(from)).join('\n')).toContain(linesOf(text).join('\n'));
      else if (tested)
        for (const line of linesOf(text)) expect(read(tested)).toContain(line.split(' #')[0].trim());
      else if (language === 'sh') {
        const { status, stderr } = await launch('sh', ['-ec', text], { cwd: project.folder, env }).done;
        expect(status, `${text}\n${stderr}`).toBe(Number(exit));
      } else expect(language, `Nothing checks this block:\n${text}`).toBe('text');
    }
  });

  test('has links that lead somewhere', () => {
    const prose = read(page).replace(FENCED, '');
    for (const [, path, anchor] of prose.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      expect(existsSync(join(ROOT, target)), target).toBe(true);
      if (anchor) expect(anchorsOf(target), target).toContain(anchor);
    }
  });
});
