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
  /** A model's name stands for this commit from now on, as `file` says. */
  | { kind: 'pinned'; name: string; commit: string; file: string }
  /** A cluster's job for a node was submitted, or found to be there already. */
  | { kind: 'job'; id: string; node: string; isAttached: boolean }
  | { kind: 'notice'; message: string };

export type Listener = (event: RunEvent) => void;

const REPORT_EVERY_MS = 100;

export type DownloadProgress = (done: number, total: number | undefined) => void;

/** Tells of a download's start, its progress and its end. */
export async function reportingDownload(
  emit: Listener,
  url: string,
  download: (onProgress: DownloadProgress) => Promise<void>,
): Promise<void> {
  const event = { kind: 'download' as const, url, done: 0 };
  let toldAt = performance.now();
  emit({ ...event });
  try {
    await download((done, total) => {
      Object.assign(event, { done, total });
      if (performance.now() - toldAt < REPORT_EVERY_MS) return;
      toldAt = performance.now();
      emit({ ...event });
    });
  } finally {
    emit({ ...event, isOver: true });
  }
}
