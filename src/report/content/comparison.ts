// The other runs that a report holds, so that its reader can compare them with no server.
import { compareText, groupBy, remember, unique } from '../../common/collections.ts';
import { suppress } from '../../common/errors.ts';
import type { Entries, Snapshot } from '../../runs/diff.ts';
import { didWork, type RecordedRun } from '../../runs/records/catalogue.ts';
import { filesIn, snapshotOf } from '../../runs/snapshot.ts';
import { filesRead, type View, viewOfRun } from '../../runs/view.ts';
import { type Curves, curvesOf } from './curves.ts';

/** What a report takes when no run is named. A step adds about 150 bytes, and the file must stay small enough to mail. */
const MOST = { runs: 30, steps: 20_000, filesInFolder: 2000 };

export interface Others {
  views: View[];
  /** How many more there was no room for. */
  leftOut: number;
}

export interface ComparedRun {
  id: string;
  label: string;
  /** Its pipeline, with its overrides. */
  command: string;
  state?: string;
  startedAt?: string;
  seconds?: number;
  snapshot: Snapshot;
  /** The report's own run has none here, since its section of the training has them. */
  curves?: Curves[];
}

export interface Comparison {
  /** The newest first. */
  others: ComparedRun[];
  /** The files of the input folders in which the runs differ, by the folders' digests. */
  folders: Entries<Entries>;
  leftOut: number;
}

/** Those that `pipe runs` lists, and that have ended. */
export function othersThan({ run: own }: View, runs: readonly RecordedRun[]): RecordedRun[] {
  return runs.filter((run) => run.id !== own?.id && run.state !== 'running' && (run.name || didWork(run)));
}

/** As far as there is room: first the runs of the same pipeline, then the newest. */
export function othersFor(own: View, runs: readonly RecordedRun[]): Others {
  const { store, pipeline } = own;
  const ended = othersThan(own, runs);
  const views: View[] = [];
  let room = MOST.steps;
  for (const run of ended.toSorted(
    (a, b) => Number(b.pipeline === pipeline) - Number(a.pipeline === pipeline),
  )) {
    const fits = views.length < MOST.runs && run.stepCount <= room;
    // A damaged record must not cost another run its report.
    const view = fits ? suppress(() => viewOfRun(store, run)) : undefined;
    if (!view) continue;
    views.push(view);
    room -= run.stepCount;
  }
  return { views, leftOut: ended.length - views.length };
}

export function comparedRun(view: View): ComparedRun {
  const { id = 'now', state, startedAt, seconds, overrides = [] } = view.run ?? {};
  const command = [view.pipeline, ...overrides].join(' ');
  return { id, label: view.label, command, state, startedAt, seconds, snapshot: snapshotOf(view) };
}

function foldersOf(view: View, others: readonly ComparedRun[]): Comparison['folders'] {
  const inputs = [...filesRead(view), ...others.flatMap(({ snapshot }) => snapshot.data)];
  const byPath = groupBy(inputs, ([path]) => path);
  const versions = [...byPath.values()].map((own) => unique(own.flatMap(([, digest]) => digest ?? [])));
  return versions
    .filter(({ length }) => length > 1)
    .flat()
    .flatMap((digest) => {
      const files = filesIn(view.store, digest);
      return files && files.length <= MOST.filesInFolder ? [[digest, files] as const] : [];
    });
}

/** A live page asks for the same runs again and again. */
const known = new WeakMap<View, ComparedRun>();

/** Without `samples` it lists no folder, since a sample's file is often named after a person or a place. */
export function comparisonOf(
  view: View,
  { views, leftOut }: Others,
  samples: boolean,
): Comparison | undefined {
  if (views.length + leftOut === 0) return undefined;
  const others = views
    .map((other) => remember(known, other, () => ({ ...comparedRun(other), curves: curvesOf(other, false) })))
    .sort((a, b) => compareText(b.startedAt ?? '', a.startedAt ?? ''));
  return { others, folders: samples ? foldersOf(view, others) : [], leftOut };
}
