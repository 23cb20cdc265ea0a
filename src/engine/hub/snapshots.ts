// Sees that the Hub's cache has a model's files, whole and unchanged. A file gets its place only once it is checked.
import { mkdirSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { sum } from '../../common/collections.ts';
import { errorCode, UserError } from '../../common/errors.ts';
import { bytesText, grouped } from '../../common/format.ts';
import { type HubModel, hubName } from '../../common/hub-names.ts';
import { realPath } from '../../common/paths.ts';
import { statIfPresent, walk } from '../../common/walk.ts';
import { commitOf, filesOf, type HubFile, transferFile, Unreachable } from '../../downloads/hub/client.ts';
import { neededFiles, neededShards, SHARD_INDEX } from '../../downloads/hub/files.ts';
import { cacheFolder, offlineBy } from '../../downloads/hub/settings.ts';
import { PastLimit } from '../../downloads/limits.ts';
import type { Context } from '../context.ts';
import { type DownloadProgress, reportingDownload } from '../events.ts';
import { openLocks, withLock } from '../store/locks.ts';
import { openStore } from '../store/store.ts';
import {
  cachedCommit,
  FILE_HASH,
  holds,
  inRepo,
  inSnapshot,
  isUntouched,
  linkToBlob,
  type PinnedModel,
  readNote,
  writeNote,
  writeRef,
} from './cache.ts';

export type Caller = Pick<Context, 'signal' | 'emit' | 'warn'>;

const OTHER_CACHE = 'set HF_HUB_CACHE to another folder';

/** The files that the cache lacks, or has damaged. */
async function lacking(model: PinnedModel, files: readonly HubFile[]): Promise<HubFile[]> {
  const noted = readNote(model)?.files ?? [];
  const found: HubFile[] = [];
  for (const file of files) {
    const isKnown = noted.some(
      (each) => each.path === file.path && each.hash === file.hash && isUntouched(model, each),
    );
    if (!isKnown && !(await holds(inSnapshot(model, file.path), file))) found.push(file);
  }
  return found;
}

/** What has come of a file so far stays, and the next try goes on from there. */
async function receive(
  caller: Caller,
  model: PinnedModel,
  file: HubFile,
  onProgress: (done: number) => void,
): Promise<void> {
  const { signal, warn } = caller;
  const subject = `${file.path} of ${hubName(model)}`;
  const hasHash = FILE_HASH.test(file.hash);
  const path = inRepo(model, '.pipe', `${hasHash ? file.hash : 'unknown'}.partial`);
  const isResumed = !!statIfPresent(path);
  const onRetry = (cause: string): void => warn(`${subject}: ${cause}. Trying again.`);
  await transferFile(model, file, { path, signal, onProgress, onRetry }).catch((error) => {
    if (error instanceof PastLimit)
      throw new UserError(
        `${subject} needs ${bytesText(file.size)}, which the disk of ${cacheFolder()} does not have. Make room, or ${OTHER_CACHE}.`,
      );
    if (!(error instanceof UserError) || !statIfPresent(path)?.size) throw error;
    throw new UserError(`${error.message} Run again to go on from where it stopped.`);
  });
  if (hasHash && (await holds(path, file))) return renameSync(path, inRepo(model, 'blobs', file.hash));
  const { size } = statSync(path);
  rmSync(path);
  if (isResumed) return receive(caller, model, file, onProgress);
  const fault =
    size === file.size
      ? 'does not have the checksum that the Hub lists'
      : `has ${grouped(size)} bytes, where the Hub lists ${grouped(file.size)}`;
  throw new UserError(`The download of ${subject} ${fault}, so it is not used. Run again.`);
}

async function fetchFiles(caller: Caller, model: PinnedModel, wanted: HubFile[]): Promise<void> {
  const absent: HubFile[] = [];
  for (const file of wanted) {
    // Another commit may have the same file, and another run may have fetched it meanwhile.
    if (FILE_HASH.test(file.hash) && (await holds(inRepo(model, 'blobs', file.hash), file)))
      linkToBlob(model, file);
    else absent.push(file);
  }
  if (absent.length === 0) return;
  const total = sum(absent.map(({ size }) => size));
  async function fetchEach(onProgress: DownloadProgress): Promise<void> {
    let before = 0;
    for (const file of absent) {
      if (statIfPresent(inSnapshot(model, file.path)))
        caller.warn(`The cached ${file.path} of ${hubName(model)} is damaged, so it is replaced.`);
      await receive(caller, model, file, (done) => onProgress(before + done, total));
      linkToBlob(model, file);
      before += file.size;
    }
  }
  await reportingDownload(caller.emit, hubName({ repo: model.repo }), fetchEach);
}

/** Runs of any project take turns at a model. Python's clients look for no model in .locks/. */
async function inTurn(caller: Caller, model: PinnedModel, work: () => Promise<void>): Promise<void> {
  for (const part of ['snapshots', 'blobs', '.pipe']) mkdirSync(inRepo(model, part), { recursive: true });
  const locks = await openLocks(openStore(join(cacheFolder(), '.locks', 'pipe')));
  const name = basename(inRepo(model));
  try {
    const release = locks.tryLock([name]);
    if (release) return await work().finally(release);
    caller.warn(`Another run is downloading ${hubName(model)}, so this one waits.`);
    await withLock(locks, name, work, caller.signal);
  } finally {
    locks.close();
  }
}

/** Of `all`, the files that make up the model. `provide` sees that they are in the snapshot, sound. */
async function gather(
  model: PinnedModel,
  all: readonly HubFile[],
  provide: (files: HubFile[]) => Promise<void>,
): Promise<HubFile[]> {
  const [name, paths] = [hubName(model), all.map(({ path }) => path)];
  const filesAt = (chosen: string[]): HubFile[] => chosen.map((path) => all[paths.indexOf(path)]);
  const files = filesAt(neededFiles(name, paths));
  await provide(files);
  if (!files.some(({ path }) => path === SHARD_INDEX)) return files;
  const shards = filesAt(neededShards(name, paths, readFileSync(inSnapshot(model, SHARD_INDEX), 'utf8')));
  await provide(shards);
  return [...files, ...shards];
}

async function fromHub(caller: Caller, given: HubModel): Promise<PinnedModel> {
  const model = { ...given, commit: given.commit ?? (await commitOf(given, caller.signal)) };
  const note = readNote(model);
  const all = note?.isComplete ? note.files : await filesOf(model, caller.signal);
  const files = await gather(model, all, async (wanted) => {
    const absent = await lacking(model, wanted);
    if (absent.length > 0) await inTurn(caller, model, () => fetchFiles(caller, model, absent));
  });
  writeNote(model, { files, isComplete: true });
  // A pin may be older than what the cache knows of the revision.
  if (model.revision !== model.commit && !(given.commit && cachedCommit(model))) writeRef(model);
  return model;
}

/** With no list from the Hub, a file is checked against its blob's name. Where it is no link, nothing tells its hash. */
function cachedFiles(model: PinnedModel): HubFile[] {
  return [...walk(inSnapshot(model))].map(({ name, stats }) => {
    const real = realPath(inSnapshot(model, name));
    return { path: name, size: stats.size, hash: basename(dirname(real)) === 'blobs' ? basename(real) : '' };
  });
}

/** `why` says why the Hub is not asked. */
async function fromCache(given: HubModel, why: string): Promise<PinnedModel> {
  const commit = given.commit ?? cachedCommit(given);
  const lacks = (what: string): UserError => new UserError(`${why} The cache in ${cacheFolder()} ${what}.`);
  if (!commit || !statIfPresent(inSnapshot({ ...given, commit })))
    throw lacks(`does not have ${hubName({ ...given, revision: given.commit ?? given.revision })}`);
  const model = { ...given, commit };
  const note = readNote(model);
  const all = note?.isComplete ? note.files : cachedFiles(model);
  const files = await gather(model, all, async (wanted) => {
    const [absent] = await lacking(
      model,
      wanted.filter(({ hash }) => hash !== ''),
    );
    if (absent) throw new UserError(`Its ${absent.path} is missing or damaged.`);
  }).catch((error) => {
    throw error instanceof UserError
      ? lacks(`has only part of ${hubName(model)}. ${error.message.slice(0, -1)}`)
      : error;
  });
  writeNote(model, { files, isComplete: note?.isComplete ?? false });
  return model;
}

async function fromEither(caller: Caller, model: HubModel): Promise<PinnedModel> {
  const variable = offlineBy();
  if (variable) return fromCache(model, `${variable} is set, so nothing is downloaded.`);
  try {
    return await fromHub(caller, model);
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    const cached = await fromCache(model, error.message);
    caller.warn(`${error.message} The copy in the cache is used.`);
    return cached;
  }
}

/** Asks the Hub what the revision stands for, unless the model has its commit. */
export function fetchSnapshot(caller: Caller, model: HubModel): Promise<PinnedModel> {
  return fromEither(caller, model).catch((error) => {
    const code = errorCode(error) ?? '';
    if (!['EACCES', 'EPERM', 'EROFS', 'ENOTDIR', 'ENOSPC', 'EDQUOT'].includes(code)) throw error;
    throw new UserError(
      `${hubName(model)} could not be put into the cache in ${cacheFolder()} (${code}). Make that a folder with room that you may write to, or ${OTHER_CACHE}.`,
    );
  });
}
