// One epoch as a step: loads its state or its mid-epoch save, trains, and saves when asked to or on a timer.

import { filterEntries, mapValues, mean } from '../../common/collections.ts';
import { phase } from '../../compute/profile.ts';
import { truncationNotice } from '../../data/batching/padding.ts';
import { Interrupted } from '../../engine/reasons.ts';
import type { Files, RunningStep } from '../../engine/running-step.ts';
import { readBlob } from '../../engine/store/blobs.ts';
import type { Output, Result } from '../../engine/store/records.ts';
import { encodeDefinition, withoutThresholds } from '../../models/definition.ts';
import { trainableShare } from '../../models/weights.ts';
import type { MaybeDeferred } from '../../tensors/arrays.ts';
import { loadAll } from '../../tensors/memory.ts';
import { curveFromArrays, curveToArrays, meanLoss, meanMetric, updatesIn } from '../../training/curve.ts';
import { type Checkpoint, type EpochWork, trainEpoch } from '../../training/epoch.ts';
import type { EpochKey } from '../../training/epoch-key.ts';
import { endOf } from '../../training/epoch-spans.ts';
import type { EpochSpec } from '../../training/epoch-spec.ts';
import { MAIN_MODEL, reportedBy } from '../../training/objectives/objective.ts';
import { columnsOf, type Networks } from '../../training/objectives/task.ts';
import { checkTrainingMemory } from '../../training/requirements.ts';
import { type RatePlan, rateFunction } from '../../training/schedules/rates.ts';
import { withAverages } from '../../training/stage-models.ts';
import type { TrainingState } from '../../training/state.ts';
import { readSplit } from '../load-data/splits.ts';
import { withFeatures } from '../shared/features.ts';
import { type Origin, originNotice, originOf } from '../shared/origin.ts';
import { type EpochRuntime, epochRuntime, releaseOtherWeights, sharedWeights } from '../shared/resident.ts';
import { notifier, progressReporter, readNetwork, runtimeFor } from '../shared/running.ts';
import { openStored, tensorsFile } from '../shared/tensor-files.ts';
import { taskFeatures } from './features.ts';
import { definitionName, isPassedOn, weightsName } from './objectives.ts';
import { trainedDefinition } from './tasks.ts';
import { batchThreads } from './threads.ts';

export interface EpochDetails {
  spec: EpochSpec;
  /** One for each entry of the curve. */
  rates: number[];
  /** For an epoch that is too long for `rates` to list every update's. */
  plan?: RatePlan;
  logEvery?: number;
}

type RunningEpoch = RunningStep<EpochKey, EpochDetails>;

/** The loss that is shown while an epoch runs is the mean over this many updates. */
const RECENT_UPDATES = 20;

/** By the names of the outputs. A frozen model is no part of what an epoch hands on. */
function tensorsOf(
  { others = {}, ...own }: TrainingState,
  { models = {} }: EpochSpec,
): Record<string, MaybeDeferred | undefined> {
  const changed = Object.keys(others).filter((name) => isPassedOn(models[name]));
  return { ...own, ...Object.fromEntries(changed.map((name) => [weightsName(name), others[name]])) };
}

function filesOf({ state, curve }: Checkpoint, spec: EpochSpec): Files {
  const all = { ...tensorsOf(state, spec), curve: curveToArrays(curve) };
  const present = Object.entries(all).filter(([, tensors]) => tensors);
  return Object.fromEntries(present.map(([name, tensors]) => [`${name}.safetensors`, tensorsFile(tensors)]));
}

/** Of the stage's own model, and of the others that it hands on. */
function definitionFiles(networks: Networks, { tasks, models = {} }: EpochSpec): Files {
  const own = trainedDefinition(networks[MAIN_MODEL].definition, tasks);
  const files: Files = { 'definition.json': encodeDefinition(own) };
  for (const name of Object.keys(filterEntries(models, isPassedOn))) {
    const definition = models[name].of === MAIN_MODEL ? own : withoutThresholds(networks[name].definition);
    files[`${definitionName(name)}.json`] = encodeDefinition(definition);
  }
  return files;
}

function startOf(step: RunningEpoch, files: Record<string, Output>): Checkpoint {
  const { store, details } = step;
  // A file that is stored whole may be a save, which the next one removes. So it is not left to be read later.
  const tensors = (output?: Output): MaybeDeferred | undefined =>
    output && (output.inParts ? openStored(store, output) : loadAll(openStored(store, output)));
  const isFrozen = (name: string): boolean => !(name in details.spec.trainable);
  releaseOtherWeights(store, files.weights, isFrozen);
  const stored = sharedWeights(store, files.weights, isFrozen);
  const weights = files.weights.inParts ? stored : loadAll(stored);
  const given = filterEntries(details.spec.models ?? {}, (_, name) => weightsName(name) in files);
  const others = mapValues(given, (_, name) => tensors(files[weightsName(name)]) as MaybeDeferred);
  return {
    state: { weights, others, optimizer: tensors(files.optimizer) ?? {}, ema: tensors(files.ema) },
    curve: files.curve ? curveFromArrays(loadAll(openStored(store, files.curve))) : [],
  };
}

function warnOfOrigin(step: RunningEpoch, saved: Output, origin: Origin): void {
  const message = originNotice(
    JSON.parse(Buffer.from(readBlob(step.store, saved.digest)).toString()),
    origin,
  );
  if (message) step.report({ kind: 'notice', message });
}

function rateFunctionOf({ details: { spec, rates, plan } }: RunningEpoch): EpochWork['rateAt'] {
  const rateAt = plan && rateFunction(plan);
  return (update) => (rateAt ? rateAt(spec.span.start.updates + update) : rates[update]);
}

function reportingAndSaving(step: RunningEpoch, origin: Origin): EpochWork['afterUpdate'] {
  const { spec, logEvery } = step.details;
  const { start, updates } = spec.span;
  const rateAt = rateFunctionOf(step);
  const report = progressReporter(step);
  const unit = spec.tasks.some(({ normalize }) => normalize === 'tokens') ? 'tokens' : undefined;
  let [savedAt, samples, counted] = [performance.now(), 0, 0];
  return async (curve, checkpoint) => {
    const [done, completed] = [updatesIn(curve), start.updates + updatesIn(curve)];
    const latest = curve[curve.length - 1];
    const values = {
      loss: meanLoss(curve.slice(-Math.ceil((logEvery ?? RECENT_UPDATES) / (curve[0].updates ?? 1)))),
      lr: rateAt(done - 1),
      gradNorm: latest.norm,
    };
    for (; counted < curve.length - 1; counted++) samples += curve[counted].size;
    const logged = logEvery !== undefined && completed % logEvery === 0;
    report({ done, total: updates, samples: samples + latest.size, unit, values, logged });

    const isStopping = step.signal.aborted;
    if (done === updates || (!isStopping && performance.now() - savedAt < step.settings.saveEvery * 1000))
      return;
    await phase('hashing and saving', () =>
      step.save({ ...filesOf(checkpoint(), spec), 'origin.json': JSON.stringify(origin) }),
    );
    savedAt = performance.now();
    if (isStopping) throw new Interrupted(completed);
  };
}

function networksOf(step: RunningEpoch): Networks {
  const { models = {} } = step.details.spec;
  const linked = filterEntries(models, ({ role }) => role !== 'average');
  const others = mapValues(linked, (_, name) => readNetwork(step, definitionName(name)));
  return withAverages({ [MAIN_MODEL]: readNetwork(step), ...others }, models);
}

async function runFrom(
  step: RunningEpoch,
  runtime: EpochRuntime,
  files: Record<string, Output>,
): Promise<Result> {
  const { spec, rates } = step.details;
  const networks = networksOf(step);
  const network = networks[MAIN_MODEL];
  checkTrainingMemory(networks, spec, runtime);
  const origin = originOf(runtime, step.settings.threads);
  const dataInputs = spec.tasks.map((_, index) => `data${index}`);
  const splits = phase('reading', () => dataInputs.map((name) => readSplit(step, name)));
  if (files.origin) warnOfOrigin(step, files.origin, origin);
  const start = phase('reading', () => startOf(step, files));
  if (start.curve.length > 0)
    step.report({ kind: 'resumed', at: spec.span.start.updates + updatesIn(start.curve) });

  const work = {
    runtime,
    networks,
    spec,
    ranks: step.ranks,
    splits,
    threads: batchThreads(step, dataInputs),
    inPlace: true,
    rateAt: rateFunctionOf(step),
  };
  const truncated = splits.map(() => new Set<number>());
  const end = await withFeatures(step, network, spec, async (stored) => {
    const features = [];
    for (const [index, task] of spec.tasks.entries())
      features.push(await taskFeatures(step, stored, networks, spec, task, dataInputs[index]));
    return trainEpoch({ ...work, features, truncated, afterUpdate: reportingAndSaving(step, origin) }, start);
  });
  for (const [index, { size }] of truncated.entries())
    if (size > 0)
      notifier(step)(truncationNotice(size, 'training', columnsOf(networks, spec.tasks[index]).columns));
  const outputs = await phase('hashing and saving', () =>
    step.write({ ...filesOf(end, spec), ...definitionFiles(networks, spec) }),
  );
  // A runtime gives its timings only for what is closed.
  if (!step.settings.profile) runtime.park(outputs, tensorsOf(end.state, spec));
  const reported = reportedBy(spec.tasks.flatMap(({ objective }) => objective ?? []));
  return {
    outputs,
    facts: endOf(spec.span),
    metrics: {
      loss: meanLoss(end.curve),
      lr: rates[rates.length - 1],
      updates: endOf(spec.span).updates,
      gradNorm: mean(end.curve.map(({ norm }) => norm)),
      trainable: trainableShare(network.weights, spec.trainable),
      ...mapValues(reported, (_, name) => meanMetric(end.curve, name)),
    },
  };
}

export async function runEpoch(step: RunningEpoch): Promise<Result> {
  const files = { ...step.inputs, ...phase('reading', () => step.saved()) };
  const runtime = epochRuntime(await runtimeFor(step), files);
  return runFrom(step, runtime, files).finally(runtime.release);
}
