import * as z from 'zod';
import { range } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import type { Choice, Registry } from '../common/registry.ts';
import { check, count, oneOrMany, sentenceOf } from '../common/schema.ts';
import type { Session } from '../compute/program.ts';
import { truncationNotice } from '../data/batching/padding.ts';
import { type Column, type DataFacts, describeColumn, type TextColumn } from '../data/columns.ts';
import { storedText } from '../data/modalities/texts.ts';
import type { Split } from '../data/splits/split.ts';
import { tokenizerOf } from '../data/text/tokenizers.ts';
import type { Outline } from '../engine/node-type.ts';
import type { RunningStep } from '../engine/running-step.ts';
import type { Result } from '../engine/store/records.ts';
import { type DecodeOptions, decodeOptions } from '../evaluation/decoding/options.ts';
import { defaultBatchSize } from '../evaluation/inference/batch-size.ts';
import { predictionsCsv } from '../evaluation/inference/stored-predictions.ts';
import { metrics, versioned } from '../evaluation/metrics/index.ts';
import {
  isBatchedByLength,
  type Validation,
  validate as validateSplit,
} from '../evaluation/metrics/validation.ts';
import { mistakeFinder } from '../evaluation/mistakes/finder.ts';
import { type Mistakes, packMistakes } from '../evaluation/mistakes/mistakes.ts';
import type { Definition, TrainedFor } from '../models/definition.ts';
import { checkGivesLogits, type Network, networkOf, type Output, outputNamed } from '../models/network.ts';
import {
  type FeaturePlan,
  layersReadBy,
  planFeatures,
  type Refusal,
  type SplitOutline,
} from '../training/features/plan.ts';
import { withClassWeights } from '../training/losses/class-weights.ts';
import { checkLoss, defaultLoss, isContrastive, losses } from '../training/losses/index.ts';
import { MAIN_MODEL, objectives, reportedBy } from '../training/objectives/objective.ts';
import { columnsOf } from '../training/objectives/task.ts';
import { defineNode } from './define.ts';
import { readSplit } from './load-data/splits.ts';
import { type Features, withFeatures } from './shared/features.ts';
import { batchReporter, notifier, withModel } from './shared/running.ts';
import {
  evaluating,
  type Scores,
  type SeriesKey,
  seriesOptions,
  storeScores,
  useEma,
} from './shared/series.ts';
import { checkFits, splitNamed, tokenizeDifferently } from './shared/upstream.ts';

const options = z.strictObject({
  ...seriesOptions,
  useEma,
  head: z.string().optional().describe("Which of the model's `heads` to score."),
  loss: losses.schema.optional().describe('Default: the loss that the model was trained with.'),
  metrics: oneOrMany(metrics.schema)
    .optional()
    .describe('Reported besides `loss`, and `accuracy` where that applies.')
    .meta({ kind: 'metric' }),
  decode: decodeOptions
    .optional()
    .describe(
      'How the model writes, for metrics such as `bleu`. A number is the `beam`. `maxLength` defaults to twice the longest target.',
    ),
  batchSize: count
    .optional()
    .describe(
      'The most samples that are scored at a time. Default: 128, or 8 pictures for a pretrained model or one that segments.',
    ),
  maxBatches: count.optional().describe('Scores only so many batches: the same random sample every time.'),
});

type Options = z.output<typeof options>;
type Scoring = Omit<Validation, 'decode'> & {
  decode?: DecodeOptions & { version: number };
  /** The places of the splits that lack their targets, and so are predicted and not scored. */
  predicted?: number[];
};

const DEFAULT_METRICS: Partial<Record<Column['kind'], string[]>> = {
  classes: ['accuracy'],
  tags: ['accuracy'],
  masks: ['accuracy', 'meanIoU'],
  text: ['accuracy', 'perplexity'],
};

function metricsFor(wanted: readonly Choice[], targets: Column | undefined, data: DataFacts): Choice[] {
  const names = new Set<string>();
  for (const [index, choice] of wanted.entries()) {
    const metric = metrics.create(choice);
    const { takes, reports, files = [] } = metric;
    const fault = (problem: string): UserError => new UserError(problem, ['metrics', index]);
    if (!targets || !takes.includes(targets.kind))
      throw fault(`${choice.type} cannot be computed when the targets are ${describeColumn(targets)}.`);
    within(['metrics', index], () => metric.check?.(targets, data));
    for (const name of [...Object.keys(reports), ...files]) {
      if (names.has(name))
        throw fault(`Two metrics would both be called ${name}. Put one in a node of its own.`);
      names.add(name);
    }
  }
  const always = ((targets && DEFAULT_METRICS[targets.kind]) ?? []).filter((name) => !names.has(name));
  return [...always.map(metrics.choose), ...wanted.map((choice) => versioned(choice, targets as Column))];
}

/** An untrained model writes up to the limit. So the limit follows the data. */
function defaultMaxLength(lengthsWithEnd: readonly number[]): number {
  return 2 * lengthsWithEnd.reduce((most, length) => Math.max(most, length - 1), 1);
}

/** A key-value cache rounds otherwise than version 1, which read the whole text for each token. */
const DECODER_VERSION = 2;

/** The data's record has its lengths in its own tokens. If the model has others, `run` has to measure them. */
function searchFor(given: Options, facts: DataFacts, targets: TextColumn): Scoring['decode'] {
  const search = { ...(given.decode ?? decodeOptions.parse({})), version: DECODER_VERSION };
  if (targets.masked) throw new UserError('A masked language model does not write texts.', ['metrics']);
  if (search.promptLength && facts.targets && Object.keys(facts.inputs).length > 0)
    throw new UserError("This data has inputs, which are the model's prompts. Remove `promptLength`.", [
      'decode',
      'promptLength',
    ]);
  if (search.maxLength || !facts.targets || tokenizeDifferently(facts.targets, targets)) return search;
  const lengths = [given.split].flat().flatMap((name) => facts.splits[name].lengths ?? []);
  return { ...search, maxLength: defaultMaxLength(lengths.map(([, target]) => target)) };
}

function targetLengths(split: Split, model: Column | undefined): number[] {
  const { encode } = tokenizerOf(model as TextColumn);
  if (split.targets?.kind === 'classes') return split.targets.names.map((name) => encode(name).length);
  return range(split.count).map((row) => {
    const [{ targets, tokens }] = split.read([row]);
    return encode(storedText(targets ?? tokens)).length;
  });
}

function storedChoice(registry: Pick<Registry<unknown>, 'kind' | 'schema'>, choice: Choice): Choice {
  const checked = check(registry.schema, choice);
  if (!checked.complaints) return checked.value;
  const kind = registry.kind === 'loss' ? 'a loss' : 'an objective';
  throw new UserError(
    `The model was trained with ${kind} that cannot be used here. ${sentenceOf(checked.complaints[0])} List its plugin, or give a \`loss\`.`,
    ['model'],
  );
}

/** The loss or the objective that the model is scored by. */
function scoredBy(output: Output, own: Choice | undefined, trained: TrainedFor | undefined): TrainedFor {
  if (!own && trained?.objective)
    return { objective: storedChoice(objectives, trained.objective), contrast: trained.contrast };
  if (!own && trained && !trained.loss && !output.columns.targets)
    throw new UserError(
      'This model was trained together with others, so it has no loss of its own. Judge it with a downstreamEval node.',
      ['model'],
    );
  const loss =
    own ??
    (trained?.loss ? storedChoice(losses, trained.loss) : within(['model'], () => defaultLoss(output)));
  const contrast = isContrastive(loss) && trained?.loss?.type === loss.type ? trained.contrast : undefined;
  if (isContrastive(loss) && !contrast)
    throw new UserError(`${loss.type} can only score a model that was trained with it.`, ['loss']);
  checkLoss(loss, output);
  return { loss, contrast };
}

function scoringOf(
  { options: given }: { options: Options },
  definition: Definition,
  facts: DataFacts,
  stored: Result['outputs'],
): Scoring {
  const network = networkOf(definition);
  const name = outputNamed(network, given.head);
  const output = network.outputs[name];
  const trained = definition.objectives?.[name];
  const own =
    given.loss &&
    within(['loss', 'classWeights'], () =>
      withClassWeights(given.loss as Choice, output.columns.targets, facts, 'train'),
    );
  const { loss, objective, contrast } = scoredBy(output, own, trained);
  if (objective && given.metrics)
    throw new UserError(
      `The model is scored by its objective, ${objective.type}. For \`metrics\`, give a \`loss\` too.`,
      ['metrics'],
    );

  const { columns } = columnsOf({ [MAIN_MODEL]: network }, { output: name, loss, objective });
  const predicted: number[] = [];
  for (const [index, split] of [given.split].flat().entries()) {
    const found = within(['split', index], () => splitNamed(facts, given.data, split));
    const isPredicted = !!found.unlabelled && !found.hasTargets && !!columns.targets;
    if (isPredicted) predicted.push(index);
    within(['data'], () =>
      checkFits(network, isPredicted ? { inputs: columns.inputs } : columns, facts, found),
    );
    if (stored[split].digest === definition.thresholds?.[name]?.chosenOn)
      throw new UserError(
        `The threshold of ${given.model.text} was chosen on the samples of ${split}, so they would flatter it. Score another split, such as \`split: test\`. The threshold node reports the scores on these.`,
        ['split', index],
      );
  }
  const chosen = objective ? [] : metricsFor(given.metrics ?? [], columns.targets, facts);
  for (const { type } of chosen.filter((choice) => ['precision', 'recall', 'f1'].includes(choice.type)))
    within(['metrics'], () => checkGivesLogits(output, type));
  const decodes = chosen.some((choice) => metrics.create(choice).decodes);
  if (given.decode && !decodes)
    throw new UserError('No metric reads what the model writes. Add one, such as `metrics: [bleu]`.', [
      'decode',
    ]);
  const decode = decodes ? searchFor(given, facts, columns.targets as TextColumn) : undefined;
  const { batchSize = defaultBatchSize(definition), maxBatches } = given;
  const scoring = { output: name, loss, objective, contrast, metrics: chosen, decode, batchSize, maxBatches };
  return { ...scoring, predicted: predicted.length > 0 ? predicted : undefined };
}

function outline(_: Options, scoring: Scoring | undefined, index: number): Outline | undefined {
  if (!scoring) return undefined;
  if (scoring.predicted?.includes(index)) return { metrics: {}, outputs: ['predictions'] };
  const chosen = scoring.metrics.map(metrics.create);
  return {
    metrics: Object.assign(
      { loss: 'min' },
      reportedBy(scoring.objective ? [scoring.objective] : []),
      ...chosen.map(({ reports }) => reports),
    ),
    outputs: chosen.flatMap(({ files = [] }) => files),
  };
}

/** The input `dataN` is the split whose metrics' names start with `prefixes[N]`. */
type Validating = Scoring & SeriesKey;

function featurePlan(network: Network, scoring: Validating, split: SplitOutline): FeaturePlan | Refusal {
  const { output, loss, changing, contrast, batchSize, maxBatches = Infinity } = scoring;
  if (!changing || !loss) return 'trains';
  if (contrast) return 'augments';
  const reading = { output, layers: layersReadBy(loss), changing };
  return planFeatures(network, reading, network.outputs[output].columns, split, maxBatches * batchSize);
}

async function score(
  step: RunningStep<Validating>,
  session: Session,
  network: Network,
  features: Features,
): Promise<Result> {
  const { prefixes, output, decode, predicted, batchSize } = step.options;
  const { columns } = network.outputs[output];
  const splits = prefixes.map((_, index) => readSplit(step, `data${index}`));
  const measured = (): number =>
    defaultMaxLength(
      splits.flatMap((split, index) =>
        predicted?.includes(index) ? [] : targetLengths(split, columns.targets),
      ),
    );
  const scoring = {
    ...step.options,
    decode: decode && { ...decode, maxLength: decode.maxLength ?? measured() },
  };
  const scores: Scores = [];
  const mistakes: (Mistakes | undefined)[] = [];
  const trained = network.definition.objectives?.[output]?.loss;
  for (const [index, split] of splits.entries()) {
    if (predicted?.includes(index)) {
      const model = { session, network, output, warn: notifier(step) };
      const files = { 'predictions.csv': await predictionsCsv(model, split, batchSize, batchReporter(step)) };
      notifier(step)(
        `These samples have no targets to score. Their predictions are the output ${prefixes[index]}predictions.`,
      );
      scores.push([prefixes[index], { files }]);
      mistakes.push(undefined);
      continue;
    }
    const addFeatures = await features.of(`data${index}`, (outline) =>
      featurePlan(network, step.options, outline),
    );
    const finder =
      scoring.contrast || !scoring.loss
        ? undefined
        : mistakeFinder(network.outputs[output], trained ?? scoring.loss);
    const watching = { onBatch: batchReporter(step), observe: finder?.add, addFeatures };
    scores.push([prefixes[index], await validateSplit(session, network, split, scoring, watching)]);
    mistakes.push(finder?.result());
  }
  for (const [, scored] of scores) {
    const { truncated } = scored?.metrics ?? {};
    if (truncated) notifier(step)(truncationNotice(truncated, 'scored', columns));
  }
  return { ...(await storeScores(step, scores)), facts: packMistakes(mistakes) };
}

export const validate = defineNode<Options, Validating>({
  type: 'validate',
  description:
    'Scores a model on a split. Reports `loss`, `accuracy` and its `metrics`. For rows with no target, it writes `predictions`.',
  options,

  ...evaluating({
    keyed: scoringOf,
    outline,
    splits: (_, scored) => scored,
    isByLength: (scoring, { outputs }) => isBatchedByLength(outputs[scoring.output].columns, scoring),
    usesLoss: true,
  }),

  run: (step) =>
    withModel(step, (session, network) =>
      withFeatures(step, network, {}, (features) => score(step, session, network, features)),
    ),
});
