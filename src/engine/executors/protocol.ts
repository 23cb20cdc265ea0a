// The messages between the engine and a worker process.
import { errorCode, errorMessage, type OptionPath, UserError } from '../../common/errors.ts';
import { Interrupted, type Report, type StepSpec } from '../running-step.ts';
import { LostBlob } from '../store/blobs.ts';
import type { Result } from '../store/records.ts';

export type Request = { kind: 'step'; spec: StepSpec } | { kind: 'stop' };

export type Failure =
  | { kind: 'user'; message: string; option?: OptionPath }
  | { kind: 'lost'; digest: string; how: LostBlob['how'] }
  | { kind: 'interrupted'; message: string }
  | { kind: 'crash'; message: string; stack?: string; code?: string };

export type Reply = Report | { kind: 'done'; result: Result } | { kind: 'failed'; failure: Failure };

export function toFailure(error: unknown): Failure {
  if (error instanceof UserError) return { kind: 'user', message: error.message, option: error.option };
  if (error instanceof LostBlob) return { kind: 'lost', digest: error.digest, how: error.how };
  if (error instanceof Interrupted) return { kind: 'interrupted', message: error.message };
  const stack = error instanceof Error ? error.stack : undefined;
  return { kind: 'crash', message: errorMessage(error), stack, code: errorCode(error) };
}

export function fromFailure(failure: Failure): Error {
  if (failure.kind === 'user') return new UserError(failure.message, failure.option);
  if (failure.kind === 'lost') return new LostBlob(failure.digest, failure.how);
  if (failure.kind === 'interrupted') return new Interrupted(failure.message);
  const { message, stack, code } = failure;
  return Object.assign(new Error(message), { stack }, code === undefined ? {} : { code });
}
