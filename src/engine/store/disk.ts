// The room on the disk that holds a store.
import { existsSync, statfsSync } from 'node:fs';
import { suppress } from '../../common/errors.ts';
import { upwards } from '../../common/paths.ts';
import { pathIn, type Store } from './store.ts';

/** In bytes. Nothing if the file system does not tell, as some that are mounted from elsewhere do not. */
export function diskOf(store: Store): { free: number; size: number } | undefined {
  const folder = [...upwards(pathIn(store, 'blobs'))].find((each) => existsSync(each));
  const stats = folder === undefined ? undefined : suppress(() => statfsSync(folder));
  if (!stats?.blocks) return undefined;
  return { free: stats.bavail * stats.bsize, size: stats.blocks * stats.bsize };
}
