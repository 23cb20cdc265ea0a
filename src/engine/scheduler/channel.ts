// A node's steps as they become known. Readers wait for the epoch that they want, or for the end.
import type { Step } from '../node-type.ts';

export interface Channel {
  add(epoch: number | undefined, step: Promise<Step>): void;
  /** No step will be added for this epoch or an earlier one, but for the series' last. */
  pass(epoch: number): void;
  close(): void;
  epoch(epoch: number): Promise<Step | undefined>;
  all(): Promise<Step[]>;
}

export function createChannel(): Channel {
  const steps: Promise<Step>[] = [];
  const byEpoch = new Map<number, Promise<Step>>();
  const waiting = new Map<number, (() => void)[]>();
  let reached = -1;
  let close = (): void => undefined;
  const closed = new Promise<void>((resolve) => {
    close = resolve;
  });
  const settled = closed.then(() => Promise.all(steps));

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
    close() {
      close();
      advance(Number.POSITIVE_INFINITY);
    },
    async epoch(epoch) {
      if (epoch > reached)
        await new Promise<void>((wake) => waiting.set(epoch, [...(waiting.get(epoch) ?? []), wake]));
      return byEpoch.get(epoch);
    },
    all: () => settled,
  };
}
