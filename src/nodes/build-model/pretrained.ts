// Puts a pretrained model to the task that its options or its data call for.
import { range } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { sameValue } from '../../common/identity.ts';
import { withoutVersions } from '../../common/registry.ts';
import { check, sentenceOf } from '../../common/schema.ts';
import {
  type Column,
  type Columns,
  describeColumn,
  mergeColumns,
  type TextColumn,
} from '../../data/columns.ts';
import type { WeightSpec } from '../../models/blueprint.ts';
import type { Transfer } from '../../models/checkpoints/transfer.ts';
import type { Pretrained } from '../../models/definition.ts';
import {
  checkTask,
  familyOf,
  isPretrained,
  ownTask,
  type PretrainedArch,
  pretrainedArch,
  taskFor,
} from '../../models/pretrained/architecture.ts';
import { lacksHead } from '../../models/pretrained/checkpoint.ts';
import { textColumns } from '../../models/pretrained/columns.ts';
import { families, type ModelTask } from '../../models/pretrained/family.ts';
import { isOptional, surplus } from '../../models/pretrained/names.ts';
import { MODULES_FILE } from '../../models/pretrained/sentences.ts';
import type { Spec } from '../../tensors/arrays.ts';
import type { Options } from './options.ts';
import type { Source } from './source.ts';

function taskOf({ task, heads }: Options, old: Pretrained, data: Columns | undefined): ModelTask {
  if (task) return task;
  if (heads) return 'embedding';
  const own = ownTask(old);
  if (!data) return own;
  const { inputs, targets } = data;
  const isOnlyText = inputs.tokens ? !targets : targets?.kind === 'text';
  if (isOnlyText && (own === 'maskedLanguage' || own === 'causalLanguage')) return own;
  const isScoredPair = inputs.tokens?.kind === 'text' && inputs.tokens.pair && targets?.kind === 'values';
  const embedsSentences = own === 'embedding' && old.upstream?.[MODULES_FILE] !== undefined;
  return embedsSentences && (isOnlyText || isScoredPair) ? own : taskFor(familyOf(old.arch), data);
}

function familyWith({ family }: PretrainedArch, config: Options['config']): PretrainedArch['family'] {
  if (config?.type !== undefined)
    throw new UserError('A checkpoint cannot change its family.', ['config', 'type']);
  const result = check(families.schema, {
    ...(withoutVersions(family) as object),
    ...config,
    type: family.type,
  });
  if (!result.complaints) return result.value;
  const [first] = result.complaints;
  throw new UserError(sentenceOf(first), ['config', ...first.path]);
}

/**
 * The data's targets in the order of the model's outputs, if those stand for the same things: if the names are the same but
 * for their case, or are the outputs' numbers. A text need not have all of a tagger's tags.
 */
function inOutputOrder(wanted: Column | undefined, old: Column | undefined): Column | undefined {
  if (!wanted || !old || wanted.kind !== old.kind) return undefined;
  if (!('names' in wanted && 'names' in old)) return sameValue(wanted, old) ? old : undefined;
  if (wanted.kind === 'tags' && wanted.names.every((name) => old.names.includes(name))) return old;
  const spelled = (name: string): string =>
    wanted.names.find((each) => each === name) ??
    wanted.names.find((each) => each.toLowerCase() === name.toLowerCase()) ??
    name;
  const orders = [old.names.map(spelled), range(old.names.length).map(String)];
  const names = orders.find((order) => sameValue(order.toSorted(), wanted.names.toSorted()));
  return names && { ...wanted, names };
}

/** The source's tokenizer. Unless it has a length of its own, it cuts texts to the positions that the model now has. */
function truncating(old: Pretrained, maxLength: number | undefined, longest: number | undefined): TextColumn {
  const masked = old.targets?.kind === 'text' ? old.targets.masked : undefined;
  const column = { ...((old.inputs.tokens ?? old.targets) as TextColumn), masked };
  if (!column.own) {
    if (maxLength) throw new UserError('Only a pretrained tokenizer cuts texts short.', ['maxLength']);
    return column;
  }
  if (maxLength && longest && maxLength > longest)
    throw new UserError(`The model has only ${longest} positions.`, ['maxLength']);
  const before = column.own.maxLength;
  const hasOwnLength = before && before !== familyOf(old.arch).maxLength;
  const inherited = hasOwnLength ? Math.min(before, longest ?? before) : longest;
  return { ...column, own: { ...column.own, maxLength: maxLength ?? inherited } };
}

/** The model keeps its own size and framing. What is white, and which column of a table is read, are the data's to say. */
function readAs(inputs: Columns['inputs'], given: Column | undefined): Columns['inputs'] {
  const { image } = inputs;
  if (image?.kind !== 'values' || !image.picture || given?.kind !== 'values') return inputs;
  return {
    image: { ...image, cell: given.cell, picture: { ...image.picture, levels: given.picture?.levels } },
  };
}

function checkUsed({ pooling, maskRate, maxLength }: Options, task: ModelTask, readsText: boolean): void {
  const lacks = {
    maxLength: maxLength && !readsText && 'reads no text',
    pooling: pooling && (task !== 'embedding' || !readsText) && 'does not embed texts',
    maskRate: maskRate && task !== 'maskedLanguage' && 'is no masked language model',
  };
  for (const [option, why] of Object.entries(lacks))
    if (why)
      throw new UserError(`This model ${why}, so \`${option}\` would do nothing. Remove it.`, [option]);
}

export interface Adapted extends Columns {
  arch: PretrainedArch;
  isSameTask: boolean;
  /** Its outputs stand for what the source's did. */
  keepsOutputs: boolean;
}

function checkNoneFor(options: Options): undefined {
  const given = (['task', 'config', 'maxLength', 'pooling', 'maskRate'] as const).find(
    (name) => options[name],
  );
  if (!given) return;
  throw new UserError('This is for a pretrained model that comes from `weights` or `from`, with no `arch`.', [
    given,
  ]);
}

/** Nothing unless the source is a pretrained model. */
export function adapt(
  options: Options,
  source: Source | undefined,
  datasets: readonly Columns[],
): Adapted | undefined {
  if (source?.files && source.definition?.upstream && options.arch)
    throw new UserError('The checkpoint brings its architecture. Remove this, or change it with `config`.', [
      'arch',
    ]);
  if (source?.files?.part0 && source.definition && options.layout)
    throw new UserError('Its family tells the layout of a checkpoint. Remove this.', ['layout']);
  if (options.arch || !source || !isPretrained(source.definition?.arch)) return checkNoneFor(options);
  const old = source.definition as Pretrained;
  const data = datasets.length > 0 ? within(['data'], () => mergeColumns(datasets)) : undefined;
  if (source.unknownClass && !data && !options.task) {
    const problem = lacksHead(options.weights?.text ?? '', source.unknownClass);
    throw new UserError(`${problem} Give it \`data\` for a new one, or \`task: embedding\`.`, ['weights']);
  }
  const family = familyWith(old.arch, options.config);
  const { reads, maxLength: longest } = familyOf({ family });
  const given = data && (Object.values(data.inputs)[0] ?? data.targets);
  if (data && (reads === 'text' ? given?.kind !== 'text' : !data.inputs.image))
    throw new UserError(`This model reads ${reads}, and the data has ${describeColumn(given)}.`, ['data']);
  const task = taskOf(options, old, data);
  within([options.task ? 'task' : 'data'], () => checkTask({ family }, task));
  checkUsed(options, task, reads === 'text');

  const isSameTask = task === ownTask(old);
  const kept = isSameTask ? inOutputOrder(data ? data.targets : old.targets, old.targets) : undefined;
  const targets = kept ?? data?.targets;
  if (!targets && (task === 'classification' || task === 'tokenClassification'))
    throw new UserError('A new head needs `data` with targets.', ['task']);
  const columns =
    reads === 'text'
      ? textColumns(task, {
          tokenizer: truncating(old, options.maxLength, longest),
          given,
          targets,
          maskRate: options.maskRate,
          hasHeads: !!(options.heads ?? (!data && old.heads)),
        })
      : {
          inputs: readAs(old.inputs, data?.inputs.image),
          targets: task === 'embedding' ? undefined : targets,
        };
  const { pooling, unitLength } = isSameTask ? old.arch : ({} as Partial<PretrainedArch>);
  const arch = pretrainedArch({ family, task, pooling: options.pooling ?? pooling, unitLength });
  return { ...columns, arch, isSameTask, keepsOutputs: kept !== undefined };
}

/** Adds a new head to what starts fresh, and the old one to what is left behind. */
export function withHeadChange(
  { reset = [], drop = [] }: Transfer,
  adapted: Adapted | undefined,
  weights: readonly WeightSpec[],
  tensors: Record<string, Spec>,
): Transfer {
  if (!adapted) return { reset, drop };
  const { arch, isSameTask, keepsOutputs } = adapted;
  const [family, offered] = [familyOf(arch), Object.keys(tensors)];
  const head = weights.filter(({ part }) => part === 'head');
  const outputBlock = head.at(-1)?.block;
  const hasClasses = arch.task === 'classification' || arch.task === 'tokenClassification';
  function isFresh({ name, part, block }: WeightSpec): boolean {
    if (part === 'head' && hasClasses && block === outputBlock) return !keepsOutputs;
    const mayLack =
      part === 'head' ? !isSameTask || arch.task === 'embedding' : !isSameTask && isOptional(family, name);
    return mayLack && !offered.includes(name);
  }
  return {
    reset: [...reset, ...weights.filter(isFresh).map(({ name }) => name)],
    drop: [...drop, ...surplus(family, weights, offered)],
  };
}
