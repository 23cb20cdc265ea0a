// Runs a README's commands for a shipped pipeline, in a project that has a copy of its folder.
import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { createProject, ROOT } from './project.ts';

/**
 * The commands are `npm install PACKAGE`, for which the checkout's copy is linked, and `pipe run NAME`.
 * `small` has the values to `--set`. A claim may be false at that size, but every step must succeed.
 * `adding(nodes)` runs it again with more nodes.
 */
export async function runShipped([install, command], small) {
  const [, verb, name, ...flags] = command.split(' ');
  const project = createProject();
  cpSync(join(ROOT, 'pipelines', name), project.path(`pipelines/${name}`), { recursive: true });
  const installed = install.replace('npm install ', 'node_modules/');
  mkdirSync(dirname(project.path(installed)), { recursive: true });
  symlinkSync(join(ROOT, installed), project.path(installed));
  const overrides = Object.entries(small).flatMap(([path, value]) => ['--set', `${path}=${value}`]);

  async function run(file) {
    const report = await project.json(verb, file, ...flags, ...overrides, '--jobs', '1');
    expect([...report.having('failed'), ...report.having('skipped')], report.stderr).toEqual([]);
    expect(report.claims.filter(({ holds, problem }) => holds === null || problem)).toEqual([]);
    return report;
  }

  function adding(nodes) {
    project.write({ 'more.yaml': { extends: `pipelines/${name}/pipeline.yaml`, nodes } });
    return run('more.yaml');
  }

  return { report: await run(name), adding };
}
