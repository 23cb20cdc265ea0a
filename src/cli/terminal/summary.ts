// A finished run, or a pipeline's status, as a table for people.

import { hasFailed, inferredInputsOf, leftEmpty, winnerOf } from '../../api/report.ts';
import { groupBy } from '../../common/collections.ts';
import { bytesText, counted, listed } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import type { Verdict } from '../../engine/claims.ts';
import { hasEnded, type Step } from '../../engine/node-type.ts';
import type { Amount } from '../../engine/remote/remote.ts';
import type { Run } from '../../engine/run.ts';
import { idOf, labelOf } from '../../expressions/axes.ts';
import { claimValues, leftOutText, oneLine, secondsText, spanText } from '../../runs/format.ts';
import { missingEpochs, wordsFor } from '../../runs/messages.ts';
import { plannedSteps } from '../../runs/planned.ts';
import { savedSeconds } from '../../runs/records/info.ts';
import { EXIT } from '../output.ts';
import { flowed, metricTexts, type Painter, STATUS_STYLES, table, widthOf } from './text.ts';

export function exitStatusOf(run: Run): number {
  if (run.interrupted) return EXIT.interrupted;
  return hasFailed(run) ? EXIT.failed : EXIT.done;
}

/** `2 ran, 1 cached`, or for a single step just `ran`. */
function statusCounts(steps: readonly Step[], paint: Painter, always = steps.length > 1): string {
  const texts = Object.entries(STATUS_STYLES).flatMap(([status, style]) => {
    const count = steps.filter((step) => step.status === status).length;
    return count > 0 ? paint(style, always ? `${count} ${status}` : status) : [];
  });
  return texts.join(', ');
}

/** For one node: `2 ran, diverged`. */
function nodeStatus(steps: readonly Step[], paint: Painter): string {
  const [reached, last] = [steps.filter((step) => !hasEnded(step)), steps[steps.length - 1]];
  if (!hasEnded(last)) return statusCounts(steps, paint);
  const ending = paint(STATUS_STYLES[last.status], last.status);
  return reached.length > 0 ? `${statusCounts(reached, paint, true)}, ${ending}` : ending;
}

export function emptyText({ steps }: Run, paint: Painter): string {
  const names = leftEmpty(steps);
  if (names.length === 0) return '';
  const hasReserves = steps.some(({ reason }) => reason?.kind === 'stopped');
  const advice = hasReserves ? ' To let more of them go on, raise `halving.keep`.' : '';
  return `${paint('red', `✗ ${listed(names)} got no result,`)} since the trials diverged or were stopped.${advice}\n`;
}

function claimText({ says, holds, values, problem, ...ended }: Verdict, paint: Painter): string {
  const verdict = holds ? paint('green', '✓') : paint('red', '✗ false:');
  const mark = holds === null ? paint('yellow', '? not checked:') : verdict;
  const detail = problem ?? [...metricTexts(claimValues(values), paint), ...leftOutText(ended)].join('  ');
  return `${mark} ${oneLine(says.trim())}\n${detail && `    ${detail}\n`}`;
}

export function claimsText({ claims }: Run, paint: Painter): string {
  return claims.map((claim) => claimText(claim, paint)).join('');
}

export function amountText({ records, blobs, bytes }: Amount): string {
  if (records + blobs === 0) return 'nothing';
  return `${counted(records, 'record')} and ${counted(blobs, 'blob')} (${bytesText(bytes)})`;
}

function trafficText({ traffic }: Run): string {
  if (!traffic) return '';
  return `Downloaded ${amountText(traffic.downloaded)}, and uploaded ${amountText(traffic.uploaded)}.\n`;
}

/** A missing epoch is named with those after it, which wait for it. */
function missingText({ steps }: Run, paint: Painter): string {
  const rows = missingEpochs(steps).map(({ step, reason }) => {
    const first = steps.find(({ id }) => id === step);
    const waiting = steps.filter(({ node, record }) => node === first?.node && !record);
    return ['', oneLine(waiting[0] === first ? spanText(waiting) : step), oneLine(reason)];
  });
  if (rows.length === 0) return '';
  return `${paint('red', '✗ missing:')} without --no-train, these would be trained\n${table(rows)}`;
}

function totals({ steps }: Run, paint: Painter): string {
  const planned = plannedSteps(steps);
  const rest = planned > steps.length ? `, ${planned - steps.length} not reached` : '';
  return `${counted(planned, 'step')}: ${statusCounts(steps, paint, true)}${rest}`;
}

/** A node's metrics go on over several rows where `columns` is too few for them. */
export function runAsTable(run: Run, seconds: number, paint: Painter, columns?: number): string {
  const shownDraws = new Set<string>();
  const nodes = [...groupBy(run.steps, ({ node }) => node.id).values()].map((steps) => {
    const shown = steps.findLast(({ record }) => record) ?? steps[0];
    const winner = winnerOf(shown);
    const metrics = metricTexts(shown.record?.metrics, paint);
    const cells = [oneLine(shown.record ? shown.id : shown.node.id), nodeStatus(steps, paint)];
    // A trial's values are shown once, and not again for each node downstream.
    const drawn = Object.entries(shown.node.drawn ?? {}).map(([axis, value]) =>
      oneLine(`${axis}=${labelOf(value)}`),
    );
    const isNew = drawn.length > 0 && !shownDraws.has(`${shown.node.matrix.trial} ${drawn}`);
    shownDraws.add(`${shown.node.matrix.trial} ${drawn}`);
    return {
      cells,
      pieces: [...(winner ? [idOf('winner', winner)] : []), ...(isNew ? drawn : []), ...metrics],
    };
  });
  const widest = (column: number): number =>
    nodes.reduce((most, { cells }) => Math.max(most, widthOf(cells[column])), 6);
  const room = (columns || Number.POSITIVE_INFINITY) - widest(0) - widest(1) - 5;
  const rows = nodes.flatMap(({ cells, pieces }) => {
    const [first = '', ...rest] = flowed(pieces, room);
    return [[...cells, first], ...rest.map((line) => ['', '', line])];
  });
  const saved = savedSeconds(run.steps);
  const saving = saved > 0 ? ` The cache saved ${paint('bold', secondsText(saved))}.` : '';
  const heading = ['step', 'status', 'metrics'].map((text) => paint('bold', text));
  const ending = run.interrupted ? ' It was interrupted: run the same command to go on.' : '';
  const claims = claimsText(run, paint);
  const footer = `${totals(run, paint)}, in ${secondsText(seconds)}.${saving}${ending}\n${trafficText(run)}`;
  const problems = [emptyText(run, paint), missingText(run, paint)];
  return [table([heading, ...rows]), claims, ...problems, footer].filter(Boolean).join('\n');
}

/** Neighbouring epochs share a row while they have the same status and, if they are stale, the same reason. */
export function statusAsTable(run: Run, paint: Painter): string {
  const groups: Step[][] = [];
  for (const step of run.steps) {
    const [first] = groups.at(-1) ?? [];
    const joins =
      first?.node === step.node &&
      first.status === step.status &&
      (step.status !== 'stale' || sameValue(first.reason, step.reason));
    if (joins) groups[groups.length - 1].push(step);
    else groups.push([step]);
  }
  const rows = groups.flatMap(([first, ...rest], at) => {
    const variables = Object.keys(first.node.inferred?.variables ?? {}).map((name) => `$${name}`);
    const unlisted = [...(inferredInputsOf(first) ?? []), ...variables];
    const isSaid = groups[at - 1]?.[0].node === first.node;
    const reads = unlisted.length > 0 && !isSaid && paint('dim', oneLine(`it reads ${listed(unlisted)}`));
    const { reason, error } = wordsFor(first);
    const [remark = '', ...more] = [error ?? reason, reads].flatMap((text) => text || []);
    const row = [spanText([first, ...rest]), paint(STATUS_STYLES[first.status], first.status), remark];
    return [row, ...more.map((text) => ['', '', text])];
  });
  const isFresh = run.steps.every((step) => step.status === 'cached' || hasEnded(step));
  return `${table(rows)}\n${totals(run, paint)}.${isFresh ? ' There is nothing to do.' : ''}\n`;
}
