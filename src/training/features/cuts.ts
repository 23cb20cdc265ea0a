// Finds where a model can be cut: the last places whose values depend only on a sample and on frozen weights.
import { remember, sum } from '../../common/collections.ts';
import { fingerprint, inOrder, type Operation, signature } from '../../compute/ir/graph.ts';
import { mixesSamples } from '../../compute/passes/samples.ts';
import type { Program } from '../../compute/program.ts';
import { type Tensors, tf } from '../../compute/tf.ts';
import { traceAsWritten } from '../../compute/trace/tracer.ts';
import { MAIN_OUTPUT } from '../../models/definition.ts';
import { type Cut, featureInput, type Mode, type Network } from '../../models/network.ts';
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

/** `trains`: no cut lies before the first weight that changes. */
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
  const specs = new Map(network.weights.map((spec) => [spec.name, spec]));
  const specOf = (name: string): Spec => {
    const { shape, dtype } = specs.get(name) as Spec;
    return { shape, dtype: dtype === 'uint8' ? 'int32' : dtype };
  };
  return { cuts, ...traceAsWritten(program, batch, specOf) };
}

function upTo(...results: Operation[]): Operation[] {
  return inOrder({ outputs: Object.fromEntries(results.entries()), writes: {} });
}

function weightsAmong(operations: readonly Operation[]): string[] {
  return operations.flatMap(({ op, attributes }) => (op === 'Variable' ? attributes.name : []));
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

/** Nothing if the value cannot be taken apart into samples. The batch's texts differ in width. */
function frozenCut(
  cut: Cut,
  { shape, dtype }: Operation,
  batch: Record<string, Spec>,
  texts: readonly string[],
): FrozenCut | undefined {
  if (dtype !== 'float32' || shape[0] !== TRACED_SAMPLES) return undefined;
  if (!cut.isSequence || texts.length === 0) return { name: cut.name, shape: shape.slice(1) };
  const hasOnlyTexts = Object.keys(batch).every((name) => texts.includes(name)) && !batch.second;
  const along = hasOnlyTexts ? texts.find((name) => batch[name].shape[1] === shape[1]) : undefined;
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
  const inTraining = reading.training
    ? traceCuts(network, reading, batch, { training: true, live: new Set(statistics), evalBlocks })
    : plain;
  const numbers = numbering([...inOrder(plain), ...inOrder(inTraining)]);
  const changing = new Set(reading.changing);

  function judge(cut: Cut): FrozenCut | Obstacle {
    const [value, trained] = [plain, inTraining].map(({ outputs }) => outputs[featureInput(cut.name)]);
    const before = upTo(value);
    const frozen = frozenCut(cut, value, batch, texts);
    const weights = weightsAmong(before);
    if (!frozen || weights.length === 0 || weights.some((name) => changing.has(name))) return 'trains';
    if (numbers.get(value) !== numbers.get(trained)) return 'dropout';
    if (sum(before.map(operationCount)) < LEAST_OPERATIONS_PER_BYTE * 4 * sizeOf(value.shape)) return 'cheap';
    return mixesSamples({ outputs: { value }, writes: {} }, TRACED_SAMPLES) ? 'mixes' : frozen;
  }

  // From the wanted values back towards the inputs, up to the first cut on each path that will do.
  const cutsAt = new Map<Operation, Cut[]>();
  for (const cut of plain.cuts) remember(cutsAt, plain.outputs[featureInput(cut.name)], () => []).push(cut);
  const reached = new Set(reading.layers.map((layer) => plain.outputs[layer]));
  const chosen = new Map<FrozenCut, Operation>();
  let obstacle: Obstacle = 'trains';
  for (const operation of reached) {
    const verdicts = (cutsAt.get(operation) ?? []).map(judge);
    const cut = verdicts.find((verdict) => typeof verdict === 'object');
    if (cut) chosen.set(cut, operation);
    else for (const input of operation.inputs) reached.add(input);
    if (obstacle === 'trains') obstacle = verdicts.find((verdict) => typeof verdict === 'string') ?? obstacle;
  }
  if (chosen.size === 0) return obstacle;

  const outputs = Object.fromEntries([...chosen].map(([{ name }, value]) => [name, value]));
  const operations = upTo(...chosen.values());
  return {
    cuts: [...chosen.keys()],
    weights: weightsAmong(operations),
    fingerprint: fingerprint({ outputs, writes: {} }),
    operations: sum(operations.map(operationCount)) / TRACED_SAMPLES,
    bytes: sum([...chosen.values()].map(({ shape }) => 4 * sizeOf(shape))) / TRACED_SAMPLES,
  };
}
