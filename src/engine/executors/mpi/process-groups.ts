// A process group is the ranks of one launch. Like a worker, it stays for the next epoch, with its compiled update.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { serialize } from 'node:v8';
import { credentialVariables } from '../../../common/credentials.ts';
import { visibleGpus } from '../../../common/devices.ts';
import { UserError } from '../../../common/errors.ts';
import { fromFailure } from '../../failures.ts';
import { Interrupted } from '../../reasons.ts';
import type { Report, StepSpec } from '../../running-step.ts';
import type { Result } from '../../store/records.ts';
import { scratchPath } from '../../store/store.ts';
import type { WorkerSetup } from '../local/workers.ts';
import type { Reply } from '../protocol.ts';
import { startWatched } from '../reaper.ts';
import { launcherFor } from './launcher.ts';
import { type Command, parseLine, type RankSetup } from './lines.ts';

/** How long a launcher gets to end its ranks. */
const LEAVE_MS = 5000;

interface ProcessGroup {
  size: number;
  launcher: ChildProcessWithoutNullStreams;
  ended: Promise<void>;
  /** Whoever has given it a step. */
  hear?(reply: Reply): void;
  isStopping?: boolean;
}

export interface ProcessGroups {
  run(size: number, spec: StepSpec, report: (report: Report) => void): Promise<Result>;
  close(): Promise<void>;
}

function launch(
  { script, environments = [{}], noise }: WorkerSetup,
  size: number,
  threads: number,
): ProcessGroup {
  const { words, libraries, localRank, isSlurm } = launcherFor(size, threads);
  const gpus = environments.flatMap(({ CUDA_VISIBLE_DEVICES: gpu }) => (gpu && gpu !== '-1' ? gpu : []));
  const { CUDA_VISIBLE_DEVICES: _, ...common } = environments[0];
  const variables = Object.entries(gpus.length > 0 ? common : environments[0]);
  const onlyGpu = gpus.length === 1 && visibleGpus().length > 1 ? visibleGpus().indexOf(gpus[0]) : undefined;
  const setup: RankSetup = { size, libraries, localRank, ...(isSlurm ? { onlyGpu } : { gpus }) };
  // Through `env`, the variables reach ranks on other machines, and do not disturb the launcher.
  const rank = ['env', ...variables.map((pair) => pair.join('=')), process.execPath, script];
  const encoded = Buffer.from(JSON.stringify(setup)).toString('base64');
  // In a group of its own, a launcher does not hear Ctrl-C, at which it would kill the ranks before they save.
  const launcher = startWatched(
    () =>
      spawn(words[0], [...words.slice(1), ...rank, encoded], {
        detached: true,
        env: { ...process.env, ...credentialVariables() },
      }),
    { group: true },
  );
  const ended = new Promise<void>((resolve) =>
    launcher.once('close', resolve).once('error', () => resolve()),
  );
  const group: ProcessGroup = { size, launcher, ended };
  launcher.stdin.on('error', () => undefined);
  for (const input of [launcher.stdout, launcher.stderr]) {
    createInterface({ input }).on('line', (line) => {
      const { printed, reply } = parseLine(line);
      if (printed && !noise?.test(printed)) group.hear?.({ kind: 'output', line: printed });
      if (reply) group.hear?.(reply);
    });
  }
  return group;
}

function stopGroup(group: ProcessGroup): void {
  group.isStopping = true;
  // At the end of its input the first rank leaves, unless it is waiting inside MPI.
  group.launcher.stdin.end();
  group.launcher.kill('SIGTERM');
  const force = setTimeout(() => group.launcher.kill('SIGKILL'), LEAVE_MS);
  group.ended.then(() => clearTimeout(force));
}

function runIn(
  group: ProcessGroup,
  file: string,
  report: (report: Report) => void,
  stop: AbortSignal,
): Promise<Result> {
  const send = (command: Command): unknown => group.launcher.stdin.write(`${JSON.stringify(command)}\n`);
  const onStop = (): unknown => send({ kind: 'stop' });
  const death =
    'A rank died, and the others were ended. Finished epochs and saves are safe, and the next run goes on from them.';
  return new Promise<Result>((resolve, reject) => {
    group.hear = (reply) => {
      if (reply.kind === 'done') resolve(reply.result);
      else if (reply.kind === 'failed') reject(fromFailure(reply.failure));
      else report(reply);
    };
    group.ended.then(() => reject(stop.aborted ? new Interrupted() : new UserError(death)));
    stop.addEventListener('abort', onStop);
    send({ kind: 'step', file });
    if (stop.aborted) onStop();
  }).finally(() => {
    group.hear = undefined;
    stop.removeEventListener('abort', onStop);
  });
}

export function createProcessGroups(setup: WorkerSetup, stop: AbortSignal): ProcessGroups {
  const alive = new Set<ProcessGroup>();
  return {
    async run(size, spec, report) {
      let group = [...alive].find((each) => each.size === size && !each.hear && !each.isStopping);
      if (!group) {
        const fresh = launch(setup, size, spec.settings.threads);
        fresh.ended.then(() => alive.delete(fresh));
        alive.add(fresh);
        group = fresh;
      }
      const file = scratchPath(spec.store);
      try {
        writeFileSync(file, serialize(spec));
        return await runIn(group, file, report, stop);
      } catch (error) {
        // The other ranks may be waiting for the one that gave up.
        stopGroup(group);
        throw error;
      } finally {
        rmSync(file, { force: true });
      }
    },
    async close() {
      for (const group of alive) if (!group.isStopping) stopGroup(group);
      await Promise.all([...alive].map(({ ended }) => ended));
    },
  };
}
