// The store's first map: digest → bytes. Whatever is read is checked against its digest.
import { createHash } from 'node:crypto';
import { closeSync, createReadStream, openSync, readFileSync, readSync, rmSync, utimesSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { errorCode, suppress } from '../../common/errors.ts';
import { DIGEST, type Digest, digestOf, hexOf } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { namesIn, pathIn, publish, type Store } from './store.ts';

export interface Blob {
  digest: Digest;
  size: number;
}

/** Every blob is given this modification time, so that one glance shows whether anything has written to it since. */
const BLOB_MTIME = new Date('2000-01-01T00:00:00Z');

const CHUNK_BYTES = 1 << 20;
/** The most that `writeFile` hands to the system at once. */
const WRITE_BYTES = 1 << 19;

export class LostBlob extends Error {
  override name = 'LostBlob';
  readonly digest: Digest;
  readonly how: 'missing' | 'damaged';

  constructor(digest: Digest, how: 'missing' | 'damaged') {
    super(`The blob ${digest} is ${how}.`);
    this.digest = digest;
    this.how = how;
  }
}

export function blobPath(store: Store, digest: Digest): string {
  const hex = hexOf(digest);
  return pathIn(store, 'blobs', hex.slice(0, 2), hex.slice(2));
}

export function allBlobs(store: Store): Digest[] {
  return namesIn(pathIn(store, 'blobs'))
    .flatMap((prefix) => namesIn(pathIn(store, 'blobs', prefix)).map((rest) => `sha256:${prefix}${rest}`))
    .filter((digest) => DIGEST.test(digest));
}

/** Reads a file piece by piece, so that its size does not matter. */
export async function digestFile(
  path: string,
  onChunk?: (chunk: Uint8Array) => Promise<unknown>,
): Promise<Blob> {
  const hash = createHash('sha256');
  const file = await open(path);
  try {
    const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, (await file.stat()).size + 1));
    for (let size = 0; ; ) {
      const { bytesRead } = await file.read(buffer, 0, buffer.length);
      if (bytesRead === 0) return { digest: `sha256:${hash.digest('hex')}`, size };
      hash.update(buffer.subarray(0, bytesRead));
      await onChunk?.(buffer.subarray(0, bytesRead));
      size += bytesRead;
    }
  } finally {
    await file.close();
  }
}

/** Always writes, even if the blob is there: that mends a damaged one, and tells `pipe gc` that it is in use. */
async function putBlob(store: Store, write: (file: FileHandle) => Promise<Blob>): Promise<Blob> {
  let blob: Blob = { digest: '', size: 0 };
  await publish(store, {
    mode: 0o444,
    async fill(file) {
      blob = await write(file);
      await file.utimes(BLOB_MTIME, BLOB_MTIME);
      return blobPath(store, blob.digest);
    },
  });
  return blob;
}

/** Bytes, a text, or bytes in pieces, which need not be in memory together. */
export type Content = Uint8Array | string | AsyncIterable<Uint8Array>;

/** Joins small pieces and cuts large ones, so that each chunk is one write. */
async function* chunksOf(content: Content): AsyncGenerator<Uint8Array> {
  const whole = typeof content === 'string' ? Buffer.from(content) : content;
  let [waiting, size]: [Uint8Array[], number] = [[], 0];
  for await (const piece of whole instanceof Uint8Array ? [whole] : whole) {
    for (let at = 0; at < piece.length; at += WRITE_BYTES) {
      const part = piece.subarray(at, at + WRITE_BYTES);
      if (size + part.length > WRITE_BYTES) {
        yield waiting.length === 1 ? waiting[0] : Buffer.concat(waiting);
        [waiting, size] = [[], 0];
      }
      waiting.push(part);
      size += part.length;
    }
  }
  yield Buffer.concat(waiting);
}

/** Each chunk is hashed while it is being written. */
async function writeChunks(file: FileHandle, chunks: AsyncIterable<Uint8Array>): Promise<Blob> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of chunks) {
    const written = file.writeFile(chunk);
    hash.update(chunk);
    size += chunk.length;
    await written;
  }
  return { digest: `sha256:${hash.digest('hex')}`, size };
}

export function writeBlob(store: Store, content: Content): Promise<Blob> {
  return putBlob(store, (file) => writeChunks(file, chunksOf(content)));
}

export function importFile(store: Store, path: string): Promise<Blob> {
  return putBlob(store, (file) => digestFile(path, (chunk) => file.writeFile(chunk)));
}

/** Throws LostBlob, with nothing stored, unless the content has this digest. */
export function receiveBlob(store: Store, digest: Digest, content: AsyncIterable<Uint8Array>): Promise<Blob> {
  return putBlob(store, async (file) => {
    const blob = await writeChunks(file, content);
    if (blob.digest !== digest) throw new LostBlob(digest, 'damaged');
    return blob;
  });
}

export function readBlob(store: Store, digest: Digest): Uint8Array {
  const bytes = suppress(() => readFileSync(blobPath(store, digest)), ['ENOENT']);
  if (!bytes) throw new LostBlob(digest, 'missing');
  if (digestOf(bytes) !== digest) throw new LostBlob(digest, 'damaged');
  return bytes;
}

/** The path of a blob that has just been checked, for one that may be too large to read at once. */
export function checkedBlobPath(store: Store, digest: Digest): string {
  const path = blobPath(store, digest);
  const file = suppress(() => openSync(path, 'r'), ['ENOENT']);
  if (file === undefined) throw new LostBlob(digest, 'missing');
  const [hash, buffer] = [createHash('sha256'), Buffer.allocUnsafe(CHUNK_BYTES)];
  try {
    for (let size = readSync(file, buffer); size > 0; size = readSync(file, buffer))
      hash.update(buffer.subarray(0, size));
  } finally {
    closeSync(file);
  }
  if (hash.digest('hex') !== hexOf(digest)) throw new LostBlob(digest, 'damaged');
  return path;
}

/** Copies a blob out of the store, so that no edit can reach the stored one. */
export async function exportBlob(
  store: Store,
  digest: Digest,
  path: string,
  executable = false,
): Promise<void> {
  if (!statIfPresent(blobPath(store, digest))) throw new LostBlob(digest, 'missing');
  const file = await open(path, 'w', executable ? 0o777 : 0o666);
  try {
    const copied = await digestFile(blobPath(store, digest), (chunk) => file.writeFile(chunk));
    if (copied.digest !== digest) throw new LostBlob(digest, 'damaged');
  } catch (error) {
    throw errorCode(error) === 'ENOENT' ? new LostBlob(digest, 'missing') : error;
  } finally {
    await file.close();
  }
}

export type BlobState = 'sound' | 'missing' | 'damaged';

/** Reads the bytes only if the file has been touched, or if `thorough`. */
export async function blobState(store: Store, digest: Digest, thorough = false): Promise<BlobState> {
  const path = blobPath(store, digest);
  const stats = statIfPresent(path);
  if (!stats) return 'missing';
  if (!thorough && stats.mtimeMs === BLOB_MTIME.getTime()) return 'sound';
  try {
    if ((await digestFile(path)).digest !== digest) return 'damaged';
    if (stats.mtimeMs !== BLOB_MTIME.getTime()) utimesSync(path, BLOB_MTIME, BLOB_MTIME);
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return 'missing';
    // A store that is not ours to write is merely slower to check.
    if (!['EPERM', 'EACCES', 'EROFS'].includes(errorCode(error) ?? '')) throw error;
  }
  return 'sound';
}

/** Throws LostBlob for the first that is missing or damaged. */
export async function requireBlobs(store: Store, digests: readonly Digest[]): Promise<void> {
  for (const digest of digests) {
    const state = await blobState(store, digest);
    if (state !== 'sound') throw new LostBlob(digest, state);
  }
}

export async function blobHolds(store: Store, digest: Digest, texts: readonly string[]): Promise<boolean> {
  // A text may lie across two chunks.
  const overlap = Math.max(...texts.map((text) => Buffer.byteLength(text)));
  let recent = Buffer.alloc(0);
  for await (const chunk of createReadStream(blobPath(store, digest), { highWaterMark: CHUNK_BYTES })) {
    recent = Buffer.concat([recent.subarray(-overlap), chunk]);
    if (texts.some((text) => recent.includes(text))) return true;
  }
  return false;
}

export function removeBlob(store: Store, digest: Digest): void {
  rmSync(blobPath(store, digest), { force: true });
}
