// Moves a file or a whole folder into the store, and out again.
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DIGEST, type Digest, digestOf } from '../../common/identity.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import { blobState, exportBlob, importFile, LostBlob, readBlob, writeBlob } from './blobs.ts';
import { entryOf, isExecutable, type Listing } from './digests.ts';
import type { Output } from './records.ts';
import type { Store } from './store.ts';

export function isEmptyFolder(name: string): boolean {
  return name.endsWith('/');
}

/** A listing may have come from a remote, and both its names and its digests become paths. */
function isSafeEntry(entry: unknown): boolean {
  const [name, digest] = Array.isArray(entry) ? entry : [];
  const isInside = typeof name === 'string' && !/(^|[/\\])\.\.([/\\]|$)|\0/.test(name);
  return isInside && typeof digest === 'string' && DIGEST.test(digest);
}

export function readListing(store: Store, digest: Digest): Listing {
  const text = Buffer.from(readBlob(store, digest)).toString();
  try {
    const listing = JSON.parse(text);
    if (listing.every(isSafeEntry)) return listing;
  } catch {
    // It is no list at all.
  }
  throw new LostBlob(digest, 'damaged');
}

/** Reads the blob, which is one of the output's. */
export async function isUsable(store: Store, output: Output, digest: Digest): Promise<boolean> {
  try {
    if (output.folder) readListing(store, output.digest);
    return (await blobState(store, digest, true)) === 'sound';
  } catch (error) {
    if (error instanceof LostBlob) return false;
    throw error;
  }
}

/** The blobs that an output is made of, as far as its listing can be read. */
export function blobsOf(store: Store, { digest, folder }: Output): Digest[] {
  try {
    const files = folder ? readListing(store, digest).filter(([name]) => !isEmptyFolder(name)) : [];
    return [digest, ...files.map((entry) => entry[1])];
  } catch (error) {
    if (error instanceof LostBlob) return [digest];
    throw error;
  }
}

/** Nothing if the path leads nowhere. */
export async function importPath(store: Store, path: string): Promise<Output | undefined> {
  const stats = statIfPresent(path);
  if (!stats) return undefined;
  if (!stats.isDirectory())
    return { ...(await importFile(store, path)), executable: isExecutable(stats) || undefined };
  const listing: Listing = [];
  for (const { name, stats: each } of walk(path, { everything: true })) {
    const digest = isEmptyFolder(name) ? digestOf('') : (await importFile(store, join(path, name))).digest;
    listing.push(entryOf(name, digest, isExecutable(each)));
  }
  return { ...(await writeBlob(store, JSON.stringify(listing))), folder: true };
}

export async function exportOutput(store: Store, output: Output, path: string): Promise<void> {
  mkdirSync(output.folder ? path : dirname(path), { recursive: true });
  if (!output.folder) return exportBlob(store, output.digest, path, output.executable);
  for (const [name, digest, executable] of readListing(store, output.digest)) {
    const target = join(path, name);
    mkdirSync(isEmptyFolder(name) ? target : dirname(target), { recursive: true });
    if (!isEmptyFolder(name)) await exportBlob(store, digest, target, executable);
  }
}
