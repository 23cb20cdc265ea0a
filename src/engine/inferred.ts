// Inferred inputs: the files that a node names without listing them. A command may as well write such a file, as it
// does a log. Only running it tells which, so what it was seen to write is noted, and is left out of its key.
import type { PathLink } from '../common/links.ts';
import { realPath } from '../common/paths.ts';
import { statIfPresent } from '../common/walk.ts';
import type { Context } from './context.ts';
import { type FileInput, readInput, viewOf, wasTouched } from './inputs.ts';
import type { InferredPath, Step, Task } from './node-type.ts';
import { stampAt } from './store/digests.ts';
import { readNote, writeNote } from './store/written.ts';

/** A file's times come from a clock that lags by up to this much. */
const CLOCK_TICK_MS = 20;

/** An inferred path before its step runs. */
export interface Candidate {
  link: InferredPath;
  /** There if it is in the key. */
  file?: FileInput;
  /** There if the command is known to write it. */
  stamp?: string;
}

/** Looks again, since scripts and files may have been made after the pipeline was loaded. */
function inferNow({ pipeline }: Context, { node }: Step): InferredPath[] {
  const { paths = [] } = node.type.infer?.(node, pipeline.folder, () => false) ?? {};
  return paths.filter(({ relative }) => !node.inferred?.excluded.includes(relative));
}

function stampOf(context: Context, link: PathLink, task: Task): string | undefined {
  return stampAt(link.absolute, viewOf(context, link, task));
}

function writersOf({ store }: Context, link: PathLink): string[] | undefined {
  return readNote(store, realPath(link.absolute) + (link.glob ?? '')).commands;
}

function setWriters({ store }: Context, link: PathLink, commands: string[]): void {
  const path = realPath(link.absolute) + (link.glob ?? '');
  writeNote(store, path, { ...readNote(store, path), commands });
}

/** Nothing if `pipe status` cannot tell what one of them holds. */
export async function readCandidates(
  context: Context,
  step: Step,
  task: Task,
  needs: readonly Step[],
): Promise<Candidate[] | undefined> {
  const { inferred, writers } = step.node;
  if (!inferred) return [];
  const known = inferred.paths.map(({ relative }) => relative);
  const made = writers.length > 0 ? inferNow(context, step) : [];
  const candidates: Candidate[] = [];
  for (const link of [...inferred.paths, ...made.filter(({ relative }) => !known.includes(relative))]) {
    if (!link.awaited && writersOf(context, link)?.includes(inferred.command)) {
      candidates.push({ link, stamp: stampOf(context, link, task) ?? '' });
      continue;
    }
    const file = await readInput(context, link, task, needs);
    if (file === 'unknown') return undefined;
    if (file !== 'absent') candidates.push({ link, file });
  }
  return candidates;
}

export interface Review {
  /** The inferred inputs that belong in the key, now that the step has run. */
  files: FileInput[];
  /** Those that somebody else may have changed as it ran. */
  touched: FileInput[];
}

/** After a step has run, tells what it read from what it wrote. */
export async function reviewCandidates(
  context: Context,
  step: Step,
  task: Task,
  before: readonly Candidate[],
  startedAt: number,
): Promise<Review> {
  const review: Review = { files: [], touched: [] };
  if (!step.node.inferred) return review;
  const { command } = step.node.inferred;
  const others = (link: PathLink): string[] =>
    (writersOf(context, link) ?? []).filter((id) => id !== command);
  async function keepAsInput(link: PathLink): Promise<void> {
    const file = await readInput(context, link, task, []);
    if (typeof file === 'object') review.files.push(file);
  }

  for (const { link, file, stamp } of before) {
    if (!file) {
      if (stampOf(context, link, task) !== stamp) continue;
      setWriters(context, link, others(link));
      await keepAsInput(link);
    } else if (!(await wasTouched(context, file))) review.files.push(file);
    else if (link.isScript || link.awaited) review.touched.push(file);
    else if (writersOf(context, link)) setWriters(context, link, [...others(link), command]);
    else {
      // One change may be the user's edit. If it changes in the next run too, it is the command's.
      setWriters(context, link, []);
      review.touched.push(file);
    }
  }

  const known = before.map(({ link }) => link.relative);
  for (const link of review.touched.length === 0 ? inferNow(context, step) : []) {
    if (known.includes(link.relative)) continue;
    const file = await readInput(context, link, task, []);
    if (typeof file !== 'object') continue;
    const isNew = (statIfPresent(link.absolute)?.ctimeMs ?? 0) >= startedAt - CLOCK_TICK_MS;
    if (isNew) setWriters(context, link, [...others(link), command]);
    else review.files.push(file);
  }
  return review;
}
