// An npz file is a zip archive of npy files. Those that are needed are unpacked into scratch files.
import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { crc32 } from 'node:zlib';
import type { Entry, ZipFile } from 'yauzl';
import { errorCode, errorMessage, UserError } from '../../common/errors.ts';
import { checkFormat } from './binary.ts';
import { checkIsFile, checkUnpackedSize } from './files.ts';
import type { Reading, SourceFile } from './reader.ts';

async function withEntries<T>(
  file: SourceFile,
  use: (entries: Map<string, Entry>, zip: ZipFile) => Promise<T>,
): Promise<T> {
  checkIsFile(file);
  checkFormat(file, 'npz');
  const { openPromise } = await import('yauzl');
  let zip: ZipFile | undefined;
  try {
    zip = await openPromise(file.path, { autoClose: false });
    const entries = new Map<string, Entry>();
    for await (const entry of zip.eachEntry()) entries.set(entry.fileName.replace(/\.npy$/, ''), entry);
    return await use(entries, zip);
  } catch (error) {
    if (error instanceof UserError || /^E[A-Z]+$/.test(errorCode(error) ?? '')) throw error;
    throw new UserError(
      `${file.name} is damaged or cut short (${errorMessage(error)}). Fetch or write it again.`,
    );
  } finally {
    zip?.close();
  }
}

export function arraysIn(file: SourceFile): Promise<string[]> {
  return withEntries(file, async (entries) => [...entries.keys()]);
}

/** An unpacked copy of one array. */
export async function memberFile(
  file: SourceFile,
  member: string,
  { scratch }: Reading,
): Promise<SourceFile> {
  const path = await scratch(`${file.path}\0${member}`, (copy) =>
    withEntries(file, async (entries, zip) => {
      const entry = entries.get(member) as Entry;
      // yauzl stops an entry that grows past the size that it states.
      const advice = 'If that is right, save it with numpy.savez, which does not compress.';
      checkUnpackedSize(`${file.name} (${member})`, entry.compressedSize, entry.uncompressedSize, advice);
      async function* checked(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
        let check = 0;
        for await (const chunk of chunks) {
          check = crc32(chunk, check);
          yield chunk;
        }
        if (check !== entry.crc32) throw new Error(`the checksum of ${member} is wrong`);
      }
      await pipeline(await zip.openReadStreamPromise(entry), checked, createWriteStream(copy));
    }),
  );
  return { path, name: `${file.name} (${member})` };
}
