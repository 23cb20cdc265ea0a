// pipe.lock: the commit that each of a project's `hf:` names stands for. It is the user's, to keep in git.
import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { suppress, UserError } from '../../common/errors.ts';
import { COMMIT, type HubModel, hubName } from '../../common/hub-names.ts';
import { realPath } from '../../common/paths.ts';
import { projectFolder, readIfPresent } from '../store/store.ts';
import type { PinnedModel } from './cache.ts';

const HEADING =
  '# The commit that each model stands for. Delete a line, and the next run takes the newest.\n';

export function pinFile(folder: string): string {
  return join(projectFolder(folder), 'pipe.lock');
}

export function readPin(file: string, model: HubModel): string | undefined {
  const pins = (readIfPresent(file) ?? '').split('\n').flatMap((line, at) => {
    const [name, commit, ...rest] = line.replace(/#.*/, '').trim().split(/\s+/);
    if (name === '') return [];
    if (name.startsWith('hf:') && COMMIT.test(commit) && rest.length === 0) return [{ name, commit }];
    throw new UserError(
      `Line ${at + 1} of ${file} must be hf:OWNER/NAME and a whole commit. Mend it, or delete it.`,
    );
  });
  const [commit, other] = new Set(
    pins.filter(({ name }) => name === hubName(model)).map((pin) => pin.commit),
  );
  if (other) throw new UserError(`${file} has two commits for ${hubName(model)}. Delete one of the lines.`);
  return commit;
}

/** Adds a line, and keeps all that is there. */
export function writePin(file: string, model: PinnedModel): void {
  const before = (readIfPresent(file) || HEADING).replace(/(?<!\n)$/, '\n');
  const staged = `${realPath(file)}.${process.pid}`;
  try {
    writeFileSync(staged, `${before}${hubName(model)} ${model.commit}\n`, { flush: true });
    renameSync(staged, realPath(file));
  } finally {
    suppress(() => rmSync(staged));
  }
}
