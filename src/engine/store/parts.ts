// A large file that is stored as its parts, so that two files share the parts that they have in common.
// The output's digest names the listing of the parts. The file is those parts, end to end.
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import PQueue from 'p-queue';
import * as z from 'zod';
import { allOf, remember, sum } from '../../common/collections.ts';
import { suppress } from '../../common/errors.ts';
import { DIGEST, type Digest, hexOf } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import {
  type Blob,
  blobChunks,
  blobPath,
  blobState,
  digestBytes,
  hasBlob,
  LostBlob,
  readBlob,
  stageBlob,
  unlessLost,
  writeBlob,
} from './blobs.ts';
import { type Output, readCheckedJson, toCheckedJson } from './records.ts';
import { pathIn, type Store } from './store.ts';

/** Below this, a file costs less than its many parts would. It decides digests, and so must not change. */
export const LEAST_BYTES_IN_PARTS = 8 * 2 ** 20;

const LONGEST_LISTING = 2 ** 27;

/** As many as Node has threads for hashing and writing. Each is in memory meanwhile. */
const PARTS_AT_ONCE = 4;

export interface Part extends Blob {
  name: string;
}

export interface NewPart {
  name: string;
  size: number;
  /** Known for a part that came from the store, which then is neither read nor hashed. */
  digest?: Digest;
  bytes(): Uint8Array;
}

/** A file to be stored, with the places at which it may be cut. */
export interface Divisible {
  parts: NewPart[];
}

// A listing may have come from a remote, and its digests become paths.
const listingSchema = z.object({
  parts: z.array(z.tuple([z.string(), z.string().regex(DIGEST), z.int().min(0)])),
});

function totalSize(parts: readonly { size: number }[]): number {
  return sum(parts.map(({ size }) => size));
}

/** Nothing if the bytes are no listing of parts. */
function parseParts(bytes: Uint8Array): Part[] | undefined {
  const listing = suppress(() => listingSchema.parse(JSON.parse(Buffer.from(bytes).toString())));
  return listing?.parts.map(([name, digest, size]) => ({ name, digest, size }));
}

export function readParts(store: Store, listing: Digest): Part[] {
  const parts = parseParts(readBlob(store, listing));
  if (!parts) throw new LostBlob(listing, 'damaged');
  return parts;
}

/** The file that a digest stands for, for a caller that has no record to say how it is stored. */
export function outputNamedBy(store: Store, digest: Digest): Output {
  const size = statIfPresent(blobPath(store, digest))?.size;
  if (size === undefined) {
    // A checkpoint folder's manifest has the digests of whole files.
    const alias = readCheckedJson<Alias>(aliasPath(store, digest));
    if (alias?.file === digest) return outputNamedBy(store, alias.listing);
    throw new LostBlob(digest, 'missing');
  }
  const parts = size <= LONGEST_LISTING ? parseParts(readBlob(store, digest)) : undefined;
  return parts ? { digest, size: totalSize(parts), inParts: true } : { digest, size };
}

export function isWorthDividing({ parts }: Divisible): boolean {
  return totalSize(parts) >= LEAST_BYTES_IN_PARTS;
}

export async function* undivided({ parts }: Divisible): AsyncGenerator<Uint8Array> {
  for (const part of parts) yield part.bytes();
}

/** `unsynced` lists the new blobs. They outlast the process, and once `syncBlobs` has seen to them, a power cut too. */
export async function writeParts(
  store: Store,
  { parts }: Divisible,
): Promise<{ output: Output; unsynced: Digest[] }> {
  const staged = new Map<Digest, Promise<void>>();
  const unsynced: Digest[] = [];
  async function stage(digest: Digest, bytes: Uint8Array): Promise<void> {
    if (await stageBlob(store, digest, bytes)) unsynced.push(digest);
  }
  async function write(part: NewPart): Promise<Digest> {
    if (part.digest && hasBlob(store, part.digest)) return part.digest;
    const bytes = part.bytes();
    const digest = await digestBytes(bytes);
    await remember(staged, digest, () => stage(digest, bytes));
    return digest;
  }

  const queue = new PQueue({ concurrency: PARTS_AT_ONCE });
  const digests = await allOf(parts.map((part) => queue.add(() => write(part))));
  const listing = { parts: parts.map(({ name, size }, at) => [name, digests[at], size]) };
  const { digest } = await writeBlob(store, JSON.stringify(listing));
  return { output: { digest, size: totalSize(parts), inParts: true }, unsynced };
}

/** The file's bytes. Throws LostBlob at the first part that is missing or damaged. */
export async function* joinedChunks(store: Store, listing: Digest): AsyncGenerator<Uint8Array> {
  for (const { digest } of readParts(store, listing)) yield* blobChunks(store, digest);
}

/** Ties the digest of a file in the project to the listing that it was made from. It is kept under both. */
interface Alias {
  file: Digest;
  listing: Digest;
}

function aliasPath(store: Store, digest: Digest): string {
  return pathIn(store, 'aliases', `${hexOf(digest)}.json`);
}

/** An output as it is outside the store, where a file is known by the digest of all its bytes. */
export async function asFile(store: Store, output: Output): Promise<Output> {
  if (!output.inParts) return output;
  const { inParts: _, digest: listing, ...rest } = output;
  const known = readCheckedJson<Alias>(aliasPath(store, listing));
  if (known) return { ...rest, digest: known.file };

  const hash = createHash('sha256');
  for await (const chunk of joinedChunks(store, listing)) hash.update(chunk);
  const alias: Alias = { file: `sha256:${hash.digest('hex')}`, listing };
  // A read-only store still serves hits.
  suppress(() => {
    mkdirSync(pathIn(store, 'aliases'), { recursive: true });
    for (const digest of [alias.file, listing]) writeFileSync(aliasPath(store, digest), toCheckedJson(alias));
  });
  return { ...rest, digest: alias.file };
}

/** Whether the file of this digest could be made again from the store. It reads every byte. */
export async function hasSoundCopy(store: Store, file: Digest): Promise<boolean> {
  if ((await blobState(store, file, true)) === 'sound') return true;
  const alias = readCheckedJson<Alias>(aliasPath(store, file));
  const parts = alias && unlessLost(() => readParts(store, alias.listing));
  for (const { digest } of parts ?? []) if ((await blobState(store, digest, true)) !== 'sound') return false;
  return parts !== undefined;
}
