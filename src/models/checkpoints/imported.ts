// Reads weights files that another tool may have written: finds their layout, and renames their tensors.
import { filterEntries, sum, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import {
  deferred,
  firstNonFinite,
  ints,
  loaded,
  type MaybeDeferred,
  type NdArray,
  type NdArrays,
  type Spec,
  sameShape,
} from '../../tensors/arrays.ts';
import type { Header } from '../../tensors/safetensors.ts';
import type { WeightSpec } from '../blueprint.ts';
import { fromPyTorch, isRearranged, type Layout, layoutSchema, shapeIn } from './layout.ts';

type Tensors = Record<string, Spec>;

/** PyTorch's batchNorm counts its batches, and by default never reads the count. */
const BATCH_COUNTER = '.num_batches_tracked';

/** transformers warns that a model without its counters is untrained. */
export function batchCounters(names: readonly string[]): NdArrays {
  const norms = names.filter((name) => name.endsWith('.running_mean'));
  return Object.fromEntries(
    norms.map((name) => [name.replace(/\.running_mean$/, BATCH_COUNTER), ints([], [0])]),
  );
}

/** What transformers, timm and pipe's own export write into the metadata of a file in PyTorch's layout. */
export const PYTORCH_MARK = { format: 'pt' };

/** The layout that a file's own marks show, if any. pipe's files have a definition beside them, and only its number types. */
export function declaredLayout({ tensors, metadata }: Header, hasDefinition: boolean): Layout | undefined {
  const isMarked =
    metadata.format === PYTORCH_MARK.format ||
    Object.keys(tensors).some((name) => name.endsWith(BATCH_COUNTER));
  if (isMarked) return 'pytorch';
  return hasDefinition && !Object.values(tensors).some(({ foreign }) => foreign) ? 'pipe' : undefined;
}

/** The layout in which more axes have the expected length. It is a guess, and so must not decide what a weight holds. */
function closestLayout(weights: readonly WeightSpec[], tensors: Tensors, otherwise: Layout): Layout {
  const [pipe, pytorch] = layoutSchema.options.map((layout) =>
    sum(
      weights.map(
        (spec) =>
          shapeIn(layout, spec).filter((length, axis) => tensors[spec.name]?.shape[axis] === length).length,
      ),
    ),
  );
  if (pipe === pytorch) return otherwise;
  return pipe > pytorch ? 'pipe' : 'pytorch';
}

/** A bias is as long as its matrix has outputs, so even a head for other classes shows which axis those are. */
function layoutByBiases(weights: readonly WeightSpec[], tensors: Tensors): Layout | undefined {
  const signs = weights.flatMap(({ name, form }): Layout[] => {
    const [matrix, bias] = [tensors[name]?.shape, tensors[name.replace(/\.weight$/, '.bias')]?.shape];
    if (form !== 'matrix' || !matrix || bias?.length !== 1 || matrix[0] === matrix.at(-1)) return [];
    if (bias[0] === matrix[0]) return ['pytorch'];
    return bias[0] === matrix.at(-1) ? ['pipe'] : [];
  });
  return unique(signs).length === 1 ? signs[0] : undefined;
}

/** Undefined if the layout matters and cannot be told. `isTaken` says which weights are to come from the file. */
export function layoutOf(
  weights: readonly WeightSpec[],
  tensors: Tensors,
  marked: Layout | undefined,
  isTaken: (name: string) => boolean = () => true,
): Layout | undefined {
  const taken = weights.filter(({ name }) => Object.hasOwn(tensors, name) && isTaken(name));
  const fitting = layoutSchema.options.filter((layout) =>
    taken.every((spec) => sameShape(shapeIn(layout, spec), tensors[spec.name].shape)),
  );
  if (fitting.length === 1) return fitting[0];
  // A guess is safe here: it either only shapes the error message, or rearranges nothing.
  if (fitting.length === 0 || !taken.some(isRearranged))
    return closestLayout(weights, tensors, marked ?? 'pipe');
  return layoutByBiases(weights, tensors) ?? marked;
}

/** A file's tensors under the model's names. The longest prefix in `rename` that fits a name is replaced. */
export function renameTensors<Tensor>(
  tensors: Record<string, Tensor>,
  rename: Record<string, string> = {},
): Record<string, Tensor> {
  const entries = Object.entries(filterEntries(tensors, (_, name) => !name.endsWith(BATCH_COUNTER)));
  const starts = Object.keys(rename).sort((a, b) => b.length - a.length);
  const unused = starts.find((start) => !entries.some(([name]) => name.startsWith(start)));
  if (unused !== undefined) {
    const names = listed(entries.map(([name]) => name));
    throw new UserError(`No name in the file starts with "${unused}". The names are: ${names}.`, [
      'rename',
      unused,
    ]);
  }
  const renamed = new Map<string, Tensor>();
  for (const [old, tensor] of entries) {
    const start = starts.find((each) => old.startsWith(each));
    const name = start === undefined ? old : rename[start] + old.slice(start.length);
    if (renamed.has(name)) throw new UserError(`Two tensors would both be called ${name}.`, ['rename']);
    renamed.set(name, tensor);
  }
  return Object.fromEntries(renamed);
}

/** The wanted tensors of a file, in pipe's layout. Each is checked as it is read. */
export function inPipeLayout(
  tensors: MaybeDeferred,
  wanted: readonly WeightSpec[],
  layout: Layout | undefined,
): MaybeDeferred {
  function load(spec: WeightSpec): NdArray {
    const tensor = loaded(tensors[spec.name]);
    const stray = firstNonFinite(tensor);
    if (stray !== undefined)
      throw new UserError(
        `${spec.name} holds ${stray}. Use another checkpoint, or list it under \`reset\`.`,
        ['weights'],
      );
    return layout === 'pytorch' ? fromPyTorch(tensor, spec) : tensor;
  }
  return Object.fromEntries(wanted.map((spec) => [spec.name, deferred(spec, () => load(spec))]));
}
