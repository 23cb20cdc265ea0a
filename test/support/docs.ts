// Follows a page of the docs in a project, block by block. A fence's words say what a block is:
//   ```LANGUAGE file=NAME   is written to NAME
//   ```sh                   is run, and must succeed; with exit=N, must end with that status
//   ```sh tested=FILE       is run, word for word, by that file of the repository
//   ```yaml from=FILE       is an excerpt of that shipped pipeline
//   ```text                 is output or a diagram
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { launch, ROOT } from './project.ts';

export const FENCED = /^```(\w*)(.*)\n([\s\S]*?)^```$/gm;

export const read = (name) => readFileSync(join(ROOT, name), 'utf8');
const linesOf = (text) => text.split('\n').flatMap((line) => line.trim() || []);

function blocksOf(page) {
  return [...read(page).matchAll(FENCED)].map(([, language, words, text]) => ({
    language,
    text,
    ...Object.fromEntries(words.split(' ').map((word) => word.split('='))),
  }));
}

export async function followPage(page, project, env) {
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
}
