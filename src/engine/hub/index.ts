// From a model's name on the Hub to a folder. Once the cache has it, that takes only a look at its files' times.
import { resolve } from 'node:path';
import { errorCode, UserError } from '../../common/errors.ts';
import { HUB_NAME_RULE, type HubModel, hubName, isHubName, parseHubName } from '../../common/hub-names.ts';
import { offlineBy } from '../../downloads/hub/settings.ts';
import type { Context } from '../context.ts';
import type { Listener } from '../events.ts';
import { withLock } from '../store/locks.ts';
import { cachedCommit, inSnapshot, isUntouched, type PinnedModel, readNote } from './cache.ts';
import { pinFile, readPin, writePin } from './pins.ts';
import type { Caller } from './snapshots.ts';

function ifReady({ commit, ...rest }: HubModel, mayBePartial = !!offlineBy()): PinnedModel | undefined {
  if (!commit) return undefined;
  const model = { ...rest, commit };
  const note = readNote(model);
  const isEnough = note && (note.isComplete || mayBePartial);
  return isEnough && note.files.every((file) => isUntouched(model, file)) ? model : undefined;
}

async function provide(caller: Caller, model: HubModel): Promise<PinnedModel> {
  return ifReady(model) ?? (await import('./snapshots.ts')).fetchSnapshot(caller, model);
}

/** Gives the commit that holds, which is another run's if that pinned the name first. */
async function pin(context: Context, file: string, model: PinnedModel): Promise<string> {
  const name = hubName(model);
  return withLock(await context.locks(), 'pins', async () => {
    const theirs = readPin(file, model);
    if (theirs) return theirs;
    try {
      writePin(file, model);
      context.emit({ kind: 'pinned', name, commit: model.commit, file });
    } catch (error) {
      context.warn(
        `${file} could not be written (${errorCode(error)}), so ${name} is not pinned. Write hf:${model.repo}@${model.commit} to pin it.`,
      );
    }
    return model.commit;
  });
}

/** Nothing if the cache lacks it, and this is `pipe status`. */
export async function obtainModel(context: Context, given: HubModel): Promise<PinnedModel | undefined> {
  const file = pinFile(context.pipeline.folder);
  const commit = given.commit ?? readPin(file, given);
  if (context.mode === 'status') return ifReady({ ...given, commit }, true);
  const model = await provide(context, { ...given, commit });
  return commit ? model : provide(context, { ...given, commit: await pin(context, file, model) });
}

export interface FolderOptions {
  signal?: AbortSignal;
  /** Hears of a download's progress, and of warnings. */
  listener?: Listener;
}

/**
 * The folder that `hf:OWNER/NAME[@REVISION]` stands for, downloaded if need be. Any other name is a path already.
 * With no pipeline, nothing is pinned: the commit is that of the project around the working folder, or else the cache's if pipe
 * has all of that one, or else the Hub's newest.
 */
export async function checkpointFolder(name: string, options: FolderOptions = {}): Promise<string> {
  if (!isHubName(name)) return resolve(name);
  const model = parseHubName(name);
  if (!model) throw new UserError(`${name} is not a model's name. ${HUB_NAME_RULE}`);
  const { signal = new AbortController().signal, listener: emit = () => undefined } = options;
  const warn = (message: string): void => emit({ kind: 'notice', message });
  const commit = model.commit ?? readPin(pinFile('.'), model);
  const cached = ifReady({ ...model, commit: commit ?? cachedCommit(model) });
  return inSnapshot(cached ?? (await provide({ signal, emit, warn }, { ...model, commit })));
}
