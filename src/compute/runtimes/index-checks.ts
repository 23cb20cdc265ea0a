// A GPU gives 0 for an index out of range, where a CPU stops. So a graph for one also gives the least and the greatest
// of each list of indices, and those are checked after the call.
import { UserError } from '../../common/errors.ts';
import { type NdArrays, sizeOf } from '../../tensors/arrays.ts';
import { type Graph, inOrder, type Operation } from '../ir/graph.ts';
import { concat, operation, reshape } from '../ir/operations.ts';

const EXTREMES = 'indices:extremes';

/** The least and the greatest index that a runtime takes on the CPU. Nothing if the operation has none, or takes any. */
export type IndexRange = (target: Operation) => [number, number] | undefined;

export interface WithIndexChecks {
  graph: Graph;
  /** Takes that graph's outputs, and gives those of the graph as it was. It throws if an index was out of range. */
  checked(outputs: NdArrays): NdArrays;
}

export function outOfBounds(index: number, rows: number): UserError {
  return new UserError(`The model used the index ${index}, which is out of bounds for ${rows} rows.`);
}

function extremesOf(indices: Operation): Operation[] {
  const flat = reshape(indices, [-1]);
  return (['Min', 'Max'] as const).map((op) =>
    operation(op, [flat], { shape: [1], dtype: flat.dtype }, { axes: [0] }),
  );
}

export function withIndexChecks(graph: Graph, rangeOf: IndexRange): WithIndexChecks {
  const checks = inOrder(graph).flatMap((target) => {
    const [allowed, indices] = [rangeOf(target), target.inputs[1]];
    if (!allowed || sizeOf(indices.shape) === 0) return [];
    const [least, greatest] = allowed;
    const isAllowed = (index: number): boolean => index >= least && index <= greatest;
    if (indices.op === 'Constant' && indices.attributes.values.every(isAllowed)) return [];
    return [{ indices, greatest, isAllowed }];
  });
  if (checks.length === 0) return { graph, checked: (outputs) => outputs };
  const extremes = concat(
    checks.flatMap(({ indices }) => extremesOf(indices)),
    0,
  );
  return {
    graph: { ...graph, outputs: { ...graph.outputs, [EXTREMES]: extremes } },
    checked({ [EXTREMES]: found, ...outputs }) {
      for (const [at, index] of found.values.entries()) {
        const { greatest, isAllowed } = checks[Math.floor(at / 2)];
        if (!isAllowed(index)) throw outOfBounds(index, greatest + 1);
      }
      return outputs;
    },
  };
}
