// Keeps the project's copies of stored outputs right, and never loses a file that pipe did not write.
import { copyFileSync, cpSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { errorCode } from '../common/errors.ts';
import { hashOf } from '../common/identity.ts';
import { statIfPresent } from '../common/walk.ts';
import { listed } from '../common/wording.ts';
import type { Context } from './context.ts';
import type { Delivery, Step } from './node-type.ts';
import { blobState, LostBlob } from './store/blobs.ts';
import type { Snapshot } from './store/digests.ts';
import { lock } from './store/presence.ts';
import type { Output } from './store/records.ts';
import { scratchPath } from './store/store.ts';
import { blobsOf, exportOutput, isEmptyFolder } from './store/trees.ts';

export function pathLock(path: string): string {
  return `path-${hashOf(path)}`;
}

function look(context: Context, path: string): Promise<Snapshot | undefined> {
  return context.digests.snapshot(path, { everything: true });
}

/** Copies the files at `path` whose content is not in the store to `rescued/`. */
async function rescue(context: Context, path: string): Promise<void> {
  const { store, pipeline } = context;
  const shelf = join(store.folder, 'rescued', context.id);
  const rescued: string[] = [];
  for (const [name, digest] of (await (await look(context, path))?.listing()) ?? []) {
    if (isEmptyFolder(name) || (await blobState(store, digest)) === 'sound') continue;
    const shown = relative(pipeline.folder, join(path, name));
    const target = join(shelf, ...shown.split(sep).map((part) => (part === '..' ? '_up' : part)));
    mkdirSync(dirname(target), { recursive: true });
    copyFileSync(join(path, name), target);
    rescued.push(shown);
  }
  if (rescued.length === 0) return;
  writeFileSync(join(dirname(shelf), '.gitignore'), '*\n');
  const message = `${listed(rescued, 3)} was not as a finished step left it, and is being replaced. A copy is in ${shelf}.`;
  context.emit({ kind: 'notice', message });
}

/** Makes room for an output. The caller holds the path's lock. */
export async function clearPath(context: Context, path: string): Promise<void> {
  await rescue(context, path);
  rmSync(path, { recursive: true, force: true });
  mkdirSync(dirname(path), { recursive: true });
}

function move(from: string, to: string): void {
  try {
    renameSync(from, to);
  } catch (error) {
    if (errorCode(error) !== 'EXDEV') throw error;
    cpSync(from, to, { recursive: true });
  }
}

export async function isInPlace(context: Context, output: Output, path: string): Promise<boolean> {
  const found = (await look(context, path))?.output;
  return (
    found?.digest === output.digest &&
    !found.folder === !output.folder &&
    !found.executable === !output.executable
  );
}

async function restore(context: Context, output: Output, path: string): Promise<void> {
  const release = await lock(await context.presence(), [pathLock(path)]);
  const staged = scratchPath(context.store);
  try {
    if (await isInPlace(context, output, path)) return;
    await exportOutput(context.store, output, staged);
    await clearPath(context, path);
    move(staged, path);
  } finally {
    rmSync(staged, { recursive: true, force: true });
    release();
  }
}

/** Throws LostBlob if an output is neither in place nor in the store. */
export function deliveryFor(context: Context, step: Step): Delivery {
  const onlyLooks = context.mode === 'status';
  return {
    async place(output, path) {
      const wasInPlace = await isInPlace(context, output, path);
      step.placed ??= new Map();
      step.placed.set(path, { output, inPlace: wasInPlace || !onlyLooks });
      if (wasInPlace) return;
      for (const digest of blobsOf(context.store, output)) {
        const state = await blobState(context.store, digest);
        if (state !== 'sound') throw new LostBlob(digest, state);
      }
      if (!onlyLooks) await restore(context, output, path);
    },
    async withdraw(digest, path) {
      if (onlyLooks || !statIfPresent(path)?.isFile()) return;
      if ((await look(context, path))?.output.digest === digest) rmSync(path, { force: true });
    },
  };
}
