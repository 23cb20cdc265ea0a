// Reads the features once, hands them to each evaluator, and names what those give.
import { sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { type Random, randomStream } from '../../common/random.ts';
import type { Session } from '../../compute/program.ts';
import { outputCount } from '../../data/columns.ts';
import { labelsOf, type Split } from '../../data/splits/split.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Result as StepResult } from '../../engine/store/records.ts';
import { featureBatches, featureReader } from '../../evaluation/evaluators/features.ts';
import {
  type Evaluator,
  evaluators,
  type Labelled,
  type Result,
  type Video,
} from '../../evaluation/evaluators/index.ts';
import { chosenVideos, videoReader } from '../../evaluation/evaluators/videos.ts';
import { MAIN_OUTPUT } from '../../models/definition.ts';
import { FEATURES, type Network } from '../../models/network.ts';
import { readSplit } from '../load-data/splits.ts';
import { batchReporter, runtimeFor } from '../shared/running.ts';
import { prefixed } from '../shared/series.ts';
import { fits, type Named } from './options.ts';

/** The input `data0` is the split to learn from, if any evaluator learns. `dataN` goes with `prefixes[N - 1]`. */
export interface Evaluating {
  evaluators: Named[];
  layer?: string;
  maxVideos?: number;
  prefixes: string[];
  seed: number;
}

type Reading = [step: RunningStep<Evaluating>, session: Session, network: Network];

async function readSamples([step, session, network]: Reading, splits: readonly Split[]): Promise<Labelled[]> {
  const read = featureReader(session, network, step.options.layer ?? FEATURES);
  const [report, total] = [batchReporter(step), sum(splits.map(featureBatches))];
  const labelled: Labelled[] = [];
  let done = 0;
  for (const split of splits)
    labelled.push({ features: await read(split, () => report(++done, total)), labels: labelsOf(split) });
  return labelled;
}

async function readVideos([step, session, network]: Reading, splits: readonly Split[]): Promise<Video[][]> {
  const read = videoReader(session, network, step.options.layer ?? MAIN_OUTPUT);
  const chosen = splits.map((split) => chosenVideos(split, step.options.maxVideos));
  const [report, total] = [batchReporter(step), chosen.flat().length];
  const videos = splits.map((): Video[] => []);
  let done = 0;
  for (const [index, split] of splits.entries()) {
    for (const sample of chosen[index]) {
      videos[index].push(await read(split, sample));
      report(++done, total);
    }
  }
  return videos;
}

/** A plugin's evaluator may break its promises, which claims and checkpoints have relied on. */
function checkKept(type: string, { reports = {}, files = [] }: Evaluator, result: Result | undefined): void {
  const promised = [...Object.keys(reports), ...files];
  const numbers = Object.entries(result?.metrics ?? {}).filter(([, value]) => typeof value === 'number');
  const given = [...numbers.map(([name]) => name), ...Object.keys(result?.files ?? {})];
  if (given.toSorted().join() === promised.toSorted().join()) return;
  throw new UserError(
    `${type} gave ${listed(given) || 'nothing'}, but its \`reports\` and \`files\` have ${listed(promised) || 'nothing'}. A result is {metrics, files}, and a metric is a number.`,
  );
}

export async function evaluateAll(...reading: Reading): Promise<Partial<StepResult>> {
  const [step] = reading;
  const { evaluators: chosen, prefixes, seed } = step.options;
  const all = chosen.map(evaluators.create);
  const ofVideos = all.filter(({ reads }) => reads === 'videos');
  const tests = prefixes.map((_, index) => readSplit(step, `data${index + 1}`));
  const fit = step.inputs.data0 ? [readSplit(step, 'data0')] : [];
  const samples = ofVideos.length < all.length ? await readSamples(reading, [...fit, ...tests]) : [];
  const videos =
    ofVideos.length > 0 ? await readVideos(reading, [...tests, ...(ofVideos.some(fits) ? fit : [])]) : [];

  async function resultsOf(evaluator: Evaluator, stream: () => Random): Promise<Result[]> {
    if (evaluator.reads !== 'videos') {
      const classes = fit[0].targets ? outputCount(fit[0].targets) : 0;
      const runtime = await runtimeFor(step);
      return evaluator.evaluate({
        fit: samples[0],
        tests: samples.slice(1),
        classes,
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

  const found = { metrics: {}, files: {} };
  for (const [index, { type, name }] of chosen.entries()) {
    const results = await resultsOf(all[index], () => randomStream(seed, 'evaluator', type));
    for (const [test, prefix] of prefixes.entries()) {
      const result = results?.[test];
      checkKept(type, all[index], result);
      Object.assign(found.metrics, prefixed(`${prefix}${name}.`, result?.metrics ?? {}));
      Object.assign(found.files, prefixed(`${prefix}${name}.`, result?.files ?? {}));
    }
  }
  return { metrics: found.metrics, outputs: await step.write(found.files) };
}
