// What went wrong, as data that can cross to another process. runs/messages.ts puts it into words.

import { Diverged, errorCode, errorMessage, type OptionPath, UserError } from '../common/errors.ts';
import { type Halt, Halted } from './reasons.ts';
import { RemoteFailure } from './remote/bucket.ts';
import { LostBlob } from './store/blobs.ts';

export type Failure =
  /** The user can mend it, and its message says how. */
  | { kind: 'user'; message: string; option?: OptionPath }
  | { kind: 'diverged'; message: string; wasCached?: boolean }
  | { kind: 'system'; message: string; code: string }
  | { kind: 'crash'; message: string; stack?: string }
  | { kind: 'lost'; digest: string; how: LostBlob['how'] }
  | { kind: 'halted'; halt: Halt }
  /** Under `pipe verify --rerun`: the outputs and metrics that came out differently. */
  | { kind: 'differs'; outputs: string[]; before: Record<string, number>; after: Record<string, number> }
  /** It happened in a Slurm job, whose log ends so. */
  | { kind: 'inJob'; failure: Failure; log: string };

/** Carries a failure that has no class of its own. */
class Failed extends Error {
  readonly failure: Failure;

  constructor(failure: Failure) {
    super('message' in failure ? failure.message : failure.kind);
    this.failure = failure;
  }
}

export function toFailure(error: unknown): Failure {
  const [message, code = ''] = [errorMessage(error), errorCode(error)];
  if (error instanceof Failed) return error.failure;
  if (error instanceof Diverged) return { kind: 'diverged', message };
  if (error instanceof UserError) return { kind: 'user', message, option: error.option };
  if (error instanceof RemoteFailure) return { kind: 'user', message };
  if (error instanceof LostBlob) return { kind: 'lost', digest: error.digest, how: error.how };
  if (error instanceof Halted) return { kind: 'halted', halt: error.halt };
  if (/^E[A-Z]+$/.test(code)) return { kind: 'system', message, code };
  return { kind: 'crash', message, stack: error instanceof Error ? error.stack : undefined };
}

export function fromFailure(failure: Failure): Error {
  if (failure.kind === 'user') return new UserError(failure.message, failure.option);
  if (failure.kind === 'diverged') return new Diverged(failure.message);
  if (failure.kind === 'lost') return new LostBlob(failure.digest, failure.how);
  return failure.kind === 'halted' ? new Halted(failure.halt) : new Failed(failure);
}
