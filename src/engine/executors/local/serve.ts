// The worker's side: runs the steps that the engine sends, one at a time.
import { toFailure } from '../../failures.ts';
import { completed, type RunningStep, type StepSpec, startStep } from '../../running-step.ts';
import type { Result } from '../../store/records.ts';
import type { Reply, Request } from '../protocol.ts';

export function serve(run: (step: RunningStep) => Promise<Partial<Result>>): void {
  const stopping = new AbortController();
  const reply = (message: Reply): void => {
    if (process.connected) process.send?.(message, () => undefined);
  };

  async function work(spec: StepSpec): Promise<void> {
    const tellMemory = (): void =>
      reply({ kind: 'memory', peakBytes: process.resourceUsage().maxRSS * 1024 });
    try {
      const result = await run(startStep(spec, stopping.signal, reply)).finally(tellMemory);
      reply({ kind: 'done', result: completed(result) });
    } catch (error) {
      reply({ kind: 'failed', failure: toFailure(error) });
    }
  }

  // A terminal or a batch system signals the whole group. The worker then saves, like its parent.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopping.abort());
  process.on('disconnect', () => process.exit());
  process.on('message', (request: Request) =>
    request.kind === 'stop' ? stopping.abort() : work(request.spec),
  );
}
