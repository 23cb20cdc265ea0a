// The pipeline that `pipe init --model` writes: a pretrained model, fine-tuned on the user's data.

import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { statIfPresent } from '../../common/walk.ts';
import type { ColumnRole, TextColumn } from '../../data/columns.ts';
import type { Format } from '../../data/formats/reader.ts';
import { inputsOfSample } from '../../data/formats/reader.ts';
import { isFreeText } from '../../data/formats/tables/first-rows.ts';
import type { Listener } from '../../engine/events.ts';
import { checkpointFolder } from '../../engine/hub/index.ts';
import type { Definition } from '../../models/definition.ts';
import { familyOf, type PretrainedArch } from '../../models/pretrained/architecture.ts';
import { readCheckpoint } from '../../models/pretrained/checkpoint.ts';
import type { Layout } from './layout.ts';
import { quoted, type Recipe } from './pipeline-text.ts';
import { lookAt, type Start } from './reading.ts';

const MOST_TOKENS = 256;
const PASSAGE_CHARACTERS = 512;

/** As it was typed, and as the pipeline will write it. */
interface ModelName {
  path: string;
  spelled: string;
}

/** What is known of the data before the model is. */
interface Data {
  reads: 'text' | 'pictures';
  /** Nothing if it has only its own text to predict. */
  task?: 'classification' | 'tokenClassification';
  purpose: string;
  format: Format;
}

/** A pretrained model reads only text, so the columns are named. */
function textColumns(path: string, { survey, samples }: Start): string[] {
  const others = survey?.roles.filter(({ role }) => role !== 'target') ?? [];
  const names = others.map(({ name }) => name);
  const sentences = others
    .filter(({ role }) => others.length === 1 || role === 'text')
    .map(({ name }) => name);
  // Phrases that are too short to pass for sentences beside other features count too, unless that makes too many.
  const cellsOf = (name: string): unknown[] => samples.map(({ row }) => row?.()[name]);
  const phrases = names.filter((name) => sentences.includes(name) || isFreeText(cellsOf(name)));
  // The only column beside a text is its pair, if it has a new value in most rows and is no identifier.
  const isVaried = ({ name, role }: ColumnRole): boolean =>
    phrases.includes(name) || (role === 'category' && 2 * unique(cellsOf(name)).length > samples.length);
  if (others.length === 2 && phrases.length > 0 && others.every(isVaried)) return names;
  const found = [phrases, sentences].find(({ length }) => length === 1 || length === 2);
  if (found) return found;
  throw new UserError(
    `Say which column has the text: --text COLUMN, or twice for a pair. ${path} has: ${listed(names, 12)}.`,
  );
}

function dataOf(path: string, layout: Layout): Promise<Data> {
  const { format, target } = layout;
  return lookAt(layout, 'train', async (start): Promise<Data> => {
    if (format.type === 'text') return { reads: 'text', purpose: 'model your text', format };
    const [first] = start.samples;
    const [input] = await inputsOfSample(first);
    const kind = typeof first.target === 'object' ? first.target.kind : undefined;
    if (kind === 'tags') return { reads: 'text', task: 'tokenClassification', purpose: 'tag words', format };
    if (input.kind === 'picture' && input.framesKept === undefined && format.type !== 'segmentation')
      return { reads: 'pictures', task: 'classification', purpose: 'classify pictures', format };
    if (!start.survey || (input.kind !== 'row' && input.kind !== 'text'))
      throw new UserError(
        `pipe init fine-tunes on pictures with classes, tables of texts, tagged words and running text, and ${path} is none of those. Leave --model out.`,
      );
    const columns = format.text ? [format.text as string | string[]].flat() : textColumns(path, start);
    const read = columns.map(quoted).join(' and ');
    const named = { ...format, text: columns.length === 1 ? columns[0] : columns };
    return target === undefined
      ? { reads: 'text', purpose: `model the text in ${read}`, format: named }
      : {
          reads: 'text',
          task: 'classification',
          purpose: `predict ${quoted(target)} from ${read}`,
          format: named,
        };
  });
}

function checkFit(path: string, model: ModelName, data: Data, arch: PretrainedArch): void {
  const { reads, classes } = familyOf(arch);
  if (reads !== data.reads)
    throw new UserError(`${model.path} reads ${reads}, and ${path} has ${data.reads}. Name another --model.`);
  if (data.task && !classes[data.task])
    throw new UserError(
      `A ${arch.family.type} model cannot ${data.task === 'classification' ? 'predict a class or a number' : 'tag words'}. Name another --model, such as hf:distilbert/distilbert-base-uncased.`,
    );
  if (!data.task && arch.task !== 'causalLanguage' && arch.task !== 'maskedLanguage')
    throw new UserError(
      `Text with no labels needs a causal or a masked language model, such as hf:openai-community/gpt2, and ${model.path} is for ${arch.task}. For labels, give a table and its --target.`,
    );
}

function maxLengthOf({ inputs, targets }: Definition): number {
  return ((inputs.tokens ?? targets) as TextColumn | undefined)?.own?.maxLength ?? Number.POSITIVE_INFINITY;
}

function nodesOf(model: ModelName, { task, reads }: Data, maxLength: number): string {
  const net = [
    `    weights: ${quoted(model.spelled)}`,
    '    data: data',
    task &&
      `    task: ${task}${task === 'classification' ? ' # For a target of numbers, that is a regression.' : ''}`,
    task &&
      reads === 'text' &&
      `    maxLength: ${Math.min(MOST_TOKENS, maxLength)} # Longer texts are cut to this many tokens.`,
  ];
  // A new head needs a high rate, which would wreck what is pretrained. A language model's head is pretrained too.
  const [lr, preset] = task
    ? [
        '1e-3',
        'lrScale: 0.05, lrFactor: 0.95 } # The pretrained weights learn at a twentieth of the rate, or less.',
      ]
    : ['5e-5', 'lrFactor: 0.95 } # Each block learns a little slower than the one above it.'];
  return `  net:
    type: buildModel
${net.filter(Boolean).join('\n')}
  thaw: # The first epoch trains only the ${task ? 'head' : 'top of the model'}. Each of the next three adds a third of the rest, from the top down.
    type: freeze
    model: net
    preset: { type: gradual, stages: 3, ${preset}
    evalMode: true # Frozen blocks have no dropout, so their outputs are computed once and stored.
  train:
    type: trainEpoch
    model: net
    data: data
    freeze: thaw
    epochs: \${epochs}
    batchSize: ${task ? 16 : 8}
    clipNorm: 1
    optimizer: { type: adamw, lr: ${lr} }`;
}

/** The data is looked at first, so that a mistake in the flags is found before anything is downloaded. */
export async function fineTuning(
  path: string,
  layout: Layout,
  model: ModelName,
  listener?: Listener,
): Promise<{ changes: Partial<Layout>; recipe: Recipe; purpose: string }> {
  const data = await dataOf(path, layout);
  const folder = await checkpointFolder(model.path, { listener });
  if (!statIfPresent(folder)?.isDirectory())
    throw new UserError(
      `There is no folder ${model.path}. --model takes one that save_pretrained wrote, or a model of the Hub as hf:OWNER/NAME.`,
    );
  const { definition } = readCheckpoint(folder, model.path);
  checkFit(path, model, data, definition.arch as PretrainedArch);
  const { format, purpose } = data;
  const maxLength = maxLengthOf(definition);
  const passages = {
    format: { ...format, length: Math.min(PASSAGE_CHARACTERS, maxLength) },
    comment: 'In characters. Without it, each line is a sample.',
  };
  const title = `Fine-tunes a pretrained model to ${purpose}.`;
  return {
    changes: format.type === 'text' ? passages : { format },
    recipe: { title, epochs: 5, nodes: nodesOf(model, data, maxLength) },
    purpose,
  };
}
