// The pipeline that `pipe init --model` writes: a pretrained model, fine-tuned on the user's data.
import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { listed, suggestion } from '../../common/format.ts';
import { randomStream } from '../../common/random.ts';
import { statIfPresent } from '../../common/walk.ts';
import type { TextColumn } from '../../data/columns.ts';
import { filesIn, namesIn } from '../../data/formats/files.ts';
import { columnName } from '../../data/formats/tables/cells.ts';
import { type FirstCells, firstCells, isFreeText } from '../../data/formats/tables/first-rows.ts';
import { TABLE_EXTENSIONS, tableFormatOf } from '../../data/formats/tables/index.ts';
import { openWorkspace } from '../../data/loading/workspace.ts';
import { checkpointFolder } from '../../engine/hub/index.ts';
import type { Definition } from '../../models/definition.ts';
import { familyOf, type PretrainedArch } from '../../models/pretrained/architecture.ts';
import { readCheckpoint } from '../../models/pretrained/checkpoint.ts';
import { showProgress } from '../terminal/progress.ts';
import { type DataSource, isPicture, isText, pipelineOf, quoted, splitLines } from './init-templates.ts';

const MOST_TOKENS = 256;
const PASSAGE_CHARACTERS = 512;

export interface FineTuning extends DataSource {
  /** As it was typed, and as the pipeline will write it. */
  model: { path: string; spelled: string };
  text?: string[];
}

/** Such a file beside a table may be no table. Any other that cannot be read is an error. */
const NOTE = /\.(txt|json)$/i;

/** What is known of the data before the model is. */
interface Data {
  reads: 'text' | 'pictures';
  /** It has something to predict besides its own text. */
  isLabelled: boolean;
  purpose: string;
  /** The options of its node, for a model that reads so many tokens. */
  lines(maxLength: number): string;
}

function pictures(source: FineTuning): Data {
  const lines = `    format: images # One folder for each class. The model gives the pictures its own size.
${splitLines(source, isPicture)}`;
  return { reads: 'pictures', isLabelled: true, purpose: 'classify pictures', lines: () => lines };
}

function plainText(source: FineTuning): Data {
  const splits = splitLines(source, isText);
  return {
    reads: 'text',
    isLabelled: false,
    purpose: 'model your text',
    lines: (maxLength) =>
      `    format: { type: text, length: ${Math.min(PASSAGE_CHARACTERS, maxLength)} } # In characters. Without it, each line is a sample.\n${splits}`,
  };
}

function columnIn(cells: FirstCells, name: string): string | undefined {
  return [...cells.keys()].find((each) => columnName(each) === columnName(name));
}

function textColumns({ path, target, text }: FineTuning, cells: FirstCells): string[] {
  const names = [...cells.keys()];
  if (names.length === 0) throw new UserError(`${path} has no rows.`);
  for (const name of [target ?? [], text ?? []].flat())
    if (!columnIn(cells, name))
      throw new UserError(`${path} has no column "${name}". ${suggestion(name, names)}`);
  const others = names.filter((name) => target === undefined || name !== columnIn(cells, target));
  if (text?.some((name) => !others.includes(columnIn(cells, name) as string)))
    throw new UserError(`"${target}" is the --target, so it cannot be the --text too.`);
  const found = text ?? others.filter((name) => others.length === 1 || isFreeText(cells.get(name) ?? []));
  if (found.length === 1 || found.length === 2) return found;
  throw new UserError(
    `Say which column has the text: --text COLUMN, or twice for a pair. ${path} has: ${listed(others, 12)}.`,
  );
}

async function table(source: FineTuning): Promise<Data> {
  const { path, target, text = [] } = source;
  if (text.length > 2) throw new UserError('A model reads one text, or a pair. Give --text at most twice.');
  if (target === undefined && text.length !== 1)
    throw new UserError(
      'Say which column to predict: --target COLUMN. Or, to train a language model on one column: --text COLUMN',
    );
  const format = tableFormatOf(namesIn(path));
  const workspace = openWorkspace(
    () => join(tmpdir(), `pipe-${randomUUID()}`),
    () => undefined,
  );
  const reading = { ...workspace, random: randomStream };
  const wanted = target ?? text[0];
  const tables = new Map<string, FirstCells>();
  const problems: UserError[] = [];
  try {
    for (const file of filesIn({ path, name: path }, TABLE_EXTENSIONS[format], reading)) {
      await firstCells(file, format, reading, [wanted, ...text]).then(
        (cells) => tables.set(file.relative, cells),
        (error) =>
          error instanceof UserError && NOTE.test(file.name) ? problems.push(error) : Promise.reject(error),
      );
    }
  } finally {
    workspace.close();
  }
  // Benchmarks come with notes, and with a test file whose labels are kept secret.
  const usable = new Map([...tables].filter(([, cells]) => columnIn(cells, wanted)));
  if (usable.size === 0 && problems.length > 0) throw problems[0];
  const [cells] = (usable.size > 0 ? usable : tables).values();
  const columns = textColumns(source, cells).map(quoted);
  const lines = [
    `    format: { type: ${format}, text: ${columns.length === 1 ? columns[0] : `[${columns.join(', ')}]`} }`,
    ...(target === undefined ? [] : [`    target: ${quoted(target)}`]),
    splitLines(source, (name) => usable.has(name.normalize('NFC'))),
  ];
  const input = columns.join(' and ');
  const purpose =
    target === undefined ? `model the text in ${input}` : `predict ${quoted(target)} from ${input}`;
  return { reads: 'text', isLabelled: target !== undefined, purpose, lines: () => lines.join('\n') };
}

const DATA: Record<string, (source: FineTuning) => Data | Promise<Data>> = {
  images: pictures,
  table,
  text: plainText,
};

function checkFit({ path, model }: FineTuning, data: Data, arch: PretrainedArch): void {
  const { reads, classes } = familyOf(arch);
  if (reads !== data.reads)
    throw new UserError(`${model.path} reads ${reads}, and ${path} has ${data.reads}. Name another --model.`);
  if (data.isLabelled && !classes.classification)
    throw new UserError(
      `A ${arch.family.type} model cannot predict a class or a number. Name another --model, such as hf:distilbert/distilbert-base-uncased.`,
    );
  if (!data.isLabelled && arch.task !== 'causalLanguage' && arch.task !== 'maskedLanguage')
    throw new UserError(
      `Text with no labels needs a causal or a masked language model, such as hf:openai-community/gpt2, and ${model.path} is for ${arch.task}. For labels, give a table and its --target.`,
    );
}

function maxLengthOf({ inputs, targets }: Definition): number {
  return ((inputs.tokens ?? targets) as TextColumn | undefined)?.own?.maxLength ?? Number.POSITIVE_INFINITY;
}

function nodesOf({ model }: FineTuning, data: Data, maxLength: number): string {
  const { isLabelled, reads } = data;
  const net = [
    `    weights: ${quoted(model.spelled)}`,
    '    data: data',
    isLabelled && '    task: classification # For a target of numbers, that is a regression.',
    isLabelled &&
      reads === 'text' &&
      `    maxLength: ${Math.min(MOST_TOKENS, maxLength)} # Longer texts are cut to this many tokens.`,
  ];
  // A new head needs a high rate, which would wreck what is pretrained. A language model's head is pretrained too.
  const [lr, preset] = isLabelled
    ? [
        '1e-3',
        'lrScale: 0.05, lrFactor: 0.95 } # The pretrained weights learn at a twentieth of the rate, or less.',
      ]
    : ['5e-5', 'lrFactor: 0.95 } # Each block learns a little slower than the one above it.'];
  return `  data:
    type: loadData
${data.lines(maxLength)}
    # limit: 1000 # For a quick first try, trains on only this many samples.
  net:
    type: buildModel
${net.filter(Boolean).join('\n')}
  thaw: # The first epoch trains only the ${isLabelled ? 'head' : 'top of the model'}. Each of the next three adds a third of the rest, from the top down.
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
    batchSize: ${isLabelled ? 16 : 8}
    clipNorm: 1
    optimizer: { type: adamw, lr: ${lr} }`;
}

/** The data is looked at first, so that a mistake in the flags is found before anything is downloaded. */
export async function fineTuning(
  template: string,
  source: FineTuning,
): Promise<{ text: string; purpose: string }> {
  const data = await DATA[template](source);
  const { path } = source.model;
  const folder = await checkpointFolder(path, { listener: showProgress() });
  if (!statIfPresent(folder)?.isDirectory())
    throw new UserError(
      `There is no folder ${path}. --model takes one that save_pretrained wrote, or a model of the Hub as hf:OWNER/NAME.`,
    );
  const { definition } = readCheckpoint(folder, path);
  checkFit(source, data, definition.arch as PretrainedArch);
  const title = `Fine-tunes a pretrained model to ${data.purpose}.`;
  const text = pipelineOf('finetune', title, 5, nodesOf(source, data, maxLengthOf(definition)));
  return { text, purpose: data.purpose };
}
