// Finds where a model can be cut: the last places whose values depend only on a sample and on frozen weights.
import { range, remember, sum } from '../../common/collections.ts';
import { sameValue } from '../../common/identity.ts';
import { isBuiltIn } from '../../common/registry.ts';
import { fingerprint, inOrder, isOneOf, type Operation, signature } from '../../compute/ir/graph.ts';
import { originsOf } from '../../compute/passes/samples.ts';
import type { Program } from '../../compute/program.ts';
import { type Tensors, tf } from '../../compute/tf.ts';
import { traceAsWritten } from '../../compute/trace/tracer.ts';
import { MAIN_OUTPUT } from '../../models/definition.ts';
import { type Cut, featureInput, type Mode, type Network } from '../../models/network.ts';
import { variableSpecs } from '../../models/weights.ts';
import { type Shape, type Spec, sizeOf } from '../../tensors/arrays.ts';

/** The samples of the batch that is traced. With one, nothing could be seen to mix them. */
export const TRACED_SAMPLES = 3;

/** Storing and reading a byte takes about as long as this many operations. It decides roundings, and so must not change. */
const LEAST_OPERATIONS_PER_BYTE = 500;

export interface Reading {
  output: string;
  /** The layers whose values are wanted. MAIN_OUTPUT is the output itself. */
  layers: string[];
  /** The weights and statistics that are not frozen. */
  changing: string[];
  /** For training: how its pass differs from that of an evaluation. */
  training?: { statistics: string[]; evalBlocks?: number[] };
}

export interface FrozenCut {
  name: string;
  /** Of one sample's features, or with `along`, of one token's. */
  shape: Shape;
  /** The text of the batch that has a token for each row. */
  along?: string;
}

export interface FrozenPart {
  cuts: FrozenCut[];
  /** The weights that it reads. */
  weights: string[];
  fingerprint: string;
  /** For one sample. */
  operations: number;
  bytes: number;
}

/**
 * - `trains`: no cut lies before the first weight that changes.
 * - `dropout`: training computes the frozen part otherwise than an evaluation, by dropout or by a batch's statistics.
 * - `mixes`: a sample's values may depend on the rest of its batch, if only through the length of its padding.
 * - `cheap`: computing them again is faster than reading them.
 */
export type Obstacle = 'trains' | 'dropout' | 'mixes' | 'cheap';

function traceCuts(network: Network, { output, layers }: Reading, batch: Record<string, Spec>, mode: Mode) {
  const cuts: Cut[] = [];
  const program: Program = (inputs, effects) => {
    const values: Tensors = {};
    const onCut: Mode['onCut'] = (cut, value) => {
      cuts.push(cut);
      // A layer may clear away what it was given.
      values[featureInput(cut.name)] = tf.clone(value);
    };
    const pass = network.pass(effects, { ...mode, onCut });
    const result = network.outputs[output].forward(inputs, pass);
    for (const layer of layers) values[layer] = layer === MAIN_OUTPUT ? result : pass.activations[layer];
    return values;
  };
  const specs = variableSpecs(network.weights);
  return { cuts, ...traceAsWritten(program, batch, (name) => specs[name]) };
}

function upTo(...results: Operation[]): Operation[] {
  return inOrder({ outputs: Object.fromEntries(results.entries()), writes: {} });
}

function namesOf(kind: 'Variable' | 'Input', operations: readonly Operation[]): string[] {
  return operations.flatMap((each) => (isOneOf(each, [kind]) ? each.attributes.name : []));
}

/** Whether each row is known to come from its own sample alone. An operation that cannot be followed may mix them. */
function isBySample(value: Operation): boolean {
  const [origin] = originsOf({ outputs: { value }, writes: {} }, TRACED_SAMPLES);
  return sameValue(origin, { samples: range(TRACED_SAMPLES), stride: sizeOf(value.shape.slice(1)) });
}

/** A plugin that wraps a built-in architecture may pass its promise on, and not keep it. */
function ignoresPadding({ body, definition }: Network): boolean {
  return !!body.ignoresPadding && isBuiltIn(definition.arch);
}

/** Only the products count, since they take nearly all of the time. */
function operationCount({ op, shape, inputs, attributes }: Operation): number {
  if (op === 'Conv2D') return 2 * sizeOf(shape) * sizeOf(inputs[1].shape.slice(0, -1));
  if (op !== 'BatchMatMul') return 0;
  return 2 * sizeOf(shape) * (inputs[0].shape.at(attributes.transpose[0] ? -2 : -1) as number);
}

/** Gives operations the same number if they compute the same thing, in whichever graph they are. */
function numbering(operations: readonly Operation[]): Map<Operation, number> {
  const [bySignature, numbers] = [new Map<string, number>(), new Map<Operation, number>()];
  for (const each of operations) {
    const text = signature(each, (input) => numbers.get(input));
    numbers.set(
      each,
      remember(bySignature, text, () => bySignature.size),
    );
  }
  return numbers;
}

/** Nothing if the value cannot be taken apart into samples. `texts` are those that it reads, and each has another width. */
function frozenCut(
  cut: Cut,
  { shape, dtype }: Operation,
  batch: Record<string, Spec>,
  texts: readonly string[],
): FrozenCut | undefined {
  if (dtype !== 'float32' || shape[0] !== TRACED_SAMPLES) return undefined;
  if (!cut.isSequence || texts.length === 0) return { name: cut.name, shape: shape.slice(1) };
  // A text with a picture's patches after it has its padding in the middle, and matches none.
  const along = texts.find((name) => batch[name].shape[1] === shape[1]);
  return along ? { name: cut.name, shape: shape.slice(2), along } : undefined;
}

/** `batch` is of TRACED_SAMPLES typical samples, and `texts` names those of its inputs whose length varies. */
export function frozenPartOf(
  network: Network,
  reading: Reading,
  batch: Record<string, Spec>,
  texts: readonly string[],
): FrozenPart | Obstacle {
  const plain = traceCuts(network, reading, batch, { isExact: true });
  const { statistics, evalBlocks } = reading.training ?? {};
  const live = new Set(statistics);
  const inTraining = reading.training
    ? traceCuts(network, reading, batch, { training: true, live, evalBlocks })
    : plain;
  const numbers = numbering([...inOrder(plain), ...inOrder(inTraining)]);
  const changing = new Set(reading.changing);

  /** It asks first what the user can do least about, so that removing the obstacle that it names gives a cut. */
  function judge(cut: Cut): FrozenCut | Obstacle {
    const [value, trained] = [plain, inTraining].map(({ outputs }) => outputs[featureInput(cut.name)]);
    const before = upTo(value);
    const weights = namesOf('Variable', before);
    const changed = weights.filter((name) => changing.has(name));
    const textsRead = namesOf('Input', before).filter((name) => texts.includes(name));
    const frozen = frozenCut(cut, value, batch, textsRead);
    if (!frozen || weights.length === 0 || changed.some((name) => !live.has(name))) return 'trains';
    if (sum(before.map(operationCount)) < LEAST_OPERATIONS_PER_BYTE * 4 * sizeOf(value.shape)) return 'cheap';
    if (!isBySample(value) || (textsRead.length > 0 && !ignoresPadding(network))) return 'mixes';
    return changed.length > 0 || numbers.get(value) !== numbers.get(trained) ? 'dropout' : frozen;
  }

  // From the wanted values back towards the inputs, up to the first cut on each path that will do.
  // The loop also visits what it adds to `reached`.
  const cutsAt = new Map<Operation, Cut[]>();
  for (const cut of plain.cuts) remember(cutsAt, plain.outputs[featureInput(cut.name)], () => []).push(cut);
  const reached = new Set(reading.layers.map((layer) => plain.outputs[layer]));
  const chosen = new Map<FrozenCut, Operation>();
  const met = new Set<FrozenCut | Obstacle>();
  for (const operation of reached) {
    const verdicts = (cutsAt.get(operation) ?? []).map(judge);
    const cut = verdicts.find((verdict) => typeof verdict === 'object');
    if (cut) chosen.set(cut, operation);
    else for (const input of operation.inputs) reached.add(input);
    for (const verdict of verdicts) met.add(verdict);
  }
  // The obstacle of the cut that came closest.
  if (chosen.size === 0)
    return (['dropout', 'mixes', 'cheap'] as const).find((each) => met.has(each)) ?? 'trains';

  const outputs = Object.fromEntries([...chosen].map(([{ name }, value]) => [name, value]));
  const operations = upTo(...chosen.values());
  return {
    cuts: [...chosen.keys()],
    weights: namesOf('Variable', operations),
    fingerprint: fingerprint({ outputs, writes: {} }),
    operations: sum(operations.map(operationCount)) / TRACED_SAMPLES,
    bytes: sum([...chosen.values()].map(({ shape }) => 4 * sizeOf(shape))) / TRACED_SAMPLES,
  };
}
