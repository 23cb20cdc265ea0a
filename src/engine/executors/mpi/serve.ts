// A rank's side: the first takes steps from the engine and hands them to the others. It alone reports, saves and writes.

import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { deserialize } from 'node:v8';
import { visibleGpus } from '../../../common/devices.ts';
import { toFailure } from '../../failures.ts';
import { type StepSpec, startStep } from '../../running-step.ts';
import { abortOnSignals, type Reply, type Runner, replyWith } from '../protocol.ts';
import { joinWorld, type World } from './library.ts';
import { type Command, type RankSetup, replyLine } from './lines.ts';

function reply(message: Reply): void {
  process.stdout.write(replyLine(message));
}

async function lead(world: World, run: Runner, stopping: AbortController): Promise<void> {
  async function work(file: string): ReturnType<Runner> {
    await world.barrier();
    const spec = world.broadcast<StepSpec>(deserialize(readFileSync(file)));
    const step = startStep(spec, stopping.signal, reply);
    return run({ ...step, ranks: world, saved: () => world.broadcast(step.saved()) });
  }

  for await (const line of createInterface({ input: process.stdin })) {
    const command: Command = JSON.parse(line);
    if (command.kind === 'stop') stopping.abort();
    else replyWith(reply, work(command.file));
  }
  // The engine is gone. A rank that leaves so makes the launcher end the others.
  process.exit(1);
}

async function follow(world: World, run: Runner): Promise<never> {
  for (;;) {
    await world.barrier();
    const spec = world.broadcast<StepSpec | undefined>(undefined) as StepSpec;
    const settings = { ...spec.settings, saveEvery: Number.POSITIVE_INFINITY };
    // It is never asked to stop: the first rank saves, and the engine then ends them all.
    const step = startStep({ ...spec, settings }, new AbortController().signal, () => undefined);
    await run({
      ...step,
      ranks: world,
      saved: () => world.broadcast(undefined),
      save: async () => undefined,
      write: async () => ({}),
    });
  }
}

/** Slurm shows every rank all of its job's GPUs on a node, unless they were asked for by task. */
function takeGpu({ localRank, gpus = visibleGpus(), onlyGpu }: RankSetup, world: World): void {
  const place = onlyGpu ?? Number(process.env[localRank] ?? world.rank);
  if (gpus.length > 0) process.env.CUDA_VISIBLE_DEVICES = gpus[place % gpus.length];
}

export async function serveAsRank(setup: RankSetup, run: Runner): Promise<void> {
  const stopping = new AbortController();
  try {
    const world = joinWorld(setup.libraries, setup.size);
    // After MPI has started, since it may install handlers of its own.
    abortOnSignals(stopping);
    takeGpu(setup, world);
    await (world.rank === 0 ? lead(world, run, stopping) : follow(world, run));
  } catch (error) {
    reply({ kind: 'failed', failure: toFailure(error) });
    // The engine ends the ranks once it has heard why. Leaving first would make the launcher drop the message.
    setTimeout(() => process.exit(1), 10_000);
  }
}
