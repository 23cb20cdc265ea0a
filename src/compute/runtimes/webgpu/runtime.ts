// Runs programs on a GPU. Weights and optimizer slots stay there, and a call's writes replace their buffers.
import { setImmediate } from 'node:timers/promises';
import { mapValues, remember } from '../../../common/collections.ts';
import { ARRAY_TYPES, loaded, type MaybeDeferred, type NdArray, type Spec } from '../../../tensors/arrays.ts';
import type { Graph } from '../../ir/graph.ts';
import { phase } from '../../profile.ts';
import type { Runtime, Session } from '../../program.ts';
import { trace } from '../../trace/tracer.ts';
import { type CompiledCache, compiledCache } from '../cache.ts';
import { acrossRanks } from '../ranks.ts';
import { byShapes } from '../shapes.ts';
import type { Device, Executable, Feed, GpuBuffer } from './device.ts';
import { FUSIONS, type LoweredProgram, lowerProgram } from './lower.ts';

const MOST_IDLE = 48;

interface Compiled extends Omit<LoweredProgram, 'model'> {
  executable: Executable;
  specs: Record<string, Spec>;
}

/** ONNX Runtime refuses a model without outputs. */
const NOTHING: Executable = { run: () => ({}), release: () => undefined };

async function compile(device: Device, graph: Graph): Promise<Compiled> {
  const { model, ...lowered } = lowerProgram(graph);
  const isEmpty = model.outputs.length === 0;
  const executable = isEmpty ? NOTHING : await device.load(model, Object.values(lowered.writes));
  return { ...lowered, executable, specs: graph.outputs };
}

function openSession(
  device: Device,
  cache: CompiledCache<Compiled>,
  initial: MaybeDeferred,
  constants: ReadonlySet<string>,
): Session {
  const specs = mapValues(initial, ({ shape, dtype }): Spec => ({ shape, dtype }));
  const buffers = new Map<string, GpuBuffer>();
  // A constant goes to the GPU only once a program needs it.
  const waiting = new Map(Object.entries(initial).filter(([name]) => constants.has(name)));
  const bufferOf = (name: string): GpuBuffer =>
    remember(buffers, name, () => {
      const buffer = device.upload(loaded(waiting.get(name) as MaybeDeferred[string]));
      waiting.delete(name);
      return buffer;
    });
  const replace = (name: string, buffer: GpuBuffer): void => {
    buffers.get(name)?.dispose();
    buffers.set(name, buffer);
  };
  const set = (arrays: MaybeDeferred): void => {
    for (const [name, array] of Object.entries(arrays)) replace(name, device.upload(loaded(array)));
  };
  const close = (): void => {
    for (const buffer of buffers.values()) buffer.dispose();
    buffers.clear();
    cache.release(buffers);
  };

  const compiledFor = byShapes((program, inputs) =>
    phase('compiling', async () => {
      const { graph, fingerprint } = trace(program, inputs, (name) => specs[name], FUSIONS);
      return cache.get(fingerprint, buffers) ?? cache.set(fingerprint, buffers, await compile(device, graph));
    }),
  );

  try {
    set(Object.fromEntries(Object.entries(initial).filter(([name]) => !constants.has(name))));
  } catch (error) {
    close();
    throw error;
  }
  return {
    set,
    close,
    get: (names) =>
      Object.fromEntries(names.map((name) => [name, device.download(bufferOf(name), specs[name])])),
    async run(program, inputs, random = []) {
      // The binding never leaves the event loop by itself, and signals and messages must get in.
      await setImmediate();
      const compiled = await compiledFor(program, inputs);
      const given = { ...inputs, ...compiled.drawMasks(random) };
      const feeds = mapValues(compiled.sources, ({ op, attributes }): Feed => {
        const { name } = attributes as { name: string };
        return op === 'Variable' ? { ...specs[name], buffer: bufferOf(name) } : given[name];
      });
      const results = compiled.executable.run(feeds);
      const written = mapValues(compiled.writes, (port) => results[port]);
      try {
        const flat = compiled.checked(
          mapValues(compiled.outputs, (port) => {
            const { dims, type, data } = results[port];
            return { shape: dims, dtype: type, values: data } as NdArray;
          }),
        );
        for (const [name, buffer] of Object.entries(written)) replace(name, buffer);
        return mapValues(compiled.specs, ({ shape, dtype }, name) => {
          const { values } = flat[name];
          return {
            shape,
            dtype,
            values: flat[name].dtype === dtype ? values : new ARRAY_TYPES[dtype](values),
          };
        });
      } catch (error) {
        for (const buffer of Object.values(written)) buffer.dispose();
        throw error;
      }
    },
  };
}

/** `gpu` is the adapter's name. */
export function webgpuRuntime(device: Device, gpu: string): Runtime {
  const cache = compiledCache<Compiled>(MOST_IDLE, ({ executable }) => executable.release());
  return {
    name: 'webgpu',
    onGpu: true,
    gpu,
    open: (variables, options) =>
      acrossRanks(
        openSession(device, cache, variables, new Set(options?.constants)),
        variables,
        options?.ranks,
      ),
  };
}
