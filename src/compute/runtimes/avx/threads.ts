// Runs a list of kernel calls, one after another, and shares the tasks of each among threads. Each thread starts on a
// range of its own, which keeps data in its cache, and then takes what is left of the others'. So a thread that the system
// has put aside holds nobody up. Tasks write apart from each other, so it changes no result which thread takes which.
import { range } from '../../../common/collections.ts';
import {
  type Assembler,
  at,
  fieldsAt,
  type Lanes,
  machineCode,
  type Scalar,
  SPARE_WORDS,
} from './assembler/index.ts';
import { SCRATCH_BYTES } from './kernels/kernel.ts';
import { addressOf, alignedBytes, callable, install, map, startThread, unmap } from './system.ts';

/** The 64-bit words that start the description of a call. The addresses of its operands follow. */
export const CALL_FIELDS = ['bytes', 'kernel', 'tasks'] as const;

/** Runs the calls that are described between two addresses. It stops early if a kernel sets the word at `failure`. */
export type RunCalls = (start: number, end: number, failure: number) => void;

/** Words that different threads write stand this far apart, so that they share no cache line. */
const SPACING = 128;
const SHARED = {
  call: 0,
  generation: 8,
  isStopping: 16,
  unfinished: SPACING,
  sleepers: 2 * SPACING,
  slots: 3 * SPACING,
};
/** Each thread has a slot with its range, as the number of tasks that are left before `end`. */
const SLOT_FIELDS = ['left', 'end', 'scratch'] as const;

const SYSTEM_CALLS = { yield: 24, futex: 202 };
const FUTEX = { wait: 128, wake: 129 };
/** A waiting thread lets others run after so many pauses, and an idle one sleeps after about a millisecond of that. */
const PAUSES = 100;
const YIELDS = 300;
/** Subnormal numbers count as 0, as they would make a product many times slower. */
const FLUSH_TO_ZERO = 0x9fc0;

interface Team {
  shared: number;
  threads: number;
}

const slotOf = ({ shared }: Team, thread: number): number => shared + SHARED.slots + SPACING * thread;

function runTask({ s }: Assembler, call: Scalar, task: Scalar | number, own: Scalar): void {
  const operands = s.sum(call, 8 * CALL_FIELDS.length);
  const kernel = s.variable(fieldsAt(call, CALL_FIELDS).kernel);
  s.call(kernel, [operands, task, fieldsAt(own, SLOT_FIELDS).scratch]);
}

/** Runs tasks until none is left. The call is read only after a task has been claimed, since it cannot change then. */
function takeTasks(assembler: Assembler, team: Team, shared: Scalar, own: Scalar): void {
  const { s } = assembler;
  const slot = s.variable(own);
  const { left, end } = fieldsAt(slot, SLOT_FIELDS);
  const finished = s.variable(0);
  s.repeat(team.threads, () => {
    s.whileTrue(
      () => [left, '>', 0],
      () => {
        const claimed = s.fetchAndAdd(left, -1);
        s.when([claimed, '>', 0], () => {
          runTask(
            assembler,
            s.variable(at(shared, SHARED.call)),
            s.compute('subtract', s.variable(end), claimed),
            own,
          );
          s.add(finished, 1);
        });
      },
    );
    s.add(slot, SPACING);
    s.when([slot, '==', slotOf(team, team.threads)], () => s.assign(slot, slotOf(team, 0)));
  });
  s.when([finished, '>', 0], () => s.fetchAndAdd(at(shared, SHARED.unfinished), s.times(finished, -1)));
}

/** One round of waiting, which `rounds` counts. */
function waitAMoment({ s }: Assembler, rounds: Scalar, afterYield?: () => void): void {
  s.pause();
  s.when([s.add(rounds, 1), '==', PAUSES], () => {
    s.assign(rounds, 0);
    s.call(SYSTEM_CALLS.yield, []);
    afterYield?.();
  });
}

/** Gives a function that puts the rounding back as it was. */
function flushSubnormals({ s }: Assembler): () => void {
  const [earlier, wanted] = SPARE_WORDS;
  s.controlRegister('store', earlier);
  s.store(wanted, s.variable(FLUSH_TO_ZERO));
  s.controlRegister('load', wanted);
  return () => s.controlRegister('load', earlier);
}

function writeThread(assembler: Assembler, team: Team): void {
  const { s } = assembler;
  flushSubnormals(assembler);
  const [own, shared, seen] = [s.parameter(0), s.variable(team.shared), s.variable(0)];
  const generation = at(shared, SHARED.generation);
  const sleep = (): void => {
    s.fetchAndAdd(at(shared, SHARED.sleepers), 1);
    s.call(SYSTEM_CALLS.futex, [s.addressOf(generation), FUTEX.wait, seen, 0]);
    s.fetchAndAdd(at(shared, SHARED.sleepers), -1);
  };
  s.whileTrue(
    () => [at(shared, SHARED.isStopping), '==', 0],
    () => {
      const [rounds, yields] = [s.variable(0), s.variable(0)];
      s.whileTrue(
        () => [generation, '==', seen],
        () => waitAMoment(assembler, rounds, () => s.when([s.add(yields, 1), '>', YIELDS], sleep)),
      );
      s.assign(seen, generation);
      takeTasks(assembler, team, shared, own);
    },
  );
}

function wakeThreads({ s }: Assembler, team: Team): void {
  const shared = s.variable(team.shared);
  const generation = at(shared, SHARED.generation);
  s.fetchAndAdd(generation, 1);
  s.when([at(shared, SHARED.sleepers), '>', 0], () =>
    s.call(SYSTEM_CALLS.futex, [s.addressOf(generation), FUTEX.wake, team.threads]),
  );
}

function shareTasks(assembler: Assembler, team: Team, call: Scalar, own: Scalar): void {
  const { s } = assembler;
  const [shared, tasks] = [s.variable(team.shared), s.variable(fieldsAt(call, CALL_FIELDS).tasks)];
  s.store(at(shared, SHARED.call), call);
  s.store(at(shared, SHARED.unfinished), tasks);
  const start = s.variable(0);
  for (const thread of range(team.threads)) {
    const slot = fieldsAt(s.variable(slotOf(team, thread)), SLOT_FIELDS);
    // tasks × (thread + 1) / threads, in fixed point.
    const end = s.shift('right', s.times(tasks, Math.ceil((2 ** 24 * (thread + 1)) / team.threads)), 24);
    s.store(slot.end, end);
    s.store(slot.left, s.compute('subtract', s.variable(end), start));
    s.assign(start, end);
  }
  wakeThreads(assembler, team);
  takeTasks(assembler, team, shared, own);
  const rounds = s.variable(0);
  s.whileTrue(
    () => [at(shared, SHARED.unfinished), '!=', 0],
    () => waitAMoment(assembler, rounds),
  );
}

function writeRunner(assembler: Assembler, team: Team): void {
  const { s } = assembler;
  const restore = flushSubnormals(assembler);
  const [call, own] = [s.parameter(0), s.variable(slotOf(team, 0))];
  const { bytes, tasks } = fieldsAt(call, CALL_FIELDS);
  s.whileTrue(
    () => [call, '<', s.parameter(1)],
    () => {
      s.when(
        [tasks, '==', 1],
        () => runTask(assembler, call, 0, own),
        () => shareTasks(assembler, team, call, own),
      );
      s.add(call, bytes);
      s.when([at(s.parameter(2)), '!=', 0], () => s.assign(call, s.parameter(1)));
    },
  );
  restore();
}

export interface Threads {
  run: RunCalls;
  /** Ends the threads. The runtime cannot be used afterwards. */
  stop(): void;
}

/** The calling thread is one of the `threads`. */
export function startThreads(lanes: Lanes, threads: number): Threads {
  const bytes = alignedBytes(SHARED.slots + SPACING * threads);
  const team = { shared: addressOf(bytes), threads };
  const put = (address: number, value: number): void =>
    new DataView(bytes.buffer, bytes.byteOffset).setBigInt64(address - team.shared, BigInt(value), true);
  const [waiter, runner, waker] = install(
    [writeThread, writeRunner, wakeThreads].map((write) => machineCode(lanes, (each) => write(each, team))),
  );
  const scratches = range(threads).map(() => map(SCRATCH_BYTES));
  for (const [thread, { address }] of scratches.entries())
    put(slotOf(team, thread) + 8 * SLOT_FIELDS.indexOf('scratch'), address);
  // If one does not start, the others take its tasks.
  const joins = range(threads - 1).map((other) => startThread(waiter, slotOf(team, other + 1)));
  return {
    run: callable(runner),
    stop() {
      put(team.shared + SHARED.isStopping, 1);
      callable(waker)(0, 0, 0);
      for (const join of joins) join();
      scratches.forEach(unmap);
    },
  };
}
