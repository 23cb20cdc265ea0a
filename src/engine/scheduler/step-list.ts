// A node's steps as they become known. Readers wait for the epoch that they want, or for the end.

import { remember } from '../../common/collections.ts';
import type { Step } from '../node-type.ts';

export interface StepList {
  add(epoch: number | undefined, step: Promise<Step>): void;
  /** No step will be added for this epoch or an earlier one, but for the series' last. */
  pass(epoch: number): void;
  close(): void;
  epoch(epoch: number): Promise<Step | undefined>;
  all(): Promise<Step[]>;
}

export function createStepList(): StepList {
  const steps: Promise<Step>[] = [];
  const byEpoch = new Map<number, Promise<Step>>();
  const waiting = new Map<number, (() => void)[]>();
  let reached = -1;
  const settled = until(Number.POSITIVE_INFINITY).then(() => Promise.all(steps));

  function until(epoch: number): Promise<void> {
    return new Promise((wake) => remember(waiting, epoch, () => []).push(wake));
  }

  function advance(epoch: number): void {
    reached = Math.max(reached, epoch);
    for (const [wanted, readers] of waiting) {
      if (wanted > reached) continue;
      waiting.delete(wanted);
      for (const wake of readers) wake();
    }
  }

  return {
    add(epoch, step) {
      steps.push(step);
      if (epoch === undefined) return;
      byEpoch.set(epoch, step);
      advance(epoch);
    },
    pass: advance,
    close: () => advance(Number.POSITIVE_INFINITY),
    async epoch(epoch) {
      if (epoch > reached) await until(epoch);
      return byEpoch.get(epoch);
    },
    all: () => settled,
  };
}
