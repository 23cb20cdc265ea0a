// The files that a step reads, as they are now.

import { join } from 'node:path';
import { UserError } from '../../common/errors.ts';
import type { PathLink } from '../../common/links.ts';
import { overlap, realPath } from '../../common/paths.ts';
import type { WalkOptions } from '../../common/walk.ts';
import type { Context } from '../context.ts';
import type { Action, Step } from '../node-type.ts';
import { isInPlace } from '../restore.ts';
import type { Output } from '../store/records.ts';
import type { FileInput } from '../work.ts';

/** A folder is read without the store, and without the step's own outputs. */
function viewOf({ store }: Context, link: PathLink, action: Action): WalkOptions {
  const own = ['store', 'rescued', 'runs', 'latest'].map((name) => join(store.folder, name));
  return {
    glob: link.glob,
    skip: [...own, ...Object.values(action.writes ?? {})].filter((path) => path !== link.absolute),
  };
}

interface Placed {
  by: Step;
  path: string;
  output: Output;
  inPlace: boolean;
  /** It is the very file or folder that is read. */
  isWhole: boolean;
}

/** The outputs of earlier steps that are, hold or lie in what the link names. */
export function placedAt({ absolute }: PathLink, needs: readonly Step[]): Placed[] {
  const all = needs.flatMap((by) => [...(by.placed ?? [])].map(([path, state]) => ({ by, path, ...state })));
  const real = all.length > 0 ? realPath(absolute) : absolute;
  return all
    .filter(({ path }) => overlap(path, absolute) || overlap(realPath(path), real))
    .map((placed) => ({ ...placed, isWhole: placed.path === absolute || realPath(placed.path) === real }));
}

/** `unknown`: in `pipe status`, it takes an upstream output that has yet to be restored. */
export async function readInput(
  context: Context,
  link: PathLink,
  action: Action,
  needs: readonly Step[],
): Promise<FileInput | 'absent' | 'unknown'> {
  const view = viewOf(context, link, action);
  const placed = placedAt(link, needs);
  const pending = placed.find(({ inPlace }) => !inPlace);
  if (pending?.isWhole && !pending.output.folder)
    return { link, view, output: pending.output, stamp: '', listing: async () => [] };
  if (pending) return 'unknown';

  const snapshot = await context.digests.snapshot(link.absolute, view);
  // Two runs with different params may write one path. Neither may take the other's file for its own.
  for (const { by, path, output, isWhole } of placed) {
    if (isWhole && output.digest === snapshot?.output.digest) continue;
    if (await isInPlace(context, output, path)) continue;
    throw new UserError(
      `${link.text} was changed after ${by.id} wrote it, perhaps by another run with other params. Run again, or put the params in the path.`,
    );
  }
  const isEmptyMatch = link.glob !== undefined && snapshot?.output.size === '[]'.length;
  return snapshot && !isEmptyMatch ? { ...snapshot, link, view } : 'absent';
}

/** True if it was written to since it was read, even if its content was put back. */
export async function wasTouched({ digests }: Context, file: FileInput): Promise<boolean> {
  // The digest tells of a write that came too soon after another to move the file's times.
  const now = await digests.snapshot(file.link.absolute, file.view);
  return now?.stamp !== file.stamp || now.output.digest !== file.output.digest;
}
