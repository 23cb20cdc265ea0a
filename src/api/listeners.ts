// Plugins' listeners, kept at arm's length: one that fails is told of and dropped, and the run goes on.
import { redact } from '../common/credentials.ts';
import { errorMessage } from '../common/errors.ts';
import type { Listener } from '../engine/events.ts';
import type { ListenerDefinition, RunListener, RunStart } from '../plugins/define.ts';
import type { RunReport } from '../plugins/run-report.ts';
import { publicEvent } from './events.ts';

/** How long a listener may take once the run is over. */
const PATIENCE_SECONDS = 30;

export interface Listeners {
  hear: Listener;
  close(report: RunReport): Promise<void>;
}

export function startListeners(
  definitions: readonly ListenerDefinition[],
  run: RunStart,
  warn: (message: string) => void,
): Listeners {
  const queues = definitions.map(({ type, create }) => {
    const drop = (error: unknown): undefined => {
      warn(`The listener "${type}" failed, and hears no more of this run: ${redact(errorMessage(error))}`);
      return undefined;
    };
    // Each call waits for the one before, so that an async listener hears events in order.
    let queue: Promise<RunListener | undefined> = (async () => create({ ...run }))().catch(drop);
    function tell(call: (listener: RunListener) => unknown): Promise<unknown> {
      queue = queue
        .then(async (listener) => {
          if (listener) await call(listener);
          return listener;
        })
        .catch(drop);
      return queue;
    }
    return { tell, drop };
  });

  return {
    hear(event) {
      for (const { tell } of queues) {
        const shown = publicEvent(event);
        if (shown) tell((listener) => listener.onEvent?.(shown));
      }
    },
    async close(report) {
      const endings = queues.map(async ({ tell, drop }) => {
        let timer: NodeJS.Timeout | undefined;
        const late = new Promise((resolve) => {
          timer = setTimeout(
            () => resolve(drop(`it took more than ${PATIENCE_SECONDS}s to end.`)),
            PATIENCE_SECONDS * 1000,
          );
        });
        await Promise.race([tell((listener) => listener.onEnd?.(structuredClone(report))), late]);
        clearTimeout(timer);
      });
      await Promise.all(endings);
    },
  };
}
