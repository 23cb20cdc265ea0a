// How much a download, and what is unpacked from it, may take of the disk.
import { statfsSync } from 'node:fs';
import { bytesText, grouped } from '../common/format.ts';

const MOST_ENTRIES = 5_000_000;
/** An archive may unpack to so many times its own size. Data sets seldom pass 20. */
const MOST_GROWTH = 200;
const ALWAYS_ALLOWED_BYTES = 1e9;
/** Even an empty file takes room, and time. */
const LEAST_ENTRY_BYTES = 1000;

const ADVICE = 'If you trust it, remove `path` and unpack it in a command.';

/** Its message is for the user, once the caller has placed it. */
export class PastLimit extends Error {}

function freeBytes(folder: string): number {
  const { blocks, bavail, bsize } = statfsSync(folder);
  // Some network file systems report no size at all.
  return blocks > 0 ? bavail * bsize : Number.POSITIVE_INFINITY;
}

export function checkRoom(subject: string, bytes: number, folder: string): void {
  const free = freeBytes(folder);
  if (bytes <= free) return;
  throw new PastLimit(
    `${subject} needs ${bytesText(bytes)}, and the store's disk has ${bytesText(free)} free. Make room, as with \`pipe gc\`, or put the store elsewhere with --store.`,
  );
}

export function checkEntries(count: number): void {
  if (count > MOST_ENTRIES)
    throw new PastLimit(
      `This archive has more than ${grouped(MOST_ENTRIES)} entries, which is the limit. ${ADVICE}`,
    );
}

/** `add` takes the size of each entry, and throws at the first that is past a limit. */
export function archiveMeter(archiveBytes: number): { add(size: number): void; bytes(): number } {
  const limit = Math.max(ALWAYS_ALLOWED_BYTES, MOST_GROWTH * archiveBytes);
  let [entries, bytes] = [0, 0];
  return {
    add(size) {
      checkEntries(++entries);
      bytes += Math.max(LEAST_ENTRY_BYTES, size);
      if (bytes <= limit) return;
      throw new PastLimit(
        `This archive of ${bytesText(archiveBytes)} unpacks to more than ${bytesText(limit)}. The limit is ${MOST_GROWTH} times an archive's size, or ${bytesText(ALWAYS_ALLOWED_BYTES)} if that is more. ${ADVICE}`,
      );
    },
    bytes: () => bytes,
  };
}
