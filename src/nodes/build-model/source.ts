// What a model starts from: another node's model, or a file.
import { existsSync, readFileSync } from 'node:fs';
import { UserError, within } from '../../common/errors.ts';
import type { PathLink } from '../../common/links.ts';
import type { NdArrays, Spec } from '../../compute/arrays.ts';
import { decodeSafetensors, readHeader } from '../../compute/safetensors.ts';
import { isDone, type PipelineNode, type Plan, type Step } from '../../engine/node-type.ts';
import type { WeightSpec } from '../../models/blueprint.ts';
import { type Definition, decodeDefinition } from '../../models/definition.ts';
import { layoutMarked, underOwnNames } from '../../models/foreign.ts';
import { fromPyTorch, type Layout } from '../../models/layout.ts';
import { networkOf } from '../../models/network.ts';
import { definitionOf } from '../upstream.ts';
import type { Options } from './options.ts';

export interface Source {
  definition?: Definition;
  tensors: Record<string, Spec>;
  /** For a file: its layout, unless the shapes say otherwise. */
  marked?: Layout;
}

function definitionBeside(weights: PathLink | undefined): PathLink | undefined {
  const rename = (path: string): string => path.replace(/(\.safetensors)?$/i, '.json');
  if (!weights || !existsSync(rename(weights.absolute))) return undefined;
  return {
    ...weights,
    text: rename(weights.text),
    absolute: rename(weights.absolute),
    relative: rename(weights.relative),
  };
}

export async function sourceOf(
  { options: { from, weights, rename }, writers }: PipelineNode<Options>,
  plan: Plan,
  step?: Step,
): Promise<Source | undefined> {
  if (from) {
    const definition = await definitionOf(plan, from, step);
    return (
      definition && {
        definition,
        tensors: Object.fromEntries(networkOf(definition).weights.map((spec) => [spec.name, spec])),
      }
    );
  }
  const written = await Promise.all(writers.map((id) => plan.result({ id })));
  if (!weights || !written.every(isDone) || !existsSync(weights.absolute)) return undefined;
  const beside = definitionBeside(weights);
  const header = within(['weights'], () => readHeader(weights.absolute, weights.text));
  return {
    tensors: underOwnNames(header.tensors, rename),
    marked: layoutMarked(header),
    definition:
      beside && within(['weights'], () => decodeDefinition(readFileSync(beside.absolute), beside.text)),
  };
}

export function readFile(
  path: string,
  { layout, rename }: Pick<Options, 'layout' | 'rename'>,
  wanted: readonly WeightSpec[],
): NdArrays {
  const tensors = underOwnNames(decodeSafetensors(readFileSync(path)).tensors, rename);
  const entries = wanted.map((spec) => {
    const tensor = tensors[spec.name];
    const stray = tensor.values.find((value: number) => !Number.isFinite(value));
    if (stray !== undefined)
      throw new UserError(
        `${spec.name} holds ${stray}. Use another checkpoint, or list it under \`reset\`.`,
        ['weights'],
      );
    return [spec.name, layout === 'pytorch' ? fromPyTorch(tensor, spec) : tensor];
  });
  return Object.fromEntries(entries);
}
