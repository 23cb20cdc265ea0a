// Puts work in order, and joins assignments into loops, so that a tensor is read again while it is still in the cache.
import { remember, unique } from '../../../../common/collections.ts';
import { readsOf, type Step, writesOf } from './calls.ts';
import { fitOneLoop, loopCalls } from './loops.ts';
import type { Lowered, Work } from './lower.ts';
import { type Assignment, viewsOf } from './terms.ts';
import { countOf, isWhole, type Storage } from './views.ts';

/** More streams than this are more than the processor prefetches. */
const MOST_OPERANDS = 24;

interface Job {
  work: Work;
  reads: Storage[];
  writes: Storage[];
}

function jobOf(work: Work): Job {
  if ('calls' in work) return { work, reads: readsOf(work), writes: writesOf(work) };
  const { term, target } = work.assignment;
  return { work, reads: unique(viewsOf(term).map(({ storage }) => storage)), writes: [target.storage] };
}

const assignmentOf = ({ work }: Job): Assignment | undefined =>
  'assignment' in work ? work.assignment : undefined;

/** Whether it can be computed in the loop of the others, element by element. */
function canJoin(next: Assignment, others: readonly Assignment[]): boolean {
  const isAtHand = viewsOf(next.term).every((view) => {
    const writer = others.find(({ target }) => target.storage === view.storage);
    return !writer || (!writer.reduction && isWhole(view));
  });
  const pattern = ({ target }: Assignment): string => JSON.stringify(target.axes);
  const reducesAlike =
    !next.reduction || others.every((other) => !other.reduction || pattern(other) === pattern(next));
  return (
    isAtHand &&
    reducesAlike &&
    countOf(next.target.axes) === countOf(others[0].target.axes) &&
    fitOneLoop([next, ...others])
  );
}

export function schedule({ work, results }: Lowered): Step[] {
  const jobs = work.map(jobOf);
  const readers = new Map<Storage, Job[]>();
  for (const job of jobs) for (const storage of job.reads) remember(readers, storage, () => []).push(job);
  const readersOf = (storages: readonly Storage[]): Job[] =>
    unique(storages.flatMap((each) => readers.get(each) ?? []));

  // Work that leads to no further product, such as a weight's gradient, is done at once, so that what it reads can go.
  const leadsOn = new Set<Job>();
  const isProduct = ({ work }: Job): boolean =>
    'calls' in work && work.calls.some(({ kernel }) => kernel.type === 'product');
  for (const job of jobs.toReversed())
    if (readersOf(job.writes).some((reader) => isProduct(reader) || leadsOn.has(reader))) leadsOn.add(job);

  const [done, written, needed] = [new Set<Job>(), new Set<Storage>(), new Set(results)];
  const isReady = (job: Job, { work }: Job): boolean =>
    !done.has(job) &&
    job.work.stage === work.stage &&
    job.reads.every((each) => each.source || written.has(each));
  function finish(job: Job): Job {
    done.add(job);
    for (const storage of job.writes) written.add(storage);
    return job;
  }

  function loopFrom(first: Job, { target }: Assignment): Job[] {
    const group = [first];
    for (;;) {
      const operands = unique(group.flatMap(({ reads, writes }) => [...reads, ...writes]));
      const others = group.map(assignmentOf) as Assignment[];
      const next = readersOf(operands.filter(({ size }) => size >= countOf(target.axes))).find((job) => {
        const assignment = assignmentOf(job);
        return assignment && isReady(job, first) && canJoin(assignment, others);
      });
      if (!next || operands.length + next.reads.length > MOST_OPERANDS) return group;
      group.push(finish(next));
    }
  }

  function stepOf(group: readonly Job[]): Step {
    const [{ work }] = group;
    if ('calls' in work) return work;
    const isKept = (storage: Storage): boolean =>
      needed.has(storage) || readersOf([storage]).some((reader) => !group.includes(reader));
    const assignments = group.map(assignmentOf) as Assignment[];
    const name = unique(group.map((job) => job.work.name))
      .sort()
      .join(', ');
    const isUsed = assignments.some(({ target }) => isKept(target.storage));
    return { name, calls: isUsed ? loopCalls(assignments, isKept) : [] };
  }

  const steps: Step[] = [];
  for (const start of jobs) {
    const pending = [start];
    for (let job = pending.pop(); job; job = pending.pop()) {
      if (done.has(job)) continue;
      const assignment = assignmentOf(finish(job));
      const group = assignment ? loopFrom(job, assignment) : [job];
      steps.push(stepOf(group));
      const following = readersOf(group.flatMap(({ writes }) => writes));
      pending.push(...following.filter((each) => isReady(each, start) && !leadsOn.has(each)).reverse());
    }
  }
  return steps;
}
