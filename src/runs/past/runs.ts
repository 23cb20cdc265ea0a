// Chooses the past runs that `pipe eval` looks at, by name and by age.
import { groupBy, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { closest } from '../../common/format.ts';
import { matches } from '../../common/patterns.ts';
import type { Store } from '../../engine/store/store.ts';
import { allRuns, findRun, type RecordedRun } from '../records/catalogue.ts';
import { pipelineName } from '../records/folders.ts';

export interface RunChoice {
  /** Names of runs or of pipelines, in which `*` matches anything, or ids. */
  runs?: readonly string[];
  since?: Date;
  before?: Date;
}

function runsCalled(text: string, runs: readonly RecordedRun[], store: Store): RecordedRun[] {
  const named = runs.filter(({ name }) => name !== undefined && matches(text, name));
  const ofPipeline = runs.filter(({ pipeline }) => matches(text, pipeline));
  // A run may have its pipeline's name, and is then meant alone.
  const byName = text.includes('*') || named.length === 0 ? [...named, ...ofPipeline] : named;
  const found = byName.length > 0 ? byName : [findRun(runs, text) ?? []].flat();
  if (found.length > 0) return found;
  const match = closest(text, unique(runs.flatMap(({ name, pipeline }) => [name ?? [], pipeline].flat())));
  const advice = match ? `Did you mean "${match}"?` : '`pipe runs` lists the runs.';
  throw new UserError(`No run in ${store.folder} that could have a model is called "${text}". ${advice}`);
}

/** `files` are the evaluating pipeline's own, and those that it extends. The oldest run comes first. */
export function chooseRuns(store: Store, files: readonly string[], choice: RunChoice): RecordedRun[] {
  const { runs: names = [], since, before } = choice;
  const all = allRuns(store).filter(({ evaluated }) => !evaluated);
  if (all.length === 0)
    throw new UserError(`There is no run in ${store.folder}. Run a pipeline first, or give --store.`);
  const pipelines = files.map(pipelineName);
  const own = all.filter(({ pipeline }) => pipelines.includes(pipeline));
  const byDefault = own.length > 0 ? own : all;
  const named = new Set(names.length > 0 ? names.flatMap((text) => runsCalled(text, all, store)) : byDefault);

  const isInTime = ({ startedAt }: RecordedRun): boolean =>
    (!since || new Date(startedAt) >= since) && (!before || new Date(startedAt) < before);
  const chosen = all.filter((run) => named.has(run) && isInTime(run)).reverse();
  if (chosen.length === 0)
    throw new UserError(
      'None of the runs started in that time. `pipe runs` lists them, and an id is its start in UTC.',
    );
  // A store may have thousands of runs that had nothing to do, and their results need not be read.
  const alike = groupBy(chosen, ({ id, name, fingerprint = id }) => `${fingerprint} ${name}`);
  return [...alike.values()].map(([first]) => first);
}
