// Runs programs as TensorFlow graphs. Weights and optimizer slots stay on the device between updates.

import { mapValues, remember } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { canonical } from '../../../common/identity.ts';
import { copyOf, loaded } from '../../../tensors/arrays.ts';
import { type Graph, inOrder } from '../../ir/graph.ts';
import { phase } from '../../profile.ts';
import type { Runtime, Session, SessionOptions } from '../../program.ts';
import { trace } from '../../trace/tracer.ts';
import { compiledCache } from '../cache.ts';
import { type IndexRange, withIndexChecks } from '../index-checks.ts';
import { withMaskBits } from '../mask-bits.ts';
import { acrossRanks } from '../ranks.ts';
import { byShapes } from '../shapes.ts';
import type { Binding } from './binding.ts';
import { FUSIONS, lower } from './lower.ts';
import { createProgramGroup, type ProgramGroup, type State } from './program-group.ts';

/** Each group holds a copy of its variables on the device, so those that no session uses are kept to a few. */
const MOST_IDLE = 4;

/** Before this version, TensorFlow has no bfloat16 convolution for GPUs. */
const BFLOAT16_ON_GPU = '2.12';

/** Its CPU kernels refuse these indices, and its GPU kernels pass over them. A segment's id may be negative. */
const indexRange: IndexRange = (target) => {
  if (target.op === 'GatherV2') return [0, target.inputs[0].shape[target.attributes.axis] - 1];
  return target.op === 'UnsortedSegmentSum' ? [-Infinity, target.shape[0] - 1] : undefined;
};

function checkPrecision(binding: Binding, graph: Graph, { precision }: SessionOptions): void {
  const version = binding.TF_Version;
  const isOld = version.localeCompare(BFLOAT16_ON_GPU, 'en', { numeric: true }) < 0;
  if (!precision || !isOld || !binding.isUsingGpuDevice()) return;
  if (!inOrder(graph).some(({ op }) => op.startsWith('Conv2D'))) return;
  throw new UserError(
    `TensorFlow ${version} cannot convolve in bfloat16 on a GPU. Give --device cpu, remove \`precision\`, or set up version ${BFLOAT16_ON_GPU} or later with \`pipe setup tensorflow --libtensorflow DIR\`.`,
    ['precision'],
  );
}

function openSession(binding: Binding, group: ProgramGroup, state: State, options: SessionOptions): Session {
  const compiledFor = byShapes((program, inputs) =>
    phase('compiling', () => {
      const traced = trace(program, inputs, (name) => state.arrays[name], FUSIONS);
      checkPrecision(binding, traced.graph, options);
      const { graph: withChecks, checked } = withIndexChecks(traced.graph, (target) =>
        binding.isUsingGpuDevice() ? indexRange(target) : undefined,
      );
      const { graph, drawMasks } = withMaskBits(withChecks);
      const scope = `p${group.programs.size}`;
      const lowered = remember(group.programs, traced.fingerprint, () => lower(graph, scope, options));
      return { graph, lowered, checked, drawMasks };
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
      const { graph, lowered, checked, drawMasks } = compiledFor(program, inputs);
      const given = { ...inputs, ...drawMasks(random) };
      const feeds = mapValues(lowered.sources, ({ attributes }) => given[attributes.name]);
      const results = group
        .enter(lowered, state)
        .run(feeds, [...Object.values(lowered.outputs), lowered.done]);
      state.isChanged ||= Object.keys(graph.writes).length > 0;
      const outputs = Object.entries(graph.outputs).map(([name, { shape, dtype }], at) => [
        name,
        { shape, dtype, values: results[at] },
      ]);
      return checked(Object.fromEntries(outputs));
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
      const session = openSession(binding, group, state, options);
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
