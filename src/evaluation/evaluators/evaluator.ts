// What a downstream evaluator is: it judges a model by what one of its layers gives for samples or for the frames of videos,
// or it runs the model itself.
import type * as z from 'zod';
import type { Random } from '../../common/random.ts';
import { createRegistry } from '../../common/registry.ts';
import { type Direction, plainName } from '../../common/schema.ts';
import type { Runtime } from '../../compute/program.ts';
import type { NdArray, NdArrays } from '../../tensors/arrays.ts';
import type { Model } from '../inference/trained-model.ts';

/** The probes score this many samples at a time. */
export const CHUNK_SIZE = 256;

export interface Chunk {
  /** [samples, features] */
  features: NdArray;
  labels: NdArray;
}

/** A split. Its features are on disk, and reading `features` brings all of them into memory. */
export interface Labelled extends Readonly<Chunk> {
  /** The number of features of a sample. */
  width: number;
  /** The samples in order, `size` at a time, as often as it is iterated. Each chunk's features are read over the last one's. */
  chunks(size: number): Iterable<Chunk>;
}

export interface Video {
  class?: string;
  /** [frames, features], for every frame. */
  features: NdArray;
  /** Some frames as the model gets them: [frames, height, width, channels]. */
  pixels(frames: readonly number[]): NdArray;
  /** Another layer's output for some frames. */
  layer(name: string, frames: readonly number[]): Promise<NdArray>;
}

/** What is known of a split of videos before anything is trained. */
export interface VideoPreview {
  videos: readonly Pick<Video, 'class'>[];
  /** The number of features of a frame. */
  width: number;
  layers: readonly string[];
}

export interface Result {
  metrics?: Record<string, number>;
  files?: Record<string, string | Uint8Array>;
}

interface DeclaredOutputs {
  /** Its metrics, each with its better direction, or null. */
  reports?: Record<string, Direction | null>;
  /** Its files. `plot.svg` becomes the output `NAME.plot`. */
  files?: readonly string[];
}

/** It learns from `fit`, once, and gives a result for each of `tests`. */
export interface SampleEvaluator extends DeclaredOutputs {
  reads?: 'samples';
  /** Its results depend on `blockSize`. */
  usesBlocks?: boolean;
  evaluate(given: {
    fit: Labelled;
    tests: readonly Labelled[];
    classes: number;
    /** How many samples of `fit` to hold in memory at once. */
    blockSize: number;
    runtime: Runtime;
    random: Random;
  }): Result[] | Promise<Result[]>;
}

/** It is called for each split. */
export interface VideoEvaluator extends DeclaredOutputs {
  reads: 'videos';
  /** It wants the videos of `fitSplit` too. Otherwise `fit` is empty. */
  fits?: boolean;
  /** Throws a UserError if it could not evaluate such a split. */
  check?(preview: VideoPreview): void;
  evaluate(given: {
    videos: readonly Video[];
    fit: readonly Video[];
    random: Random;
  }): Result | Promise<Result>;
}

/** The split that an evaluator is called for. */
export interface Samples {
  count: number;
  /** In their stored order: the inputs by name, and `targets`. With `model`, prepared and numbered as it expects. */
  batches(options?: { size?: number; model?: Model }): Iterable<NdArrays>;
  /** One batch of `count` samples from all over the split, and the same ones at every epoch. */
  some(count: number, options?: { model?: Model }): NdArrays;
}

/** It is called for each split, and runs the model on whatever it likes: samples, noise, or the model's own outputs. */
export interface ModelEvaluator extends DeclaredOutputs {
  reads: 'model';
  evaluate(given: {
    model: Model;
    samples: Samples;
    /** It starts anew at every epoch, so that each draws the same. */
    random: Random;
    /** Shows a bar, and throws if the run is being stopped. */
    progress(done: number, total: number): void;
  }): Result | Promise<Result>;
}

export type Evaluator = SampleEvaluator | VideoEvaluator | ModelEvaluator;

export function readsFeatures(evaluator: Evaluator): evaluator is SampleEvaluator {
  return (evaluator.reads ?? 'samples') === 'samples';
}

export const evaluators = createRegistry<Evaluator, { name: z.ZodOptional<z.ZodString> }>('evaluator', {
  name: plainName.optional().describe('Starts the names of its metrics and files. Default: its type.'),
});
