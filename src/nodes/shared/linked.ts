// Runs a node that has only options and `run`: opens what the options link to, and checks and stores what it gives.
import { constants, cpSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { mapValues } from '../../common/collections.ts';
import { reveal } from '../../common/credentials.ts';
import { UserError } from '../../common/errors.ts';
import { listed, shapeText, suggestion } from '../../common/format.ts';
import { inKeyOrder, isPlainObject } from '../../common/identity.ts';
import { isWithin } from '../../common/paths.ts';
import { randomStream } from '../../common/random.ts';
import { NAME, NAME_RULE } from '../../common/schema.ts';
import type { Sample } from '../../data/formats/reader.ts';
import type { Split } from '../../data/splits/split.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Result } from '../../engine/store/records.ts';
import { scratchPath } from '../../engine/store/store.ts';
import { exportOutput } from '../../engine/store/trees.ts';
import { type Model, openModel } from '../../evaluation/inference/trained-model.ts';
import { withoutThresholds } from '../../models/definition.ts';
import { type NdArrays, sameShape } from '../../tensors/arrays.ts';
import type { Dataset, LinkedDetails, NodeDefinition, NodeResult, Slot } from '../definition.ts';
import { reportsOf } from '../definition.ts';
import { collectSamples, originsOf, samplesOf } from '../load-data/samples.ts';
import { readSplit, storeSplits } from '../load-data/splits.ts';
import { type SweepRow, withPaths } from './gather.ts';
import {
  batchReporter,
  modelFiles,
  notifier,
  readNetwork,
  readTensors,
  runtimeFor,
  storedTensors,
} from './running.ts';
import { columnsOf, samplesIn } from './samples.ts';

type Options = Record<string, unknown>;

export interface LinkedStep extends RunningStep<Options, LinkedDetails> {
  /** Throws if the plugin may not read a path that it passed to pipe's function `called`. */
  checkRead?(path: string, called: CallableFunction): void;
}

function datasetOf(step: LinkedStep, name: string, scratch: string): Dataset {
  const splits = Object.keys(step.inputs).flatMap((input) =>
    input.startsWith(`${name}:`) ? input.slice(name.length + 1) : [],
  );
  function read(wanted: string): Split {
    if (splits.includes(wanted)) return readSplit(step, `${name}:${wanted}`);
    throw new UserError(`There is no split "${wanted}". ${suggestion(wanted, splits)}`, [name]);
  }
  function readUnseen(wanted: string): Split {
    const leak = step.details.leaks[`${name}:${wanted}`];
    if (leak) throw new UserError(leak, [name]);
    return read(wanted);
  }
  return {
    splits: splits.sort(),
    count: (wanted) => read(wanted).count,
    samples: (wanted) => samplesOf(readUnseen(wanted), `${name}:${wanted}`, scratch),
    batches: (wanted, options) => samplesIn(readUnseen(wanted)).batches(options),
    some: (wanted, count, options) => samplesIn(readUnseen(wanted)).some(count, options),
  };
}

async function modelOf(step: LinkedStep, name: string): Promise<Model> {
  const network = readNetwork(step, `${name}:definition`);
  const model = openModel(network, readTensors(step, `${name}:weights`), await runtimeFor(step));
  const { predict } = model;
  model.predict = (paths, options) => {
    for (const path of typeof paths === 'string' ? [paths] : Object.values(paths))
      if (typeof path === 'string') step.checkRead?.(path, model.predict);
    return predict(paths, options);
  };
  columnsOf.set(model, network.definition);
  return model;
}

async function openSlots(value: unknown, open: (slot: Slot) => unknown): Promise<unknown> {
  if (Array.isArray(value)) return Promise.all(value.map((item) => openSlots(item, open)));
  if (!isPlainObject(value)) return value;
  if (value.$slot) return open(value as unknown as Slot);
  const entries = Object.entries(value).map(async ([name, item]) => [name, await openSlots(item, open)]);
  return Object.fromEntries(await Promise.all(entries));
}

/** A download lies in the store, where a program or native code that the plugin calls could change it unseen. */
function fileOf({ files, store }: LinkedStep, name: string, scratch: string): string {
  if (!isWithin(store.folder, files[name])) return files[name];
  const copy = join(scratch, String(Object.keys(files).indexOf(name)), basename(files[name]));
  cpSync(files[name], copy, { recursive: true, dereference: true, mode: constants.COPYFILE_FICLONE });
  return copy;
}

async function sweepOf(
  { store, inputs }: LinkedStep,
  rows: SweepRow[],
  scratch: string,
): Promise<SweepRow[]> {
  const paths: Record<string, string> = {};
  for (const name of rows.flatMap(({ outputs }) => Object.values(outputs))) {
    paths[name] = join(scratch, name + (inputs[name].extension ?? ''));
    await exportOutput(store, inputs[name], paths[name]);
  }
  return withPaths(rows, paths);
}

function checkDeclared(type: string, field: string, declared: readonly string[], given: object = {}): void {
  const names = Object.keys(given);
  if (names.length === declared.length && names.every((name) => declared.includes(name))) return;
  throw new UserError(
    `${type} gave ${listed(names) || 'nothing'}, but its \`${field}\` has ${listed(declared) || 'nothing'}. Make them the same.`,
  );
}

function changedModel(step: RunningStep, type: string, changes: NdArrays): ReturnType<typeof modelFiles> {
  const weights = storedTensors(step, 'model:weights');
  for (const [name, { shape, dtype }] of Object.entries(changes)) {
    const old = weights[name];
    if (!old)
      throw new UserError(
        `${type} gave a weight "${name}", which the model lacks. ${suggestion(name, Object.keys(weights))}`,
      );
    if (!sameShape(shape, old.shape) || dtype !== old.dtype)
      throw new UserError(
        `${type} gave ${name} as ${dtype} ${shapeText(shape)}, but it is ${old.dtype} ${shapeText(old.shape)}.`,
      );
  }
  const { definition } = readNetwork(step, 'model:definition');
  return modelFiles({ ...weights, ...changes }, withoutThresholds(definition));
}

async function storeData(step: RunningStep, type: string, { splits, classes }: NodeResult): Promise<Result> {
  if (!isPlainObject(splits) || Object.keys(splits).length === 0)
    throw new UserError(
      `${type} has \`givesData\`, but gave no splits. Return { splits: { train: samples } }.`,
    );
  const samples: Record<string, Sample[]> = {};
  for (const [split, given] of Object.entries(splits)) {
    if (!NAME.test(split)) throw new UserError(`${type} gave a split called "${split}". ${NAME_RULE}`);
    samples[split] = await collectSamples(given, split, type);
  }
  const stored = await storeSplits(step, {
    sources: Object.keys(samples),
    read: (split) => samples[split],
    filesOf: () => `what ${type} gave`,
    selection: { classes: classes?.map(String), splitSeed: 1 },
    warn: notifier(step),
  });
  const isKept = ({ target }: Sample): boolean =>
    !classes || target === undefined || classes.map(String).includes(String(target));
  const origins = mapValues(samples, (all) => originsOf(all.filter(isKept)));
  return { ...stored, facts: { ...stored.facts, origins } };
}

function checkResult(definition: NodeDefinition, options: Options, result: NodeResult): void {
  const { type, files = [], givesModel, givesData } = definition;
  checkDeclared(type, 'reports', Object.keys(reportsOf(definition, options)), result.metrics);
  checkDeclared(type, 'files', files, result.files);
  const notNumber = Object.entries(result.metrics ?? {}).find(([, value]) => typeof value !== 'number');
  if (notNumber)
    throw new UserError(`${type} gave ${notNumber[1]} as ${notNumber[0]}, and a metric is a number.`);
  if (result.weights && !givesModel)
    throw new UserError(`${type} gave weights. Give it \`givesModel: true\`.`);
  if ((result.splits || result.classes) && !givesData)
    throw new UserError(`${type} gave data. Give it \`givesData: true\`.`);
}

export async function runLinked(definition: NodeDefinition, step: LinkedStep): Promise<Partial<Result>> {
  const { type, givesModel, givesData } = definition;
  const { seed, ...given } = reveal(inKeyOrder(step.options));
  const scratch = scratchPath(step.store);
  const models: Model[] = [];
  async function open({ $slot, name, rows = [] }: Slot): Promise<unknown> {
    if ($slot === 'sweep') return sweepOf(step, rows, scratch);
    if ($slot === 'file') return fileOf(step, name, scratch);
    if ($slot === 'data') return datasetOf(step, name, scratch);
    const model = await modelOf(step, name);
    models.push(model);
    return model;
  }
  function unseeded(): never {
    throw new UserError(
      `${type} draws random numbers. Give it \`seeded: true\`, so that the seed is in its key.`,
    );
  }

  try {
    const options = (await openSlots(given, open)) as Options;
    const random = seed === undefined ? unseeded : randomStream(seed as number, 'node', type);
    const result = (await definition.run({ options, random, progress: batchReporter(step) })) ?? {};
    checkResult(definition, options, result);
    if (givesData) {
      const data = await storeData(step, type, result);
      return { ...data, metrics: { ...data.metrics, ...result.metrics } };
    }
    const model = givesModel ? changedModel(step, type, result.weights ?? {}) : {};
    return { metrics: result.metrics, outputs: await step.write({ ...result.files, ...model }) };
  } finally {
    for (const model of models) model.close();
    rmSync(scratch, { recursive: true, force: true });
  }
}
