import { join } from 'node:path';
import { hashOf } from '../common/identity.ts';
import { lstatIfPresent, realPath } from '../common/paths.ts';
import type { Context } from './context.ts';
import type { Restorer, Step } from './node-type.ts';
import { requireBlobs } from './store/blobs.ts';
import { withLock } from './store/locks.ts';
import { asFile } from './store/parts.ts';
import type { Output } from './store/records.ts';
import { namesIn, withScratch } from './store/store.ts';
import { blobsOf, exportOutput, readListing } from './store/trees.ts';
import { clearPath, noteWritten, replacePath, type WriteContext, withdrawFile } from './user-files.ts';

export function pathLock(path: string): string {
  return `path-${hashOf(realPath(path))}`;
}

export function writeContextOf({ store, pipeline, id, warn }: Context): WriteContext {
  return { store, project: pipeline, run: id, warn };
}

export async function isInPlace(context: Context, output: Output, path: string): Promise<boolean> {
  const found = (await context.digests.snapshot(path, { everything: true }))?.output;
  return (
    found?.digest === output.digest &&
    !found.folder === !output.folder &&
    !found.executable === !output.executable
  );
}

async function restore(context: Context, { node }: Step, output: Output, path: string): Promise<void> {
  async function restoreThrough(staged: string): Promise<void> {
    const file = await asFile(context.store, output);
    if (await isInPlace(context, file, path)) return;
    await exportOutput(context.store, output, staged);
    await replacePath(writeContextOf(context), staged, path, { writer: node });
    noteWritten(context.store, path, file);
  }
  await withLock(await context.locks(), pathLock(path), () => withScratch(context.store, restoreThrough));
}

/** Throws LostBlob if an output is neither in place nor in the store. */
export function restorerFor(context: Context, step: Step): Restorer {
  const isDryRun = context.mode === 'status';
  const restorer: Restorer = {
    async place(output, path) {
      const file = await asFile(context.store, output);
      const wasInPlace = await isInPlace(context, file, path);
      step.placed ??= new Map();
      step.placed.set(path, { output: file, inPlace: wasInPlace || !isDryRun });
      if (wasInPlace && !isDryRun) noteWritten(context.store, path, file);
      if (wasInPlace) return;
      await requireBlobs(context.store, blobsOf(context.store, output));
      if (!isDryRun) await restore(context, step, output, path);
    },
    async placeInto({ digest }, folder, rivals) {
      const files = new Map(readListing(context.store, digest).map(([name, file]) => [name, file]));
      for (const [name, file] of files) await restorer.place({ digest: file, size: 0 }, join(folder, name));
      const stale = namesIn(folder).filter((name) => rivals.test(name) && !files.has(name));
      for (const name of isDryRun ? [] : stale)
        await clearPath(writeContextOf(context), join(folder, name), { writer: step.node });
    },
    async withdraw(digest, path) {
      if (isDryRun) return;
      const written = { digest, folder: true } as const;
      const isThatFolder =
        lstatIfPresent(path)?.isDirectory() && (await isInPlace(context, { ...written, size: 0 }, path));
      if (isThatFolder) await clearPath(writeContextOf(context), path, { written });
      else await withdrawFile(writeContextOf(context), path, { digest });
    },
  };
  return restorer;
}
