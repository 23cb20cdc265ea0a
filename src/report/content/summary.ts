// The top of the page: what the run is, its main figures, and the steps that are running or have failed.
import { counted, grouped } from '../../common/format.ts';
import type { Verdict } from '../../engine/claims.ts';
import type { Progress } from '../../engine/running-step.ts';
import { secondsText, timeText } from '../../runs/format.ts';
import type { View } from '../../runs/view.ts';

export interface Summary {
  pipeline: string;
  name?: string;
  state?: string;
  line: string;
  figures: [figure: string, what: string][];
}

export interface Activity {
  isLive: boolean;
  running: { id: string; reason?: string; progress?: Progress }[];
  failures: { id: string; error: string }[];
}

/** A claim that was not checked neither holds nor fails, so it is counted apart. */
function claimFigures(claims: readonly Verdict[]): Summary['figures'] {
  const checked = claims.filter(({ holds }) => holds !== null);
  const [held, open] = [checked.filter(({ holds }) => holds).length, claims.length - checked.length];
  const figures: Summary['figures'] = [];
  if (checked.length > 0) figures.push([`${held} of ${checked.length}`, 'claims hold']);
  if (open > 0) figures.push([counted(open, 'claim'), 'not checked']);
  return figures;
}

export function summaryOf({ pipeline, run, claims, nodes }: View): Summary {
  const steps = nodes.flatMap((node) => node.steps);
  const figures = claimFigures(claims);
  if (!run) {
    const cached = steps.filter(({ status }) => status === 'cached').length;
    figures.push([`${cached} of ${steps.length}`, 'steps are cached']);
    return { pipeline, line: 'As the store has it now', figures };
  }
  const ran = Object.values(run.outcomes).filter(({ status }) => status === 'ran').length;
  const cached = steps.filter(({ made }) => made).length - ran;
  figures.push([`${grouped(ran)} of ${grouped(Math.max(run.stepCount, steps.length))}`, 'steps ran']);
  if (cached > 0) figures.push([grouped(cached), 'cached']);
  figures.push([secondsText(run.seconds), run.state === 'running' ? 'so far' : 'in all']);
  if (run.savedSeconds > 0) figures.push([secondsText(run.savedSeconds), 'saved by the cache']);
  const line = [timeText(run.startedAt), ...run.overrides].join(' · ');
  return { pipeline, name: run.name, state: run.state, line, figures };
}

export function activityOf({ run, nodes }: View): Activity {
  const steps = nodes.flatMap((node) => node.steps);
  const failures = steps.flatMap(({ id, status, error }) =>
    error && status !== 'diverged' ? { id, error } : [],
  );
  if (run?.error) failures.push({ id: 'The run', error: run.error });
  const running = steps.filter(({ status }) => status === 'running');
  return {
    isLive: run?.state === 'running',
    running: running.map(({ id, reason, progress }) => ({ id, reason, progress })),
    failures,
  };
}
