// A model's loss and metrics on one split.
import { chunks, mapValues, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { Choice } from '../../common/registry.ts';
import type { Program, Session } from '../../compute/program.ts';
import { type Tensors, tf } from '../../compute/tf.ts';
import { batchesByLength, compacted, textLengths } from '../../data/batching/by-length.ts';
import type { Batch } from '../../data/batching/collate.ts';
import { batchesOfPass } from '../../data/batching/index.ts';
import { type Column, type Columns, hasOwnIds, loneText, type TextColumn } from '../../data/columns.ts';
import { storedText } from '../../data/modalities/texts.ts';
import type { Split } from '../../data/splits/split.ts';
import { isSigmoidLoss, MAIN_OUTPUT, type TrainedFor } from '../../models/definition.ts';
import type { Network } from '../../models/network.ts';
import { sharedProgram } from '../../models/programs.ts';
import { decisionOf } from '../../models/thresholds.ts';
import { variableSpecs } from '../../models/weights.ts';
import type { NdArrays } from '../../tensors/arrays.ts';
import { batchMaker } from '../../training/batches.ts';
import type { AddFeatures } from '../../training/features/shards.ts';
import { losses, sizeUnder, tokenCrossEntropy } from '../../training/losses/index.ts';
import { drawInputs } from '../../training/objectives/draws.ts';
import type { Running } from '../../training/objectives/models.ts';
import { MAIN_MODEL, turnsOf } from '../../training/objectives/objective.ts';
import { surveyor } from '../../training/objectives/survey.ts';
import { columnsOf, objectiveOf, type TaskObjective } from '../../training/objectives/task.ts';
import { computeTurn, type TurnSpec, turnInputs } from '../../training/objectives/turn.ts';
import { METRIC } from '../../training/programs.ts';
import type { Decoding } from '../decoding/options.ts';
import { metrics, type Predictions } from './index.ts';
import type { WrittenText } from './metric.ts';
import { textWriter } from './writing.ts';

export interface Validation extends TrainedFor {
  output: string;
  metrics: Choice[];
  batchSize: number;
  maxBatches?: number;
  /** Present if any metric decodes. */
  decode?: Decoding;
}

export interface Watching {
  onBatch(done: number, total: number): void;
  /** Gets what the metrics get, and which samples those are of how many in all. */
  observe?(predictions: Predictions, samples: readonly number[], total: number): void;
  addFeatures?: AddFeatures;
}

export interface ValidationResult {
  metrics: Record<string, number>;
  files: Record<string, string>;
}

/** Samples and views are drawn with this seed at every epoch, so that scores can be compared. */
const FIXED_SEED = 0;
/** The largest count that a float32 holds exactly. */
const LAST_POSITION = 2 ** 24;

function taskOf({ output, loss, objective, contrast }: Validation): TaskObjective {
  return { output, loss, objective, views: contrast?.views ?? 1 };
}

function turnsIn(task: TaskObjective): TurnSpec[] {
  return turnsOf(objectiveOf(task)).map((_, turn) => ({ task, turn, state: [] }));
}

/** It gives the model's `output`, the summed `loss`, and an objective's summed metrics. */
function scoringProgram(network: Network, task: TaskObjective): Program {
  const networks = { [MAIN_MODEL]: network };
  return sharedProgram(network, ['validation', task], () => (inputs, effects): Tensors => {
    const results: Tensors = {};
    const onCall: Running['onCall'] = (call) => Object.assign(results, { output: call.results[MAIN_OUTPUT] });
    for (const turn of turnsIn(task)) {
      const { loss, metrics } = computeTurn(networks, turn, inputs, { effects: () => effects, onCall });
      results.loss = results.loss ? tf.add(results.loss, loss) : loss;
      for (const [name, value] of Object.entries(metrics)) results[METRIC + name] = value;
    }
    const { targets } = columnsOf(networks, task).columns;
    if (!task.loss) return results;
    if (!hasOwnIds(targets)) return { ...results, ...decisionOf(network, task.output, results.output) };
    // A pretrained vocabulary is too large for JavaScript's loops. Most losses have computed this already.
    const logits = tf.reshape(results.output, [inputs.targets.size, -1]);
    const surprisals = tokenCrossEntropy(logits, tf.reshape(inputs.targets, [-1]), 0);
    // In any other shape, the runtime would make the logits and then copy them.
    return { ...results, output: logits, surprisals };
  });
}

/** Gives an objective's own inputs for a batch. Its position is past the end of any warm-up. */
function objectiveInputs(
  network: Network,
  task: TaskObjective,
): (batch: Batch, size: number, index: number) => NdArrays {
  if (!task.objective) return () => ({});
  const surveyors = turnsIn(task).map((turn) =>
    surveyor({ [MAIN_MODEL]: network }, turn, variableSpecs(network.weights)),
  );
  return (batch, size, index) => ({
    ...turnInputs(task, { size, update: LAST_POSITION, epoch: LAST_POSITION }),
    ...drawInputs(
      surveyors.flatMap((survey) => survey(batch).draws),
      [FIXED_SEED, 'validation', index],
    ),
  });
}

/** The samples of each batch. */
function plainBatches(
  split: Split,
  { batchSize, maxBatches, contrast, loss, objective }: Validation,
): number[][] {
  // Files are often sorted by class, so a part of a split, or a batch of samples to tell apart, is drawn at random.
  // Otherwise texts of similar length go together, which saves padding.
  const shuffle = maxBatches !== undefined || !!contrast || !!objective;
  const batching = { batchSize, shuffle, curriculum: shuffle ? 0 : 1 };
  const { leastVideos = 1 } = (loss && losses.create(loss).videos) ?? {};
  const batches = batchesOfPass(split, batching, [FIXED_SEED, 'validation'], 0)
    .filter(({ length }) => length >= leastVideos)
    .slice(0, maxBatches);
  if (batches.length > 0) return batches;
  throw new UserError(`${loss?.type} compares at least ${leastVideos} videos, and no batch has that many.`, [
    'batchSize',
  ]);
}

/** The samples of each batch, and the function that makes it. */
function batching(
  split: Split,
  network: Network,
  options: Validation,
  truncated: Set<number>,
): { batches: number[][]; make(samples: readonly number[], index: number): Batch } {
  const { contrast = { views: 1, augment: [] } } = options;
  const output = network.outputs[options.output];
  const makeBatch = batchMaker(
    split,
    columnsOf({ [MAIN_MODEL]: network }, taskOf(options)),
    { loss: options.loss, ...contrast },
    truncated,
  );
  const make = (samples: readonly number[], index: number): Batch =>
    makeBatch(samples, [FIXED_SEED, 'validation', index]);
  const batches = plainBatches(split, options);
  if (!isBatchedByLength(output.columns, options)) return { batches, make };

  // The split knows its lengths only in its own tokens.
  const [samples, lengths] = [
    batches.flat(),
    batches.flatMap((each, index) => textLengths(make(each, index))),
  ];
  return {
    batches: batchesByLength(lengths, options.batchSize).map((places) =>
      places.map((place) => samples[place]),
    ),
    make: (...given) => compacted(make(...given), output.columns),
  };
}

/** Whether its batches are cut by their tokens, as a pretrained model's texts are. */
export function isBatchedByLength(
  { inputs, targets }: Columns,
  { contrast, objective }: Pick<Validation, 'contrast' | 'objective'>,
): boolean {
  const [column = targets, ...others] = Object.values(inputs);
  return !contrast && !objective && others.length === 0 && hasOwnIds(column);
}

export async function validate(
  session: Session,
  network: Network,
  split: Split,
  options: Validation,
  { onBatch, observe, addFeatures = (batch) => batch }: Watching,
): Promise<ValidationResult> {
  const task = taskOf(options);
  const { targets } = columnsOf({ [MAIN_MODEL]: network }, task).columns;
  const [program, inputsFor] = [scoringProgram(network, task), objectiveInputs(network, task)];
  const truncated = new Set<number>();
  const { batches, make } = batching(split, network, options, truncated);
  const chosen = options.metrics.map(metrics.create);
  const meters = chosen.map((metric) => metric.start(targets as Column));
  const write = options.decode && textWriter(session, network, split, targets as TextColumn, options.decode);

  // If only a few texts are wanted, they are written together, and not each with its own batch.
  const mostTexts = Math.max(
    0,
    ...chosen.map(({ decodes, mostTexts = Infinity }) => (decodes ? mostTexts : 0)),
  );
  const few = new Map<number, WrittenText>();
  if (write && mostTexts < split.count) {
    const first = batches
      .flat()
      .sort((a, b) => a - b)
      .slice(0, mostTexts);
    for (const samples of chunks(first, options.batchSize)) {
      for (const text of await write(make(samples, 0), samples, () => onBatch(0, batches.length)))
        few.set(text.sample, text);
    }
  }

  const [lone, scoredWith] = [loneText(split), options.loss && losses.create(options.loss)];
  const total = sum(batches.map(({ length }) => length));
  const isSigmoid = isSigmoidLoss(network.definition.objectives?.[options.output]?.loss);
  let [loss, size] = [0, 0];
  const reported = mapValues(objectiveOf(task).reports ?? {}, () => 0);
  for (const [index, samples] of batches.entries()) {
    const batch = make(samples, index);
    const texts =
      few.size > 0
        ? samples.flatMap((sample) => few.get(sample) ?? [])
        : await write?.(batch, samples, () => onBatch(index, batches.length));
    const batchSize = sizeUnder(scoredWith, batch, targets);
    const inputs = { ...addFeatures(batch, samples), ...inputsFor(batch, batchSize, index) };
    const results = await session.run(program, inputs);
    const { surprisals, decided } = results;
    const output = surprisals
      ? { ...results.output, shape: [...batch.targets.shape, results.output.shape[1]] }
      : results.output;
    const textOf = lone && ((row: number) => storedText(split.read([samples[row]])[0][lone]));
    const predictions: Predictions = {
      output,
      isSigmoid,
      surprisals,
      decided,
      targets: batch.targets,
      texts,
      textOf,
    };
    for (const meter of meters) meter.add(predictions);
    observe?.(predictions, samples, total);
    loss += results.loss.values[0];
    size += batchSize;
    for (const name of Object.keys(reported))
      reported[name] += results[METRIC + name]?.values[0] ?? Number.NaN;
    onBatch(index + 1, batches.length);
  }

  // Among the metrics, so that it stays with the scores that it qualifies.
  const cut = truncated.size > 0 ? { truncated: truncated.size } : {};
  const found = meters.map((meter) => meter.result());
  return {
    metrics: Object.assign(
      mapValues({ loss, ...reported }, (summed) => summed / size),
      ...found.map((each) => each.metrics),
      cut,
    ),
    files: Object.assign({}, ...found.map((each) => each.files)),
  };
}
