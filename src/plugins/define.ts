// How a plugin describes its components. Describing registers nothing: pipe takes what the plugin's file exports.
import type * as z from 'zod';
import type { Component, Registry } from '../common/registry.ts';
import type { PipelineEvent, RunReport } from './run-report.ts';

export interface ComponentDefinition<Shape extends z.ZodRawShape, Implementation> {
  /** Its name in a pipeline. */
  type: string;
  description?: string;
  /** A zod schema for each option. */
  options?: Shape;
  /** Fills in the defaults that depend on other options, so that writing one out reruns nothing. */
  derive?: Component<Shape, Implementation>['derive'];
  /** Runs while a pipeline is read, so it should not use `tf` itself. What it returns may. */
  create(options: z.output<z.ZodObject<Shape>>): Implementation;
}

/** What a plugin exports. */
export interface Part {
  readonly pipePart: string;
  readonly definition: { type: string };
}

export type Definer<Implementation> = <Shape extends z.ZodRawShape = Record<never, never>>(
  definition: ComponentDefinition<Shape, Implementation>,
) => Part;

const registries = new Map<string, Registry<unknown>>();

export function definer<Implementation>(registry: Registry<Implementation>): Definer<Implementation> {
  registries.set(registry.kind, registry);
  return (definition) => ({ pipePart: registry.kind, definition });
}

/** For a plugin that ships with pipe. Keys hold `version`, where those of a user's plugin hold a hash of its code. */
export function addBuiltIn({ pipePart: kind, definition }: Part, version: number): void {
  const component = definition as ComponentDefinition<z.ZodRawShape, unknown>;
  registries.get(kind)?.define({ description: '', options: {}, ...component, version });
}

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

/** A listener is told of every run of the pipelines that list its file. */
export function defineListener(definition: ListenerDefinition): Part {
  return { pipePart: LISTENER_PART, definition };
}
