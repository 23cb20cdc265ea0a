// What a family of pretrained models is. Its `type` is the `model_type` of a config.json, and its options are that file's.
import * as z from 'zod';
import { createRegistry } from '../../common/registry.ts';
import type { Blueprint, Body, Purpose } from '../blueprint.ts';

export const taskSchema = z.enum([
  'classification',
  'tokenClassification',
  'maskedLanguage',
  'causalLanguage',
  'textToText',
  'embedding',
]);

/** What a pretrained model is to do. A regression is a classification with numbers as its targets. */
export type ModelTask = z.output<typeof taskSchema>;

export interface Family {
  reads: 'text' | 'pictures';
  /** The tasks that it can do, each with the name of its class in transformers. */
  classes: Partial<Record<ModelTask, string>>;
  /** What starts the names of the trunk's weights in a model that has a head, such as `bert.`. */
  prefix: string;
  /** Patterns for the tensors of a trunk that some files or tasks have and others lack, such as masks and a pooler. */
  optional?: readonly string[];
  /** For a tied weight: the other names under which a file may have it. */
  aliases?: Record<string, readonly string[]>;
  /** The most tokens that a text may have. */
  maxLength?: number;
  /**
   * For `embedding` it gives a vector for each picture or each token, and its names have no `prefix`.
   * The layer that has an output for each class is a block of its own, so that it alone is new for other classes.
   */
  build(blueprint: Blueprint, purpose: Purpose, task: ModelTask): Body;
}

export const families = createRegistry<Family>('family');
