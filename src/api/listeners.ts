// Plugins' listeners, which cannot harm a run: one that fails is dropped with a warning, and the run goes on.
import { redact } from '../common/credentials.ts';
import { errorMessage } from '../common/errors.ts';
import type { Listener } from '../engine/events.ts';
import type { ListenerDefinition, RunListener, RunStart } from '../plugins/define.ts';
import type { RunReport } from '../plugins/run-report.ts';
import { publicEvent } from './events.ts';

/** How long a listener may take once the run is over. */
const END_SECONDS = 30;

export function startListener(
  { type, create }: ListenerDefinition,
  run: RunStart,
  warn: (message: string) => void,
): { onEvent: Listener; onEnd(report: RunReport): Promise<void> } {
  function drop(error: unknown): undefined {
    warn(`The listener "${type}" failed, and hears no more of this run: ${redact(errorMessage(error))}`);
  }
  // Each call waits for the one before, so that an async listener gets events in order.
  let queue: Promise<RunListener | undefined> = (async () => create({ ...run }))().catch(drop);
  function enqueue(call: (listener: RunListener) => unknown): void {
    queue = queue
      .then(async (listener) => {
        if (listener) await call(listener);
        return listener;
      })
      .catch(drop);
  }

  return {
    onEvent(event) {
      const shown = publicEvent(event);
      if (shown) enqueue((listener) => listener.onEvent?.(shown));
    },
    async onEnd(report) {
      enqueue((listener) => listener.onEnd?.(structuredClone(report)));
      let timer: NodeJS.Timeout | undefined;
      const late = new Promise<'late'>((resolve) => {
        timer = setTimeout(resolve, END_SECONDS * 1000, 'late');
      });
      if ((await Promise.race([queue, late])) === 'late') drop(`it took more than ${END_SECONDS}s to end.`);
      clearTimeout(timer);
    },
  };
}
