// From a graph to a plan: the calls to make, in their order, and where each of their operands lies.
import { mapValues } from '../../../../common/collections.ts';
import { type Spec, sizeOf } from '../../../../tensors/arrays.ts';
import type { Graph } from '../../../ir/graph.ts';
import { operation } from '../../../ir/operations.ts';
import type { SessionOptions } from '../../../program.ts';
import type { KernelSpec } from '../kernels/index.ts';
import { WORD } from '../kernels/kernel.ts';
import { readsOf } from './calls.ts';
import { checkpointed } from './checkpointing.ts';
import { lower } from './lower.ts';
import { withMasksJoined } from './masks.ts';
import { placeTemporaries, placeWrites } from './memory.ts';
import { forKernels } from './passes.ts';
import { schedule } from './schedule.ts';
import type { Place, Storage } from './views.ts';

export { keyOf } from './loops.ts';

/** What an operand lies in: what the program is given, one of its outputs, or the working memory. */
export type Region = NonNullable<Storage['source']> | { op: 'Output'; name: string } | 'working';

export interface PlannedCall<Kernel = KernelSpec> {
  name: string;
  kernel: Kernel;
  /** Offsets are in bytes. */
  operands: { region: Region; offset: number }[];
}

export interface Plan<Kernel = KernelSpec> {
  calls: PlannedCall<Kernel>[];
  outputs: Record<string, Spec>;
  /** The variables that it sets. */
  written: string[];
  workingBytes: number;
}

export function planOf(traced: Graph, checkpointing: SessionOptions['gradientCheckpointing']): Plan {
  const graph = forKernels(traced);
  const lowered = lower(graph);
  const [outputNames, written] = [Object.keys(graph.outputs), Object.keys(graph.writes)];
  const [outputs, values] = [
    lowered.results.slice(0, outputNames.length),
    lowered.results.slice(outputNames.length),
  ];
  const scheduled = schedule(lowered);
  const groups = checkpointing
    ? checkpointed(scheduled, outputs, values, checkpointing.scale)
    : withMasksJoined(scheduled);

  const variables = new Map<string, Storage>();
  for (const storage of groups.flatMap(readsOf))
    if (typeof storage.source === 'object' && storage.source.op === 'Variable')
      variables.set(storage.source.attributes.name, storage);
  const writes = written.map((name, nth) => {
    const source = operation('Variable', [], graph.writes[name], { name }) as Storage['source'];
    return {
      value: values[nth],
      variable: variables.get(name) ?? { size: sizeOf(graph.writes[name].shape), source },
    };
  });
  const { inPlace, copies } = placeWrites(
    groups,
    writes.filter(({ value }) => value.size > 0),
  );

  const regions = new Map(
    outputs.map((storage, nth): [Storage, Region] => [storage, { op: 'Output', name: outputNames[nth] }]),
  );
  const regionOf = (storage: Storage): Region =>
    (inPlace.get(storage) ?? storage).source ?? regions.get(storage) ?? 'working';
  const calls = [...groups, ...copies].flatMap(({ name, calls }) => calls.map((call) => ({ ...call, name })));
  const { offsets, size } = placeTemporaries(calls, (storage) => regionOf(storage) === 'working');
  const operandOf = ({ storage, offset }: Place): PlannedCall['operands'][number] => ({
    region: regionOf(storage),
    offset: WORD * (offset + (offsets.get(storage) ?? 0)),
  });
  return {
    calls: calls.map(({ name, kernel, reads, writes }) => ({
      name,
      kernel,
      operands: [...reads, ...writes].map(operandOf),
    })),
    outputs: mapValues(graph.outputs, ({ shape, dtype }) => ({ shape, dtype })),
    written,
    workingBytes: WORD * size,
  };
}
