// The room on the disk that holds a store.
import { existsSync, statfsSync } from 'node:fs';
import { suppress } from '../../common/errors.ts';
import { upwards } from '../../common/paths.ts';
import { pathIn, type Store } from './store.ts';

/** In bytes. */
interface Disk {
  free: number;
  size: number;
}

/** Nothing if the file system does not tell, as some that are mounted from elsewhere do not. */
export function diskOf(store: Store): Disk | undefined {
  const folder = [...upwards(pathIn(store, 'blobs'))].find((each) => existsSync(each));
  const stats = folder === undefined ? undefined : suppress(() => statfsSync(folder));
  if (!stats?.blocks) return undefined;
  return { free: stats.bavail * stats.bsize, size: stats.blocks * stats.bsize };
}

/** What stays free: so many bytes, or this share of a small disk. */
const RESERVE = { bytes: 1e9, share: 0.05 };

/** The bytes that the disk lacks, if it is to take `bytes` more and keep its reserve. It is short if this is positive. */
export function shortfallOf(disk: Disk | undefined, bytes: number): number {
  return disk ? Math.min(RESERVE.bytes, RESERVE.share * disk.size) + bytes - disk.free : 0;
}
