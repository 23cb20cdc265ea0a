// All that a run says. The engine words nothing for a screen; listeners do.

import type { Step } from './node-type.ts';
import type { Progress } from './running-step.ts';

export type RunEvent =
  | { kind: 'started'; step: Step }
  | { kind: 'progress'; step: Step; progress: Progress }
  /** A line that a command or a worker printed. */
  | { kind: 'output'; step: Step; line: string }
  /** In seconds. */
  | { kind: 'profile'; step: Step; phases: Record<string, number>; operators: Record<string, number> }
  /** Another `pipe run` is doing this step. */
  | { kind: 'waiting'; step: Step }
  | { kind: 'finished'; step: Step }
  /** In bytes. `total` is there if the server says. */
  | { kind: 'download'; url: string; done: number; total?: number; isOver?: boolean }
  /** A cluster's job for a node was submitted, or found to be there already. */
  | { kind: 'job'; id: string; node: string; isAttached: boolean }
  | { kind: 'notice'; message: string };

export type Listener = (event: RunEvent) => void;
