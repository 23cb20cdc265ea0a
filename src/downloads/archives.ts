// Unpacks a zip, tar or tar.gz archive. Only files and folders are ever made, and only below the folder given.
import { createReadStream, createWriteStream, linkSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { Parser, type ReadEntry } from 'tar';
import yauzl from 'yauzl';
import { errorCode, errorMessage, UserError } from '../common/errors.ts';
import { statIfPresent } from '../common/walk.ts';
import { archiveMeter, checkEntries, checkRoom, PastLimit } from './limits.ts';

interface Member {
  name: string;
  kind: 'file' | 'folder' | 'link' | 'other';
  mode: number;
  /** For a link: what it leads to, from the archive's top. */
  target?: string;
  content?: AsyncIterable<Uint8Array>;
}

type Take = (member: Member) => Promise<void>;

const FILE_TYPE = 0o170000;
const SYMBOLIC_LINK = 0o120000;

function linkTarget(name: string, target: string): string {
  return posix.isAbsolute(target) ? target : posix.join(posix.dirname(name), target);
}

async function readZip(path: string, take: Take): Promise<void> {
  const zip = await yauzl.openPromise(path);
  for await (const entry of zip.eachEntry()) {
    const [name, mode] = [entry.fileName, entry.externalFileAttributes >>> 16];
    const content = await zip.openReadStreamPromise(entry);
    if ((mode & FILE_TYPE) === SYMBOLIC_LINK)
      await take({ name, mode, kind: 'link', target: linkTarget(name, String(await buffer(content))) });
    else if (name.endsWith('/')) await take({ name, mode, kind: 'folder', content: content.resume() });
    else await take({ name, mode, kind: 'file', content });
  }
}

function tarMember(entry: ReadEntry): Member {
  const { path: name, type, mode = 0, linkpath = '' } = entry;
  if (['File', 'OldFile', 'ContiguousFile'].includes(type))
    return { name, mode, kind: 'file', content: entry };
  entry.resume();
  if (type === 'SymbolicLink') return { name, mode, kind: 'link', target: linkTarget(name, linkpath) };
  if (type === 'Link') return { name, mode, kind: 'link', target: linkpath };
  return { name, mode, kind: type === 'Directory' ? 'folder' : 'other' };
}

/** `onEntry` must read or resume each entry, and calls `fail` to end the reading early. */
async function parseTar(
  path: string,
  onEntry: (entry: ReadEntry, fail: (error: unknown) => void) => void,
): Promise<void> {
  const source = createReadStream(path);
  await new Promise((resolve, reject) => {
    // pipe has limits of its own.
    const parser = new Parser({ strict: true, maxDecompressionRatio: Number.POSITIVE_INFINITY });
    for (const event of ['entry', 'ignoredEntry'])
      parser.on(event, (entry: ReadEntry) => onEntry(entry, reject));
    parser.on('error', reject).on('end', resolve);
    source.on('error', reject).pipe(parser);
  }).finally(() => source.destroy());
}

async function readTar(path: string, take: Take): Promise<void> {
  let taken = Promise.resolve();
  await parseTar(path, (entry, fail) => {
    const member = tarMember(entry);
    taken = taken.then(() => take(member));
    taken.catch(fail);
  });
  await taken;
}

type Count = (size: number) => void;

/** yauzl fails an entry that holds more than it declares. */
async function measureZip(path: string, count: Count): Promise<void> {
  const zip = await yauzl.openPromise(path);
  try {
    checkEntries(zip.entryCount);
    for await (const entry of zip.eachEntry()) count(entry.uncompressedSize);
  } finally {
    zip.close();
  }
}

function measureTar(path: string, count: Count): Promise<void> {
  return parseTar(path, (entry, fail) => {
    try {
      count(entry.size);
      entry.resume();
    } catch (error) {
      fail(error);
    }
  });
}

/** Nothing for a name that leads out of the folder. */
function placeOf(folder: string, name: string): string | undefined {
  const parts = name.split(/[/\\]/);
  return /^([/\\]|[a-z]:)/i.test(name) || parts.includes('..') ? undefined : join(folder, ...parts);
}

/** Gives the names of what was left out: devices, and links to anything but a file of the archive. */
export async function unpack(archive: string, folder: string, signal: AbortSignal): Promise<string[]> {
  const links: (Member & { path: string })[] = [];
  const leftOut: string[] = [];
  const meter = archiveMeter(statSync(archive).size);

  function count(size: number): void {
    signal.throwIfAborted();
    meter.add(size);
  }

  async function take(member: Member): Promise<void> {
    signal.throwIfAborted();
    const path = placeOf(folder, member.name);
    if (!path) throw new Error(`its entry ${member.name} leads out of its folder`);
    mkdirSync(member.kind === 'folder' ? path : dirname(path), { recursive: true });
    if (member.kind === 'link') links.push({ ...member, path });
    if (member.kind === 'other') leftOut.push(member.name);
    if (member.kind !== 'file' || !member.content) return;
    // Of two entries with one name, the later counts.
    rmSync(path, { force: true });
    await pipeline(member.content, createWriteStream(path, { mode: member.mode & 0o100 ? 0o555 : 0o444 }), {
      signal,
    });
  }

  try {
    mkdirSync(folder, { recursive: true });
    const isZip = String(await buffer(createReadStream(archive, { end: 1 }))) === 'PK';
    // First, so that nothing is written of an archive that is past a limit.
    await (isZip ? measureZip : measureTar)(archive, count);
    checkRoom('Unpacked, this archive', meter.bytes(), folder);
    await (isZip ? readZip : readTar)(archive, take);
  } catch (error) {
    if (error instanceof PastLimit) throw new UserError(error.message);
    if (signal.aborted || ['ENOSPC', 'EDQUOT'].includes(errorCode(error) ?? '')) throw error;
    if (meter.bytes() === 0 && errorCode(error)?.startsWith('TAR_'))
      throw new UserError('This download is not a zip, tar or tar.gz archive. Remove `path`.');
    throw new UserError(`This archive cannot be unpacked: ${errorMessage(error)}.`);
  }
  for (const { name, path, target = '' } of links) {
    const source = placeOf(folder, target);
    if (source && statIfPresent(source)?.isFile() && !statIfPresent(path)) linkSync(source, path);
    else leftOut.push(name);
  }
  return leftOut;
}
