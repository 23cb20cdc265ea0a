// Shows a run on stderr as it goes: a line for each step that runs and, in a terminal, a bar for those running now.

import { basename, relative } from 'node:path';
import { groupBy } from '../../common/collections.ts';
import { bytesText, listed } from '../../common/format.ts';
import { canonical } from '../../common/identity.ts';
import type { Listener, RunEvent } from '../../engine/events.ts';
import type { PipelineNode, Step } from '../../engine/node-type.ts';
import type { Reason } from '../../engine/reasons.ts';
import type { Progress } from '../../engine/running-step.ts';
import { oneLine, secondsText, spanText } from '../../runs/format.ts';
import { wordsFor } from '../../runs/messages.ts';
import { barLine, paceOf, type Reading, type Running } from './bars.ts';
import { isShown, log, redraw, showBars, warn } from './log.ts';
import { flowed, metricTexts, painterFor } from './text.ts';

/** Where there is no terminal, a long step says this often that it is alive. */
const PRINT_MS = { info: 15_000, verbose: 1000 };
const MOST_FOLDED = 5;
const WIDEST_ID = 32;

/** A reason without its epochs, so that a series prints it once. Nothing if the step is simply new. */
function reasonKey(reason?: Reason): string | undefined {
  if (reason?.kind === 'new' || reason?.kind === 'newEpoch') return undefined;
  if (reason?.kind !== 'changed') return canonical(reason);
  return canonical(reason.causes.map((cause) => (cause.kind === 'input' ? cause.node : cause)));
}

/** Each node's neighbouring epochs as one name. */
function folded(steps: readonly Step[]): string[] {
  const seriesFirst = [...groupBy(steps, ({ node }) => node.id).values()].sort((a, b) => b.length - a.length);
  return seriesFirst.flatMap((own) => {
    const spans: Step[][] = [];
    for (const step of own.toSorted((a, b) => (a.epoch ?? 0) - (b.epoch ?? 0))) {
      const span = spans.at(-1);
      if (span && step.epoch === (span.at(-1)?.epoch ?? 0) + 1) span.push(step);
      else spans.push([step]);
    }
    return spans.map((span) => oneLine(spanText(span)));
  });
}

export function showProgress(): Listener {
  const stream = process.stderr;
  const paint = painterFor(stream);
  const isLive = stream.isTTY && process.env.TERM !== 'dumb' && isShown('info');
  const isVerbose = isShown('verbose');
  const running = new Map<Step | string, Running>();
  const reasons = new Map<PipelineNode, string | undefined>();
  /** They are printed only before another line, so that a run with nothing to do is silent. */
  const cached: Step[] = [];
  let [idWidth, hasStarted] = [12, false];
  showBars(() => {
    const shown = isLive ? [...running.values()].slice(0, Math.max(1, (stream.rows || 24) - 2)) : [];
    return shown.map((entry) => barLine(entry, performance.now(), stream.columns || 80, paint));
  });

  function print(line: string): void {
    const names = folded(cached.splice(0));
    if (names.length > 0) log('info', paint('dim', `≡ cached: ${listed(names, MOST_FOLDED)}`));
    log('info', line);
  }

  function begin(subject: Step | string, label: string): void {
    running.set(subject, { label, startedAt: performance.now(), printedAt: performance.now() });
  }

  function keyText({ key = '' }: Step): string {
    return isVerbose ? ` (key ${key.slice(0, 12)})` : '';
  }

  /** In a terminal the bar shows that a step has started, so only a new reason gets a line. */
  function onStarted(step: Step): void {
    const { id, node } = step;
    const key = reasonKey(step.reason);
    const isNewReason = key !== undefined && reasons.get(node) !== key;
    reasons.set(node, key);
    hasStarted = true;
    begin(step, id);
    const line = paint('dim', oneLine(`▸ ${id}: ${wordsFor(step).reason}${keyText(step)}`));
    if (isNewReason || !isLive || isVerbose) print(line);
    else redraw();
  }

  function onReading(subject: Step | string, reading: Omit<Reading, 'at'>, logged = false): void {
    const entry = running.get(subject);
    if (!entry) return;
    entry.latest = { ...reading, at: performance.now() };
    if (!entry.first || reading.done < entry.first.done || reading.total !== entry.first.total)
      entry.first = entry.latest;
    const isSilent =
      (isLive && !isVerbose) ||
      performance.now() - entry.printedAt < PRINT_MS[isVerbose ? 'verbose' : 'info'];
    if (isSilent && !logged) return;
    entry.printedAt = performance.now();
    const { speed, left } = paceOf(entry);
    const pieces = [oneLine(entry.label), reading.amount, ...(reading.values ?? []), speed, left];
    print(`  ${pieces.filter(Boolean).join('  ')}`);
  }

  function onProgress(step: Step, { values, logged, of, ...counts }: Progress): void {
    const amount = `${counts.done}/${counts.total}${of ? ` ${of}` : ''}`;
    onReading(step, { ...counts, amount, values: metricTexts(values, paint) }, logged);
  }

  function onDownload({ url, done, total, isOver }: Extract<RunEvent, { kind: 'download' }>): void {
    const amount = bytesText(done) + (total ? ` of ${bytesText(total)}` : '');
    if (isOver) {
      running.delete(url);
      if (done > 0) print(`  ${basename(url)}  ${amount}`);
      else redraw();
    } else if (running.has(url)) onReading(url, { done, total, amount });
    else {
      begin(url, basename(url));
      print(paint('dim', `▸ downloading ${url}`));
    }
  }

  function onFinished(step: Step): void {
    const wasRunning = running.delete(step);
    const id = oneLine(step.id);
    const { reason, error } = wordsFor(step);
    if (step.status === 'ran') {
      const resumed = step.resumedAt === undefined ? '' : ` (resumed at update ${step.resumedAt})`;
      idWidth = Math.min(WIDEST_ID, Math.max(idWidth, id.length));
      const time = secondsText(step.seconds).padStart(isLive ? 5 : 0) + resumed;
      const head = `${paint('green', '✓')} ${id.padEnd(isLive ? idWidth : 0)}  ${paint('dim', time)}`;
      const room = isLive ? (stream.columns || 80) - 4 : Number.POSITIVE_INFINITY;
      print(flowed([head, ...metricTexts(step.record?.metrics, paint)], room).join('\n    '));
    } else if (step.status === 'failed') log('error', `${paint('red', `✗ ${id} failed:`)} ${error}`);
    else if (step.failure && wasRunning) print(`${paint('red', `✗ ${id} diverged:`)} ${error}`);
    else if (wasRunning) print(`${paint('yellow', '■')} ${id}: ${reason}`);
    else if (isVerbose) print(paint('dim', `≡ ${id}: ${reason ?? step.status}${keyText(step)}`));
    else if (step.status === 'cached') cached.push(step);
    else if (step.reason?.kind === 'stopped' && hasStarted)
      print(paint('dim', `■ ${oneLine(step.node.id)} stops: ${reason}`));
    if (isShown('debug') && step.record)
      log('debug', paint('dim', `  its key is the hash of ${canonical(step.record.ingredients)}`));
  }

  return (event: RunEvent) => {
    if (event.kind === 'started') onStarted(event.step);
    if (event.kind === 'progress') onProgress(event.step, event.progress);
    if (event.kind === 'download') onDownload(event);
    if (event.kind === 'pinned')
      print(
        `  ${event.name} is pinned to the commit ${event.commit}. To take a newer one, delete its line in ${relative('.', event.file)}.`,
      );
    if (event.kind === 'finished') onFinished(event.step);
    if (event.kind === 'output') print(`  ${paint('dim', `${oneLine(event.step.id)} |`)} ${event.line}`);
    if (event.kind === 'waiting')
      print(paint('dim', `… ${oneLine(event.step.id)}: another run is at it, so this one waits`));
    if (event.kind === 'job') {
      const what = event.isAttached ? 'attached to' : 'submitted as';
      print(paint('dim', `… ${oneLine(event.node)}: ${what} Slurm job ${event.id}`));
    }
    if (event.kind === 'notice') warn(event.message);
  };
}

/** For a command that runs no step. */
export function showProblems(): Listener {
  const show = showProgress();
  return (event) => {
    if (event.kind === 'notice' || (event.kind === 'finished' && event.step.failure)) show(event);
  };
}
