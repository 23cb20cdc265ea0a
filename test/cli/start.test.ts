// The compiled form of the command, which makes its later starts quick.
import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createProject, ROOT } from '../support/project.ts';

const IS_REJECTED = `const [script, cachedData] = process.argv.slice(1).map((path) => fs.readFileSync(path));
new vm.Script(String(script), { cachedData }).cachedDataRejected`;

test("V8 accepts what the first run keeps, though that run changed V8's flags", () => {
  const project = createProject({ 'pipeline.yaml': { nodes: { a: { type: 'command', run: 'true' } } } });
  for (const name of ['package.json', 'dist/pipe.js', 'dist/command.js'])
    cpSync(join(ROOT, name), project.path(name));
  symlinkSync(join(ROOT, 'node_modules'), project.path('node_modules'));
  const node = (...words) =>
    execFileSync(process.execPath, words, { cwd: project.path('.'), encoding: 'utf8', stdio: 'pipe' });

  node('dist/pipe.js', 'run', 'pipeline.yaml');
  const cache = readdirSync(project.path('dist')).find((name) => name.endsWith('.cache'));
  expect(node('-p', IS_REJECTED, 'dist/command.js', `dist/${cache}`)).toContain('false');
});
