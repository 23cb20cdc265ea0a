// Every write and removal among the user's files is decided here, on real paths.
// Some paths are never replaced. Elsewhere, a file is removed only if pipe wrote it there and the store has a sound
// copy. Anything else is moved to `rescued/`.

import {
  cpSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { basename, dirname, join, relative, sep } from 'node:path';
import { errorCode, UserError } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { itemsOf } from '../common/graph.ts';
import type { Digest } from '../common/identity.ts';
import { findPaths, type PathLink } from '../common/links.ts';
import { isWithin, lstatIfPresent, overlap, realPath, spellingsOf, upwards } from '../common/paths.ts';
import { linksIn, matchesGlob, statIfPresent } from '../common/walk.ts';
import type { Pipeline, PipelineNode } from './node-type.ts';
import { digestFile } from './store/blobs.ts';
import { hasSoundCopy } from './store/parts.ts';
import { exists, makeIgnoredFolder, projectFolder, type Store } from './store/store.ts';
import { listingUnlessLost } from './store/trees.ts';
import { readNote, type Written, writeNote } from './store/written.ts';

/** What a project is made of, as far as pipe knows it. */
export type Project = Pick<Pipeline, 'folder' | 'sources' | 'graph'>;

/** Gives a check that throws a UserError if writing to a path would replace the project, the store or the pipeline. */
export function protection(
  { folder, sources }: Project,
  storeFolder: string,
): (path: string, shown: string, options?: { sharesFolder?: boolean }) => void {
  const inStore = (name: string): string => join(storeFolder, name);
  // Nothing may be written inside a closed one either.
  const all = [
    ...sources.map((path) => ({ what: 'the pipeline itself', path, isClosed: false })),
    { what: 'the project', path: folder, isClosed: false },
    { what: "git's own folder", path: join(projectFolder(folder), '.git'), isClosed: true },
    ...['store', 'rescued'].map(inStore).map((path) => ({ what: 'the store', path, isClosed: true })),
    ...['runs', 'latest'].map(inStore).map((path) => ({ what: 'the store', path, isClosed: false })),
  ].map((each) => ({ ...each, paths: spellingsOf(each.path) }));
  return (path, shown, { sharesFolder = false } = {}) => {
    const real = realPath(path);
    const subject = real === path ? shown : `${shown}, which leads to ${real},`;
    for (const { paths, what, isClosed } of all) {
      if (isClosed && paths.some((each) => isWithin(each, real)))
        throw new UserError(`${subject} is part of ${what}, which no output may change. Use another path.`);
      if (paths.includes(real) && !sharesFolder)
        throw new UserError(`${subject} is ${what}, and would be replaced. Use another path.`);
      if (paths.some((each) => isWithin(real, each)) && !sharesFolder)
        throw new UserError(
          `${subject} holds ${what}, and an output is replaced whole. Name what the command writes in it.`,
        );
    }
  };
}

/** True if the real path is, holds or is part of what the link names. */
function isReadThrough({ absolute, glob }: Pick<PathLink, 'absolute' | 'glob'>, real: string): boolean {
  const isReached = (below: string): boolean =>
    spellingsOf(join(absolute, below)).some((root) => {
      if (!overlap(root, real)) return false;
      return (
        glob === undefined || isWithin(real, root) || matchesGlob(glob, join(below, relative(root, real)))
      );
    });
  return isReached('') || linksIn(absolute, glob, real).some(isReached);
}

function readsOf({ options, inferred }: PipelineNode): PathLink[] {
  return [...findPaths(options, 'read').map(({ link }) => link), ...(inferred?.paths ?? [])];
}

/** Throws if replacing the path would take an input away from a node. One that waits for `writer` expects just that. */
function checkNotRead({ graph }: Project, real: string, shown: string, writer?: PipelineNode): void {
  for (const node of itemsOf(graph)) {
    if (writer && node.writers.includes(writer.id)) continue;
    const link = readsOf(node).find((each) => {
      const isOwnFolder = node.id === writer?.id && !isWithin(real, realPath(each.absolute));
      return !isOwnFolder && isReadThrough(each, real);
    });
    if (link)
      throw new UserError(
        `${shown} would replace what the node ${node.name} reads as ${link.text}. Use another path.`,
      );
  }
}

/** What every write among the user's files needs to know. */
export interface WriteContext {
  store: Store;
  project: Project;
  /** Names the folder in `rescued/`. */
  run: string;
  warn(message: string): void;
}

/** Also to another disk, and into a folder that is there already. */
function move(from: string, to: string): void {
  if (lstatIfPresent(to)?.isDirectory() && lstatIfPresent(from)?.isDirectory()) {
    for (const name of readdirSync(from)) move(join(from, name), join(to, name));
    removeIfEmpty(from);
    return;
  }
  mkdirSync(dirname(to), { recursive: true });
  try {
    renameSync(from, to);
  } catch (error) {
    if (errorCode(error) !== 'EXDEV') throw error;
    cpSync(from, to, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true });
    rmSync(from, { recursive: true });
  }
}

/** True if it is gone. A folder that another disk is mounted on stays. */
function removeIfEmpty(folder: string): boolean {
  try {
    rmdirSync(folder);
    return true;
  } catch {
    return false;
  }
}

/** A folder and those above it, up to and including `root`, as far as they are empty. */
export function removeEmptyFolders(root: string, folder: string): void {
  for (const each of upwards(folder)) if (!isWithin(root, each) || !removeIfEmpty(each)) return;
}

/** For `pipe gc`: removes files that the caller knows to be as pipe wrote them, and the folders that this leaves empty. */
export function removeCollected(root: string, paths: readonly string[]): void {
  for (const path of paths) {
    if (lstatIfPresent(path)?.isFile() && isWithin(realPath(root), realPath(path))) rmSync(path);
    removeEmptyFolders(root, dirname(path));
  }
}

function rescue({ store, project, run, warn }: WriteContext, paths: readonly string[]): void {
  if (paths.length === 0) return;
  const [latest, home] = [realPath(join(store.folder, 'latest')), realPath(project.folder)];
  const names = paths.map((path) => relative(isWithin(latest, path) ? dirname(latest) : home, path));
  const placeIn = (folder: string, name: string): string =>
    join(folder, ...name.split(sep).map((part) => (part === '..' ? '_up' : part)));
  const isTaken = (folder: string, name: string): boolean =>
    [...upwards(placeIn(folder, name))].some((path, above) => {
      const stats = isWithin(folder, path) && lstatIfPresent(path);
      return stats && (above === 0 || !stats.isDirectory());
    });
  // One run may replace a path twice.
  let folder = join(store.folder, 'rescued', run);
  for (let count = 2; names.some((name) => isTaken(folder, name)); count++)
    folder = join(store.folder, 'rescued', `${run}-${count}`);
  makeIgnoredFolder(store, folder);
  for (const [at, path] of paths.entries()) move(path, placeIn(folder, names[at]));
  warn(
    `To make room for an output, ${listed(names, 3)} ${names.length === 1 ? 'was' : 'were'} moved to ${folder}.`,
  );
}

/** By real path: the digests of the files that pipe wrote, and an empty text for the folders that hold them. */
function filesWritten(store: Store, real: string, written?: Written): Map<string, Digest> {
  if (!written?.folder) return new Map(written ? [[real, written.digest]] : []);
  const files = new Map([[real, '']]);
  for (const [name, digest] of listingUnlessLost(store, written.digest) ?? []) {
    const path = join(real, name, '.').replace(/\/$/, '');
    for (const folder of upwards(path)) if (isWithin(real, folder)) files.set(folder, '');
    if (!name.endsWith('/')) files.set(path, digest);
  }
  return files;
}

interface Contents {
  /** The files that may be removed, and after them the folders that held them. */
  own: string[];
  foreign: string[];
}

/** Sorts what is at a real path. No link inside it is followed into a folder. */
async function contentsOf(store: Store, real: string, written?: Written): Promise<Contents> {
  const expected = filesWritten(store, real, written);
  const contents: Contents = { own: [], foreign: [] };

  async function isOwn(path: string): Promise<boolean> {
    const digest = expected.get(path);
    if (digest === '') return statIfPresent(path)?.isDirectory() ?? false;
    if (!digest || !statIfPresent(path)?.isFile() || (await digestFile(path)).digest !== digest) return false;
    return written?.isDisposable || hasSoundCopy(store, digest);
  }

  async function visit(path: string): Promise<void> {
    const isFolder = lstatIfPresent(path)?.isDirectory();
    const isOpened = isFolder && (path === real || expected.get(path) === '');
    if (isOpened) for (const name of readdirSync(path)) await visit(join(path, name));
    if (isFolder && path === real) return;
    contents[(await isOwn(path)) ? 'own' : 'foreign'].push(path);
  }

  if (lstatIfPresent(real)) await visit(real);
  return contents;
}

export interface Replacing {
  /** The node whose output this is. */
  writer?: PipelineNode;
  /** What pipe wrote there, for a caller that keeps its own notes. */
  written?: Written;
}

/** Makes room at a path, and gives its real path. A link stays, and so does the folder that it leads to. */
export async function clearPath(
  context: WriteContext,
  path: string,
  { writer, written }: Replacing = {},
): Promise<string> {
  const { store, project } = context;
  const real = realPath(path);
  const shown = relative(project.folder, path) || '.';
  // A link may have been made since the pipeline was checked.
  protection(project, store.folder)(path, shown);
  const stats = lstatIfPresent(real);
  if (stats && !stats.isFile() && !stats.isDirectory())
    throw new UserError(
      `${shown} is neither a file nor a folder, so it cannot be replaced. Use another path.`,
    );

  const { own, foreign } = await contentsOf(store, real, written ?? readNote(store, real).written);
  if (writer && foreign.length > 0) checkNotRead(project, real, shown, writer);
  rescue(context, foreign);
  for (const each of own) if (!removeIfEmpty(each)) rmSync(each, { force: true });
  if (!lstatIfPresent(path)?.isSymbolicLink()) removeIfEmpty(real);
  mkdirSync(dirname(real), { recursive: true });
  return real;
}

/** Puts a finished file or folder in the place of whatever is at `path`. */
export async function replacePath(
  context: WriteContext,
  staged: string,
  path: string,
  how?: Replacing,
): Promise<void> {
  const real = await clearPath(context, path, how);
  if (!statIfPresent(staged)?.isDirectory()) removeIfEmpty(real);
  move(staged, real);
}

/** Takes away a file that pipe wrote and no longer wants. One that was edited, or made a link, stays. */
export async function withdrawFile(context: WriteContext, path: string, written: Written): Promise<void> {
  const isAsWritten = lstatIfPresent(path)?.isFile() && (await digestFile(path)).digest === written.digest;
  if (isAsWritten) await clearPath(context, path, { written });
}

/** From now on, what is at the path counts as pipe's for as long as it stays unchanged. */
export function noteWritten(store: Store, path: string, { digest, folder, isDisposable }: Written): void {
  const real = realPath(path);
  if (readNote(store, real).written?.digest !== digest && exists(store))
    writeNote(store, real, { written: { digest, folder, isDisposable } });
}

export function linkTarget(path: string): string | undefined {
  return lstatIfPresent(path)?.isSymbolicLink() ? readlinkSync(path) : undefined;
}

/**
 * After a command, makes its output the link that it was before, or no link if it was none. The user's link would
 * otherwise be lost to an `rm -r` or a `mv`, and one that the command made would lead the next run to clear its target.
 */
export async function restoreLink(
  context: WriteContext,
  path: string,
  before?: string,
  written?: Written,
): Promise<void> {
  const now = linkTarget(path);
  if (now === before) return;
  if (now !== undefined) rmSync(path);
  else await clearPath(context, path, { written });
  if (before !== undefined) symlinkSync(before, path);
}

/** Such as /dev/stdout. It is written to, and nothing is replaced. */
export function isDevice(path: string): boolean {
  const stats = statIfPresent(path);
  return !!stats && (/^\/dev\/(std|fd\/)/.test(path) || !(stats.isFile() || stats.isDirectory()));
}

/** For a file that the user did not name: it replaces at most what pipe wrote there, and no node would read it. */
export async function isFreeFor({ store, project }: WriteContext, path: string): Promise<boolean> {
  const real = realPath(path);
  if (
    itemsOf(project.graph)
      .flatMap(readsOf)
      .some((link) => isReadThrough(link, real))
  )
    return false;
  const stats = lstatIfPresent(real);
  return (
    !stats || (stats.isFile() && readNote(store, real).written?.digest === (await digestFile(real)).digest)
  );
}

/** Throws a UserError if a flag such as `--to` names what pipe must not replace. `inputs` are read besides the pipeline's. */
export async function checkDestination(
  context: WriteContext,
  path: string,
  shown: string,
  inputs: readonly string[] = [],
): Promise<void> {
  const { store, project } = context;
  const real = realPath(path);
  const stats = lstatIfPresent(real);
  if (isDevice(path)) return;
  if (stats?.isDirectory()) throw new UserError(`${shown} is a folder. Name a file.`);
  protection(project, store.folder)(path, shown);
  if (!stats) return;
  const links = itemsOf(project.graph).flatMap(readsOf);
  const read = [...inputs, ...links.map(({ absolute }) => absolute)];
  // An earlier report that merely lies in a folder which is read is no input to speak of.
  const isEarlier = readNote(store, real).written?.digest === (await digestFile(real)).digest;
  if (isEarlier && !read.some((each) => realPath(each) === real)) return;
  checkNotRead(project, real, shown);
  if (inputs.some((absolute) => isReadThrough({ absolute }, real)))
    throw new UserError(`${shown} is also an input, and would be lost. Choose another name.`);
}

/**
 * Writes the file that a flag names. It appears only when it is whole, so a failure leaves an earlier one as it was.
 * A report or predictions are disposable. Any other file is replaced later only while the store has a copy.
 */
export async function writeUserFile(
  context: WriteContext,
  path: string,
  write: (staged: string) => Promise<void>,
  isDisposable = true,
): Promise<void> {
  if (isDevice(path)) return write(path);
  const real = realPath(path);
  const staged = join(dirname(real), `.${basename(real)}.${process.pid}.partial`);
  mkdirSync(dirname(real), { recursive: true });
  try {
    await write(staged);
    const written = { digest: (await digestFile(staged)).digest, isDisposable };
    const isSame = statIfPresent(real)?.isFile() && (await digestFile(real)).digest === written.digest;
    if (!isSame) await replacePath(context, staged, path);
    noteWritten(context.store, path, written);
  } finally {
    rmSync(staged, { force: true });
  }
}
