// How a plugin describes its components. Describing registers nothing: pipe takes what the plugin's file exports.
import type * as z from 'zod';
import type { PipelineEvent } from '../api/events.ts';
import type { RunReport } from '../api/report.ts';
import type { Registry } from '../common/registry.ts';
import { type Augmentation, augmentations } from '../data/augmentation/index.ts';
import { readers } from '../data/formats/index.ts';
import type { Reader } from '../data/formats/reader.ts';
import { type Evaluator, evaluators } from '../evaluation/evaluators/index.ts';
import { metrics } from '../evaluation/metrics/index.ts';
import type { Metric } from '../evaluation/metrics/metric.ts';
import { architectures } from '../models/architectures/index.ts';
import type { Architecture } from '../models/blueprint.ts';
import { type Layer, layers } from '../models/layers/index.ts';
import { type Loss, losses } from '../training/losses/index.ts';
import { type Optimizer, optimizers } from '../training/optimizers/index.ts';
import { schedules } from '../training/schedules/index.ts';
import type { Schedule } from '../training/schedules/schedule.ts';

export interface ComponentDefinition<Shape extends z.ZodRawShape, Implementation> {
  /** Its name in a pipeline. */
  type: string;
  description?: string;
  /** A zod schema for each option. */
  options?: Shape;
  /** Runs while a pipeline is read, so it should not use `tf` itself. What it returns may. */
  create(options: z.output<z.ZodObject<Shape>>): Implementation;
}

/** What a plugin exports. */
export interface Part {
  readonly pipePart: string;
  readonly definition: { type: string };
}

type Definer<Implementation> = <Shape extends z.ZodRawShape = Record<never, never>>(
  definition: ComponentDefinition<Shape, Implementation>,
) => Part;

function definer<Implementation>(registry: Registry<Implementation>): Definer<Implementation> {
  return (definition) => ({ pipePart: registry.kind, definition });
}

export const defineArchitecture: Definer<Architecture> = definer(architectures);
export const defineLayer: Definer<Layer> = definer(layers);
export const defineLoss: Definer<Loss> = definer(losses);
export const defineOptimizer: Definer<Optimizer> = definer(optimizers);
export const defineSchedule: Definer<Schedule> = definer(schedules);
export const defineReader: Definer<Reader> = definer(readers);
export const defineAugmentation: Definer<Augmentation> = definer(augmentations);
export const defineMetric: Definer<Metric> = definer(metrics);
export const defineEvaluator: Definer<Evaluator> = definer(evaluators);

export const LISTENER_PART = 'listener';

export interface RunStart {
  id: string;
  /** Its `--name`. */
  name?: string;
  pipeline: string;
  /** Where its record is kept. */
  folder: string;
}

/** Either may be async. No step waits for them. */
export interface RunListener {
  onEvent?(event: PipelineEvent): unknown;
  /** Gets what `--json` prints. */
  onEnd?(report: RunReport): unknown;
}

export interface ListenerDefinition {
  /** Its name in messages. */
  type: string;
  /** Called as each run starts. */
  create(run: RunStart): RunListener | Promise<RunListener>;
}

/** It hears every run of the pipelines that list its file. */
export function defineListener(definition: ListenerDefinition): Part {
  return { pipePart: LISTENER_PART, definition };
}
