// Lets model steps start, in the order of their priority, as far as the cores and the memory have room for them.

import { freemem, totalmem } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { sum } from '../../../common/collections.ts';

/** The estimates are rough, and pipe's own process and the system need some too. */
const USABLE_SHARE = 0.85;

/** `idleBytes` is what idle workers keep, and can give back. */
export function usableMemory(idleBytes: number): number {
  // Only Linux counts as free what it would take from its caches.
  const machine = process.platform === 'linux' ? freemem() + idleBytes : totalmem();
  return USABLE_SHARE * Math.min(machine, process.constrainedMemory() || Infinity);
}

interface Entrant {
  priority: number;
  slots: number;
  bytes: number;
  /** It must not reject. */
  work(): Promise<void>;
}

export interface Gate {
  add(entrant: Entrant): void;
  /** The memory that the running steps leave. */
  spareBytes(): number;
}

interface Limits {
  slots: number;
  /** The bytes that all steps may take together. It is asked only while none runs. */
  measure(): number;
  /** A step has a slot, and waits for memory. */
  onShort(bytes: number): void;
}

export function createGate({ slots, measure, onShort }: Limits): Gate {
  const waiting: Entrant[] = [];
  const running = new Set<Entrant>();
  let bytes = 0;
  let hasBeenShort = false;
  const taken = (what: 'slots' | 'bytes'): number => sum([...running].map((entrant) => entrant[what]));

  async function run(entrant: Entrant): Promise<void> {
    running.add(entrant);
    await entrant.work();
    // Its room is kept for one more turn, so that the steps which this one frees can compete for it.
    await nextTurn();
    running.delete(entrant);
    admit();
  }

  /** One step always runs. None overtakes the first, or a large step could wait for ever. */
  function admit(): void {
    while (waiting.length > 0) {
      const [next] = waiting;
      if (running.size === 0) bytes = measure();
      else if (taken('slots') + next.slots > slots) return;
      else if (taken('bytes') + next.bytes > bytes) {
        if (!hasBeenShort) onShort(bytes);
        hasBeenShort = true;
        return;
      }
      waiting.shift();
      run(next);
    }
  }

  return {
    add(entrant) {
      waiting.splice(waiting.findLastIndex(({ priority }) => priority >= entrant.priority) + 1, 0, entrant);
      admit();
    },
    spareBytes: () => bytes - taken('bytes'),
  };
}
