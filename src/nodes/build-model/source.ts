// What a model starts from: another node's model, or a file.
import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { sum } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import type { PathLink } from '../../common/links.ts';
import { isDone, type PipelineNode, type Plan, type Step } from '../../engine/node-type.ts';
import { architectures } from '../../models/architectures/index.ts';
import type { WeightSpec } from '../../models/blueprint.ts';
import { declaredLayout, renameTensors } from '../../models/checkpoints/imported.ts';
import { fromPyTorch, type Layout } from '../../models/checkpoints/layout.ts';
import { type Definition, decodeDefinition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import { readSavedLayers, savedSpecs, savedWeights } from '../../models/tfjs/saved.ts';
import {
  deferred,
  firstNonFinite,
  loaded,
  type MaybeDeferred,
  type NdArray,
  type Spec,
} from '../../tensors/arrays.ts';
import { checkFileSize } from '../../tensors/memory.ts';
import { openTensors, readHeader } from '../../tensors/safetensors.ts';
import { definitionOf } from '../shared/upstream.ts';
import type { Options } from './options.ts';

export interface Source {
  definition?: Definition;
  /** From a file that has an architecture, but no classes or preprocessing. */
  arch?: Definition['arch'];
  /** The files that hold its tensors, where those are not the file that was named. */
  parts?: PathLink[];
  tensors: Record<string, Spec>;
  /** It is a safetensors file, and so may be in either layout. */
  isSafetensors?: boolean;
  /** Its layout, where something besides the shapes tells. */
  marked?: Layout;
}

function definitionBeside(weights: PathLink): Definition | undefined {
  const [path, name] = [weights.absolute, weights.text].map((each) =>
    each.replace(/(\.safetensors)?$/i, '.json'),
  );
  return existsSync(path) ? decodeDefinition(readFileSync(path), name) : undefined;
}

const isSavedLayers = (path: string): boolean => /\.json$/i.test(path);

function savedLayersSource(model: PathLink, rename: Options['rename']): Source {
  const saved = readSavedLayers(model.absolute, model.text);
  const parts = saved.paths.map((path): PathLink => {
    const [text, relative] = [model.text, model.relative].map((each) =>
      posix.join(posix.dirname(each), path),
    );
    const absolute = join(dirname(model.absolute), path);
    if (!existsSync(absolute))
      throw new UserError(`${model.text} lists ${path}, which is not beside it. Copy the whole folder.`);
    return { ...model, text, relative, absolute };
  });
  const bytes = sum(parts.map(({ absolute }) => statSync(absolute).size));
  checkFileSize(bytes, `The weight files of ${model.text} have`, 'Use a smaller model.');
  return { arch: architectures.choose(saved.arch), parts, tensors: renameTensors(savedSpecs(saved), rename) };
}

export async function sourceOf(
  { options: { from, weights, rename }, writers }: PipelineNode<Options>,
  plan: Plan,
  step?: Step,
): Promise<Source | undefined> {
  if (from) {
    const definition = await definitionOf(plan, from, step);
    if (!definition) return undefined;
    const { weights: specs } = networkOf(definition);
    return { definition, tensors: Object.fromEntries(specs.map((spec) => [spec.name, spec])) };
  }
  const written = await Promise.all(writers.map((id) => plan.result({ id })));
  if (!weights || !written.every(isDone) || !existsSync(weights.absolute)) return undefined;
  if (isSavedLayers(weights.absolute)) return within(['weights'], () => savedLayersSource(weights, rename));
  const header = within(['weights'], () => readHeader(weights.absolute, weights.text));
  const tensors = renameTensors(header.tensors, rename);
  const definition = within(['weights'], () => definitionBeside(weights));
  return { tensors, definition, isSafetensors: true, marked: declaredLayout(header, !!definition) };
}

function tensorsIn({ weights, ...parts }: Record<string, string>): MaybeDeferred {
  if (!isSavedLayers(weights)) return openTensors(weights, weights);
  const bytes = Object.keys(parts).map((_, index) => readFileSync(parts[`part${index}`]));
  return within(['weights'], () => savedWeights(readSavedLayers(weights, 'model.json'), bytes));
}

/** `files` has `weights`, and for a layers model `part0`, `part1` and so on. */
export function readFile(
  files: Record<string, string>,
  { layout, rename }: Pick<Options, 'layout' | 'rename'>,
  wanted: readonly WeightSpec[],
): MaybeDeferred {
  const tensors = renameTensors(tensorsIn(files), rename);
  function load(spec: WeightSpec): NdArray {
    const tensor = loaded(tensors[spec.name]);
    const stray = firstNonFinite(tensor);
    if (stray !== undefined)
      throw new UserError(
        `${spec.name} holds ${stray}. Use another checkpoint, or list it under \`reset\`.`,
        ['weights'],
      );
    return layout === 'pytorch' ? fromPyTorch(tensor, spec) : tensor;
  }
  return Object.fromEntries(wanted.map((spec) => [spec.name, deferred(spec, () => load(spec))]));
}
