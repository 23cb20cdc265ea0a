import { UserError } from '../../../common/errors.ts';
import { manifest, requireOwn } from '../../../common/package.ts';
import type { Runtime } from '../../program.ts';
import { probe } from '../probe.ts';
import type { RuntimeProvider } from '../provider.ts';
import { lanesOfProcessor } from './processor.ts';

/** npm leaves out an optional dependency when it is told to, and koffi's binary is one of its own. */
function hasKoffi(): boolean {
  try {
    return !!requireOwn.resolve('@koromix/koffi-linux-x64', { paths: [requireOwn.resolve('koffi')] });
  } catch {
    return false;
  }
}

type Obstacle = { problem: string; fix?: string };

function findObstacle(): Obstacle | undefined {
  if (!lanesOfProcessor()) return { problem: 'It needs Linux on an x86-64 processor with AVX2.' };
  return hasKoffi()
    ? undefined
    : { problem: "It needs pipe's optional dependency koffi.", fix: 'npm install koffi' };
}

let known: { obstacle?: Obstacle } | undefined;

/** A run asks several times as it starts, and finding out reads files. */
function obstacle(): Obstacle | undefined {
  known ??= { obstacle: findObstacle() };
  return known.obstacle;
}

function check(): void {
  const found = obstacle();
  if (!found) return;
  const advice = found.fix ? `Run \`${found.fix}\`, or choose` : 'Choose';
  throw new UserError(`The avx runtime cannot run here. ${found.problem} ${advice} another --runtime.`);
}

async function load(threads: number): Promise<Runtime> {
  check();
  const { avxRuntime } = await import('./runtime.ts');
  return avxRuntime({ lanes: lanesOfProcessor() ?? 8, threads });
}

export const avx: RuntimeProvider = {
  roundsAlike: true,
  environment() {
    check();
    return {};
  },
  isAvailable: () => !obstacle(),
  load,
  loadForProbe: async () => ({
    runtime: await load(2),
    version: `${manifest.version} (${lanesOfProcessor() === 16 ? 'AVX-512' : 'AVX2'})`,
  }),
  diagnose() {
    const found = obstacle();
    if (found) return { works: false, ...found };
    const { version, device, problem } = probe('avx');
    return { works: !problem, version, device, problem };
  },
};
