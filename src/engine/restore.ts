// Keeps the project's copies of stored outputs right.
import { rmSync } from 'node:fs';
import { hashOf } from '../common/identity.ts';
import { realPath } from '../common/paths.ts';
import type { Context } from './context.ts';
import type { Restorer, Step } from './node-type.ts';
import { blobState, LostBlob } from './store/blobs.ts';
import { lock } from './store/locks.ts';
import type { Output } from './store/records.ts';
import { scratchPath } from './store/store.ts';
import { blobsOf, exportOutput } from './store/trees.ts';
import { noteWritten, replacePath, type Site, withdrawFile } from './user-files.ts';

export function pathLock(path: string): string {
  return `path-${hashOf(realPath(path))}`;
}

export function siteOf({ store, pipeline, id, emit }: Context): Site {
  return { store, project: pipeline, run: id, warn: (message) => emit({ kind: 'notice', message }) };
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
  const release = await lock(await context.locks(), [pathLock(path)]);
  const staged = scratchPath(context.store);
  try {
    if (await isInPlace(context, output, path)) return;
    await exportOutput(context.store, output, staged);
    await replacePath(siteOf(context), staged, path, { writer: node });
    noteWritten(context.store, path, output);
  } finally {
    rmSync(staged, { recursive: true, force: true });
    release();
  }
}

/** Throws LostBlob if an output is neither in place nor in the store. */
export function restorerFor(context: Context, step: Step): Restorer {
  const onlyLooks = context.mode === 'status';
  return {
    async place(output, path) {
      const wasInPlace = await isInPlace(context, output, path);
      step.placed ??= new Map();
      step.placed.set(path, { output, inPlace: wasInPlace || !onlyLooks });
      if (wasInPlace && !onlyLooks) noteWritten(context.store, path, output);
      if (wasInPlace) return;
      for (const digest of blobsOf(context.store, output)) {
        const state = await blobState(context.store, digest);
        if (state !== 'sound') throw new LostBlob(digest, state);
      }
      if (!onlyLooks) await restore(context, step, output, path);
    },
    async withdraw(digest, path) {
      if (!onlyLooks) await withdrawFile(siteOf(context), path, { digest });
    },
  };
}
