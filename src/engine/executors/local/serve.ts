// The worker's side: runs the steps that the engine sends, one at a time.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { startStep } from '../../running-step.ts';
import { abortOnSignals, type Reply, type Request, type Runner, replyWith } from '../protocol.ts';

const MOST_GARBAGE_BYTES = 2 ** 27;

/** An idle process never collects its garbage, and a busy one would load the next step's weights beside the last one's. */
function freeArrays(): void {
  if (process.memoryUsage().arrayBuffers < MOST_GARBAGE_BYTES) return;
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
}

export function serve(run: Runner): void {
  const stopping = new AbortController();
  const reply = (message: Reply): void => {
    if (process.connected) process.send?.(message, () => undefined);
  };
  abortOnSignals(stopping);
  process.on('disconnect', () => process.exit());
  process.on('message', (request: Request) => {
    if (request.kind === 'stop') stopping.abort();
    else replyWith(reply, run(startStep(request.spec, stopping.signal, reply)).finally(freeArrays));
  });
}
