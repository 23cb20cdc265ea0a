// A model's loss and metrics on one split.
import type { Choice } from '../common/registry.ts';
import type { Program, Session } from '../compute/program.ts';
import { augmenter } from '../data/augment.ts';
import { batchesOfPass } from '../data/batching.ts';
import { collator, tokenCount } from '../data/collate.ts';
import type { Column } from '../data/columns.ts';
import { type Split, sampleOf } from '../data/splits.ts';
import type { Objective } from '../models/definition.ts';
import type { Network } from '../models/network.ts';
import { losses } from '../training/losses.ts';
import type { Search } from './beam.ts';
import { decoder } from './decoding.ts';
import { metrics, type Predictions } from './metrics.ts';

export interface Validation extends Objective {
  output: string;
  metrics: Choice[];
  batchSize: number;
  maxBatches?: number;
  /** Present if any metric decodes. */
  decode?: Search;
}

export interface Findings {
  metrics: Record<string, number>;
  files: Record<string, string>;
}

/** Views are drawn with this seed at every epoch, so that scores can be compared. */
const FIXED_SEED = 0;

function tokensOf(column: Column | undefined, ids: ArrayLike<number>): string[] {
  const names = column?.kind === 'text' ? column.vocabulary : column?.kind === 'classes' ? column.names : [];
  return Array.from(ids, (id) => names[id]);
}

function wantedText(split: Split, sample: number): string[] {
  const tokens = tokensOf(split.targets, sampleOf(split, 'targets', sample));
  return split.targets?.kind === 'text' ? tokens.slice(0, -1) : tokens;
}

export async function validate(
  session: Session,
  network: Network,
  split: Split,
  options: Validation,
  onBatch: (done: number, total: number) => void,
): Promise<Findings> {
  const { contrast = { views: 1, augment: [] }, batchSize, maxBatches } = options;
  const output = network.outputs[options.output];
  const columns = options.contrast ? { inputs: output.columns.inputs } : output.columns;
  const program: Program = (inputs, effects) => {
    const result = output.forward(inputs, network.pass(effects));
    return {
      output: result,
      loss: losses
        .create(options.loss)
        .sum(result, inputs.targets, { column: columns.targets, views: contrast.views }),
    };
  };
  const collate = collator(split, columns);
  const augment = augmenter(contrast.augment, contrast.views, split);
  const meters = options.metrics.map((choice) => metrics.create(choice).start(columns.targets as Column));
  const write = options.decode && decoder(session, network, options.decode);

  // Texts of similar length go together, unless only the first batches are wanted, which must be a fair sample.
  const batches = batchesOfPass(
    split,
    { batchSize, shuffle: false, curriculum: maxBatches ? 0 : 1 },
    [],
    0,
  ).slice(0, maxBatches);
  let [loss, size] = [0, 0];
  for (const [index, samples] of batches.entries()) {
    const batch = augment(collate(split, samples), [FIXED_SEED, 'validation', index]);
    const written = await write?.(batch);
    const texts = written?.map((ids, row) => ({
      written: tokensOf(columns.targets, ids),
      wanted: wantedText(split, samples[row]),
    }));
    const results = await session.run(program, batch);
    const predictions: Predictions = { output: results.output, targets: batch.targets, texts };
    for (const meter of meters) meter.add(predictions);
    loss += results.loss.values[0];
    size += tokenCount(batch);
    onBatch(index + 1, batches.length);
  }

  const found = meters.map((meter) => meter.result());
  return {
    metrics: Object.assign({ loss: loss / size }, ...found.map((each) => each.metrics)),
    files: Object.assign({}, ...found.map((each) => each.files)),
  };
}
