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

function withoutRepeats(links: readonly InferredPath[]): InferredPath[] {
  return [...new Map(links.toReversed().map((link) => [link.relative, link])).values()].reverse();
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
  for (const link of withoutRepeats([...inferred.paths, ...madeUpstream])) {
    const found = await readInput(context, link, action, needs);
    if (found === 'unknown') return undefined;
    if (found === 'absent') continue;
    const { change } = readNote(context.store, noteName(link));
    // A trainer writes its log between epochs too, and until it is killed, when nobody notes the change.
    const isLiveLog = type.runsIn === 'program' && link.looksWritten && !!change?.commands[inferred.command];
    const isEdited = !isLiveLog && change?.after !== found.output.digest;
    const own = isEdited ? undefined : change?.commands[inferred.command];
    const keyed = own ? own.before && { ...found, output: own.before } : found;
    inferredInputs.push({ link, found, keyed, isEdited });
  }
  return inferredInputs;
}

/** After a step has run, notes what it changed. Gives the inputs that somebody else may have changed meanwhile. */
export async function noteChanges(context: Context, work: Work, startedAt: number): Promise<FileInput[]> {
  const { step, action, inferredInputs } = work;
  const { store } = context;
  const command = step.node.inferred?.command;
  if (command === undefined) return [];
  const touched: FileInput[] = [];
  for (const link of withoutRepeats([
    ...inferredInputs.map((each) => each.link),
    ...inferNow(context, step),
  ])) {
    const { found, keyed, isEdited } = inferredInputs.find((each) => each.link === link) ?? {};
    const now = await readInput(context, link, action, []);
    const after = typeof now === 'object' ? now.output.digest : undefined;
    if (after === found?.output.digest) continue;

    const note = readNote(store, noteName(link));
    const isCreated = !found && (statIfPresent(link.absolute)?.ctimeMs ?? 0) >= startedAt - CLOCK_TICK_MS;
    const isOwnChange = isCreated || link.looksWritten || (note.change && !link.isScript);
    if (found && !isOwnChange) touched.push(found);
    if (!isOwnChange) continue;
    // Several commands may add to one log, even at once, and none of them makes the others stale. An edit does.
    const others = filterEntries(
      note.change?.commands ?? {},
      ({ before }) => !isEdited || before?.digest === found?.output.digest,
    );
    const commands = { ...others, [command]: { before: keyed?.output } };
    writeNote(store, noteName(link), { ...note, change: { commands, after } });
  }
  return touched;
}
