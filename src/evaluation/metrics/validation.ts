// A model's loss and metrics on one split.
import { chunks, sum } from '../../common/collections.ts';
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
import type { Objective } from '../../models/definition.ts';
import type { Network } from '../../models/network.ts';
import { sharedProgram } from '../../models/programs.ts';
import { decisionOf } from '../../models/thresholds.ts';
import { batchMaker } from '../../training/batches.ts';
import type { AddFeatures } from '../../training/features/shards.ts';
import { lossContext, losses, sizeUnder, tokenCrossEntropy } from '../../training/losses/index.ts';
import type { Decoding } from '../decoding/options.ts';
import { metrics, type Predictions } from './index.ts';
import type { WrittenText } from './metric.ts';
import { textWriter } from './writing.ts';

export interface Validation extends Objective {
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

function scoringProgram(network: Network, { output: name, loss, contrast }: Validation): Program {
  const output = network.outputs[name];
  const { targets: column } = output.columns;
  return sharedProgram(network, ['validation', name, loss, contrast], () => (inputs, effects): Tensors => {
    const pass = network.pass(effects, { stored: inputs });
    const result = output.forward(inputs, pass);
    const context = lossContext(output, inputs, pass, contrast?.views ?? 1);
    const results = { output: result, loss: losses.create(loss).sum(result, inputs.targets, context) };
    if (contrast || !hasOwnIds(column)) return { ...results, ...decisionOf(network, name, result) };
    // A pretrained vocabulary is too large for JavaScript's loops. Most losses have computed this already.
    const logits = tf.reshape(result, [inputs.targets.size, -1]);
    const surprisals = tokenCrossEntropy(logits, tf.reshape(inputs.targets, [-1]), 0);
    // In any other shape, the runtime would make the logits and then copy them.
    return { ...results, output: logits, surprisals };
  });
}

/** The samples of each batch. */
function plainBatches(split: Split, { batchSize, maxBatches, contrast, loss }: Validation): number[][] {
  // Files are often sorted by class, so a part of a split, or a batch of samples to tell apart, is drawn at random.
  // Otherwise texts of similar length go together, which saves padding.
  const shuffle = maxBatches !== undefined || contrast !== undefined;
  const batching = { batchSize, shuffle, curriculum: shuffle ? 0 : 1 };
  const { leastVideos = 1 } = losses.create(loss).videos ?? {};
  const batches = batchesOfPass(split, batching, [FIXED_SEED, 'validation'], 0)
    .filter(({ length }) => length >= leastVideos)
    .slice(0, maxBatches);
  if (batches.length > 0) return batches;
  throw new UserError(`${loss.type} compares at least ${leastVideos} videos, and no batch has that many.`, [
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
  const makeBatch = batchMaker(split, output, { loss: options.loss, ...contrast }, truncated);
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
  { contrast }: Pick<Validation, 'contrast'>,
): boolean {
  const [column = targets, ...others] = Object.values(inputs);
  return !contrast && others.length === 0 && hasOwnIds(column);
}

export async function validate(
  session: Session,
  network: Network,
  split: Split,
  options: Validation,
  { onBatch, observe, addFeatures = (batch) => batch }: Watching,
): Promise<ValidationResult> {
  const { targets } = options.contrast ? { targets: undefined } : network.outputs[options.output].columns;
  const program = scoringProgram(network, options);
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

  const [lone, scoredWith] = [loneText(split), losses.create(options.loss)];
  const total = sum(batches.map(({ length }) => length));
  let [loss, size] = [0, 0];
  for (const [index, samples] of batches.entries()) {
    const batch = make(samples, index);
    const texts =
      few.size > 0
        ? samples.flatMap((sample) => few.get(sample) ?? [])
        : await write?.(batch, samples, () => onBatch(index, batches.length));
    const results = await session.run(program, addFeatures(batch, samples));
    const { surprisals, decided } = results;
    const output = surprisals
      ? { ...results.output, shape: [...batch.targets.shape, results.output.shape[1]] }
      : results.output;
    const textOf = lone && ((row: number) => storedText(split.read([samples[row]])[0][lone]));
    const predictions: Predictions = { output, surprisals, decided, targets: batch.targets, texts, textOf };
    for (const meter of meters) meter.add(predictions);
    observe?.(predictions, samples, total);
    loss += results.loss.values[0];
    size += sizeUnder(scoredWith, batch, targets);
    onBatch(index + 1, batches.length);
  }

  // Among the metrics, so that it stays with the scores that it qualifies.
  const cut = truncated.size > 0 ? { truncated: truncated.size } : {};
  const found = meters.map((meter) => meter.result());
  return {
    metrics: Object.assign({ loss: loss / size }, ...found.map((each) => each.metrics), cut),
    files: Object.assign({}, ...found.map((each) => each.files)),
  };
}
