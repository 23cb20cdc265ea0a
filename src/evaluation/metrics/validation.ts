// A model's loss and metrics on one split.
import { UserError } from '../../common/errors.ts';
import type { Choice } from '../../common/registry.ts';
import type { Program, Session } from '../../compute/program.ts';
import { checkTextsFit, tokenCount } from '../../data/batching/collate.ts';
import { batchesOfPass } from '../../data/batching/index.ts';
import type { Column } from '../../data/columns.ts';
import type { Split } from '../../data/splits/split.ts';
import { wantedWords, writtenWords } from '../../data/text/words.ts';
import type { Objective } from '../../models/definition.ts';
import type { Network } from '../../models/network.ts';
import { sharedProgram } from '../../models/programs.ts';
import { batchMaker } from '../../training/batches.ts';
import { lossContext, losses } from '../../training/losses/index.ts';
import type { Search } from '../decoding/beam-search.ts';
import { decoder } from '../decoding/decoder.ts';
import { metrics, type Predictions } from './index.ts';

export interface Validation extends Objective {
  output: string;
  metrics: Choice[];
  batchSize: number;
  maxBatches?: number;
  /** Present if any metric decodes. */
  decode?: Search;
}

export interface ValidationResult {
  metrics: Record<string, number>;
  files: Record<string, string>;
}

/** Samples and views are drawn with this seed at every epoch, so that scores can be compared. */
const FIXED_SEED = 0;

export async function validate(
  session: Session,
  network: Network,
  split: Split,
  options: Validation,
  onBatch: (done: number, total: number) => void,
): Promise<ValidationResult> {
  const { contrast = { views: 1, augment: [] }, batchSize, maxBatches } = options;
  const output = network.outputs[options.output];
  const columns = options.contrast ? { inputs: output.columns.inputs } : output.columns;
  const score: Program = (inputs, effects) => {
    const pass = network.pass(effects);
    const result = output.forward(inputs, pass);
    const context = lossContext(output, inputs, pass, contrast.views);
    return { output: result, loss: losses.create(options.loss).sum(result, inputs.targets, context) };
  };
  const program = sharedProgram(
    network,
    ['validation', options.output, options.loss, options.contrast],
    () => score,
  );
  const truncated = new Set<number>();
  const makeBatch = batchMaker(split, output, { loss: options.loss, ...contrast }, truncated);
  const meters = options.metrics.map((choice) => metrics.create(choice).start(columns.targets as Column));
  const write = options.decode && decoder(session, network, options.decode);

  // Files are often sorted by class, so a part of a split, or a batch of samples to tell apart, is drawn at random.
  // Otherwise texts of similar length go together, which saves padding.
  const shuffle = maxBatches !== undefined || options.contrast !== undefined;
  const batching = { batchSize, shuffle, curriculum: shuffle ? 0 : 1 };
  const { leastVideos = 1 } = losses.create(options.loss).videos ?? {};
  const batches = batchesOfPass(split, batching, [FIXED_SEED, 'validation'], 0)
    .filter(({ length }) => length >= leastVideos)
    .slice(0, maxBatches);
  if (batches.length === 0)
    throw new UserError(
      `${options.loss.type} compares at least ${leastVideos} videos, and no batch has that many.`,
      ['batchSize'],
    );
  let [loss, size] = [0, 0];
  for (const [index, samples] of batches.entries()) {
    const batch = makeBatch(samples, [FIXED_SEED, 'validation', index]);
    checkTextsFit(batch, network.body.maxLength);
    const written = await write?.(batch, () => onBatch(index, batches.length));
    const texts = written?.map((ids, row) => ({
      sample: samples[row],
      written: writtenWords(columns.targets, ids),
      wanted: wantedWords(columns.targets, split, samples[row]),
    }));
    const results = await session.run(program, batch);
    const predictions: Predictions = { output: results.output, targets: batch.targets, texts };
    for (const meter of meters) meter.add(predictions);
    loss += results.loss.values[0];
    size += tokenCount(batch, columns.targets);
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
