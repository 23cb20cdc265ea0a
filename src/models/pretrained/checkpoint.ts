// A pretrained model's folder, as a definition and the tensors that go with it.
import * as z from 'zod';
import { filterEntries, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { checked, type Folder, jsonIn, textIn } from '../../common/folder.ts';
import { listed } from '../../common/format.ts';
import { count, countFromZero } from '../../common/schema.ts';
import type { Column, TextColumn } from '../../data/columns.ts';
import { pretrainedColumn } from '../../data/text/pretrained.ts';
import type { Deferred, NdArrays } from '../../tensors/arrays.ts';
import { loadAll } from '../../tensors/memory.ts';
import { inPipeLayout, renameTensors } from '../checkpoints/imported.ts';
import { shapeIn } from '../checkpoints/layout.ts';
import { inherited } from '../checkpoints/transfer.ts';
import { DEFINITION_FORMAT, type Definition, MAIN_OUTPUT } from '../definition.ts';
import { type Network, networkOf } from '../network.ts';
import { familyOf, type PretrainedArch, pretrainedArch } from './architecture.ts';
import { textColumns } from './columns.ts';
import { families } from './families/index.ts';
import type { Family, ModelTask } from './family.ts';
import { noConfig, tensorsIn, weightFiles } from './folder.ts';
import { PROCESSOR_FILE, pictureInputs } from './image-processor.ts';
import { surplus, underOwnNames } from './names.ts';
import { sentenceModelIn } from './sentences.ts';
import { withTimmKeys } from './timm.ts';

/** The small files that an export writes again, besides those of the tokenizer and of sentence-transformers. */
const KEPT_FILES = ['config.json', 'generation_config.json', PROCESSOR_FILE];

/** What every family's config.json may say. */
const configSchema = z.looseObject({
  model_type: z.string(),
  architectures: z.array(z.string()).nullish(),
  id2label: z.record(z.string(), z.coerce.string()).nullish(),
  num_labels: countFromZero.max(1e6).optional(),
  problem_type: z.enum(['regression', 'single_label_classification', 'multi_label_classification']).nullish(),
  vocab_size: count.optional(),
  decoder_start_token_id: countFromZero.nullish(),
  quantization_config: z.null('is not supported. Use the model that this one was made from.').optional(),
});

type Config = z.output<typeof configSchema>;

export interface Checkpoint {
  definition: Definition;
  tensors: Record<string, Deferred>;
  /** The names of the files that hold them. */
  files: string[];
  /** Its class in transformers, if pipe has only that class's trunk. */
  unknownClass?: string;
}

/** As transformers does, it passes over the entries that the family does not read. */
function familyIn(config: Config, folder: Folder): PretrainedArch['family'] {
  const known = families.all();
  const family = known.find(({ type }) => type === config.model_type);
  if (!family) {
    throw new UserError(
      `${folder.name} is of the family "${config.model_type}", which pipe does not have. It has: ${listed(
        known.map(({ type }) => type),
        known.length,
      )}. A plugin can add one with defineFamily.`,
    );
  }
  const options = filterEntries(config, (_, name) => Object.hasOwn(family.options, name));
  return checked(families.schema, { ...options, type: family.type }, `config.json of ${folder.name}`);
}

/** Two classes with one name, as ImageNet's two cranes, are told apart by the later one's number. */
function labelsIn({ id2label, num_labels = 2 }: Config): string[] {
  const size = id2label ? Object.keys(id2label).length : num_labels;
  const names = range(size).map((id) => id2label?.[id] ?? `LABEL_${id}`);
  const first = new Map(names.map((name, id) => [name, id] as const).reverse());
  return names.map((name, id) => (first.get(name) === id ? name : `${name} (${id})`));
}

function targetsIn(config: Config, task: ModelTask): Column | undefined {
  const names = labelsIn(config);
  if (task === 'tokenClassification') return { kind: 'tags', names };
  if (task !== 'classification') return undefined;
  const isRegression = config.problem_type === 'regression' || names.length === 1;
  return isRegression ? { kind: 'values', shape: [names.length] } : { kind: 'classes', names };
}

function tokenizerIn(folder: Folder, config: Config, lengths: (number | undefined)[]): TextColumn {
  const { own, ...column } = pretrainedColumn(folder.path, folder.name);
  const size = config.vocab_size ?? own.size;
  if (own.size > size) {
    throw new UserError(
      `The tokenizer of ${folder.name} has ${own.size} tokens, and its config.json has a vocab_size of ${size}. They are not of one model.`,
    );
  }
  const limits = [own.maxLength, ...lengths].filter((length) => length !== undefined);
  const maxLength = limits.length > 0 ? Math.min(...limits) : undefined;
  return { ...column, own: { ...own, size, maxLength, start: config.decoder_start_token_id ?? undefined } };
}

function taskIn({ architectures: names }: Config, { classes }: Family): ModelTask | undefined {
  const tasks = Object.keys(classes) as ModelTask[];
  return tasks.find((task) => names?.includes(classes[task] as string));
}

export function readCheckpoint(path: string, shownAs: string): Checkpoint {
  const folder = { path, name: shownAs };
  const config = jsonIn(folder, 'config.json', z.preprocess(withTimmKeys, configSchema));
  if (!config) throw noConfig(folder);
  const chosen = familyIn(config, folder);
  const family = familyOf({ family: chosen });
  const files = weightFiles(folder);
  const { files: more = [], maxLength, ...pooling } = sentenceModelIn(folder) ?? {};
  const ownTask = more.length > 0 ? 'embedding' : taskIn(config, family);
  const task =
    ownTask ?? (family.classes.embedding ? 'embedding' : (Object.keys(family.classes)[0] as ModelTask));
  const targets = targetsIn(config, task);
  const columns =
    family.reads === 'pictures'
      ? { ...pictureInputs(folder), targets }
      : textColumns(task, { tokenizer: tokenizerIn(folder, config, [family.maxLength, maxLength]), targets });
  const texts = [...KEPT_FILES, ...more].map((file) => [file, textIn(folder, file)]);
  const isMultiLabel = task === 'classification' && config.problem_type === 'multi_label_classification';
  const definition: Definition = {
    format: DEFINITION_FORMAT,
    arch: pretrainedArch({ family: chosen, task, ...pooling }),
    ...columns,
    upstream: Object.fromEntries(texts.filter(([, text]) => text !== undefined)),
    objectives: isMultiLabel
      ? { [MAIN_OUTPUT]: { loss: { type: 'binaryCrossEntropy', version: 1 } } }
      : undefined,
  };
  const unknownClass = ownTask || task !== 'embedding' ? undefined : config.architectures?.[0];
  return { definition, tensors: renameTensors(tensorsIn(folder, files)), files, unknownClass };
}

export function lacksHead(shownAs: string, unknownClass: string): string {
  return `${shownAs} is a ${unknownClass}, and pipe has that model's trunk, but not its head.`;
}

/** The model as it was published, for predicting. */
export function loadCheckpoint(path: string, shownAs: string): { network: Network; weights: NdArrays } {
  const { definition, tensors, unknownClass } = readCheckpoint(path, shownAs);
  if (unknownClass)
    throw new UserError(`${lacksHead(shownAs, unknownClass)} A buildModel node can give it a \`task\`.`);
  const network = networkOf(definition);
  const { weights } = network;
  const family = familyOf(definition.arch as PretrainedArch);
  const offered = underOwnNames(definition, tensors);
  // Throws, with the names and shapes, unless the files have these weights.
  inherited(
    weights.map((spec) => ({ ...spec, shape: shapeIn('pytorch', spec) })),
    offered,
    { drop: surplus(family, weights, Object.keys(offered)) },
  );
  return { network, weights: loadAll(inPipeLayout(offered, weights, 'pytorch')) };
}
