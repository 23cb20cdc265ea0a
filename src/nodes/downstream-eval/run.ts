// Reads the features once, hands them to each evaluator, and names what those give.
import { mkdirSync } from 'node:fs';
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { type Random, randomStream } from '../../common/random.ts';
import type { Session } from '../../compute/program.ts';
import { outputCount } from '../../data/columns.ts';
import type { Split } from '../../data/splits/split.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Result as StepResult } from '../../engine/store/records.ts';
import type { Labelled } from '../../evaluation/evaluators/evaluator.ts';
import { type FeatureSource, planProbeFeatures, readSamples } from '../../evaluation/evaluators/features.ts';
import {
  type Evaluator,
  evaluators,
  type ModelEvaluator,
  type Result,
  readsFeatures,
} from '../../evaluation/evaluators/index.ts';
import { readVideos } from '../../evaluation/evaluators/videos.ts';
import { openModel } from '../../evaluation/inference/trained-model.ts';
import type { Network } from '../../models/network.ts';
import { loadAll } from '../../tensors/memory.ts';
import { readSplit } from '../load-data/splits.ts';
import { withFeatures } from '../shared/features.ts';
import { weightsToEvaluate } from '../shared/resident.ts';
import { batchReporter, runtimeFor } from '../shared/running.ts';
import { columnsOf, samplesIn } from '../shared/samples.ts';
import { type Scores, type SeriesKey, storeScores } from '../shared/series.ts';
import { fits, type Named } from './options.ts';

/** The input `data0` is the split to learn from, if any evaluator learns. `dataN` goes with `prefixes[N - 1]`. */
export interface EvaluationKey extends SeriesKey {
  evaluators: Named[];
  layer?: string;
  maxVideos?: number;
  /** Present if the split to learn from has more samples than this. Sums over blocks round differently. */
  blockSize?: number;
  seed: number;
}

/** Claims and checkpoints rely on what an evaluator declares, and a plugin's may give something else. */
function checkAsDeclared(type: string, { reports = {}, files = [] }: Evaluator, result?: Result): void {
  const declared = [...Object.keys(reports), ...files];
  const numbers = Object.entries(result?.metrics ?? {}).filter(([, value]) => typeof value === 'number');
  const given = [...numbers.map(([name]) => name), ...Object.keys(result?.files ?? {})];
  if (given.toSorted().join() === declared.toSorted().join()) return;
  throw new UserError(
    `${type} gave ${listed(given) || 'nothing'}, but its \`reports\` and \`files\` have ${listed(declared) || 'nothing'}. A result is {metrics, files}, and a metric is a number.`,
  );
}

/** For the split to learn from, and then each that is scored. */
function samplesOf(
  step: RunningStep<EvaluationKey>,
  source: FeatureSource,
  scratch: string,
): Promise<Labelled[]> {
  const { prefixes, changing } = step.options;
  const inputs = range(1 + prefixes.length).map((index) => `data${index}`);
  return withFeatures(step, source.network, {}, async ({ of }) => {
    const addFeatures = [];
    for (const input of inputs)
      addFeatures.push(changing && (await of(input, (split) => planProbeFeatures(source, changing, split))));
    const splits = inputs.map((input) => readSplit(step, input));
    return readSamples(source, splits, scratch, addFeatures);
  });
}

async function runWithModel(
  step: RunningStep,
  network: Network,
  evaluator: ModelEvaluator,
  splits: readonly Split[],
  stream: () => Random,
): Promise<Result[]> {
  const model = openModel(network, loadAll(weightsToEvaluate(step)), await runtimeFor(step));
  columnsOf.set(model, network.definition);
  // Its files would be in no key.
  model.predict = () => {
    throw new UserError('An evaluator cannot read files. Use `model.forward`, or a node with `link.file`.');
  };
  try {
    const [results, progress] = [[] as Result[], batchReporter(step)];
    for (const split of splits)
      results.push(
        await evaluator.evaluate({ model, samples: samplesIn(split), random: stream(), progress }),
      );
    return results;
  } finally {
    model.close();
  }
}

/** `scratch` is a fresh path, for the features. */
export async function evaluateAll(
  step: RunningStep<EvaluationKey>,
  session: Session,
  network: Network,
  scratch: string,
): Promise<Partial<StepResult>> {
  const { evaluators: chosen, layer, maxVideos, prefixes, seed } = step.options;
  const all = chosen.map(evaluators.create);
  const ofVideos = all.filter(({ reads }) => reads === 'videos');
  const tests = prefixes.map((_, index) => readSplit(step, `data${index + 1}`));
  const fit = step.inputs.data0 ? [readSplit(step, 'data0')] : [];
  const source = { session, network, layer, onProgress: batchReporter(step) };
  mkdirSync(scratch);
  const samples = all.some(readsFeatures) ? await samplesOf(step, source, scratch) : [];
  const videoSplits = ofVideos.some(fits) ? [...tests, ...fit] : tests;
  const videos = ofVideos.length > 0 ? await readVideos(source, videoSplits, maxVideos) : [];

  async function resultsOf(evaluator: Evaluator, stream: () => Random): Promise<Result[]> {
    if (evaluator.reads === 'model') return runWithModel(step, network, evaluator, tests, stream);
    if (readsFeatures(evaluator)) {
      const classes = fit[0].targets ? outputCount(fit[0].targets) : 0;
      const runtime = await runtimeFor(step);
      const [learned, ...tested] = samples;
      const { blockSize = fit[0].count } = step.options;
      return evaluator.evaluate({
        fit: learned,
        tests: tested,
        classes,
        blockSize,
        runtime,
        random: stream(),
      });
    }
    const results: Result[] = [];
    const learned = evaluator.fits ? videos[tests.length] : [];
    for (const some of videos.slice(0, tests.length))
      results.push(await evaluator.evaluate({ videos: some, fit: learned, random: stream() }));
    return results;
  }

  const scores: Scores = [];
  for (const [index, { type, name }] of chosen.entries()) {
    const results = await resultsOf(all[index], () => randomStream(seed, 'evaluator', type));
    for (const [test, prefix] of prefixes.entries()) {
      checkAsDeclared(type, all[index], results?.[test]);
      scores.push([`${prefix}${name}.`, results?.[test]]);
    }
  }
  return storeScores(step, scores);
}
