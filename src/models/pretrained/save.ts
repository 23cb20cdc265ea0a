// A pretrained model as the folder that `save_pretrained` would write, or timm, or sentence-transformers.
import { filterEntries, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { sameValue } from '../../common/identity.ts';
import { withoutVersions } from '../../common/registry.ts';
import { jsonText } from '../../common/text.ts';
import { type Column, hasOwnIds, type OwnColumn, outputCount } from '../../data/columns.ts';
import { tokenizerFiles } from '../../data/text/pretrained.ts';
import { type Definition, isSigmoidLoss, MAIN_OUTPUT, type Pretrained } from '../definition.ts';
import { networkOf } from '../network.ts';
import { familyOf, isPretrained, ownTask } from './architecture.ts';
import { families } from './families/index.ts';
import { PROCESSOR_FILE } from './image-processor.ts';
import { sentenceFiles } from './sentences.ts';

type Json = Record<string, unknown>;

const GENERATION_FILE = 'generation_config.json';

/** Entries of config.json that told of the published model's head, number type or code, or that follow from others. */
const OUTDATED = [
  ...['id2label', 'label2id', 'num_labels', '_num_labels', 'problem_type', 'finetuning_task'],
  ...['torch_dtype', 'dtype', '_name_or_path', 'auto_map', 'dense_act_fn', 'is_gated_act'],
];

export function isFromCheckpoint(definition: Definition): definition is Pretrained {
  return isPretrained(definition.arch) && definition.upstream?.['config.json'] !== undefined;
}

function upstreamJson({ upstream }: Definition, file: string): Json {
  return JSON.parse(upstream?.[file] ?? '{}');
}

/** The family's options that are not as in the checkpoint's config.json. */
export function changedConfig(model: Pretrained): Json {
  const { type, ...options } = withoutVersions(model.arch.family) as Json;
  const given = filterEntries(upstreamJson(model, 'config.json'), (_, name) => Object.hasOwn(options, name));
  const before: Json = families.schema.parse({ ...given, type });
  return filterEntries(options, (value, name) => !sameValue(value, before[name]));
}

/** Throws a UserError for what transformers' classes have no place for. */
export function checkSavable(definition: Definition): asserts definition is Pretrained {
  const refusal = (why: string): UserError =>
    new UserError(`transformers cannot load this model: ${why}. Export it as safetensors or as ONNX.`, [
      'model',
    ]);
  if (!isFromCheckpoint(definition)) throw refusal("it did not start from a pretrained model's folder");
  if (definition.heads) throw refusal('it has `heads` of its own');
  if (definition.adapters) throw refusal('it has `adapters`');
  if (definition.prompts) throw refusal('it has `prompts`');
  if (definition.thresholds) throw refusal('it has a threshold');
  if (definition.outputScale) throw refusal('it has an `outputScale`');
  if (definition.arch.unitLength && familyOf(definition.arch).reads !== 'text')
    throw refusal('it scales the embeddings of pictures to length 1');
}

function labelsOf(targets: Column): string[] {
  return 'names' in targets ? targets.names : range(outputCount(targets)).map((id) => `LABEL_${id}`);
}

function problemOf({ targets, objectives }: Definition): string {
  if (isSigmoidLoss(objectives?.[MAIN_OUTPUT]?.loss)) return 'multi_label_classification';
  return targets?.kind === 'values' ? 'regression' : 'single_label_classification';
}

function ownColumnIn({ inputs, targets }: Definition): OwnColumn | undefined {
  return [inputs.tokens, targets].find(hasOwnIds);
}

function transformersConfig(model: Pretrained, labels: string[] | undefined): Json {
  const task = ownTask(model);
  return {
    ...filterEntries(upstreamJson(model, 'config.json'), (_, name) => !OUTDATED.includes(name)),
    ...changedConfig(model),
    architectures: [familyOf(model.arch).classes[task]],
    dtype: 'float32',
    // Its name before transformers 4.56.
    torch_dtype: 'float32',
    id2label: labels && { ...labels },
    label2id: labels && Object.fromEntries(labels.map((label, id) => [label, id])),
    problem_type: task === 'classification' ? problemOf(model) : undefined,
  };
}

/** With a number for each channel, and for pixels between 0 and 1. */
function momentsOf({ normalize, inputs: { image } }: Definition): Definition['normalize'] {
  const channels = range(image?.kind === 'values' ? image.shape[2] : 0);
  const spread = (values: number[]): number[] => channels.map((channel) => values[channel] ?? values[0]);
  return normalize && { mean: spread(normalize.mean), std: spread(normalize.std) };
}

function processorConfig(model: Pretrained): Json {
  const moments = momentsOf(model);
  const levels = { do_rescale: true, rescale_factor: 1 / 255, do_normalize: !!moments };
  const given = upstreamJson(model, PROCESSOR_FILE);
  return { ...given, ...levels, ...(moments && { image_mean: moments.mean, image_std: moments.std }) };
}

function timmConfig(model: Pretrained, labels: string[] = []): Json {
  const { label_descriptions, label_names, ...config } = upstreamJson(model, 'config.json');
  const classes = { num_classes: labels.length };
  return {
    ...config,
    ...changedConfig(model),
    ...classes,
    label_names: labels.length > 0 ? labels : undefined,
    label_descriptions: sameValue(labels, label_names) ? label_descriptions : undefined,
    pretrained_cfg: { ...(config.pretrained_cfg as Json), ...classes, ...momentsOf(model) },
  };
}

/** All of the folder but its weights, by path. */
export function describingFiles(model: Pretrained): Record<string, string> {
  const { targets, upstream = {} } = model;
  const [task, network, tokenizer] = [ownTask(model), networkOf(model), ownColumnIn(model)];
  const hasLabels = task === 'classification' || task === 'tokenClassification';
  const labels = hasLabels && targets ? labelsOf(targets) : undefined;
  const isTimm = 'pretrained_cfg' in upstreamJson(model, 'config.json');
  const pooled = network.layers.get('pooled');
  return {
    'config.json': jsonText((isTimm ? timmConfig : transformersConfig)(model, labels)),
    ...(tokenizer && tokenizerFiles(tokenizer)),
    ...(tokenizer && pooled && sentenceFiles(model, tokenizer, pooled)),
    ...filterEntries(upstream, (_, file) => file === GENERATION_FILE && !!network.body.generator),
    ...(!isTimm && upstream[PROCESSOR_FILE] && { [PROCESSOR_FILE]: jsonText(processorConfig(model)) }),
  };
}
