// How the engine has another process run a step: a worker, or the first rank of a process group.
import { UserError } from '../../common/errors.ts';
import { type Failure, fromFailure, toFailure } from '../failures.ts';
import { Interrupted } from '../reasons.ts';
import { completed, type Report, type RunningStep, type StepSpec } from '../running-step.ts';
import type { Result } from '../store/records.ts';

export type Request = { kind: 'step'; spec: StepSpec } | { kind: 'stop' };

export type Reply = Report | { kind: 'done'; result: Result } | { kind: 'failed'; failure: Failure };

export type Runner = (step: RunningStep) => Promise<Partial<Result>>;

export interface WorkerSetup {
  /** The module that a worker or a rank starts from. */
  script: string;
  /** The variables that it starts with: one set for each device. */
  environments?: readonly Record<string, string>[];
  /** Printed lines that are not worth showing. */
  noise?: RegExp;
}

/** The engine's end of the connection. */
export interface Peer {
  send(request: Request): void;
  /** It stays after a step has ended, since what the step printed may arrive later. */
  onReply?(reply: Reply): void;
  /** The step that it is running. */
  spec?: StepSpec;
}

export function runOn(
  peer: Peer,
  spec: StepSpec,
  report: RunningStep['report'],
  stop: AbortSignal,
): Promise<Result> {
  const onStop = (): void => peer.send({ kind: 'stop' });
  return new Promise<Result>((resolve, reject) => {
    peer.spec = spec;
    peer.onReply = (reply) => {
      if (reply.kind === 'done') resolve(reply.result);
      else if (reply.kind === 'failed') reject(fromFailure(reply.failure));
      else report(reply);
    };
    peer.send({ kind: 'step', spec });
    stop.addEventListener('abort', onStop);
    if (stop.aborted) onStop();
  }).finally(() => {
    peer.spec = undefined;
    stop.removeEventListener('abort', onStop);
  });
}

/** Fails the step of a process that has ended. */
export function reportDeath(peer: Peer, wasInterrupted: boolean, what: string): void {
  const advice = 'Finished epochs are safe, and the next run goes on from them.';
  const error = wasInterrupted ? new Interrupted() : new UserError(`${what} ${advice}`);
  peer.onReply?.({ kind: 'failed', failure: toFailure(error) });
}

/** The other end: tells the engine how a step went. */
export async function replyWith(
  reply: (message: Reply) => void,
  running: Promise<Partial<Result>>,
): Promise<void> {
  const outcome = await running.then(
    (result): Reply => ({ kind: 'done', result: completed(result) }),
    (error): Reply => ({ kind: 'failed', failure: toFailure(error) }),
  );
  reply({
    kind: 'memory',
    peakBytes: process.resourceUsage().maxRSS * 1024,
    heldBytes: process.memoryUsage.rss(),
  });
  reply(outcome);
}

/** A terminal or a batch system signals a whole process group. Each process then saves and stops. */
export function abortOnSignals(stopping: AbortController): void {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => stopping.abort(signal));
}
