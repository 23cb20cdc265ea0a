// Inferred inputs: the paths that a command names without listing them. It may as well write such a path, as it does
// a log. Its own changes must not make it stale, so a path that is as it left it counts as what it was before.

import { filterEntries } from '../../common/collections.ts';
import type { PathLink } from '../../common/links.ts';
import { lstatIfPresent, realPath, withPathsKnown } from '../../common/paths.ts';
import { statIfPresent } from '../../common/walk.ts';
import type { Context } from '../context.ts';
import type { Action, InferredPath, Step } from '../node-type.ts';
import { settledAt } from '../store/digests.ts';
import { readNote, writeNote } from '../store/written.ts';
import type { FileInput, InferredInput, Work } from '../work.ts';
import { readInput } from './inputs.ts';

/** A file's times come from a clock that lags by up to this much. */
const CLOCK_TICK_MS = 20;

/** Looks again, since scripts and files may have been made after the pipeline was loaded. */
function inferNow({ pipeline }: Context, { node }: Step): InferredPath[] {
  const { paths = [] } = withPathsKnown(() => node.type.infer?.(node, pipeline.folder, () => false)) ?? {};
  return paths.filter(({ relative }) => !node.inferred?.excluded.includes(relative));
}

/** Whether the steps before may have changed what was inferred when the pipeline was loaded, here or in another run. */
function mayHaveWritten(context: Context, needs: readonly Step[]): boolean {
  const isOlder = (path: string): boolean => {
    const stats = lstatIfPresent(path);
    return !!stats?.isFile() && settledAt(stats) < (context.pipeline.loadedAt ?? 0);
  };
  return context.hasWritten() || !needs.every(({ placed }) => placed && [...placed.keys()].every(isOlder));
}

function noteName({ absolute, glob = '' }: PathLink): string {
  return realPath(absolute) + glob;
}

/** Those that hold in the step's epoch, each once. */
function readBy({ epoch = 1 }: Step, links: readonly InferredPath[]): InferredPath[] {
  const holding = links.filter(({ fromEpoch = 0 }) => fromEpoch <= epoch);
  return [...new Map(holding.toReversed().map((link) => [link.relative, link])).values()].reverse();
}

/** Nothing if `pipe status` cannot tell what one of them holds. */
export async function readInferredInputs(
  context: Context,
  step: Step,
  action: Action,
  needs: readonly Step[],
): Promise<InferredInput[] | undefined> {
  const { type, inferred, writers } = step.node;
  if (!inferred) return [];
  const madeUpstream = writers.length > 0 && mayHaveWritten(context, needs) ? inferNow(context, step) : [];
  const inferredInputs: InferredInput[] = [];
  for (const link of readBy(step, [...inferred.paths, ...madeUpstream])) {
    const found = await readInput(context, link, action, needs);
    if (found === 'unknown') return undefined;
    if (found === 'absent') continue;
    const { change } = readNote(context.store, noteName(link));
    const noted = change?.commands[inferred.command];
    // A trainer writes its log between epochs too, and until it is killed, when nobody notes the change.
    const isLiveLog = type.runsIn === 'program' && !!noted && (link.looksWritten || noted.isLive);
    const isEdited = !isLiveLog && change?.after !== found.output.digest;
    const own = isEdited ? undefined : noted;
    const keyed = own ? own.before && { ...found, output: own.before } : found;
    inferredInputs.push({ link, found, keyed, isEdited });
  }
  return inferredInputs;
}

export function hasChangedSince({ absolute }: PathLink, time: number): boolean {
  return (statIfPresent(absolute)?.ctimeMs ?? 0) >= time - CLOCK_TICK_MS;
}

/**
 * After a step has run, notes what it changed. Gives the inputs that somebody else may have changed meanwhile.
 * `isAlive` says that its program outlives it.
 */
export async function noteChanges(
  context: Context,
  work: Work,
  startedAt: number,
  isAlive = false,
): Promise<FileInput[]> {
  const { step, action, inferredInputs } = work;
  const { store } = context;
  const command = step.node.inferred?.command;
  if (command === undefined) return [];
  const touched: FileInput[] = [];
  for (const link of readBy(step, [...inferredInputs.map((each) => each.link), ...inferNow(context, step)])) {
    const { found, keyed, isEdited } = inferredInputs.find((each) => each.link === link) ?? {};
    const now = await readInput(context, link, action, []);
    const after = typeof now === 'object' ? now.output.digest : undefined;
    const note = readNote(store, noteName(link));
    const noted = note.change?.commands[command];
    if (after === found?.output.digest && !noted?.isLive) continue;

    const isCreated = !found && hasChangedSince(link, startedAt);
    const isOwnChange = isCreated || link.looksWritten || (note.change && !link.isScript);
    if (found && !isOwnChange) touched.push(found);
    if (!isOwnChange) continue;
    // Several commands may add to one log, even at once, and none of them makes the others stale. An edit does.
    const others = filterEntries(
      note.change?.commands ?? {},
      ({ before }) => !isEdited || before?.digest === found?.output.digest,
    );
    // What a trainer writes again and again is a log. What it wrote once may be an input that the user edits.
    const isLive = isAlive && !!noted && !isEdited && (noted.isLive || after !== note.change?.after);
    const commands = { ...others, [command]: { before: keyed?.output, isLive: isLive || undefined } };
    writeNote(store, noteName(link), { ...note, change: { commands, after } });
  }
  return touched;
}
