// The store's first map: digest → bytes. Whatever is read is checked against its digest.
import { createHash, subtle } from 'node:crypto';
import {
  chmodSync,
  closeSync,
  createReadStream,
  openSync,
  readFileSync,
  readSync,
  rmSync,
  writeFile,
} from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { errorCode, suppress } from '../../common/errors.ts';
import { DIGEST, type Digest, digestOf, hexOf } from '../../common/identity.ts';
import { statIfPresent } from '../../common/walk.ts';
import { namesIn, pathIn, publish, type Store } from './store.ts';

export interface Blob {
  digest: Digest;
  size: number;
}

/**
 * A blob is given this modification time once it is on the disk. Any other time means that it may not have got there, or
 * that something has written to it since. Its change time says when a step last stored it, which `pipe gc` goes by.
 */
const BLOB_MTIME = new Date('2000-01-01T00:00:00Z');

const READ_ONLY = 0o444;
const CHUNK_BYTES = 1 << 20;
const MOST_BYTES_COPIED = 1 << 24;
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

export function unlessLost<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof LostBlob) return undefined;
    throw error;
  }
}

export function blobPath(store: Store, digest: Digest): string {
  const hex = hexOf(digest);
  return pathIn(store, 'blobs', hex.slice(0, 2), hex.slice(2));
}

export function hasBlob(store: Store, digest: Digest): boolean {
  return statIfPresent(blobPath(store, digest)) !== undefined;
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

/** Hashes on another thread. That takes a copy, so a large array is hashed on this one, with other work let in between. */
export async function digestBytes(bytes: Uint8Array): Promise<Digest> {
  if (bytes.length <= MOST_BYTES_COPIED)
    return `sha256:${Buffer.from(await subtle.digest('SHA-256', bytes as Uint8Array<ArrayBuffer>)).toString('hex')}`;
  const hash = createHash('sha256');
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
    hash.update(bytes.subarray(at, at + CHUNK_BYTES));
    await nextTurn();
  }
  return `sha256:${hash.digest('hex')}`;
}

/** Always writes, even if the blob is there: that mends a damaged one, and tells `pipe gc` that it is in use. */
async function putBlob(store: Store, write: (file: FileHandle) => Promise<Blob>): Promise<Blob> {
  let blob: Blob = { digest: '', size: 0 };
  await publish(store, {
    mode: READ_ONLY,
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

/**
 * Stores bytes without waiting for the disk, and gives true if they are new. A sound blob is never replaced in this way,
 * since a power cut would then take what earlier results stand on.
 */
export async function stageBlob(store: Store, digest: Digest, bytes: Uint8Array): Promise<boolean> {
  const path = blobPath(store, digest);
  // This moves its change time, which tells `pipe gc` that it is in use.
  suppress(() => chmodSync(path, READ_ONLY));
  // One that a killed run had staged is put on the disk here.
  if ((await blobState(store, digest, true)) === 'sound') return false;
  const fill = async ({ fd }: FileHandle): Promise<string> => {
    // Unlike a handle's own method, this hands the system many megabytes at once.
    for (let at = 0; at < bytes.length; at += 2 ** 30)
      await promisify(writeFile)(fd, bytes.subarray(at, at + 2 ** 30));
    return path;
  };
  return publish(store, { mode: READ_ONLY, syncsLater: true, fill });
}

async function syncBlob(path: string): Promise<void> {
  const file = await open(path);
  try {
    await file.sync();
    await file.utimes(BLOB_MTIME, BLOB_MTIME);
  } finally {
    await file.close();
  }
}

/** Waits until staged blobs are on the disk. One that has been removed meanwhile is passed over. */
export async function syncBlobs(store: Store, digests: readonly Digest[]): Promise<void> {
  for (const digest of digests) {
    await syncBlob(blobPath(store, digest)).catch((error) => {
      if (errorCode(error) !== 'ENOENT') throw error;
    });
  }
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

/** Reads a blob into the arrays that `roomAt` gives for each position, until the file or the room ends. */
function readChecked(store: Store, digest: Digest, roomAt: (position: number) => Uint8Array): number {
  const file = suppress(() => openSync(blobPath(store, digest), 'r'), ['ENOENT']);
  if (file === undefined) throw new LostBlob(digest, 'missing');
  const hash = createHash('sha256');
  let position = 0;
  try {
    for (let size = -1; size !== 0; position += size) {
      const room = roomAt(position);
      size = readSync(file, room);
      hash.update(room.subarray(0, size));
    }
  } finally {
    closeSync(file);
  }
  if (hash.digest('hex') !== hexOf(digest)) throw new LostBlob(digest, 'damaged');
  return position;
}

/** For a blob whose size is known. */
export function readBlobInto(store: Store, digest: Digest, target: Uint8Array): void {
  const size = readChecked(store, digest, (at) => target.subarray(at, at + CHUNK_BYTES));
  if (size !== target.length) throw new LostBlob(digest, 'damaged');
}

/** The path of a blob that has just been checked, for one that may be too large to read at once. */
export function checkedBlobPath(store: Store, digest: Digest): string {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  readChecked(store, digest, () => buffer);
  return blobPath(store, digest);
}

/** Throws LostBlob, at the latest after the last chunk. */
export async function* blobChunks(store: Store, digest: Digest): AsyncGenerator<Uint8Array> {
  const hash = createHash('sha256');
  try {
    const file = await open(blobPath(store, digest));
    for await (const chunk of file.createReadStream({ highWaterMark: CHUNK_BYTES })) {
      hash.update(chunk);
      yield chunk;
    }
  } catch (error) {
    throw errorCode(error) === 'ENOENT' ? new LostBlob(digest, 'missing') : error;
  }
  if (hash.digest('hex') !== hexOf(digest)) throw new LostBlob(digest, 'damaged');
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
    if (stats.mtimeMs !== BLOB_MTIME.getTime()) await syncBlob(path);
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
