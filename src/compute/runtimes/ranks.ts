// Lets a compiling runtime run programs that sum over ranks: segment by segment, with one MPI call between two.
import { remember, sum } from '../../common/collections.ts';
import type { Ranks } from '../../common/ranks.ts';
import { floats, type NdArrays, type Spec, sizeOf } from '../../tensors/arrays.ts';
import { inOrder } from '../ir/graph.ts';
import { segmentsOf } from '../passes/segments.ts';
import { phase } from '../profile.ts';
import type { Program, Session } from '../program.ts';
import { programOf, type Traced, trace } from '../trace/tracer.ts';
import { byShapes } from './shapes.ts';

interface SegmentProgram {
  program: Program;
  inputs: string[];
  summed: string[];
  /** How many values are summed. */
  size: number;
}

// By trace, so that later epochs run the same programs, which are compiled already.
const known = new WeakMap<Traced['graph'], SegmentProgram[]>();

function segmentPrograms({ graph: whole }: Traced): SegmentProgram[] {
  return remember(known, whole, () =>
    segmentsOf(whole).map(({ graph, summed }) => ({
      program: programOf(graph),
      inputs: inOrder(graph).flatMap(({ op, attributes }) => (op === 'Input' ? attributes.name : [])),
      summed,
      size: sum(summed.map((name) => sizeOf(graph.outputs[name].shape))),
    })),
  );
}

export function acrossRanks(
  session: Session,
  variables: Record<string, Spec>,
  ranks: Ranks | undefined,
): Session {
  if (!ranks) return session;
  const segmentsFor = byShapes((program, inputs) =>
    phase('compiling', () => segmentPrograms(trace(program, inputs, (name) => variables[name]))),
  );
  let space = new Float32Array();

  return {
    ...session,
    async run(program, inputs, random) {
      const segments = segmentsFor(program, inputs);
      const needed = sum(segments.map(({ size }) => size));
      if (needed > space.length) space = new Float32Array(needed);
      const values = { ...inputs };
      let [outputs, end]: [NdArrays, number] = [{}, 0];
      for (const segment of segments) {
        const feeds = Object.fromEntries(segment.inputs.map((name) => [name, values[name]]));
        outputs = await session.run(segment.program, feeds, random);
        Object.assign(values, outputs);
        if (segment.size === 0) continue;
        phase('communication', () => {
          for (const name of segment.summed) {
            const { shape, values: own } = outputs[name];
            space.set(own, end);
            values[name] = floats(shape, space.subarray(end, end + own.length));
            end += own.length;
          }
          ranks.sum(space.subarray(end - segment.size, end));
        });
      }
      return outputs;
    },
  };
}
