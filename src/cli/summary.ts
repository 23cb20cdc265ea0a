// A finished run as results on stdout: a table for people, or JSON for scripts.
import { filterEntries, mapValues } from '../common/collections.ts';
import { counted } from '../common/wording.ts';
import { idOf } from '../engine/axes.ts';
import { stepsByNode, type Verdict } from '../engine/claims.ts';
import type { Status, Step } from '../engine/node-type.ts';
import type { Run } from '../engine/run.ts';
import { hasFailed, winnerOf } from '../library/report.ts';
import { EXIT } from './arguments.ts';
import { metricsText, type Painter, STATUS_STYLES, secondsText, table } from './text.ts';

export function exitStatusOf(run: Run): number {
  if (run.interrupted) return EXIT.interrupted;
  return hasFailed(run) ? EXIT.failed : EXIT.done;
}

/** `2 ran, 1 cached`, or for a single step just `ran`. */
function statusCounts(steps: readonly Step[], paint: Painter, always = steps.length > 1): string {
  const counts = mapValues(
    STATUS_STYLES,
    (_, status) => steps.filter((step) => step.status === status).length,
  );
  return Object.entries(filterEntries(counts, (count) => count > 0))
    .map(([status, count]) => paint(STATUS_STYLES[status as Status], always ? `${count} ${status}` : status))
    .join(', ');
}

function claimText({ says, holds, values, problem }: Verdict, paint: Painter): string {
  const mark =
    holds === null
      ? paint('yellow', '? not checked:')
      : holds
        ? paint('green', '✓')
        : paint('red', '✗ false:');
  // Under a reduction, its result says more than each of its terms.
  const reductions = filterEntries(values, (_, name) => name.endsWith(')'));
  const detail = problem ?? metricsText(Object.keys(reductions).length > 0 ? reductions : values, paint);
  return `${mark} ${says}\n${detail && `    ${detail}\n`}`;
}

function totals({ steps }: Run, paint: Painter): string {
  return `${counted(steps.length, 'step')}: ${statusCounts(steps, paint, true)}`;
}

export function runAsTable(run: Run, seconds: number, paint: Painter): string {
  const rows = [...stepsByNode(run.steps).values()].map((steps) => {
    const shown = steps.findLast(({ record }) => record) ?? steps[0];
    const winner = winnerOf(shown);
    const metrics = metricsText(shown.record?.metrics ?? {}, paint);
    return [
      shown.record ? shown.id : shown.node.id,
      statusCounts(steps, paint),
      winner ? `${idOf('winner', winner)}  ${metrics}` : metrics,
    ];
  });
  const heading = ['step', 'status', 'metrics'].map((text) => paint('bold', text));
  const ending = run.interrupted ? ' It was interrupted: run the same command to go on.' : '';
  const claims = run.claims.map((claim) => claimText(claim, paint)).join('');
  return [table([heading, ...rows]), claims, `${totals(run, paint)}, in ${secondsText(seconds)}.${ending}\n`]
    .filter(Boolean)
    .join('\n');
}

/** Neighbouring epochs share a row while they have the same status and, if they are stale, the same reason. */
export function statusAsTable(run: Run, paint: Painter): string {
  const groups: Step[][] = [];
  for (const step of run.steps) {
    const [first] = groups.at(-1) ?? [];
    const joins =
      first?.node === step.node &&
      first.status === step.status &&
      (step.status !== 'stale' || first.reason === step.reason);
    if (joins) groups[groups.length - 1].push(step);
    else groups.push([step]);
  }
  const rows = groups.map(([first, ...rest]) => [
    rest.length > 0 ? `${first.id}…${rest[rest.length - 1].epoch}` : first.id,
    paint(STATUS_STYLES[first.status], first.status),
    first.error ?? first.reason ?? '',
  ]);
  const isFresh = run.steps.every(({ status }) => status === 'cached');
  return `${table(rows)}\n${totals(run, paint)}.${isFresh ? ' There is nothing to do.' : ''}\n`;
}
