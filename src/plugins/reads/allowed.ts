// What a plugin may read without declaring it: what cannot make a result stale, and what is in the step's key already.
import { tmpdir } from 'node:os';
import { relative } from 'node:path';
import { isCredentialName } from '../../common/credentials.ts';
import { isWithin, realPath } from '../../common/paths.ts';
import { matchesGlob } from '../../common/walk.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import { pathIn } from '../../engine/store/store.ts';
import type { LinkedDetails } from '../../nodes/definition.ts';
import type { Script } from '../bundle.ts';
import { isAsInstalled } from '../packages.ts';
import type { Access } from './access.ts';
import { type Caller, isPartOfPipe } from './callers.ts';
import { covers, type Source } from './recorded.ts';

const TEMPORARY_FOLDER = /^(TMPDIR|TMP|TEMP)$/;
/** By these, libraries decide how to log, how many threads to start, and where their own parts are. */
const LIBRARY_SETTINGS =
  /^(DEBUG(_\w+)?|NODE_(?!ENV$)\w+|npm_\w+|(COLOR)?TERM(_\w+)?|(FORCE|NO)_COLOR|CI|PATH|HOME|XDG_\w+|UV_\w+|MALLOC_\w+|\w*GRACEFUL_FS\w*|READABLE_STREAM)$/;
/** By these, libraries tell which machine they are on. */
const SYSTEM_FILES = /^\/(proc|sys|lib\w*)(\/|$)|^\/usr\/bin\/ldd$|^\/etc\/\w+-release$/;

function isHarmlessPath(script: Script, { kind, name }: Access, { through, isImport }: Caller): boolean {
  if (name === '/dev/null' || isPartOfPipe(name)) return true;
  const folders = script.packages.map(({ folder }) => folder);
  if (kind === 'entry' && [tmpdir(), script.path, ...folders].some((path) => isWithin(name, path)))
    return true;
  const isLibrary = through.length > 0;
  if (isLibrary && (SYSTEM_FILES.test(name) || name === process.execPath)) return true;
  const holder = script.packages.findLast(({ folder }) => isWithin(folder, name));
  // A package also loads those that it does not list, such as the binary for this platform.
  return (
    (holder ? !holder.isEditable || (isLibrary && isImport) : isLibrary && isImport) && isAsInstalled(name)
  );
}

export function isHarmless(script: Script, access: Access, caller: Caller): boolean {
  const { kind, name } = access;
  if (kind === 'variable')
    return (
      isCredentialName(name) ||
      TEMPORARY_FOLDER.test(name) ||
      (caller.through.length > 0 && LIBRARY_SETTINGS.test(name))
    );
  if (kind === 'variables' || kind === 'draw' || kind === 'program')
    // As they load, libraries make ids, note the time, and probe the system.
    return caller.loading !== undefined && isAsInstalled(caller.loading);
  return kind !== 'host' && isHarmlessPath(script, access, caller);
}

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
