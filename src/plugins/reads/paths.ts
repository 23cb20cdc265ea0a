// Which paths a step was handed, and which a plugin's reads cover, by whatever name they are reached.
import { tmpdir } from 'node:os';
import { relative } from 'node:path';
import { isWithin, realPath } from '../../common/paths.ts';
import { matchesGlob } from '../../common/walk.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import { pathIn } from '../../engine/store/store.ts';
import type { LinkedDetails } from '../../nodes/definition.ts';
import { covers, type Source } from './recorded.ts';

/** True if `path` is within `folder`, by either of their names. */
function liesIn(folder: string, path: string): boolean {
  return isWithin(folder, path) || isWithin(realPath(folder), realPath(path));
}

function isScratch({ store }: RunningStep, path: string): boolean {
  return isWithin(pathIn(store, 'scratch'), path);
}

export function isHandedOver(step: RunningStep, { kind, name }: Source): boolean {
  if (isScratch(step, name)) return true;
  return Object.entries(step.files).some(([input, path]) => {
    if (kind === 'entry' && isWithin(name, path)) return true;
    const glob = (step.details as Partial<LinkedDetails> | undefined)?.spellings?.[input]?.glob;
    if (glob === undefined || kind !== 'content') return liesIn(path, name);
    return isWithin(path, name) && matchesGlob(glob, relative(path, name));
  });
}

/** It lies in the store, or among the step's inputs. */
export function isReadOnly(step: RunningStep, path: string): boolean {
  return (
    !isScratch(step, path) &&
    [step.store.folder, ...Object.values(step.files)].some((each) => liesIn(each, path))
  );
}

export function isKnown(reads: readonly Source[], { kind, name }: Source): boolean {
  if (reads.some((known) => covers(known, { kind, name }))) return true;
  if (kind === 'variable') return false;
  const real = realPath(name);
  return reads.some(
    (known) =>
      known.kind !== 'variable' &&
      ((kind === 'entry' && isWithin(name, known.name)) ||
        covers({ ...known, name: realPath(known.name) }, { kind, name: real })),
  );
}

/** The ways in which a drawn value is put into a file's name. */
function textsOf(value: unknown): string[] {
  if (value instanceof Date) return [String(value.getTime()), value.toISOString().slice(0, 10)];
  if (Buffer.isBuffer(value)) return [value.toString('hex'), value.toString('base64url')];
  if (typeof value !== 'number') return [String(value)];
  return [10, 16, 36].map((base) => value.toString(base).replace(/^0\.(.{1,4}).*/, '$1'));
}

/** A draw that only names a temporary file changes no result. */
export function namesTemporary(value: unknown, path: string): boolean {
  return isWithin(tmpdir(), path) && textsOf(value).some((text) => path.includes(text));
}
