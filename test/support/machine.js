// Preloaded into pipe, to give it a smaller machine than it has.
// DISK_BYTES is the size of a disk that holds only the store's blobs, and FREE_MEMORY the bytes of memory that are free.
// With KILL_AT_REMOVAL=N, the process dies just before it removes its Nth blob.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import { join } from 'node:path';

const { DISK_BYTES, FREE_MEMORY, KILL_AT_REMOVAL } = process.env;

function usedBytes(folder) {
  if (!folder.endsWith('/blobs')) return 0;
  const stats = fs
    .readdirSync(folder, { recursive: true })
    .map((name) => fs.statSync(join(folder, name), { throwIfNoEntry: false }));
  return stats.reduce((total, each) => total + (each?.isFile() ? each.size : 0), 0);
}

if (DISK_BYTES) {
  const blocks = Number(DISK_BYTES);
  fs.statfsSync = (folder) => ({ bsize: 1, blocks, bavail: Math.max(0, blocks - usedBytes(folder)) });
}
if (FREE_MEMORY) os.freemem = () => Number(FREE_MEMORY);
if (KILL_AT_REMOVAL) {
  const { rmSync } = fs;
  let removals = 0;
  fs.rmSync = (path, options) => {
    if (path.includes('/blobs/') && ++removals === Number(KILL_AT_REMOVAL))
      process.kill(process.pid, 'SIGKILL');
    return rmSync(path, options);
  };
}
syncBuiltinESMExports();
