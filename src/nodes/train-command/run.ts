// One epoch as a step: asks the trainer for it, after starting one if there is none, and stores the state that it wrote.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { suppress, UserError } from '../../common/errors.ts';
import type { Digest } from '../../common/identity.ts';
import { Interrupted } from '../../engine/reasons.ts';
import type { ProgramHolder, RunningStep } from '../../engine/running-step.ts';
import type { Output, Result } from '../../engine/store/records.ts';
import { namesIn, scratchPath } from '../../engine/store/store.ts';
import { exportOutput, importPath } from '../../engine/store/trees.ts';
import { copyInputs, launchOf } from '../command/invocation.ts';
import { type Ending, type Program, startProgram } from '../command/process.ts';
import { type EpochRequest, readReply, type TrainerKey, writeRequest } from './protocol.ts';

export interface TrainerDetails {
  folder: string;
  /** In seconds. */
  timeLimit?: number;
}

type RunningEpoch = RunningStep<TrainerKey, TrainerDetails>;

interface Trainer {
  program: Program;
  /** Holds the requests, the states and the copies of its inputs. */
  folder: string;
  requests: number;
  /** What it prints counts as this step's. */
  step: RunningEpoch;
  /** How it ended, once it has. */
  ending?: Ending;
  /** It has replied, and waits for the next request. */
  isWaiting?: boolean;
  /** The state that it wrote last. */
  state?: Digest;
  end(): Promise<void>;
}

const [FEWEST_MS_BETWEEN_LOOKS, MOST_MS_BETWEEN_LOOKS] = [5, 100];
/** A trainer that is told to stop has this long to close its logs. */
const SECONDS_TO_STOP = 30;
const KEPT = 'Finished epochs are kept, and the next run goes on from them.';

async function endTrainer({ program, folder, requests, isWaiting, step }: Trainer): Promise<void> {
  // On a full disk, the signal does it.
  if (isWaiting) suppress(() => writeRequest(folder, requests + 1, { stop: true }));
  const seconds = Math.min(SECONDS_TO_STOP, step.details.timeLimit ?? SECONDS_TO_STOP);
  const deadline = setTimeout(program.stop, isWaiting && !step.signal.aborted ? 1000 * seconds : 0);
  step.signal.addEventListener('abort', program.stop);
  const { status, how } = await program.ended;
  step.signal.removeEventListener('abort', program.stop);
  clearTimeout(deadline);
  if (isWaiting && !step.signal.aborted && status !== 0) {
    const message = `The trainer ${how} after epoch ${step.options.epoch}. Its epochs are kept. Once told to stop, it has ${seconds} s to end.${program.lastLines()}`;
    step.report({ kind: 'notice', message });
  }
  // What is left goes with the run's other scratch files.
  suppress(() => rmSync(folder, { recursive: true, force: true }));
}

async function startTrainer(step: RunningEpoch): Promise<Trainer> {
  const { store, settings } = step;
  const folder = scratchPath(store);
  mkdirSync(folder);
  const { state: _, ...others } = step.inputs;
  const launch = launchOf(step, step.details.folder, await copyInputs(store, others, folder));
  const variables = {
    // Otherwise the order of a Python set differs from one process to the next.
    PYTHONHASHSEED: '0',
    ...(settings.sharesThreads ? {} : { OMP_NUM_THREADS: String(settings.threads) }),
    ...launch.variables,
    PIPE_REQUESTS: folder,
    PIPE_SEED: String(step.options.seed),
  };
  const onLine = (line: string): void => trainer.step.report({ kind: 'output', line });
  const program = await startProgram({ ...launch, variables }, onLine, { followsDescendants: true });
  const trainer: Trainer = { program, folder, requests: 0, step, end: () => endTrainer(trainer) };
  program.ended.then((ending) => Object.assign(trainer, { ending }));
  return trainer;
}

async function replyTo(trainer: Trainer, request: EpochRequest): Promise<Record<string, number>> {
  const { program, step } = trainer;
  const { timeLimit = Number.POSITIVE_INFINITY } = step.details;
  const fault = (problem: string): UserError => new UserError(`${problem} ${KEPT}${program.lastLines()}`);
  for (const start = performance.now(); ; ) {
    // Even if it has replied: a trainer that a batch system has signalled may have cut its epoch short.
    if (step.signal.aborted) throw new Interrupted();
    const metrics = readReply(request);
    if (metrics) return metrics;
    const waited = performance.now() - start;
    if (trainer.ending) {
      const { status, how } = trainer.ending;
      const advice =
        status === 0
          ? ' It must train every epoch that is requested. To stop sooner, use `earlyStopping`.'
          : '';
      throw fault(`The trainer ${how} before it finished epoch ${request.epoch}.${advice}`);
    }
    if (waited > 1000 * timeLimit)
      throw fault(
        `The trainer did not finish epoch ${request.epoch} within its \`timeLimit\` of ${timeLimit} s, and was stopped.`,
      );
    await sleep(Math.min(MOST_MS_BETWEEN_LOOKS, FEWEST_MS_BETWEEN_LOOKS + waited / 50));
  }
}

async function train(trainer: Trainer, step: RunningEpoch): Promise<Result> {
  const { epoch, seed, settings, freeze } = step.options;
  const folder = join(trainer.folder, `epoch-${epoch}`);
  const [from, to, reply] = ['from', 'to', 'reply.json'].map((name) => join(folder, name));
  // A trainer that goes on gets a copy out of the store too, and so sees just what a new one would.
  const before: Output | undefined = step.inputs.state;
  if (before) await exportOutput(step.store, before, from);
  mkdirSync(to, { recursive: true });
  const request = { epoch, seed, settings, freeze, from: before ? from : null, to, reply };
  Object.assign(trainer, { step, isWaiting: false });
  writeRequest(trainer.folder, ++trainer.requests, request);

  const metrics = await replyTo(trainer, request);
  trainer.isWaiting = true;
  trainer.program.noteDescendants();
  // The epoch has diverged, so nothing will go on from its state.
  if (!Number.isFinite(metrics.loss ?? 0)) return { metrics, outputs: {} };
  const state = namesIn(to).length > 0 && (await importPath(step.store, to));
  if (!state)
    throw new UserError(
      `The trainer replied for epoch ${epoch}, but left no state in the request's folder \`to\`. Save there before replying.`,
    );
  rmSync(folder, { recursive: true, force: true });
  trainer.state = state.digest;
  return { metrics, outputs: { state } };
}

async function endIn(holder: ProgramHolder): Promise<void> {
  await holder.program?.end();
  holder.program = undefined;
}

export async function runEpoch(step: RunningEpoch): Promise<Result> {
  const { holder = {} } = step;
  // Another run may have stored the epoch before first, with other bytes.
  if ((holder.program as Trainer | undefined)?.state !== step.inputs.state?.digest) await endIn(holder);
  holder.program ??= await startTrainer(step);
  try {
    return await train(holder.program as Trainer, step);
  } catch (error) {
    await endIn(holder);
    throw error;
  }
}
