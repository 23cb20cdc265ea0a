// A model's folder in the Hub's cache, as Python's clients lay it out: blobs/HASH, snapshots/COMMIT/PATH as a link to
// its blob, and refs/REVISION. pipe adds .pipe/, for unfinished downloads and for its notes of what it has checked.
import { createHash, randomBytes } from 'node:crypto';
import { copyFileSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { suppress } from '../../common/errors.ts';
import { COMMIT, type HubModel } from '../../common/hub-names.ts';
import { hexOf } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import type { HubFile } from '../../downloads/hub/client.ts';
import { cacheFolder } from '../../downloads/hub/settings.ts';
import { digestFile } from '../store/blobs.ts';
import { stampAt } from '../store/digests.ts';
import { readIfPresent } from '../store/store.ts';

export type PinnedModel = HubModel & { commit: string };

export const FILE_HASH = /^([0-9a-f]{40}|[0-9a-f]{64})$/;

/** The files that were found sound, each with its stamp at the time. */
export interface Note {
  files: (HubFile & { stamp?: string })[];
  /** The Hub's list was at hand, so no file is lacking. */
  isComplete: boolean;
}

export function inRepo({ repo }: HubModel, ...parts: string[]): string {
  return join(cacheFolder(), `models--${repo.replace('/', '--')}`, ...parts);
}

export function inSnapshot(model: PinnedModel, path = ''): string {
  return inRepo(model, 'snapshots', model.commit, path);
}

/** A reader sees the old entry or the new one, whenever the process dies. */
function replace(model: HubModel, path: string, make: (staged: string) => void): void {
  const staged = inRepo(model, '.pipe', randomBytes(8).toString('hex'));
  for (const each of [staged, path]) mkdirSync(dirname(each), { recursive: true });
  try {
    make(staged);
    renameSync(staged, path);
  } finally {
    rmSync(staged, { force: true });
  }
}

/** A cache that is not ours to write still serves what it has. */
function writeIfAllowed(model: HubModel, path: string, text: string): void {
  const write = (): void => replace(model, path, (staged) => writeFileSync(staged, text));
  suppress(write, ['EACCES', 'EPERM', 'EROFS']);
}

const refFile = (model: HubModel): string => inRepo(model, 'refs', model.revision ?? 'main');

/** The commit that the revision stood for when any client last asked. */
export function cachedCommit(model: HubModel): string | undefined {
  const commit = suppress(() => readIfPresent(refFile(model)), ['EISDIR'])?.trim();
  return commit && COMMIT.test(commit) ? commit : undefined;
}

export function writeRef(model: PinnedModel): void {
  if (cachedCommit(model) !== model.commit) writeIfAllowed(model, refFile(model), model.commit);
}

const noteFile = (model: PinnedModel): string => inRepo(model, '.pipe', `${model.commit}.json`);

export function readNote(model: PinnedModel): Note | undefined {
  const note: Note | undefined = suppress(() => JSON.parse(readIfPresent(noteFile(model)) ?? ''));
  return Array.isArray(note?.files) ? note : undefined;
}

export function writeNote(model: PinnedModel, { files, isComplete }: Note): void {
  const stamped = files.map((file) => ({ ...file, stamp: stampAt(inSnapshot(model, file.path)) }));
  writeIfAllowed(model, noteFile(model), JSON.stringify({ files: stamped, isComplete }));
}

export function isUntouched(model: PinnedModel, { path, stamp }: Note['files'][number]): boolean {
  return stamp !== undefined && stamp === stampAt(inSnapshot(model, path));
}

/** Reads all of the file. */
export async function holds(path: string, { size, hash }: HubFile): Promise<boolean> {
  if (statIfPresent(path)?.size !== size) return false;
  if (hash.length === 64) return hexOf((await digestFile(path)).digest) === hash;
  const git = createHash('sha1').update(`blob ${size}\0`);
  await digestFile(path, async (chunk) => git.update(chunk));
  return git.digest('hex') === hash;
}

export function linkToBlob(model: PinnedModel, { path, hash }: HubFile): void {
  const [blob, link] = [inRepo(model, 'blobs', hash), inSnapshot(model, path)];
  replace(model, link, (staged) => {
    try {
      symlinkSync(relative(dirname(link), blob), staged);
    } catch {
      // Windows lets few users make links.
      copyFileSync(blob, staged);
    }
  });
}
