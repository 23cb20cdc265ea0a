// Compiles programs to machine code, and keeps them for the sessions of later epochs.
import type { Graph } from '../../ir/graph.ts';
import { phase } from '../../profile.ts';
import type { Runtime, SessionOptions } from '../../program.ts';
import { trace } from '../../trace/tracer.ts';
import { compiledCache } from '../cache.ts';
import { acrossRanks } from '../ranks.ts';
import { type Executable, executableOf, type InstalledKernel } from './executable.ts';
import { kernelOf } from './kernels/index.ts';
import { assembleKernel, type Machine } from './kernels/kernel.ts';
import { keyOf, planOf } from './plan/index.ts';
import { type Compiler, openSession } from './session.ts';
import { install, type Mapping, map, unmap } from './system.ts';
import { startThreads } from './threads.ts';

const MOST_IDLE = 128;
/** Working memory of more bytes than this goes back to the system when the last session closes. */
const MOST_KEPT_BYTES = 2 ** 27;

export function avxRuntime(machine: Machine): Runtime {
  const runCalls = startThreads(machine.lanes, machine.threads);
  const kernels = new Map<string, InstalledKernel>();
  const cache = compiledCache<Executable>(MOST_IDLE, () => undefined);
  const open = new Set<Compiler>();
  let working: Mapping | undefined;

  function compileGraph(graph: Graph, checkpointing: SessionOptions['gradientCheckpointing']): Executable {
    const plan = planOf(graph, checkpointing);
    const keys = plan.calls.map(({ kernel }) => keyOf(kernel));
    const missing = new Map(
      keys.flatMap((key, nth) => (kernels.has(key) ? [] : [[key, plan.calls[nth].kernel]])),
    );
    const generated = [...missing.values()].map((spec) => kernelOf(spec, machine));
    const entries = install(generated.map((kernel) => assembleKernel(kernel, machine.lanes)));
    for (const [nth, key] of [...missing.keys()].entries())
      kernels.set(key, { entry: entries[nth], tasks: generated[nth].tasks.length });
    const calls = plan.calls.map((call, nth) => ({
      ...call,
      kernel: kernels.get(keys[nth]) as InstalledKernel,
    }));
    return executableOf({ ...plan, calls }, runCalls);
  }

  function freeWorkingMemory(): void {
    if (working) unmap(working);
    working = undefined;
  }

  function compilerFor({ gradientCheckpointing }: SessionOptions): Compiler {
    const compiler: Compiler = {
      compile: (program, inputs, specOf) =>
        phase('compiling', () => {
          const { graph, fingerprint } = trace(program, inputs, specOf);
          const key = `${fingerprint} ${gradientCheckpointing?.scale}`;
          return (
            cache.get(key, compiler) ?? cache.set(key, compiler, compileGraph(graph, gradientCheckpointing))
          );
        }),
      workingMemory(bytes) {
        if (working && working.bytes < bytes) freeWorkingMemory();
        // With room to spare, since the batches of a text tend to grow one after another.
        working ??= map(Math.ceil(1.25 * bytes));
        return working.address;
      },
      release() {
        cache.release(compiler);
        open.delete(compiler);
        if (open.size === 0 && (working?.bytes ?? 0) > MOST_KEPT_BYTES) freeWorkingMemory();
      },
    };
    open.add(compiler);
    return compiler;
  }

  return {
    name: 'avx',
    checkpointsGradients: true,
    open(variables, options = {}) {
      const session = openSession(compilerFor(options), variables, new Set(options.constants));
      return acrossRanks(session, variables, options.ranks);
    },
  };
}
