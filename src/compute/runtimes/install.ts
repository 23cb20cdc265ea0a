// What `pipe setup` needs for any runtime.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { errorCode, UserError } from '../../common/errors.ts';

export const CHECK_REGISTRY = 'Check that npm reaches its registry.';

export function execute(program: string, words: string[], folder: string, advice: string): string {
  const { status, stdout, stderr, error } = spawnSync(program, words, {
    cwd: folder,
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });
  if (errorCode(error) === 'ENOENT') throw new UserError(`${program} is not on the PATH. ${advice}`);
  if (status === 0) return stdout;
  const lastLines = (stderr ?? `${error}`).trim().split('\n').slice(-12).join('\n');
  throw new UserError(`${program} failed:\n${lastLines}\n${advice}`);
}

export function npmInstall(
  folder: string,
  name: string,
  version: string,
  runsScripts: boolean,
  advice: string,
): void {
  const project = { private: true, dependencies: { [name]: version }, allowScripts: { [name]: runsScripts } };
  writeFileSync(join(folder, 'package.json'), JSON.stringify(project));
  const flags = ['--prefix', '.', '--no-audit', '--no-fund', `--ignore-scripts=${!runsScripts}`];
  execute('npm', ['install', ...flags], folder, advice);
}

/** Works in a new folder, which replaces `home` only if all goes well. An earlier setup has left `marker` there. */
export function replacing<Result>(home: string, marker: string, work: (folder: string) => Result): Result {
  if (!existsSync(join(home, marker)) && existsSync(home) && readdirSync(home).length > 0)
    throw new UserError(
      `${home} holds files that \`pipe setup\` did not put there. Set PIPE_HOME to another folder.`,
    );
  mkdirSync(dirname(home), { recursive: true });
  const folder = mkdtempSync(`${home}.new-`);
  try {
    const result = work(folder);
    rmSync(home, { recursive: true, force: true });
    renameSync(folder, home);
    return result;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
