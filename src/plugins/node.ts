// A plugin's node type: one cached step, whose key pipe makes from its options and from all that they point at.
import { constants, cpSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import * as z from 'zod';
import { chunks, mapValues, range } from '../common/collections.ts';
import { reveal } from '../common/credentials.ts';
import { UserError } from '../common/errors.ts';
import { listed, shapeText, suggestion } from '../common/format.ts';
import { inKeyOrder, isPlainData, isPlainObject } from '../common/identity.ts';
import { findLinks, mapLinks, type NodeLink, nodeLink, pathLink } from '../common/links.ts';
import { isWithin } from '../common/paths.ts';
import { type Random, randomStream } from '../common/random.ts';
import type { Direction } from '../common/schema.ts';
import { collator } from '../data/batching/collate.ts';
import type { Columns } from '../data/columns.ts';
import type { Split } from '../data/splits/split.ts';
import { defineNode as defineNodeType, type Input, type NodeType, type Step } from '../engine/node-type.ts';
import type { RunningStep } from '../engine/running-step.ts';
import { scratchPath } from '../engine/store/store.ts';
import { type Model, openModel } from '../evaluation/inference/trained-model.ts';
import { readSplit } from '../nodes/load-data/splits.ts';
import { batchReporter, modelFiles, readNetwork, readTensors, runtimeFor } from '../nodes/shared/running.ts';
import { definitionOf, MODEL_OUTPUTS } from '../nodes/shared/upstream.ts';
import { type NdArrays, sameShape } from '../tensors/arrays.ts';
import type { Part } from './define.ts';
import type { Spellings } from './reads/paths.ts';
import { checkRead } from './reads/watch.ts';

export const NODE_PART = 'node type';

export interface Dataset {
  splits: string[];
  /** How many samples a split has. */
  count(split: string): number;
  /** A split in its stored order: the inputs by name, and `targets`. With `model`, prepared and numbered as it expects. */
  batches(split: string, options?: { size?: number; model?: Model }): Iterable<NdArrays>;
}

/** Options that point outside the node. `run` gets what they point at, and the step is stale when that changes. */
export const link = {
  model: nodeLink('model') as unknown as z.ZodType<Model>,
  data: nodeLink('data') as unknown as z.ZodType<Dataset>,
  /** A file or a folder. `run` gets its absolute path. */
  file: pathLink('search') as unknown as z.ZodType<string>,
};

export interface NodeResult {
  metrics?: Record<string, number>;
  files?: Record<string, string | Uint8Array>;
  /** With `givesModel`: the weights that differ from those of the option `model`. */
  weights?: NdArrays;
}

type Reports = Record<string, Direction | null>;

export interface NodeDefinition<Shape extends z.ZodRawShape = z.ZodRawShape> {
  type: string;
  description?: string;
  options?: Shape;
  /** The metrics that it gives, each with its better direction, or null. A function gets the options, but must not open their links. */
  reports?: Reports | ((options: z.output<z.ZodObject<Shape>>) => Reports);
  /** The files that it gives. `plot.svg` becomes the output `plot`. */
  files?: readonly string[];
  /** It gives the model of its option `model`, with other weights. */
  givesModel?: boolean;
  /** It uses `random`, and so depends on the seed. */
  seeded?: boolean;
  run(step: {
    options: z.output<z.ZodObject<Shape>>;
    random: Random;
    /** Shows a bar, and throws if the run is being stopped. */
    progress(done: number, total: number): void;
  }): NodeResult | Promise<NodeResult>;
}

export function defineNode<Shape extends z.ZodRawShape = Record<never, never>>(
  definition: NodeDefinition<Shape>,
): Part {
  return { pipePart: NODE_PART, definition };
}

/** What stands for a link in a key: where its content is found among the step's inputs. */
interface Slot {
  $slot: 'model' | 'data' | 'file';
  name: string;
}

const BATCH_SIZE = 128;
const columnsOf = new WeakMap<Model, Columns>();

function datasetOf(step: RunningStep, name: string): Dataset {
  const splits = Object.keys(step.inputs).flatMap((input) =>
    input.startsWith(`${name}:`) ? input.slice(name.length + 1) : [],
  );
  function read(wanted: string): Split {
    if (splits.includes(wanted)) return readSplit(step, `${name}:${wanted}`);
    throw new UserError(`There is no split "${wanted}". ${suggestion(wanted, splits)}`, [name]);
  }
  return {
    splits: splits.sort(),
    count: (wanted) => read(wanted).count,
    *batches(wanted, { size = BATCH_SIZE, model } = {}) {
      const split = read(wanted);
      const collate = collator(split, (model && columnsOf.get(model)) ?? split);
      for (const samples of chunks(range(split.count), size)) yield collate(split, samples);
    },
  };
}

async function filled(value: unknown, step: RunningStep, opened: Model[]): Promise<unknown> {
  if (Array.isArray(value)) return Promise.all(value.map((item) => filled(item, step, opened)));
  if (!isPlainObject(value)) return value;
  if (!value.$slot) {
    const entries = Object.entries(value).map(async ([name, item]) => [
      name,
      await filled(item, step, opened),
    ]);
    return Object.fromEntries(await Promise.all(entries));
  }
  const { $slot, name } = value as unknown as Slot;
  if ($slot !== 'model') return $slot === 'file' ? step.files[name] : datasetOf(step, name);
  const network = readNetwork(step, `${name}:definition`);
  const { predict, ...rest } = openModel(
    network,
    readTensors(step, `${name}:weights`),
    await runtimeFor(step),
  );
  const model: Model = {
    ...rest,
    predict(paths, options) {
      // pipe reads them, but on the plugin's behalf.
      for (const path of [paths].flat()) checkRead(path, model.predict);
      return predict(paths, options);
    },
  };
  columnsOf.set(model, network.definition);
  opened.push(model);
  return model;
}

/** A download lies in the store, where a program or native code that the plugin calls could change it unseen. */
function withDownloadsCopied({ files, store }: RunningStep, folder: string): RunningStep['files'] {
  return Object.fromEntries(
    Object.entries(files).map(([name, path], index) => {
      if (!isWithin(store.folder, path)) return [name, path];
      const copy = join(folder, String(index), basename(path));
      cpSync(path, copy, { recursive: true, dereference: true, mode: constants.COPYFILE_FICLONE });
      return [name, copy];
    }),
  );
}

function checkPromised(type: string, field: string, promised: readonly string[], given: object = {}): void {
  const names = Object.keys(given);
  if (names.length === promised.length && names.every((name) => promised.includes(name))) return;
  throw new UserError(
    `${type} gave ${listed(names) || 'nothing'}, but its \`${field}\` has ${listed(promised) || 'nothing'}. Make them the same.`,
  );
}

function changedModel(step: RunningStep, type: string, changes: NdArrays): ReturnType<typeof modelFiles> {
  const weights = readTensors(step, 'model:weights');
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
  return modelFiles({ ...weights, ...changes }, readNetwork(step, 'model:definition').definition);
}

function inputsOf(name: string, { expects }: NodeLink, step: Step): [string, Input][] {
  const outputs = expects === 'model' ? MODEL_OUTPUTS : Object.keys(step.record?.outputs ?? {});
  return outputs.map((output) => [`${name}:${output}`, { step, output }]);
}

type Options = Record<string, unknown>;

export function asNodeType(definition: NodeDefinition & { description: string }, version: string): NodeType {
  const { type, description, reports = {}, files = [], givesModel, seeded } = definition;
  if (givesModel && !definition.options?.model)
    throw new UserError(
      `The node type "${type}" has \`givesModel\`, and so needs the option \`model: link.model\`.`,
    );
  const reportsOf = (options: Options): Reports =>
    typeof reports === 'function' ? reports(options) : reports;
  const unseeded = (): never => {
    throw new UserError(
      `${type} draws random numbers. Give it \`seeded: true\`, so that the seed is in its key.`,
    );
  };

  return defineNodeType<Options, Options & { seed?: number }, Spellings>({
    type,
    version,
    description,
    seeded,
    offers: givesModel ? 'model' : 'metrics',
    runsIn: 'compute',
    options: z
      .strictObject(definition.options ?? {})
      .refine(
        isPlainData,
        `The options of ${type} must be plain data. Convert them in \`run\`, and not in their schema.`,
      ),

    outline: async ({ options }, plan) => ({
      metrics: mapValues(reportsOf(options), (direction) => direction ?? undefined),
      outputs: [...files.map((file) => file.replace(/\.[^.]*$/, '')), ...(givesModel ? MODEL_OUTPUTS : [])],
      facts: givesModel ? await definitionOf(plan, options.model as NodeLink) : undefined,
    }),

    async plan({ options, seed }, planner) {
      const links = findLinks(options, 'node');
      const needs = await Promise.all(links.map((found) => planner.result(found.link)));
      const keyed = mapLinks(options, (each, path) => ({
        $slot: each.$link === 'node' ? each.expects : 'file',
        name: path.join('.'),
      }));
      const paths = Object.fromEntries(
        findLinks(options, 'path').map((found) => [found.path.join('.'), found.link]),
      );
      return planner.step({
        needs,
        action: () => ({
          options: { ...(keyed as Options), seed: seeded ? seed : undefined },
          inputs: Object.fromEntries(
            links.flatMap((found, at) => inputsOf(found.path.join('.'), found.link, needs[at])),
          ),
          files: paths,
          details: { spellings: mapValues(paths, ({ glob }) => ({ glob })) },
        }),
      });
    },

    async run(step) {
      const { seed, ...given } = reveal(inKeyOrder(step.options));
      const opened: Model[] = [];
      const copies = scratchPath(step.store);
      try {
        const lent = { ...step, files: withDownloadsCopied(step, copies) };
        const options = (await filled(given, lent, opened)) as Options;
        const random = seed === undefined ? unseeded : randomStream(seed, 'node', type);
        const result = (await definition.run({ options, random, progress: batchReporter(step) })) ?? {};
        checkPromised(type, 'reports', Object.keys(reportsOf(options)), result.metrics);
        checkPromised(type, 'files', files, result.files);
        const notNumber = Object.entries(result.metrics ?? {}).find(([, value]) => typeof value !== 'number');
        if (notNumber)
          throw new UserError(`${type} gave ${notNumber[1]} as ${notNumber[0]}, and a metric is a number.`);
        if (result.weights && !givesModel)
          throw new UserError(`${type} gave weights. Give it \`givesModel: true\`.`);
        const model = givesModel ? changedModel(step, type, result.weights ?? {}) : {};
        return { metrics: result.metrics, outputs: await step.write({ ...result.files, ...model }) };
      } finally {
        for (const model of opened) model.close();
        rmSync(copies, { recursive: true, force: true });
      }
    },
  });
}
