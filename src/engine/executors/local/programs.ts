// Keeps a user's trainer alive from one epoch to the next, and limits how many are alive at once, since even an idle
// one holds its memory or its GPU. Which epochs share a process only changes how long they take.
import type { ProgramHolder } from '../../running-step.ts';

export interface Claimant {
  key: string;
  series: string;
  priority: number;
  /** Stands for the epoch before this one, and the files as they are now. Without it, the step gets a new program. */
  follows?: string;
  /** What the next epoch will have as `follows`, if no file changes. */
  leaves?: string;
  /** It rebuilds a lost state, which the steps of any series may be waiting for. */
  isUrgent: boolean;
  /** Called once the program has ended, if this step was its last. It must not throw. */
  afterEnd(stoppedAt: number): Promise<void>;
}

interface Place extends ProgramHolder {
  /** The step that has it now, or had it last. */
  user: Claimant;
  isBusy: boolean;
  /** The `follows` of the step that its program can go on with. */
  awaits?: string;
  afterEnd?: Claimant['afterEnd'];
}

export interface Programs {
  /** Calls `work` once the step has a place for its program. */
  inPlace<T>(claimant: Claimant, work: () => Promise<T>): Promise<T>;
  /** Within `inPlace`: runs the step. */
  run<T>(key: string, step: (holder: ProgramHolder) => Promise<T>): Promise<T>;
  /** The series' program is not ended for another's sake while `work` goes on. */
  keepingWarm<T>(series: string, work: Promise<T>): Promise<T>;
  /** Ends the series' program, or with no series all. */
  release(series?: string): Promise<void>;
}

async function endProgram(place: Place): Promise<void> {
  const { program, afterEnd } = place;
  Object.assign(place, { program: undefined, awaits: undefined, afterEnd: undefined });
  const stoppedAt = Date.now();
  await program?.end();
  await afterEnd?.(stoppedAt);
}

export function createPrograms(limit: number): Programs {
  const places = new Set<Place>();
  const waiting = new Map<Claimant, (place: Place) => void>();
  /** By series: how many of its steps are on their way. With none, it may be waiting for the trainer that it keeps out. */
  const activity = new Map<string, number>();

  const idle = (): Place[] => [...places].filter(({ isBusy }) => !isBusy);
  const goesOnIn = ({ follows }: Claimant): Place | undefined =>
    idle().find(({ awaits }) => awaits !== undefined && awaits === follows);

  function otherPlace(claimant: Claimant): Place | undefined {
    const own = idle().find(({ user }) => user.series === claimant.series);
    if (own || places.size < limit) return own ?? { user: claimant, isBusy: false };
    return idle().find(({ user, program }) => !program || claimant.isUrgent || !activity.get(user.series));
  }

  function admit(): void {
    for (const find of [goesOnIn, otherPlace]) {
      for (const [claimant, start] of [...waiting].sort(([a], [b]) => b.priority - a.priority)) {
        const place = find(claimant);
        if (!place) continue;
        waiting.delete(claimant);
        places.add(Object.assign(place, { user: claimant, isBusy: true }));
        start(place);
      }
    }
  }

  function countActivity(series: string, change: number): void {
    activity.set(series, (activity.get(series) ?? 0) + change);
  }

  return {
    async inPlace(claimant, work) {
      const place = await new Promise<Place>((start) => {
        waiting.set(claimant, start);
        admit();
      });
      try {
        if (place.awaits === undefined || place.awaits !== claimant.follows) await endProgram(place);
        return await work();
      } finally {
        place.isBusy = false;
        admit();
      }
    },

    run(key, step) {
      const place = [...places].find(({ user, isBusy }) => isBusy && user.key === key) as Place;
      place.awaits = place.user.leaves;
      place.afterEnd = place.user.afterEnd;
      return step(place);
    },

    keepingWarm(series, work) {
      countActivity(series, 1);
      return work.finally(() => {
        if (places.size === 0) return countActivity(series, -1);
        // By the next turn, the step that this one frees is on its way.
        setImmediate(() => {
          countActivity(series, -1);
          admit();
        });
      });
    },

    async release(series) {
      const own = [...places].filter(({ user }) => series === undefined || user.series === series);
      const endings = own.map(async (place) => {
        const { isBusy } = place;
        place.isBusy = true;
        await endProgram(place);
        if (!isBusy) places.delete(place);
        admit();
      });
      await Promise.all(endings);
    },
  };
}
