// Sees that what a node reads by `{url, sha256}` is in the store, and what it reads by `hf:` in the Hub's cache,
// whole and unchanged, before the node is planned.

import { chmodSync, copyFileSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import PQueue from 'p-queue';
import { allOf, remember } from '../common/collections.ts';
import { reveal } from '../common/credentials.ts';
import { UserError, withinAsync } from '../common/errors.ts';
import { listed, suggestion } from '../common/format.ts';
import { type HubModel, hubName } from '../common/hub-names.ts';
import { hexOf } from '../common/identity.ts';
import { type Download, findLinks, type PathLink, shownUrl } from '../common/links.ts';
import { statIfPresent } from '../common/walk.ts';
import { PastLimit } from '../downloads/limits.ts';
import type { Context } from './context.ts';
import { reportingDownload } from './events.ts';
import { inSnapshot, type PinnedModel } from './hub/cache.ts';
import { obtainModel } from './hub/index.ts';
import type { PipelineNode } from './node-type.ts';
import { Interrupted } from './reasons.ts';
import { digestFile } from './store/blobs.ts';
import { stampAt } from './store/digests.ts';
import { downloadedCopies, downloadedFile, downloadFolder, unpackedFolder } from './store/downloads.ts';
import { GC_LOCK, withLock } from './store/locks.ts';
import { namesIn, readIfPresent, type Store, touch, withScratch, writeAtomically } from './store/store.ts';

const AT_ONCE = 4;

/**
 * Gives the URLs that the store lacks, which only `pipe status` leaves so.
 * Rejects with a UserError that points at the option.
 */
export type Downloader = (node: PipelineNode) => Promise<string[]>;

async function isSound({ digests }: Context, path: string, sha256: string): Promise<boolean> {
  return (await digests.snapshot(path))?.output.digest === `sha256:${sha256}`;
}

/** Holds the stamp of the unpacked files, so that one look shows whether anything has written to them. */
function stampFile(store: Store, sha256: string): string {
  return join(downloadFolder(store, sha256), 'unpacked.stamp');
}

function stampOfUnpacked(store: Store, sha256: string): string {
  return stampAt(unpackedFolder(store, sha256), { everything: true }) ?? '';
}

async function isReady(context: Context, download: Download): Promise<boolean> {
  const { store } = context;
  const { sha256, path } = download;
  if (path === undefined) return isSound(context, downloadedFile(store, download), sha256);
  return readIfPresent(stampFile(store, sha256)) === stampOfUnpacked(store, sha256);
}

async function receive(
  { store, signal, emit, warn }: Context,
  download: Download,
  path: string,
): Promise<void> {
  const { transfer } = await import('../downloads/http.ts');
  const url = shownUrl(download.url);
  const onRetry = (cause: string): void => warn(`${url}: ${cause}. Trying again.`);
  try {
    await reportingDownload(emit, url, (onProgress) =>
      transfer({ url: reveal(download.url), path, signal, onProgress, onRetry }),
    );
  } catch (error) {
    if (error instanceof PastLimit) throw new UserError(error.message, ['url']);
    if (!(error instanceof UserError)) throw error;
    throw new UserError(
      `${error.message} Check the address, or put the file at ${downloadedFile(store, download)}.`,
      ['url'],
    );
  }
  const found = hexOf((await digestFile(path)).digest);
  if (found === download.sha256) return;
  throw new UserError(
    `${url} has the checksum ${found}, so it is not used. If that is the file you mean, put this checksum here.`,
    ['sha256'],
  );
}

async function storeFile(context: Context, download: Download, staged: string): Promise<void> {
  const { store, warn } = context;
  const target = downloadedFile(store, download);
  let sound: string | undefined;
  for (const copy of downloadedCopies(store, download.sha256)) {
    if (await isSound(context, copy, download.sha256)) sound = copy;
    else if (copy === target)
      warn(`The stored copy of ${shownUrl(download.url)} is damaged, so it is replaced.`);
    if (sound === target) return;
  }
  if (sound) copyFileSync(sound, staged);
  else await receive(context, download, staged);
  chmodSync(staged, 0o444);
  mkdirSync(dirname(target), { recursive: true });
  renameSync(staged, target);
}

async function storeUnpacked(
  { store, signal, warn }: Context,
  download: Download,
  staged: string,
): Promise<void> {
  const { unpack } = await import('../downloads/archives.ts');
  const { url, sha256 } = download;
  const leftOut = await withinAsync(['path'], unpack(downloadedFile(store, download), staged, signal));
  if (leftOut.length > 0)
    warn(`Left out of ${shownUrl(url)}, being neither files nor links to its files: ${listed(leftOut, 3)}.`);
  rmSync(unpackedFolder(store, sha256), { recursive: true, force: true });
  renameSync(staged, unpackedFolder(store, sha256));
  await writeAtomically(store, stampFile(store, sha256), stampOfUnpacked(store, sha256));
}

/** False if it is not there, and this is `pipe status`. */
async function obtain(context: Context, download: Download): Promise<boolean> {
  const { store, signal } = context;
  if (context.mode === 'status') return isReady(context, download);
  context.use([download.sha256]);
  const locks = await context.locks();
  await locks.untilFree([GC_LOCK], signal);
  touch(downloadFolder(store, download.sha256));
  if (await isReady(context, download)) return true;

  async function fetchInto(staged: string): Promise<void> {
    if (await isReady(context, download)) return;
    await storeFile(context, download, staged);
    if (download.path !== undefined) await storeUnpacked(context, download, staged);
  }
  try {
    await withLock(locks, `download-${download.sha256}`, () => withScratch(store, fetchInto), signal);
    return true;
  } catch (error) {
    throw signal.aborted ? new Interrupted() : error;
  }
}

function checkInside({ absolute, access }: PathLink, path: string): void {
  const stats = statIfPresent(absolute);
  if (stats?.isDirectory() && access === 'read')
    throw new UserError(
      `This is a folder, and a file is needed here. It holds: ${listed(namesIn(absolute))}.`,
      ['path'],
    );
  if (stats) return;
  let missing = absolute;
  while (!statIfPresent(dirname(missing))) missing = dirname(missing);
  const advice = suggestion(missing.slice(dirname(missing).length + 1), namesIn(dirname(missing)));
  throw new UserError(`The archive has no ${path}. ${advice}`, ['path']);
}

export function downloader(context: Context): Downloader {
  const queue = new PQueue({ concurrency: AT_ONCE });
  const obtained = new Map<string, Promise<boolean>>();
  const models = new Map<string, Promise<PinnedModel | undefined>>();
  const fetched = new Map<PipelineNode, Promise<string[]>>();

  async function fetchOne(link: PathLink, download: Download): Promise<string[]> {
    const { url, sha256, path } = download;
    const name = path === undefined ? downloadedFile(context.store, download) : sha256;
    const isThere = await remember(obtained, name, () => queue.add(() => obtain(context, download)));
    if (isThere && path !== undefined) checkInside(link, path);
    return isThere ? [] : [shownUrl(url)];
  }

  async function fetchModel(link: PathLink, hub: HubModel): Promise<string[]> {
    // A cluster's job reads the folder that its run has checked, since it may have no network.
    if (context.scope) {
      if (statIfPresent(link.absolute)) return [];
      throw new UserError(
        `This machine does not see ${link.absolute}. Set HF_HOME to a folder that the cluster's machines share.`,
      );
    }
    const model = await remember(models, hubName(hub), () =>
      obtainModel(context, hub).catch((error) =>
        Promise.reject(context.signal.aborted ? new Interrupted() : error),
      ),
    );
    if (!model) return [link.text];
    Object.assign(link, { hub: model, absolute: inSnapshot(model) });
    return [];
  }

  async function fetchAll(node: PipelineNode): Promise<string[]> {
    const fetches = findLinks(node.options, 'path').flatMap(({ link, path }) => {
      if (link.hub) return withinAsync(path, fetchModel(link, link.hub));
      return link.download ? withinAsync(path, fetchOne(link, link.download)) : [];
    });
    return (await allOf(fetches)).flat();
  }

  return (node) => remember(fetched, node, () => fetchAll(node));
}
