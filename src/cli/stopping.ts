import { EXIT } from './output.ts';
import { warn } from './terminal/log.ts';

/** The longest wait that a timer can be set to. */
const LONGEST_MS = 2 ** 31 - 1;
/** npm and the terminal may both pass one Ctrl-C on, so a second within this time does not count. */
const ECHO_MS = 500;
const [PARENT, PARENT_CHECK_MS] = [process.ppid, 500];

/** Aborts at the first Ctrl-C, SIGTERM or hang-up, or when the time is up. A second Ctrl-C exits at once. */
export function stopSignal(maxSeconds?: number): AbortSignal {
  const stopping = new AbortController();
  let stoppedAt = 0;
  const stop = (why: string): void => {
    stoppedAt = performance.now();
    stopping.abort();
    warn(`${why} Saving and stopping; Ctrl-C quits at once.`);
  };
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => {
      if (!stopping.signal.aborted) stop('Interrupted.');
      else if (signal === 'SIGINT' && performance.now() - stoppedAt > ECHO_MS) process.exit(EXIT.interrupted);
    });
  }
  const wait = (ms: number): void => {
    setTimeout(
      () => (ms > LONGEST_MS ? wait(ms - LONGEST_MS) : stop('The time is up.')),
      Math.min(ms, LONGEST_MS),
    ).unref();
  };
  if (maxSeconds !== undefined) wait(Math.max(0, maxSeconds * 1000 - performance.now()));
  return stopping.signal;
}

/**
 * For a server with nothing to save. `npx` and `npm run` start it through a shell that passes no signal on, so it ends
 * when that shell does. Any other parent may have put it in the background on purpose.
 */
export function endWithNpm(): void {
  if (!process.env.npm_lifecycle_event) return;
  setInterval(() => process.ppid !== PARENT && process.exit(EXIT.interrupted), PARENT_CHECK_MS).unref();
}
