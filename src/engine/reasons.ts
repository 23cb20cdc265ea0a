// Why a step runs or does not, and why a run stops, as data. runs/messages.ts puts them into words.

/** One way in which a step differs from what it was when it last had a result. */
export type Cause =
  | { kind: 'option'; path: string; before: unknown; after: unknown }
  | { kind: 'code'; type: string; isPlugin: boolean }
  | { kind: 'file'; path: string; how: 'changed' | 'added' | 'removed' | 'newInput' | 'formerInput' }
  | { kind: 'input'; step: string; node: string }
  /** What only the node type can say, in its own words. `about` is what that follows from. */
  | { kind: 'note'; text: string; about?: Cause[] };

export type Halt =
  | { kind: 'interrupted'; savedAt?: number }
  /** A rebuilt result differs from the stored one, so the run is planned again. */
  | { kind: 'replan' }
  | { kind: 'mistake' }
  | { kind: 'stepFailed'; step: string }
  | { kind: 'jobFailed'; job: string }
  | { kind: 'otherJob' }
  /** The run may not train, and that epoch would have to be. */
  | { kind: 'untrained'; step: string; why: Reason };

/** Successive halving let the best `kept` of `trials` go on. `rank` is missing for a trial that had no score. */
export interface Stop {
  kind: 'stopped';
  epoch: number;
  metric: string;
  rank?: number;
  trials: number;
  kept: number;
}

export type Reason =
  | Halt
  | Stop
  | { kind: 'new' | 'newEpoch' | 'forced' | 'compared' | 'damagedRecord' | 'unrestorable' | 'unrestored' }
  | { kind: 'changed'; causes: Cause[] }
  | { kind: 'collected'; hasChanged: boolean }
  | { kind: 'lostOutput'; output: string; how: 'missing' | 'damaged' }
  | { kind: 'download'; url: string }
  | { kind: 'blocked'; step: string; by: 'failure' | 'skip' | 'staleness' | 'diverged' | 'stopped' };

export function note(text: string, about?: Cause[]): Cause {
  return { kind: 'note', text, about };
}

/** Thrown by a step that does not start, or does not finish, because the run is stopping. */
export class Halted extends Error {
  override name = 'Halted';
  readonly halt: Halt;

  constructor(halt: Halt) {
    super(halt.kind);
    this.halt = halt;
  }
}

export class Interrupted extends Halted {
  /** `savedAt` is the update at which an epoch saved its work. */
  constructor(savedAt?: number) {
    super({ kind: 'interrupted', savedAt });
  }
}
