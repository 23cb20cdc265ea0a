import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { FENCED, followPage, read } from './support/docs.ts';
import { createProject, PIPE, ROOT } from './support/project.ts';

const pagesIn = (folder) =>
  readdirSync(join(ROOT, folder), { recursive: true }).flatMap((name) =>
    name.endsWith('.md') ? `${folder}/${name}` : [],
  );
const PAGES = ['README.md', 'CHANGELOG.md', ...pagesIn('docs'), ...pagesIn('pipelines')];

function anchorsOf(page) {
  const headings = [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) => heading.toLowerCase());
  return headings.map((heading) => heading.replace(/[^\w -]/g, '').replaceAll(' ', '-'));
}

describe.each(PAGES)('%s', (page) => {
  test('has examples that work', async () => {
    const project = createProject({ '.bin/pipe': `#!/bin/sh\nexec "${process.execPath}" "${PIPE}" "$@"\n` });
    chmodSync(project.path('.bin/pipe'), 0o755);
    const env = { PATH: project.path('.bin') + delimiter + process.env.PATH, PIPE_CHECKOUT: ROOT };
    // A page that downloads a model needs the certificates that this machine trusts.
    if (read(page).includes('hf:')) env.NODE_EXTRA_CA_CERTS = process.env.NODE_EXTRA_CA_CERTS;
    mkdirSync(project.path('node_modules'));
    symlinkSync(ROOT, project.path('node_modules/pipe-ml'));
    await followPage(page, project, env);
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
