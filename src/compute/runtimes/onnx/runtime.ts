// Runs programs as ONNX models. Each variable has two arrays: a call reads one and writes the other.
import { filterEntries, mapValues, remember } from '../../../common/collections.ts';
import type { RandomKey } from '../../../common/random.ts';
import { copyOf, type NdArray, type NdArrays, zeros } from '../../arrays.ts';
import type { Graph } from '../../graph.ts';
import { fillMask, type Program, type Runtime, type Session } from '../../program.ts';
import { type Traced, trace } from '../../tracer.ts';
import type { Executable, Library } from './library.ts';
import { type Lowered, lower } from './lower.ts';

/** Each compiled graph keeps its own working memory, so those that no session uses are kept to a few. */
const MOST_IDLE = 48;

interface Compiled extends Omit<Lowered, 'model'> {
  executable: Executable;
  results: NdArrays;
  masks: NdArrays;
  sessions: number;
}

type Compile = (traced: Traced) => Promise<Compiled>;

async function compileGraph(library: Library, graph: Graph): Promise<Compiled> {
  const { model, ...names } = lower(graph);
  const allocate = ({ shape, dtype }: Omit<NdArray, 'values'>): NdArray => zeros(shape, dtype);
  const masks = filterEntries(names.sources, ({ op }) => op === 'Mask');
  return {
    ...names,
    executable: await library(model),
    results: mapValues(graph.outputs, allocate),
    masks: mapValues(masks, allocate),
    sessions: 0,
  };
}

function openSession(compile: Compile, initial: NdArrays): Session {
  const current: NdArrays = mapValues(initial, copyOf);
  const spare: NdArrays = {};
  const byProgram = new Map<Program, Map<string, Compiled>>();

  async function compiledFor(program: Program, inputs: NdArrays): Promise<Compiled> {
    const byShapes = remember(byProgram, program, () => new Map<string, Compiled>());
    const shapes = Object.entries(inputs).map(([name, { dtype, shape }]) => `${name} ${dtype} ${shape}`);
    const known = byShapes.get(shapes.join());
    if (known) return known;
    const compiled = await compile(trace(program, inputs, (name) => current[name]));
    byShapes.set(shapes.join(), compiled);
    return compiled;
  }

  function feedsFor({ sources, masks }: Compiled, inputs: NdArrays, random: RandomKey): NdArrays {
    return mapValues(sources, ({ op, attributes: { name = '', mask } }, port) => {
      if (!mask) return op === 'Variable' ? current[name] : inputs[name];
      fillMask(masks[port].values, mask, random);
      return masks[port];
    });
  }

  return {
    set: (variables) => Object.assign(current, mapValues(variables, copyOf)),
    get: (names) => Object.fromEntries(names.map((name) => [name, copyOf(current[name])])),
    close() {
      for (const byShapes of byProgram.values())
        for (const compiled of byShapes.values()) compiled.sessions--;
      byProgram.clear();
    },
    async run(program, inputs, random = []) {
      const compiled = await compiledFor(program, inputs);
      const targets: NdArrays = {};
      for (const [name, port] of Object.entries(compiled.outputs)) targets[port] = compiled.results[name];
      for (const [name, port] of Object.entries(compiled.writes)) {
        spare[name] ??= zeros(current[name].shape, current[name].dtype);
        targets[port] = spare[name];
      }
      await compiled.executable.run(feedsFor(compiled, inputs, random), targets);
      for (const name of Object.keys(compiled.writes))
        [current[name], spare[name]] = [spare[name], current[name]];
      return compiled.results;
    },
  };
}

export function onnxRuntime(library: Library): Runtime {
  // In order of last use.
  const cache = new Map<string, Compiled>();

  const compile: Compile = async ({ graph, fingerprint }) => {
    const compiled = cache.get(fingerprint) ?? (await compileGraph(library, graph));
    compiled.sessions++;
    cache.delete(fingerprint);
    cache.set(fingerprint, compiled);
    const idle = [...cache].filter(([, { sessions }]) => sessions === 0);
    for (const [name, { executable }] of idle.slice(0, -MOST_IDLE)) {
      cache.delete(name);
      await executable.release();
    }
    return compiled;
  };

  return { open: (variables) => openSession(compile, variables) };
}
