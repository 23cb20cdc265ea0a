// Runs programs as TensorFlow graphs. Weights and optimizer slots stay on the device between updates.
import { mapValues, remember } from '../../../common/collections.ts';
import { canonical } from '../../../common/identity.ts';
import { copyOf, type NdArrays, zeros } from '../../../tensors/arrays.ts';
import { phase } from '../../profile.ts';
import { fillMask, type Runtime, type Session, type SessionOptions } from '../../program.ts';
import { trace } from '../../trace/tracer.ts';
import { acrossRanks } from '../ranks.ts';
import { byShapes } from '../shapes.ts';
import type { Binding } from './binding.ts';
import { FUSIONS, lower } from './lower.ts';
import { createFamily, type Family, type State } from './program-group.ts';

/** Each holds a copy of its variables on the device, so those that no session uses are kept to a few. */
const MOST_IDLE = 4;

function openSession(family: Family, initial: NdArrays, options: SessionOptions): Session {
  const state: State = { arrays: mapValues(initial, copyOf) };
  const compiledFor = byShapes((program, inputs) =>
    phase('compiling', () => {
      const { graph, fingerprint } = trace(program, inputs, (name) => state.arrays[name], FUSIONS);
      const { programs } = family;
      return {
        graph,
        lowered: remember(programs, fingerprint, () => lower(graph, `p${programs.size}`, options)),
      };
    }),
  );

  return {
    set(variables) {
      Object.assign(state.arrays, mapValues(variables, copyOf));
      state.model?.set(variables);
    },
    get(names) {
      family.read(state);
      return Object.fromEntries(names.map((name) => [name, copyOf(state.arrays[name])]));
    },
    close: () => family.leave(state),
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
      const results = family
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
  // In order of last use.
  const families = new Map<string, { family: Family; users: Set<Session> }>();

  function dropIdle(): void {
    const idle = [...families].filter(([, { users }]) => users.size === 0);
    for (const [name, { family }] of idle.slice(0, -MOST_IDLE)) {
      families.delete(name);
      family.unload();
    }
  }

  return {
    name: 'tensorflow',
    onGpu: binding.isUsingGpuDevice(),
    open(variables, { ranks, ...options } = {}) {
      const specs = mapValues(variables, ({ shape, dtype }) => ({ shape, dtype }));
      const name = canonical([specs, options]);
      const entry = families.get(name) ?? { family: createFamily(binding, specs), users: new Set() };
      families.delete(name);
      families.set(name, entry);
      const session = openSession(entry.family, variables, options);
      entry.users.add(session);
      return {
        ...acrossRanks(session, variables, ranks),
        close() {
          session.close();
          entry.users.delete(session);
          dropIdle();
        },
      };
    },
  };
}
