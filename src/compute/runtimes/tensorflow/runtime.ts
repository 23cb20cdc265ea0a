// Runs programs as TensorFlow graphs. Weights and optimizer slots stay on the device between updates.

import { mapValues, remember } from '../../../common/collections.ts';
import { canonical } from '../../../common/identity.ts';
import { copyOf, loaded, zeros } from '../../../tensors/arrays.ts';
import { phase } from '../../profile.ts';
import { fillMask, type Runtime, type Session, type SessionOptions } from '../../program.ts';
import { trace } from '../../trace/tracer.ts';
import { compiledCache } from '../cache.ts';
import { acrossRanks } from '../ranks.ts';
import { byShapes } from '../shapes.ts';
import type { Binding } from './binding.ts';
import { FUSIONS, lower } from './lower.ts';
import { createProgramGroup, type ProgramGroup, type State } from './program-group.ts';

/** Each group holds a copy of its variables on the device, so those that no session uses are kept to a few. */
const MOST_IDLE = 4;

function openSession(group: ProgramGroup, state: State, options: SessionOptions): Session {
  const compiledFor = byShapes((program, inputs) =>
    phase('compiling', () => {
      const { graph, fingerprint } = trace(program, inputs, (name) => state.arrays[name], FUSIONS);
      const scope = `p${group.programs.size}`;
      return { graph, lowered: remember(group.programs, fingerprint, () => lower(graph, scope, options)) };
    }),
  );

  return {
    set(variables) {
      Object.assign(state.arrays, mapValues(variables, copyOf));
      state.model?.set(variables);
    },
    get(names, inPlace) {
      group.read(state);
      return Object.fromEntries(
        names.map((name) => [name, inPlace ? state.arrays[name] : copyOf(state.arrays[name])]),
      );
    },
    close: () => group.leave(state),
    async run(program, inputs, random = []) {
      // The binding never leaves the event loop by itself, and signals and messages must get in.
      await new Promise((resolve) => setImmediate(resolve));
      const { graph, lowered } = compiledFor(program, inputs);
      const feeds = mapValues(lowered.sources, ({ op, shape, attributes }) => {
        if (op === 'Input') return inputs[attributes.name];
        const array = zeros(shape);
        fillMask(array.values, attributes, random);
        return array;
      });
      const results = group
        .enter(lowered, state)
        .run(feeds, [...Object.values(lowered.outputs), lowered.done]);
      state.isChanged ||= Object.keys(graph.writes).length > 0;
      const outputs = Object.entries(graph.outputs).map(([name, { shape, dtype }], at) => [
        name,
        { shape, dtype, values: results[at] },
      ]);
      return Object.fromEntries(outputs);
    },
  };
}

export function tensorflowRuntime(binding: Binding): Runtime {
  const groups = compiledCache<ProgramGroup>(MOST_IDLE, (group) => group.unload());
  return {
    name: 'tensorflow',
    onGpu: binding.isUsingGpuDevice(),
    open(variables, { ranks, constants, ...options } = {}) {
      const specs = mapValues(variables, ({ shape, dtype }) => ({ shape, dtype }));
      const key = canonical([specs, options]);
      const shared = new Set(constants);
      const state: State = {
        arrays: mapValues(variables, (array, name) =>
          shared.has(name) || 'load' in array ? loaded(array) : copyOf(array),
        ),
      };
      const group = groups.get(key, state) ?? groups.set(key, state, createProgramGroup(binding, specs));
      const session = openSession(group, state, options);
      return {
        ...acrossRanks(session, variables, ranks),
        close() {
          session.close();
          groups.release(state);
        },
      };
    },
  };
}
