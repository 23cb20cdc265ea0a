// Under `pipe rerun`, a step's key has its input files as the past run found them.
// A step whose files have changed since can then be served from the store, but it cannot run.
import { resolve } from 'node:path';
import type { PathLink } from '../../common/links.ts';
import { lstatIfPresent, realPath } from '../../common/paths.ts';
import type { Context } from '../context.ts';
import type { Step } from '../node-type.ts';
import { fileIngredient, listingDigest } from '../store/records.ts';
import type { FileInput, InferredInput, Work } from '../work.ts';
import { placedAt } from './inputs.ts';

function fileWith(ingredient: string, link: PathLink): FileInput {
  const listing = listingDigest(ingredient);
  const output = { digest: listing ?? ingredient, size: 0, folder: listing !== undefined };
  return { link, view: {}, output, stamp: '', listing: async () => [] };
}

/** What the past run found in a file, unless `found` is the same. What a node writes may come out differently. */
export function asRecorded(
  { node: { pinned } }: Step,
  link: PathLink,
  found: FileInput | 'absent',
  needs: readonly Step[],
): FileInput | undefined {
  if (!pinned || !Object.hasOwn(pinned.files, link.text)) return undefined;
  const recorded = pinned.files[link.text];
  const isSame = found !== 'absent' && fileIngredient(found.output) === recorded;
  return isSame || link.awaited || placedAt(link, needs).length > 0 ? undefined : fileWith(recorded, link);
}

/**
 * The inferred inputs in a step's key, by their relative paths.
 * A file that is gone is no longer inferred, and an edited script may name others. So after any change, they are the past run's.
 */
export function inferredFiles(
  { pipeline }: Context,
  step: Step,
  inputs: readonly InferredInput[],
  needs: readonly Step[],
): Pick<Work, 'files' | 'outdated'> {
  const files = new Map<string, FileInput>();
  const outdated: string[] = [];
  for (const { link, keyed } of inputs) {
    if (!keyed) continue;
    const text = link.relative;
    const recorded = link.looksWritten ? undefined : asRecorded(step, { ...link, text }, keyed, needs);
    if (recorded) outdated.push(text);
    files.set(text, recorded ?? keyed);
  }
  const { pinned } = step.node;
  if (!pinned) return { files: Object.fromEntries(files), outdated };

  const pastFiles = pinned.inferred.map((text): [string, FileInput] => {
    const file = files.get(text);
    if (file) return [text, file];
    const absolute = resolve(realPath(pipeline.folder), text);
    if (!lstatIfPresent(absolute)) outdated.push(text);
    const link: PathLink = { $link: 'path', access: 'search', text, relative: text, absolute };
    return [text, fileWith(pinned.files[text], link)];
  });
  return { files: Object.fromEntries(outdated.length > 0 ? pastFiles : files), outdated };
}
