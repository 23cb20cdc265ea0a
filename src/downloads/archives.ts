// Unpacks a zip, tar or tar.gz archive. Only files and folders are ever made, and only below the folder given.
import { createReadStream, createWriteStream, linkSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { text } from 'node:stream/consumers';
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
  size: number;
  content(): Promise<AsyncIterable<Uint8Array>>;
  /** For a link: what it leads to, from the archive's top. */
  target(): Promise<string>;
}

type Take = (member: Member) => Promise<void>;

const FILE_TYPE = 0o170000;
const SYMBOLIC_LINK = 0o120000;
const TAR_KINDS: Record<string, Member['kind']> = {
  File: 'file',
  OldFile: 'file',
  ContiguousFile: 'file',
  Directory: 'folder',
  SymbolicLink: 'link',
  Link: 'link',
};

function linkTarget(name: string, target: string): string {
  return posix.isAbsolute(target) ? target : posix.join(posix.dirname(name), target);
}

/** yauzl fails an entry that holds more than it declares. */
async function readZip(path: string, take: Take): Promise<void> {
  const zip = await yauzl.openPromise(path);
  try {
    checkEntries(zip.entryCount);
    for await (const entry of zip.eachEntry()) {
      const [name, mode] = [entry.fileName, entry.externalFileAttributes >>> 16];
      const kind = (mode & FILE_TYPE) === SYMBOLIC_LINK ? 'link' : name.endsWith('/') ? 'folder' : 'file';
      const content: Member['content'] = () => zip.openReadStreamPromise(entry);
      const target = async (): Promise<string> => linkTarget(name, await text(await content()));
      await take({ name, kind, mode, size: entry.uncompressedSize, content, target });
    }
  } finally {
    zip.close();
  }
}

async function readTar(path: string, take: Take): Promise<void> {
  const source = createReadStream(path);
  let taken: Promise<unknown> = Promise.resolve();
  await new Promise((resolve, reject) => {
    function onEntry(entry: ReadEntry): void {
      const { path: name, type, mode = 0, size, linkpath = '' } = entry;
      const target = async (): Promise<string> => (type === 'Link' ? linkpath : linkTarget(name, linkpath));
      const member = {
        name,
        kind: TAR_KINDS[type] ?? 'other',
        mode,
        size,
        content: async () => entry,
        target,
      };
      taken = taken.then(() => take(member)).then(() => entry.resume());
      taken.catch(reject);
    }
    // pipe has limits of its own.
    const parser = new Parser({ strict: true, maxDecompressionRatio: Number.POSITIVE_INFINITY });
    parser.on('entry', onEntry).on('ignoredEntry', onEntry).on('error', reject).on('end', resolve);
    source.on('error', reject).pipe(parser);
  }).finally(() => source.destroy());
  await taken;
}

/** Nothing for a name that leads out of the folder. */
function placeOf(folder: string, name: string): string | undefined {
  const parts = name.split(/[/\\]/);
  return /^([/\\]|[a-z]:)/i.test(name) || parts.includes('..') ? undefined : join(folder, ...parts);
}

/** Gives the names of what was left out: devices, and links to anything but a file of the archive. */
export async function unpack(archive: string, folder: string, signal: AbortSignal): Promise<string[]> {
  const links: { name: string; path: string; target: string }[] = [];
  const leftOut: string[] = [];
  const meter = archiveMeter(statSync(archive).size);

  async function measure({ size }: Member): Promise<void> {
    signal.throwIfAborted();
    meter.add(size);
  }

  async function take(member: Member): Promise<void> {
    signal.throwIfAborted();
    const path = placeOf(folder, member.name);
    if (!path) throw new Error(`its entry ${member.name} leads out of its folder`);
    mkdirSync(member.kind === 'folder' ? path : dirname(path), { recursive: true });
    if (member.kind === 'link') links.push({ name: member.name, path, target: await member.target() });
    if (member.kind === 'other') leftOut.push(member.name);
    if (member.kind !== 'file') return;
    // Of two entries with one name, the later counts.
    rmSync(path, { force: true });
    const file = createWriteStream(path, { mode: member.mode & 0o100 ? 0o555 : 0o444 });
    await pipeline(await member.content(), file, { signal });
  }

  try {
    mkdirSync(folder, { recursive: true });
    const read = (await text(createReadStream(archive, { end: 1 }))) === 'PK' ? readZip : readTar;
    // First, so that nothing is written of an archive that is past a limit.
    await read(archive, measure);
    checkRoom('Unpacked, this archive', meter.bytes(), folder);
    await read(archive, take);
  } catch (error) {
    if (error instanceof PastLimit) throw new UserError(error.message);
    if (signal.aborted || ['ENOSPC', 'EDQUOT'].includes(errorCode(error) ?? '')) throw error;
    if (meter.bytes() === 0 && errorCode(error)?.startsWith('TAR_'))
      throw new UserError('This download is not a zip, tar or tar.gz archive. Remove `path`.');
    throw new UserError(`This archive cannot be unpacked: ${errorMessage(error)}.`);
  }
  for (const { name, path, target } of links) {
    const source = placeOf(folder, target);
    if (source && statIfPresent(source)?.isFile() && !statIfPresent(path)) linkSync(source, path);
    else leftOut.push(name);
  }
  return leftOut;
}
