// Shows a run on stderr as it goes: a line for each step that runs and, in a terminal, a bar for those running now.
import type { Listener, RunEvent } from '../engine/events.ts';
import type { Progress } from '../engine/job.ts';
import type { Step } from '../engine/node-type.ts';
import { metricsText, numberText, painterFor, secondsText } from './text.ts';

const BAR_WIDTH = 20;
/** Where there is no terminal, a long step says this often that it is alive. */
const QUIET_MS = 15_000;

interface Running {
  startedAt: number;
  toldAt: number;
  progress?: Progress;
}

function progressText({ done, total, values = {} }: Progress): string {
  const shown = Object.entries(values).map(([name, value]) => `${name} ${numberText(value)}`);
  return [`${done}/${total}`, ...shown].join('  ');
}

function barLine({ id }: Step, { startedAt, progress }: Running): string {
  if (!progress) return `  ${id} …`;
  const filled = Math.round((BAR_WIDTH * progress.done) / progress.total);
  const left = (((performance.now() - startedAt) / 1000) * (progress.total - progress.done)) / progress.done;
  return `  ${id} ${'━'.repeat(filled)}${'·'.repeat(BAR_WIDTH - filled)} ${secondsText(left)} left  ${progressText(progress)}`;
}

export function showProgress(stream: NodeJS.WriteStream): Listener {
  const paint = painterFor(stream);
  const isLive = stream.isTTY && process.env.TERM !== 'dumb';
  const running = new Map<Step, Running>();
  let drawn = 0;

  function print(...lines: string[]): void {
    const erase = drawn > 0 ? `\x1b[${drawn}A\x1b[J` : '';
    const bars = isLive
      ? [...running].map((entry) => barLine(...entry).slice(0, (stream.columns || 80) - 1))
      : [];
    drawn = bars.length;
    const text = erase + [...lines, ...bars].map((line) => `${line}\n`).join('');
    if (text) stream.write(text);
  }

  function onProgress(step: Step, progress: Progress): void {
    const entry = running.get(step) as Running;
    entry.progress = progress;
    const isDue = progress.logged || (!isLive && performance.now() - entry.toldAt > QUIET_MS);
    if (isDue) entry.toldAt = performance.now();
    print(...(isDue ? [`  ${step.id}  ${progressText(progress)}`] : []));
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
    if (event.kind === 'started') {
      running.set(event.step, { startedAt: performance.now(), toldAt: performance.now() });
      print(paint('dim', `▸ ${event.step.id}: ${event.step.reason}`));
    }
    if (event.kind === 'progress') onProgress(event.step, event.progress);
    if (event.kind === 'finished') onFinished(event.step);
    if (event.kind === 'output') print(`  ${paint('dim', `${event.step.id} |`)} ${event.line}`);
    if (event.kind === 'waiting')
      print(paint('dim', `… ${event.step.id}: another run is at it, so this one waits`));
    if (event.kind === 'notice') print(`${paint('yellow', '!')} ${event.message}`);
  };
}
