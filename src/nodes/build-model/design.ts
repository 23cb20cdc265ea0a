// Works out a model's definition from its options, its data and its source, and which weights it inherits.
import { filterEntries, mapValues } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { sameValue } from '../../common/identity.ts';
import { matches } from '../../common/patterns.ts';
import type { Column, Columns, DataFacts, Port } from '../../data/columns.ts';
import { inheritColumn, mergeColumns, portOf, videoOf } from '../../data/columns.ts';
import type { WeightSpec } from '../../models/blueprint.ts';
import { layoutOf } from '../../models/checkpoints/imported.ts';
import { type Layout, shapeIn } from '../../models/checkpoints/layout.ts';
import { inherited } from '../../models/checkpoints/transfer.ts';
import { DEFINITION_FORMAT, type Definition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import { underOwnNames } from '../../models/pretrained/names.ts';
import { withoutRegularizers } from '../../models/tfjs/saved.ts';
import { checkSize } from '../../models/weights.ts';
import type { Options } from './options.ts';
import { adapt, withHeadChange } from './pretrained.ts';
import type { Source } from './source.ts';

function inOldOrder(wanted: Column | undefined, old: Column | undefined): Column | undefined {
  if (wanted?.kind !== 'classes' || old?.kind !== 'classes') return wanted;
  return sameValue(wanted.names.toSorted(), old.names.toSorted()) ? old : wanted;
}

/**
 * Inherited weights must go on meaning what they learned: tokens and classes keep their numbers, and inputs their scaling.
 * Only a table of tokens that is reset frees its column to take the new data's vocabulary.
 */
function columnsFor(
  datasets: readonly Columns[],
  source: Definition | undefined,
  isReset: (name: string) => boolean,
): Columns {
  if (datasets.length === 0 && source) return source;
  const { inputs, targets } = within(['data'], () => mergeColumns(datasets));
  if (!source) return { inputs, targets };
  const { weights } = networkOf({ ...source, packed: undefined });
  const relearned = weights.filter(({ name }) => isReset(name)).map(({ vocabularyOf }) => vocabularyOf);
  const kept = (place: Port | 'targets', wanted?: Column, old?: Column): Column | undefined => {
    if (wanted?.kind === 'classes') return inOldOrder(wanted, old);
    return relearned.some((each) => each === place) ? wanted : inheritColumn(wanted, old);
  };
  return {
    inputs: mapValues(inputs, (column, port) => kept(port as Port, column, source.inputs[port as Port])),
    targets: kept('targets', targets, source.targets),
  };
}

/** The names of an output's own weights if all of them are inherited, and otherwise none. */
export function inheritedHead(
  weights: readonly WeightSpec[],
  taken: readonly string[],
  head?: string,
): string[] {
  const own = weights.filter(
    ({ name, part }) => part === 'head' && (head === undefined || name.startsWith(`heads.${head}.`)),
  );
  return own.every(({ name }) => taken.includes(name)) ? own.map(({ name }) => name) : [];
}

function layoutFor(options: Options, weights: readonly WeightSpec[], source?: Source): Layout {
  const { layout, weights: file, reset = [], drop = [] } = options;
  if (layout || !source?.isSafetensors) return layout ?? source?.marked ?? 'pipe';
  const isTaken = (name: string): boolean => ![...reset, ...drop].some((pattern) => matches(pattern, name));
  const told = layoutOf(weights, source.tensors, source.marked, isTaken);
  if (told) return told;
  throw new UserError(
    `The shapes in ${file?.text} fit both layouts. Add \`layout: pytorch\` if its matrices are [out, in], as PyTorch saves them, or \`layout: pipe\` if they are [in, out].`,
    ['weights'],
  );
}

/** The option `inputs`, as if each shape were the only input of a data set. */
function madeInputs({ inputs = [] }: Options, datasets: readonly Columns[]): Columns[] {
  const taken = datasets.flatMap((columns) => Object.keys(columns.inputs));
  return inputs.map((shape) => {
    const column: Column = { kind: 'values', shape };
    const port = portOf(column);
    if (taken.includes(port))
      throw new UserError(
        `The model has an input of the form "${port}" already. Give this one another number of axes.`,
        ['inputs'],
      );
    taken.push(port);
    return { inputs: { [port]: column } };
  });
}

export interface Design {
  definition: Definition;
  inherited: string[];
  layout: Layout;
  source?: Source;
}

/** `data` has the facts of each data node that the options name, by id. */
export function design(options: Options, data: Record<string, DataFacts>, source?: Source): Design {
  const old = source?.definition;
  const arch = options.arch ?? old?.arch ?? source?.arch;
  const datasets = (options.data ?? []).map(({ id }) => data[id]);
  const headInputs = Object.values(options.heads ?? {}).flatMap((head) =>
    head.data ? { inputs: data[head.data.id].inputs } : [],
  );
  const made = madeInputs(options, [...datasets, ...headInputs]);
  const all = [...datasets, ...headInputs, ...made];
  if (!arch || (all.length === 0 && !old)) {
    const why =
      options.weights && !source?.arch
        ? `, since there is no definition (NAME.json) beside ${options.weights.text}`
        : '';
    throw new UserError(`This model needs ${arch ? '`data`' : 'an `arch`'}${why}.`);
  }
  const isReset = (name: string): boolean => (options.reset ?? []).some((pattern) => matches(pattern, name));
  const adapted = adapt(options, source, all);
  const given = adapted ?? columnsFor(all, old, isReset);
  // Without `data`, the source's columns stand for the data's, and `inputs` come besides them.
  const addsInputs = old && !adapted && !options.arch && made.length === all.length;
  const { inputs, targets } = addsInputs ? { ...old, inputs: { ...old.inputs, ...given.inputs } } : given;
  const unread = made.flatMap((each) => Object.keys(each.inputs)).find((port) => !(port in inputs));
  if (unread)
    throw new UserError(`A pretrained model takes no "${unread}" besides what it reads. Remove this.`, [
      'inputs',
    ]);
  const keepsHeads = !options.arch && !options.data;
  const heads = options.heads
    ? mapValues(options.heads, ({ data: link, ...head }, name) => ({
        ...head,
        targets: inOldOrder(link && data[link.id].targets, old?.heads?.[name]?.targets),
      }))
    : undefined;
  const additions = options.arch
    ? options
    : { ...old, ...filterEntries(options, (value) => value !== undefined) };
  const { adapters, prompts, lora } = additions as Pick<Options, 'adapters' | 'prompts' | 'lora'>;
  const plain: Definition = {
    format: DEFINITION_FORMAT,
    arch: options.dropRegularizers
      ? within(['dropRegularizers'], () => withoutRegularizers(arch))
      : (adapted?.arch ?? arch),
    inputs,
    targets: heads ? undefined : targets,
    normalize: options.normalize ?? ((inputs.image ?? videoOf({ inputs })) && old?.normalize),
    heads: heads ?? (keepsHeads ? old?.heads : undefined),
    adapters,
    prompts,
    lora,
    upstream: adapted && old?.upstream,
  };

  // A quantized weight stays so, unless it starts afresh. The loss stays while the model predicts the same things.
  const names = new Set(networkOf(plain).weights.map(({ name }) => name));
  const packed = old?.packed && filterEntries(old.packed, (_, name) => names.has(name) && !isReset(name));
  const samePurpose = sameValue([plain.targets, plain.heads], [old?.targets, old?.heads]) && !options.arch;
  const definition = {
    ...plain,
    revision: networkOf(plain).body.revision,
    packed,
    objectives: samePurpose ? old?.objectives : undefined,
  };
  const { weights } = networkOf(definition);
  checkSize(weights);
  const isPartOfReset = (tensor: string): boolean =>
    Object.keys(old?.packed ?? {}).some((name) => isReset(name) && tensor.startsWith(`${name}.`));
  const offered =
    source &&
    underOwnNames(
      definition,
      filterEntries(source.tensors, (_, name) => !isPartOfReset(name)),
    );
  const layout = layoutFor(options, weights, source);
  const expected = weights.map((spec) => ({ ...spec, shape: shapeIn(layout, spec) }));
  const taken = offered
    ? inherited(expected, offered, withHeadChange(options, adapted, weights, offered))
    : [];
  const isFresh = inheritedHead(weights, taken).length === 0 && taken.length < weights.length;
  const outputScale = isFresh && datasets[0] ? datasets[0].targetScale : old?.outputScale;
  const isScaled = definition.targets?.kind === 'values' && !definition.heads;
  // An exported model that is read again decides as it did.
  const sameInputs = sameValue([plain.inputs, plain.normalize], [old?.inputs, old?.normalize]);
  const isSame = !options.from && samePurpose && sameInputs && taken.length === weights.length;
  return {
    definition: {
      ...definition,
      ...(isScaled && { outputScale }),
      ...(isSame && old?.thresholds && { thresholds: old.thresholds }),
    },
    inherited: taken,
    layout,
    source,
  };
}
