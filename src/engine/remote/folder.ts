// A remote cache in a folder that several machines share.
import { randomUUID } from 'node:crypto';
import { mkdir, open, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { errorCode, errorMessage } from '../../common/errors.ts';
import { type Bucket, RemoteFailure } from './bucket.ts';

const REFUSALS = ['EACCES', 'EPERM', 'EROFS', 'ENOTDIR', 'EISDIR', 'ENOSPC', 'EDQUOT'];

export function explainFolder(error: unknown): RemoteFailure {
  return new RemoteFailure(errorMessage(error), REFUSALS.includes(errorCode(error) ?? ''));
}

function unlessMissing(error: unknown): undefined {
  if (errorCode(error) === 'ENOENT') return undefined;
  throw error;
}

export async function openFolder(root: string, mayCreate: boolean): Promise<Bucket> {
  // Only the last part is ever made, so that a share which is not mounted is not taken for an empty one.
  const needed = mayCreate ? dirname(root) : root;
  if (!(await stat(needed).catch(unlessMissing))) throw new RemoteFailure(`there is no folder ${needed}`);
  return {
    get: async (name) => (await open(join(root, name)).catch(unlessMissing))?.createReadStream(),
    sizeOf: async (name) => (await stat(join(root, name)).catch(unlessMissing))?.size,
    async put(name, content) {
      const path = join(root, name);
      const staged = `${path}.${randomUUID()}.part`;
      await mkdir(dirname(path), { recursive: true });
      try {
        await writeFile(staged, content, { flush: true });
        await rename(staged, path);
      } finally {
        await rm(staged, { force: true });
      }
    },
    close: () => undefined,
  };
}
