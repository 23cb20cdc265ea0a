// Shows a run on stderr as it goes: a line for each step that runs and, in a terminal, a bar for those running now.
import { basename } from 'node:path';
import { bytesText } from '../common/wording.ts';
import type { Listener, RunEvent } from '../engine/events.ts';
import type { Progress } from '../engine/job.ts';
import type { Step } from '../engine/node-type.ts';
import { metricsText, numberText, painterFor, secondsText } from './text.ts';

const BAR_WIDTH = 20;
/** Where there is no terminal, a long step says this often that it is alive. */
const QUIET_MS = 15_000;

interface Reading {
  at: number;
  done: number;
  total?: number;
  text: string;
}

/** A step or a download. */
interface Running {
  label: string;
  toldAt: number;
  first?: Reading;
  latest?: Reading;
}

function progressText({ done, total, values = {} }: Progress): string {
  const shown = Object.entries(values).map(([name, value]) => `${name} ${numberText(value)}`);
  return [`${done}/${total}`, ...shown].join('  ');
}

function barLine({ label, first, latest }: Running): string {
  if (!first || !latest) return `  ${label} …`;
  const { done, total, text } = latest;
  if (!total) return `  ${label} ${text}`;
  const filled = Math.round(BAR_WIDTH * Math.min(1, done / total));
  // From the first report on, since what came before it was compiling, or the work of an earlier run.
  const secondsEach = (latest.at - first.at) / 1000 / (done - first.done);
  const left = done > first.done ? ` ${secondsText(secondsEach * (total - done))} left ` : '';
  return `  ${label} ${'━'.repeat(filled)}${'·'.repeat(BAR_WIDTH - filled)}${left} ${text}`;
}

export function showProgress(stream: NodeJS.WriteStream): Listener {
  const paint = painterFor(stream);
  const isLive = stream.isTTY && process.env.TERM !== 'dumb';
  const running = new Map<Step | string, Running>();
  let drawn = 0;

  function print(...lines: string[]): void {
    const erase = drawn > 0 ? `\x1b[${drawn}A\x1b[J` : '';
    const bars = isLive
      ? [...running.values()]
          .slice(0, Math.max(1, (stream.rows || 24) - 2))
          .map((entry) => barLine(entry).slice(0, (stream.columns || 80) - 1))
      : [];
    drawn = bars.length;
    const text = erase + [...lines, ...bars].map((line) => `${line}\n`).join('');
    if (text) stream.write(text);
  }

  function onStarted(subject: Step | string, label: string, line: string): void {
    running.set(subject, { label, toldAt: performance.now() });
    print(paint('dim', `▸ ${line}`));
  }

  function onProgress(subject: Step | string, reading: Omit<Reading, 'at'>, logged = false): void {
    const entry = running.get(subject);
    if (!entry) return;
    entry.latest = { ...reading, at: performance.now() };
    if (!entry.first || reading.done < entry.first.done) entry.first = entry.latest;
    const isDue = logged || (!isLive && performance.now() - entry.toldAt > QUIET_MS);
    if (isDue) entry.toldAt = performance.now();
    print(...(isDue ? [`  ${entry.label}  ${reading.text}`] : []));
  }

  function onDownload({ url, done, total, isOver }: Extract<RunEvent, { kind: 'download' }>): void {
    const text = bytesText(done) + (total ? ` of ${bytesText(total)}` : '');
    if (isOver) {
      running.delete(url);
      print(...(done > 0 ? [`  ${basename(url)}  ${text}`] : []));
    } else if (running.has(url)) onProgress(url, { done, total, text });
    else onStarted(url, basename(url), `downloading ${url}`);
  }

  function onFinished(step: Step): void {
    const wasRunning = running.delete(step);
    const resumed = step.resumedAt === undefined ? '' : ` (resumed at update ${step.resumedAt})`;
    if (step.status === 'ran') {
      print(
        `${paint('green', '✓')} ${step.id}  ${secondsText(step.seconds)}${resumed}  ${metricsText(step.record?.metrics ?? {}, paint)}`.trimEnd(),
      );
    } else if (step.status === 'failed') print(`${paint('red', `✗ ${step.id} failed:`)} ${step.error}`);
    else if (wasRunning) print(`${paint('yellow', '■')} ${step.id}: ${step.reason}`);
  }

  return (event: RunEvent) => {
    if (event.kind === 'started')
      onStarted(event.step, event.step.id, `${event.step.id}: ${event.step.reason}`);
    if (event.kind === 'progress')
      onProgress(
        event.step,
        { ...event.progress, text: progressText(event.progress) },
        event.progress.logged,
      );
    if (event.kind === 'download') onDownload(event);
    if (event.kind === 'finished') onFinished(event.step);
    if (event.kind === 'output') print(`  ${paint('dim', `${event.step.id} |`)} ${event.line}`);
    if (event.kind === 'waiting')
      print(paint('dim', `… ${event.step.id}: another run is at it, so this one waits`));
    if (event.kind === 'notice') print(`${paint('yellow', '!')} ${event.message}`);
  };
}
