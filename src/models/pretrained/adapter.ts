// A model's LoRA, and the head that was trained with it, as a PEFT adapter for the checkpoint that it started from.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { jsonText } from '../../common/text.ts';
import { bytesOf, type Deferred, loaded, type MaybeDeferred, sameShape } from '../../tensors/arrays.ts';
import { safetensorsPieces, type Writable } from '../../tensors/safetensors.ts';
import type { WeightSpec } from '../blueprint.ts';
import { PYTORCH_MARK } from '../checkpoints/imported.ts';
import { toPyTorch } from '../checkpoints/layout.ts';
import type { FolderFiles } from '../checkpoints/shards.ts';
import type { Definition, Pretrained } from '../definition.ts';
import { networkOf } from '../network.ts';
import { familyOf, ownTask } from './architecture.ts';
import type { ModelTask } from './family.ts';
import { isOptional } from './names.ts';
import { changedConfig, checkSavable } from './save.ts';

/** The checkpoint, as `from_pretrained` is told of it. */
export interface Base {
  name: string;
  revision?: string;
}

export interface AdapterWeights {
  /** As pipe stores them. */
  stored: Record<string, Deferred>;
  /** As a whole model's export has them. */
  merged: Writable;
  /** The checkpoint's, under the model's names. */
  base: MaybeDeferred;
}

const PREFIX = 'base_model.model.';
const ADVICE = 'Export the whole model with `format: transformers`.';

const TASK_TYPES: Partial<Record<ModelTask, string>> = {
  classification: 'SEQ_CLS',
  tokenClassification: 'TOKEN_CLS',
  causalLanguage: 'CAUSAL_LM',
  textToText: 'SEQ_2_SEQ_LM',
  embedding: 'FEATURE_EXTRACTION',
};

/** Entries of config.json that change no prediction. */
const TRAINING_ONLY = /drop|^initializer_range$|^layerscale_value$/;

const moduleOf = (name: string): string => name.slice(0, name.lastIndexOf('.'));

function adaptedIn(model: Pretrained): WeightSpec[] {
  const { weights } = networkOf(model);
  const names = new Set(weights.map(({ name }) => name));
  return weights.filter(({ name }) => names.has(`${name}.lora_a`));
}

/** Throws a UserError for what an adapter cannot hold, as far as the definition tells. */
export function checkAdapter(definition: Definition): asserts definition is Pretrained {
  checkSavable(definition);
  const refusal = (why: string): UserError => new UserError(`${why} ${ADVICE}`, ['model']);
  if (!definition.lora) throw refusal('This model has no `lora`, so there is no adapter.');
  const packed = Object.keys(definition.packed ?? {});
  if (packed.length > 0) throw refusal(`An adapter cannot hold quantized weights, as ${listed(packed)} are.`);
  const changed = Object.keys(changedConfig(definition)).filter((name) => !TRAINING_ONLY.test(name));
  if (changed.length > 0)
    throw refusal(`An adapter cannot hold a \`config\` that changes ${listed(changed)}.`);
  const { aliases = {} } = familyOf(definition.arch);
  const tied = definition.targets?.kind === 'text' && adaptedIn(definition).find(({ name }) => aliases[name]);
  if (tied) throw refusal(`${tied.name} serves several layers, and PEFT would adapt only one of them.`);
}

function isAsPublished(spec: WeightSpec, { stored, base }: AdapterWeights): boolean {
  if (!Object.hasOwn(base, spec.name)) return false;
  const [ours, theirs] = [toPyTorch(stored[spec.name].load(), spec), loaded(base[spec.name])];
  return sameShape(ours.shape, theirs.shape) && !Buffer.compare(bytesOf(ours.values), bytesOf(theirs.values));
}

/** The modules that the adapter holds whole: a head, and a layer that the checkpoint lacks, such as a pooler. */
function savedModules(model: Pretrained, specs: readonly WeightSpec[], weights: AdapterWeights): string[] {
  const family = familyOf(model.arch);
  const changed = specs.filter((spec) => !isAsPublished(spec, weights));
  const isNew = ({ name }: WeightSpec): boolean =>
    !Object.hasOwn(weights.base, name) && isOptional(family, name);
  const inTrunk = changed.filter((spec) => spec.part !== 'head' && !isNew(spec)).map(({ name }) => name);
  if (inTrunk.length > 0) {
    throw new UserError(
      `An adapter cannot hold a changed trunk, and these weights are not the checkpoint's: ${listed(inTrunk)}. Train with a freeze node that has \`preset: additions\`. ${ADVICE.replace('Export', 'Or export')}`,
      ['model'],
    );
  }
  // PEFT looks for a classifier in the adapter, whether that was trained or not.
  const head = (model.targets?.kind === 'text' ? changed : specs).filter(({ part }) => part === 'head');
  const added = changed.filter(({ part }) => part !== 'head');
  return unique([...head.map(({ name }) => name.split('.')[0]), ...added.map(({ name }) => moduleOf(name))]);
}

/** PEFT has each factor as the weight of a small layer of the same kind. */
function factorsOf(spec: WeightSpec, rank: number, { stored }: AdapterWeights): Writable {
  const [inputs, outputs] = [spec.shape.slice(0, -1), spec.shape[spec.shape.length - 1]];
  const shapes = { A: [...inputs, rank], B: [...inputs.slice(1).fill(1), rank, outputs] };
  const entries = Object.entries(shapes).map(([factor, shape]) => [
    `${moduleOf(spec.name)}.${spec.form === 'table' ? `lora_embedding_${factor}` : `lora_${factor}.weight`}`,
    toPyTorch(stored[`${spec.name}.lora_${factor.toLowerCase()}`].load(), {
      ...spec,
      shape,
      form: 'matrix',
      isInputsFirst: false,
    }),
  ]);
  return Object.fromEntries(entries);
}

export function adapterFiles(model: Pretrained, base: Base, weights: AdapterWeights): FolderFiles {
  const { rank, alpha } = model.lora as NonNullable<Definition['lora']>;
  const { aliases = {}, reads } = familyOf(model.arch);
  const specs = networkOf({ ...model, lora: undefined }).weights;
  const modules = savedModules(model, specs, weights);
  const isSaved = (name: string): boolean => modules.some((module) => name.startsWith(`${module}.`));
  // A module that is saved whole has its LoRA merged in, and its own copy of each weight that it shares.
  const adapted = adaptedIn(model).filter(({ name }) => !isSaved(name));
  if (adapted.length === 0) throw new UserError(`This model has LoRA only in its head. ${ADVICE}`, ['model']);
  const whole = specs.flatMap(({ name }) =>
    [name, ...(aliases[name] ?? [])].filter(isSaved).map((each) => [each, weights.merged[name]] as const),
  );
  const factors = adapted.flatMap((spec) => Object.entries(factorsOf(spec, rank, weights)));
  const tensors = Object.fromEntries([...whole, ...factors].map(([name, tensor]) => [PREFIX + name, tensor]));
  const config = {
    peft_type: 'LORA',
    task_type: (reads === 'text' && TASK_TYPES[ownTask(model)]) || null,
    base_model_name_or_path: base.name,
    revision: base.revision ?? null,
    r: rank,
    lora_alpha: alpha,
    lora_dropout: 0,
    target_modules: adapted.map(({ name }) => moduleOf(name)),
    modules_to_save: modules.length > 0 ? modules : null,
    fan_in_fan_out: adapted.some(({ isInputsFirst }) => isInputsFirst),
    bias: 'none',
    inference_mode: true,
  };
  return {
    'adapter_config.json': jsonText(config),
    'adapter_model.safetensors': safetensorsPieces(tensors, PYTORCH_MARK),
  };
}
