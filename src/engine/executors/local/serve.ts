// The worker's side: runs the steps that the engine sends, one at a time.
import { startStep } from '../../running-step.ts';
import { abortOnSignals, type Reply, type Request, type Runner, replyWith } from '../protocol.ts';

export function serve(run: Runner): void {
  const stopping = new AbortController();
  const reply = (message: Reply): void => {
    if (process.connected) process.send?.(message, () => undefined);
  };
  abortOnSignals(stopping);
  process.on('disconnect', () => process.exit());
  process.on('message', (request: Request) => {
    if (request.kind === 'stop') stopping.abort();
    else replyWith(reply, run(startStep(request.spec, stopping.signal, reply)));
  });
}
