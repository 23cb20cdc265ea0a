// All that one epoch of training depends on, besides its data, its starting state and its rates.
// It is plain data, from which `epochKey` makes the epoch's key: nothing in it says how long the run is, or what comes later.
import type { Choice } from '../common/registry.ts';
import type { SessionOptions } from '../compute/program.ts';
import type { Batching } from '../data/batching/index.ts';
import type { EpochSpan } from './epoch-spans.ts';
import type { Unfrozen } from './freezing.ts';
import type { Regularisers } from './losses/regularisers.ts';
import type { Ema } from './optimizers/ema.ts';

/** What is done with the batches of one data set. */
export interface TrainingTask {
  output: string;
  /** Without one, the task's objective is just its loss. */
  objective?: Choice;
  /** For the objective's other models that the pipeline gives: which output each has. */
  otherOutputs?: Record<string, string>;
  /** Nothing if the objective uses none. */
  loss?: Choice;
  batching: Batching;
  /** Its share of the batches, relative to the others'. */
  weight: number;
  /** For videos: the frame sampler, with its `count`. */
  frames?: Choice;
  augment: Choice[];
  views: number;
  /** The augmentations move the targets too. It keeps such epochs apart from stored ones in which they did not. */
  movesTargets?: true;
  /** What the summed loss is divided by. */
  normalize: 'samples' | 'tokens';
}

/** A model that a stage's objectives use besides its own. A trained one's weights are in the spec as `MODEL/WEIGHT`. */
export interface OtherModel {
  role: 'trained' | 'frozen' | 'average';
  /** For an average: the model that it follows. */
  of?: string;
  /** For a trained one, if it has its own. Without its rate, which is in `trainable`. */
  optimizer?: Choice;
  evalBlocks?: number[];
}

export interface EpochSpec extends Unfrozen, Regularisers, Pick<SessionOptions, 'precision'> {
  seed: number;
  tasks: TrainingTask[];
  span: EpochSpan;
  models?: Record<string, OtherModel>;
  /** Its number, from 1, if there is an objective that could read it. */
  epoch?: number;
  /** Without its rate. */
  optimizer: Choice;
  /** The frozen blocks, if they run in evaluation mode. */
  evalBlocks?: number[];
  /** Trainable weights that are exempt from weight decay. */
  undecayed: string[];
  /** What the reported share of trainable parameters is out of, where the tensors' sizes do not tell. */
  parameters?: number;
  clipNorm?: number;
  ema?: Ema;
  quantNoise?: { method: Choice; rate: number; weights: string[] };
  /** After the epoch, the statistics become their mean over this many batches. */
  preciseBatches?: number;
  /** If there is more than one. They add up in another order, and each draws its own dropout. */
  replicas?: number;
  /** It changes no result, and so is the one field that is in no key. */
  gradientCheckpointing?: true;
}
