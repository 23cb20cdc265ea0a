// A process group is the ranks of one launch. Like a worker, it stays for the next epoch, with its compiled update.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { serialize } from 'node:v8';
import { credentialVariables } from '../../../common/credentials.ts';
import { visibleGpus } from '../../../common/devices.ts';
import type { Report, StepSpec } from '../../running-step.ts';
import type { Result } from '../../store/records.ts';
import { scratchPath } from '../../store/store.ts';
import { type Peer, type Request, reportDeath, runOn, type WorkerSetup } from '../protocol.ts';
import { startWatched } from '../reaper.ts';
import { launcherFor } from './launcher.ts';
import { type Command, parseLine, type RankSetup } from './lines.ts';

/** How long a launcher gets to end its ranks. */
const LEAVE_MS = 5000;

interface ProcessGroup extends Peer {
  size: number;
  launcher: ChildProcessWithoutNullStreams;
  ended: Promise<void>;
  isStopping?: boolean;
}

export interface ProcessGroups {
  run(size: number, spec: StepSpec, report: (report: Report) => void): Promise<Result>;
  close(): Promise<void>;
}

/** Launchers take little at a time, so a step lies in a file, which goes with the run's other scratch files. */
function commandFor(request: Request): Command {
  if (request.kind === 'stop') return request;
  const file = scratchPath(request.spec.store);
  writeFileSync(file, serialize(request.spec));
  return { kind: 'step', file };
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
  const group: ProcessGroup = {
    size,
    launcher,
    ended,
    send: (request) => launcher.stdin.write(`${JSON.stringify(commandFor(request))}\n`),
  };
  launcher.stdin.on('error', () => undefined);
  for (const input of [launcher.stdout, launcher.stderr]) {
    createInterface({ input }).on('line', (line) => {
      const { printed, reply } = parseLine(line);
      if (printed && !noise?.test(printed)) group.onReply?.({ kind: 'output', line: printed });
      if (reply) group.onReply?.(reply);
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

export function createProcessGroups(setup: WorkerSetup, stop: AbortSignal): ProcessGroups {
  const alive = new Set<ProcessGroup>();
  return {
    run(size, spec, report) {
      const idle = [...alive].find((each) => each.size === size && !each.spec && !each.isStopping);
      const group = idle ?? launch(setup, size, spec.settings.threads);
      alive.add(group);
      if (!idle)
        group.ended.then(() => {
          alive.delete(group);
          reportDeath(group, stop.aborted, 'A rank died, and the others were ended.');
        });
      return runOn(group, spec, report, stop).catch((error) => {
        // The other ranks may be waiting for the one that gave up.
        group.onReply = undefined;
        stopGroup(group);
        throw error;
      });
    },
    async close() {
      for (const group of alive) if (!group.isStopping) stopGroup(group);
      await Promise.all([...alive].map(({ ended }) => ended));
    },
  };
}
