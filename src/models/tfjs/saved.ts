// A layers model as TensorFlow.js and its Keras converter save it: model.json, and the weight files that it lists.
import { readFileSync } from 'node:fs';
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { isPlainObject } from '../../common/identity.ts';
import { readMemo, writeMemo } from '../../common/memos.ts';
import type { Choice } from '../../common/registry.ts';
import { decodeJson } from '../../common/text.ts';
import { tf } from '../../compute/tf.ts';
import { floats, type NdArrays, type Spec } from '../../tensors/arrays.ts';
import { architectures } from '../blueprint.ts';
import { layersArchitecture } from './architecture.ts';
import { buildLayers, type LayersModel, layerNamesOf, leafLayers, weightNamesOf } from './building.ts';

const entry = z.looseObject({
  name: z.string(),
  shape: z.array(z.int()),
  dtype: z.enum(['float32', 'int32', 'bool']),
});
const savedSchema = z.object({
  modelTopology: z.record(z.string(), z.unknown()),
  weightsManifest: z.array(z.object({ paths: z.array(z.string()), weights: z.array(entry) })),
});

export interface SavedLayers {
  arch: { type: 'tfjsLayers'; topology: string };
  /** The weight files, beside model.json. */
  paths: string[];
  entries: z.output<typeof entry>[];
}

/** In these, a text is the name of a layer, which keeps its spelling. */
const NAMING = ['name', 'inbound_nodes', 'input_layers', 'output_layers'];

/** The file has Keras's spelling, and the classes take JavaScript's. */
function inCamelCase(value: unknown): unknown {
  const camel = (text: string): string =>
    text.replace(/_+(\w|$)/g, (_, letter: string) => letter.toUpperCase());
  if (typeof value === 'string') return camel(value);
  if (Array.isArray(value)) return value.map(inCamelCase);
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [camel(key), NAMING.includes(key) ? item : inCamelCase(item)]),
  );
}

function modelOf(topology: string): LayersModel {
  const { className, config } = inCamelCase(JSON.parse(topology)) as { className: string; config: never };
  const [constructor_, fromConfig] = tf.serialization.SerializationMap.getMap().classNameMap[className] ?? [];
  if (!fromConfig) throw new UserError(`TensorFlow.js does not know the model class ${className}.`);
  return fromConfig(constructor_, config) as LayersModel;
}

architectures.define({
  type: 'tfjsLayers',
  version: 1,
  description: 'A TensorFlow.js layers model. `weights: model.json` chooses it, and fills in its option.',
  options: { topology: z.string().describe("This is the model's structure, as JSON.") },
  create: ({ topology }) => layersArchitecture(() => modelOf(topology), false),
});

export function withoutRegularizers<Arch extends Choice>(arch: Arch): Arch {
  if (arch.type !== 'tfjsLayers') throw new UserError('This is for a saved tf.layers model. Remove it.');
  const topology = JSON.parse(arch.topology as string, (key, value) =>
    /_(regularizer|constraint)$/.test(key) ? null : value,
  );
  return { ...arch, topology: JSON.stringify(topology) };
}

export function readSavedLayers(path: string, name: string): SavedLayers {
  const json = decodeJson(readFileSync(path), name);
  const { modelTopology, weightsManifest } = savedSchema.safeParse(json).data ?? {};
  const topology = modelTopology?.model_config ?? modelTopology;
  if (!weightsManifest || !isPlainObject(topology) || !topology.class_name) {
    throw new UserError(
      `${name} is not a TensorFlow.js layers model. Give the model.json that \`model.save()\` wrote, or a safetensors file.`,
    );
  }
  return {
    arch: {
      type: 'tfjsLayers',
      topology: JSON.stringify({ class_name: topology.class_name, config: topology.config }),
    },
    paths: weightsManifest.flatMap(({ paths }) => paths),
    entries: weightsManifest.flatMap(({ weights }) => weights),
  };
}

/** pipe's name for each of the file's weights. Those of an optimizer have none. */
function ownNames({ arch }: SavedLayers): Map<string, string> {
  const key = ['names of saved layers', arch.topology];
  const known = readMemo<[string, string][]>(key);
  if (known) return new Map(known);
  const { model } = buildLayers(() => modelOf(arch.topology), false);
  const all = [...layerNamesOf(leafLayers(model))].flatMap(([layer, name]) => [
    ...weightNamesOf(layer, name),
  ]);
  return new Map(
    writeMemo(
      key,
      all.map(([variable, name]) => [variable.originalName, name] as const),
    ),
  );
}

export function savedSpecs(saved: SavedLayers): Record<string, Spec> {
  const names = ownNames(saved);
  const known = saved.entries.filter(({ name }) => names.has(name));
  return Object.fromEntries(known.map(({ name, shape }) => [names.get(name), { shape, dtype: 'float32' }]));
}

/** `bytes` are those of its weight files, in order. */
export function savedWeights(saved: SavedLayers, bytes: readonly Uint8Array[]): NdArrays {
  const whole = new Uint8Array(Buffer.concat(bytes));
  let tensors: ReturnType<typeof tf.io.decodeWeights>;
  try {
    tensors = tf.io.decodeWeights(whole.buffer, saved.entries);
  } catch {
    throw new UserError(
      `The weight files hold ${whole.length} bytes, which is not what model.json lists. Fetch them again.`,
    );
  }
  const named = [...ownNames(saved)].flatMap(([theirs, name]) =>
    tensors[theirs] ? [[name, floats(tensors[theirs].shape, tensors[theirs].dataSync())]] : [],
  );
  tf.dispose(tensors);
  return Object.fromEntries(named);
}
