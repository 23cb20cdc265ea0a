// What a model starts from: another node's model, or a file.
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join, posix } from 'node:path';
import { sum } from '../../common/collections.ts';
import { UserError, within, withinAsync } from '../../common/errors.ts';
import type { PathLink } from '../../common/links.ts';
import { isDone, type PipelineNode, type Plan, type Step } from '../../engine/node-type.ts';
import { architectures } from '../../models/architectures/index.ts';
import { declaredLayout, renameTensors } from '../../models/checkpoints/imported.ts';
import type { Layout } from '../../models/checkpoints/layout.ts';
import { type Definition, decodeDefinition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import { readCheckpoint } from '../../models/pretrained/checkpoint.ts';
import { readSavedLayers, savedSpecs, savedWeights } from '../../models/tfjs/saved.ts';
import type { MaybeDeferred, Spec } from '../../tensors/arrays.ts';
import { checkFileSize } from '../../tensors/memory.ts';
import { openTensors, readHeader } from '../../tensors/safetensors.ts';
import { definitionOf } from '../shared/upstream.ts';
import { otherDefinition } from '../train-epoch/objectives.ts';
import type { Options } from './options.ts';

export interface Source {
  definition?: Definition;
  /** From a file that has an architecture, but no classes or preprocessing. */
  arch?: Definition['arch'];
  /** The files that a step reads, if it is not another node's model. */
  files?: Record<string, PathLink>;
  tensors: Record<string, Spec>;
  /** It is a safetensors file, and so may be in either layout. */
  isSafetensors?: boolean;
  /** Its layout, where something besides the shapes tells. */
  marked?: Layout;
  /** For a pretrained model whose head pipe lacks: its class in transformers. */
  unknownClass?: string;
}

function definitionBeside(weights: PathLink): Definition | undefined {
  const [path, name] = [weights.absolute, weights.text].map((each) =>
    each.replace(/(\.safetensors)?$/i, '.json'),
  );
  return existsSync(path) ? decodeDefinition(readFileSync(path), name) : undefined;
}

const isSavedLayers = (path: string): boolean => /\.json$/i.test(path);

/** `path` is relative to the folder. */
function fileIn(folder: PathLink, path: string): PathLink {
  const [text, relative] = [folder.text, folder.relative].map((each) => posix.join(each, path));
  return { ...folder, text, relative, absolute: join(folder.absolute, path) };
}

function numbered(parts: readonly PathLink[]): Record<string, PathLink> {
  return Object.fromEntries(parts.map((part, index) => [`part${index}`, part]));
}

/** Only the weights are files of the step. All else that counts is in the definition. */
function pretrainedSource(folder: PathLink, rename: Options['rename']): Source {
  const { files, tensors, ...checkpoint } = readCheckpoint(folder.absolute, folder.text);
  const parts = numbered(files.map((file) => fileIn(folder, file)));
  return { ...checkpoint, files: parts, tensors: renameTensors(tensors, rename), marked: 'pytorch' };
}

function savedLayersSource(model: PathLink, rename: Options['rename']): Source {
  const saved = readSavedLayers(model.absolute, model.text);
  const parts = saved.paths.map((path) => {
    const part = fileIn(model, `../${path}`);
    if (existsSync(part.absolute)) return part;
    throw new UserError(`${model.text} lists ${path}, which is not beside it. Copy the whole folder.`);
  });
  const bytes = sum(parts.map(({ absolute }) => statSync(absolute).size));
  checkFileSize(bytes, `The weight files of ${model.text} have`, 'Use a smaller model.');
  const files = { weights: model, ...numbered(parts) };
  return { arch: architectures.choose(saved.arch), files, tensors: renameTensors(savedSpecs(saved), rename) };
}

export async function sourceOf(
  { options: { from, fromModel, weights, rename }, writers }: PipelineNode<Options>,
  plan: Plan,
  step?: Step,
): Promise<Source | undefined> {
  if (from) {
    const definition = await (fromModel
      ? withinAsync(['fromModel'], otherDefinition(plan, from, fromModel))
      : definitionOf(plan, from, step));
    if (!definition) return undefined;
    const { weights: specs } = networkOf(definition);
    return { definition, tensors: Object.fromEntries(specs.map((spec) => [spec.name, spec])) };
  }
  const written = await Promise.all(writers.map((id) => plan.result({ id })));
  if (!weights || !written.every(isDone) || !existsSync(weights.absolute)) return undefined;
  if (statSync(weights.absolute).isDirectory())
    return within(['weights'], () => pretrainedSource(weights, rename));
  if (isSavedLayers(weights.absolute)) return within(['weights'], () => savedLayersSource(weights, rename));
  const header = within(['weights'], () => readHeader(weights.absolute, weights.text));
  const tensors = renameTensors(header.tensors, rename);
  const definition = within(['weights'], () => definitionBeside(weights));
  return {
    files: { weights },
    tensors,
    definition,
    isSafetensors: true,
    marked: declaredLayout(header, !!definition),
  };
}

/** `files` has a safetensors file as `weights`, or a folder's as `part0`, `part1` and so on, or for a layers model both. */
export function openFiles({ weights, ...rest }: Record<string, string>): MaybeDeferred {
  const parts = Object.keys(rest).map((_, index) => rest[`part${index}`]);
  if (!weights || !isSavedLayers(weights))
    return Object.assign({}, ...(weights ? [weights] : parts).map((path) => openTensors(path, path)));
  const bytes = parts.map((path) => readFileSync(path));
  return within(['weights'], () => savedWeights(readSavedLayers(weights, 'model.json'), bytes));
}
