// Moves a file or a whole folder into the store, and out again.
import { mkdirSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { suppress } from '../../common/errors.ts';
import { DIGEST, type Digest, digestOf } from '../../common/identity.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import { blobChunks, type Content, importFile, LostBlob, readBlob, unlessLost, writeBlob } from './blobs.ts';
import { entryOf, isExecutable, type Listing } from './digests.ts';
import { joinedChunks, readParts } from './parts.ts';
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
  const listing = suppress(() => JSON.parse(text));
  if (Array.isArray(listing) && listing.every(isSafeEntry)) return listing;
  throw new LostBlob(digest, 'damaged');
}

export function listingUnlessLost(store: Store, digest: Digest): Listing | undefined {
  return unlessLost(() => readListing(store, digest));
}

/** The blobs that an output is made of, as far as its listing can be read. */
export function blobsOf(store: Store, { digest, folder, inParts }: Output): Digest[] {
  if (inParts)
    return [digest, ...(unlessLost(() => readParts(store, digest)) ?? []).map((part) => part.digest)];
  const listing = (folder && listingUnlessLost(store, digest)) || [];
  return [digest, ...listing.filter(([name]) => !isEmptyFolder(name)).map((entry) => entry[1])];
}

/** The blobs of all the outputs of a record or a save. */
export function blobsAmong(store: Store, outputs: Record<string, Output> = {}): Digest[] {
  return Object.values(outputs).flatMap((output) => blobsOf(store, output));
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

/** Stores files, one after another, as a folder. `bytes` is the size of them all. */
export async function writeFolder(
  store: Store,
  files: Record<string, Content>,
): Promise<{ output: Output; bytes: number }> {
  const listing: Listing = [];
  let bytes = 0;
  for (const name of Object.keys(files).sort()) {
    const { digest, size } = await writeBlob(store, files[name]);
    listing.push([name, digest]);
    bytes += size;
  }
  return { output: { ...(await writeBlob(store, JSON.stringify(listing))), folder: true }, bytes };
}

function writeCopy(path: string, chunks: AsyncIterable<Uint8Array>, executable = false): Promise<void> {
  return writeFile(path, chunks, { mode: executable ? 0o777 : 0o666 });
}

/** Copies an output out of the store, so that no edit can reach the stored one. */
export async function exportOutput(store: Store, output: Output, path: string): Promise<void> {
  mkdirSync(output.folder ? path : dirname(path), { recursive: true });
  if (output.inParts) return writeCopy(path, joinedChunks(store, output.digest));
  if (!output.folder) return writeCopy(path, blobChunks(store, output.digest), output.executable);
  for (const [name, digest, executable] of readListing(store, output.digest)) {
    const target = join(path, name);
    mkdirSync(isEmptyFolder(name) ? target : dirname(target), { recursive: true });
    if (!isEmptyFolder(name)) await writeCopy(target, blobChunks(store, digest), executable);
  }
}
