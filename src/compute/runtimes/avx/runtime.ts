// Compiles programs to machine code, and keeps them for the sessions of later epochs.
import { isMainThread } from 'node:worker_threads';
import { LRUCache } from 'lru-cache';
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
import { startThreads, type Threads } from './threads.ts';

const MOST_IDLE = 128;
const MOST_KERNELS = 4096;
/** Working memory of more bytes than this goes back to the system when the last session closes. */
const MOST_KEPT_BYTES = 2 ** 27;

const started = new Set<Threads>();

export function avxRuntime(machine: Machine): Runtime {
  const threads = startThreads(machine.lanes, machine.threads);
  const kernels = new LRUCache<string, InstalledKernel>({ max: MOST_KERNELS });
  const cache = compiledCache<Executable>(MOST_IDLE, () => undefined);
  const open = new Set<Compiler>();
  let working: Mapping | undefined;

  function compileGraph(graph: Graph, checkpointing: SessionOptions['gradientCheckpointing']): Executable {
    const plan = planOf(graph, checkpointing);
    const keys = plan.calls.map(({ kernel }) => keyOf(kernel));
    const needed = new Map(keys.map((key) => [key, kernels.get(key)]));
    const missing = [...needed.keys()].filter((key) => !needed.get(key));
    const generated = missing.map((key) => kernelOf(plan.calls[keys.indexOf(key)].kernel, machine));
    const installed = install(generated.map((kernel) => assembleKernel(kernel, machine.lanes)));
    for (const [nth, key] of missing.entries()) {
      needed.set(key, { ...installed[nth], tasks: generated[nth].tasks.length });
      kernels.set(key, needed.get(key));
    }
    const calls = plan.calls.map((call, nth) => ({
      ...call,
      kernel: needed.get(keys[nth]) as InstalledKernel,
    }));
    return executableOf({ ...plan, calls }, threads.run);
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

  // The threads' memory must be kept while they run. The process outlives a worker thread, which must end them first.
  started.add(threads);
  if (!isMainThread)
    process.once('exit', () => {
      threads.stop();
      freeWorkingMemory();
    });

  return {
    name: 'avx',
    checkpointsGradients: true,
    open(variables, options = {}) {
      const session = openSession(compilerFor(options), variables, new Set(options.constants));
      return acrossRanks(session, variables, options.ranks);
    },
  };
}
