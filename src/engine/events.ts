// All that a run reports, as data. Its listeners decide what to show.

import type { Step } from './node-type.ts';
import type { StepReport } from './running-step.ts';

export type RunEvent =
  | { kind: 'started'; step: Step }
  | (StepReport & { step: Step })
  /** Another `pipe run` is doing this step. */
  | { kind: 'waiting'; step: Step }
  | { kind: 'finished'; step: Step }
  /** In bytes. `total` is there if the server says. */
  | { kind: 'download'; url: string; done: number; total?: number; isOver?: boolean }
  /** A cluster's job for a node was submitted, or found to be there already. */
  | { kind: 'job'; id: string; node: string; isAttached: boolean }
  | { kind: 'notice'; message: string };

export type Listener = (event: RunEvent) => void;
