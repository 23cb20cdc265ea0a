import { join } from 'node:path';
import { sum } from '../../common/collections.ts';
import type { Download } from '../../common/links.ts';
import { walk } from '../../common/walk.ts';
import { namesIn, pathIn, type Store } from './store.ts';

type Folder = Pick<Store, 'folder'>;

export function downloadFolder(store: Folder, sha256: string): string {
  return pathIn(store, 'downloads', sha256);
}

/** The name is kept because programs go by a file's extension. */
export function downloadedFile(store: Folder, { url, sha256 }: Download): string {
  const last = new URL(url).pathname.split('/').at(-1) ?? '';
  const name = last.replaceAll(/[^\w.-]/g, '_').slice(-100) || 'download';
  return join(downloadFolder(store, sha256), 'file', name);
}

export function unpackedFolder(store: Folder, sha256: string): string {
  return join(downloadFolder(store, sha256), 'unpacked');
}

/** Where a pipeline's `{url, sha256, path}` leads. */
export function downloadPath(store: Folder, download: Download): string {
  const { sha256, path } = download;
  return path === undefined
    ? downloadedFile(store, download)
    : join(unpackedFolder(store, sha256), path, '.');
}

/** What the server sent, under each name by which it has been asked for. */
export function downloadedCopies(store: Folder, sha256: string): string[] {
  const folder = join(downloadFolder(store, sha256), 'file');
  return namesIn(folder).map((name) => join(folder, name));
}

export function allDownloads(store: Folder): string[] {
  return namesIn(pathIn(store, 'downloads')).filter((name) => /^[0-9a-f]{64}$/.test(name));
}

export function downloadSize(store: Folder, sha256: string): number {
  const entries = [...walk(downloadFolder(store, sha256), { everything: true })];
  return sum(entries.map(({ stats }) => (stats.isFile() ? stats.size : 0)));
}
