// A step on its way from its key to its record.
import type { PathLink } from '../common/links.ts';
import type { WalkOptions } from '../common/walk.ts';
import type { Action, InferredPath, Step } from './node-type.ts';
import type { Snapshot } from './store/digests.ts';
import type { Ingredients, StepRecord } from './store/records.ts';

export interface FileInput extends Snapshot {
  link: PathLink;
  view: WalkOptions;
}

/** An inferred path before its step runs. */
export interface InferredInput {
  link: InferredPath;
  found: FileInput;
  /** What stands for it in the key. Nothing if the command made it. */
  keyed?: FileInput;
  /** It is not as a command last left it. */
  isEdited: boolean;
}

/** A step whose key is known. */
export interface Work {
  step: Step;
  action: Action;
  key: string;
  ingredients: Ingredients;
  /** The declared ones, and the inferred ones. */
  files: Record<string, FileInput>;
  inferredInputs: InferredInput[];
  /** The files that are in its key as a past run found them, and are no longer so. It can be cached, but cannot run. */
  outdated: string[];
}

export interface Attempt {
  /** `first`: the first record wins. `replace`: this one does. `discard`: the result is only compared. */
  commit: 'first' | 'replace' | 'discard';
  /** A record that another run stored while this one waited for the lock, if it will do. */
  accept?(record: StepRecord): Promise<boolean>;
}

export interface Executed {
  record: StepRecord;
  /** False if another run did the work. */
  ran: boolean;
}
