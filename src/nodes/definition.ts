// What a node type's author writes, and what its `run` gets and gives. All that comes before `reportsOf` is public API.
import type * as z from 'zod';
import { nodeLink, pathLink } from '../common/links.ts';
import type { Random } from '../common/random.ts';
import type { Direction } from '../common/schema.ts';
import type { Model } from '../evaluation/inference/trained-model.ts';
import type { NdArrays } from '../tensors/arrays.ts';
import type { NewSample } from './load-data/samples.ts';
import { type SweepRow, sweepLink } from './shared/gather.ts';

export interface Dataset {
  splits: string[];
  /** How many samples a split has. */
  count(split: string): number;
  /** A split in its stored order: the inputs by name, and `targets`. With `model`, prepared and numbered as it expects. */
  batches(split: string, options?: { size?: number; model?: Model }): Iterable<NdArrays>;
  /** One such batch, of `count` samples from all over the split, and the same ones every time. */
  some(split: string, count: number, options?: { model?: Model }): NdArrays;
  /** A split's samples in their stored order, as a node with `givesData` returns them. */
  samples(split: string): NewSample[];
}

/** Options that point outside the node. `run` gets what they point at, and the step is stale when that changes. */
export const link = {
  model: nodeLink('model') as unknown as z.ZodType<Model>,
  data: nodeLink('data') as unknown as z.ZodType<Dataset>,
  /** A file or a folder. `run` gets its absolute path. */
  file: pathLink('search') as unknown as z.ZodType<string>,
  /** Every copy of a swept node. `run` gets a row for each. */
  sweep: sweepLink as unknown as z.ZodType<SweepRow[]>,
};

export interface NodeResult {
  metrics?: Record<string, number>;
  files?: Record<string, string | Uint8Array>;
  /** With `givesModel`: the weights that differ from those of the option `model`. */
  weights?: NdArrays;
  /** With `givesData`: the samples of each split. */
  splits?: Record<string, Iterable<NewSample> | AsyncIterable<NewSample>>;
  /** With `givesData`: the classes to keep, numbered as listed. Default: those of `train`, sorted. */
  classes?: readonly string[];
}

type Reports = Record<string, Direction | null>;

export interface NodeDefinition<Shape extends z.ZodRawShape = z.ZodRawShape> {
  /** Its name in a pipeline. */
  type: string;
  description?: string;
  /** A zod schema for each option. */
  options?: Shape;
  /** The metrics that it gives, each with its better direction, or null. A function gets the options, but must not open their links. */
  reports?: Reports | ((options: z.output<z.ZodObject<Shape>>) => Reports);
  /** The files that it gives. `plot.svg` becomes the output `plot`. */
  files?: readonly string[];
  /** It gives the model of its option `model`, with other weights. */
  givesModel?: boolean;
  /** It gives `splits`, and other nodes use it as they do a loadData node. */
  givesData?: boolean;
  /** If its option `model` names a trainEpoch node, it runs on each epoch, as `validate` does. */
  everyEpoch?: boolean;
  /** It uses `random`, and so depends on the seed. */
  seeded?: boolean;
  run(step: {
    options: z.output<z.ZodObject<Shape>>;
    random: Random;
    /** Shows a bar, and throws if the run is being stopped. */
    progress(done: number, total: number): void;
  }): NodeResult | Promise<NodeResult>;
}

export function reportsOf({ reports = {} }: NodeDefinition, options: Record<string, unknown>): Reports {
  return typeof reports === 'function' ? reports(options) : reports;
}

/** What stands for a link in a key: where its content is found among the step's inputs. */
export interface Slot {
  $slot: 'model' | 'data' | 'file' | 'sweep';
  name: string;
  rows?: SweepRow[];
}

export interface LinkedDetails {
  /** For each file: which of a folder's files are in the key. */
  spellings: Record<string, { glob?: string }>;
  /** By input: why the node may not score its model on that split. */
  leaks: Record<string, string>;
}
