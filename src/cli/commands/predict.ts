import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { extname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Command, Option } from 'commander';
import type { ComputeFlags } from '../../api/compute.ts';
import { BYTE_ORDER_MARK } from '../../common/csv.ts';
import { UserError } from '../../common/errors.ts';
import { isHubName } from '../../common/hub-names.ts';
import { statIfPresent } from '../../common/walk.ts';
import { chooseRuntime } from '../../compute/runtimes/index.ts';
import type { Paths } from '../../data/loading/unlabelled.ts';
import { checkDestination, type WriteContext, writeUserFile } from '../../engine/user-files.ts';
import { type LineFormat, predictionLines } from '../../evaluation/inference/lines.ts';
import type { WritingOptions } from '../../evaluation/inference/predictors.ts';
import type { Model, PredictOptions } from '../../evaluation/inference/trained-model.ts';
import { parseYaml } from '../../pipeline/yaml/parse.ts';
import { type Tree, toPlain } from '../../pipeline/yaml/tree.ts';
import { contextOfFolder, contextOfPipeline } from '../destination.ts';
import {
  checkNoOverrides,
  collect,
  decimal,
  type PipelineFlags,
  wholeNumber,
  withStepFlags,
} from '../flags.ts';
import { pipelineNamed, storeFor } from '../load.ts';
import { runForOne } from '../one-step.ts';
import { EXIT } from '../output.ts';
import { ownDevice, rerunFor } from '../runtime.ts';
import { log, warn } from '../terminal/log.ts';
import { showProgress } from '../terminal/progress.ts';
import { checkMaskFolder, withMaskFiles, withMaskHint } from './predict-masks.ts';

interface PredictFlags extends PipelineFlags, ComputeFlags, WritingOptions {
  to?: string;
  masks?: string;
  format?: LineFormat;
  reader?: string;
  prompt?: string[];
  probabilities?: boolean;
  head?: string;
  batchSize?: number;
  plugin?: string[];
}

const ENDINGS: Record<string, LineFormat> = { '.csv': 'csv', '.jsonl': 'jsonl', '.ndjson': 'jsonl' };

const MODEL_FILE = /\.safetensors$/i;

function formatOf({ to, format, json }: PredictFlags): LineFormat {
  if (json && format === 'csv')
    throw new UserError('--json asks for JSON Lines, and --format for CSV. Give one of them.');
  const chosen = json ? 'jsonl' : (format ?? (to === undefined ? 'csv' : ENDINGS[extname(to).toLowerCase()]));
  if (!chosen) throw new UserError(`${to} ends in neither .csv nor .jsonl. Rename it, or give --format.`);
  return chosen;
}

function readerOf(text: string): PredictOptions['format'] {
  return toPlain(parseYaml({ name: '--reader', text, folder: '.' }) as Tree) as PredictOptions['format'];
}

/** A folder may have a pipeline's name. It is the model if a file follows it, and not a node. */
function isModel(file: string, next: string | undefined): boolean {
  if (MODEL_FILE.test(file) || isHubName(file)) return true;
  return (
    !!statIfPresent(file)?.isDirectory() &&
    (!pipelineNamed(file) || (!!statIfPresent(join(file, 'config.json')) && !!statIfPresent(next ?? '')))
  );
}

/** `NAME=PATH` gives one of a model's inputs, unless a file has that whole name. */
function pathsOf(words: string[]): string[] | Record<string, string> {
  const named = words.flatMap((word) => {
    const [, name, path] = (!statIfPresent(word) && /^([a-z]+)=(.+)$/s.exec(word)) || [];
    return name ? [[name, path]] : [];
  });
  if (named.length === 0) return words;
  const paths = Object.fromEntries(named);
  if (Object.keys(paths).length === words.length) return paths;
  throw new UserError('Give each input once as NAME=PATH, or give only paths.');
}

function withPrompts(paths: string[] | Record<string, string>, { prompt }: PredictFlags): Paths {
  if (!prompt) return paths;
  if (!Array.isArray(paths))
    throw new UserError('--prompt is for a model whose only input is a text. Put the texts in a file.');
  return [...paths, ...prompt.map((text) => ({ text }))];
}

function checkInputs(inputs: readonly string[], { prompt, reader }: PredictFlags): void {
  if (inputs.length === 0 && prompt && reader)
    throw new UserError('--reader says how files are read, and none is named.');
  if (inputs.length === 0 && !prompt)
    throw new UserError(
      'Name the files to predict for: pipe predict FILE NODE INPUT…, or pipe predict MODEL INPUT… For a text model, --prompt TEXT does too.',
    );
  const missing = inputs.find((input) => !statIfPresent(input));
  if (missing === undefined) return;
  const advice = /\s/.test(missing) ? ' If it is a text for the model, put --prompt before it.' : '';
  throw new UserError(`There is no file ${missing}.${advice}`);
}

async function contextFor(
  file: string,
  node: string | undefined,
  flags: PredictFlags,
): Promise<WriteContext> {
  return node === undefined ? contextOfFolder(storeFor({}), '.') : contextOfPipeline(file, flags);
}

/** Throws unless `--to` may be written. */
async function checkedOutput(
  to: string,
  file: string,
  node: string | undefined,
  inputs: string[],
  flags: PredictFlags,
): Promise<WriteContext> {
  const context = await contextFor(file, node, flags);
  const modelFiles =
    node === undefined ? [file, file.replace(MODEL_FILE, '.json'), ...(flags.plugin ?? [])] : [];
  const read = [...inputs, ...modelFiles].map((path) => resolve(path));
  await checkDestination(context, resolve(to), to, read);
  return context;
}

async function modelFor(file: string, flags: PredictFlags, node?: string): Promise<Model | undefined> {
  const options = {
    threads: flags.threads,
    runtime: chooseRuntime(flags.runtime ?? 'auto', flags.device),
    onWarning: warn,
  };
  const { loadWithPlugins, readModel } = await import('../../api/model.ts');
  if (node === undefined) {
    checkNoOverrides(flags);
    const unused =
      (['store', 'jobs', 'remote'] as const).find((name) => flags[name]) ??
      (flags.remoteReadOnly ? 'remote-read-only' : undefined);
    if (unused) throw new UserError(`--${unused} is for running a pipeline, and none is named.`);
    return loadWithPlugins(file, { ...options, plugins: flags.plugin }, showProgress());
  }
  if (flags.plugin)
    throw new UserError('--plugin is for a model in a file. A pipeline lists its own, under `plugins`.');
  const step = await runForOne(file, node, flags);
  step?.plugins?.use();
  return step && readModel(step.report, { ...options, conventions: step.conventions });
}

async function predict(file: string, words: string[], asked: PredictFlags): Promise<void> {
  const flags = { ...asked, device: ownDevice(asked.device) };
  if (await rerunFor(chooseRuntime(flags.runtime ?? 'auto', flags.device), flags.device)) return;
  const [node, given] = isModel(file, words[0]) ? [undefined, words] : [words[0], words.slice(1)];
  if (words.length === 0 && !isModel(file, undefined))
    throw new UserError(`Name the node whose model is to predict, as in: pipe predict ${file} best INPUT…`);
  const format = formatOf(flags);
  if (node !== undefined && given.length === 0 && statIfPresent(node) && !pipelineNamed(file))
    throw new UserError(
      `There is no model or pipeline ${file}. A model from the Hub is named hf:OWNER/NAME.`,
    );
  const files = pathsOf(given);
  const inputs = Object.values(files);
  checkInputs(inputs, flags);
  const paths = withPrompts(files, flags);
  const { to, masks } = flags;
  if (masks !== undefined) checkMaskFolder(masks, inputs);
  const context = to === undefined ? undefined : await checkedOutput(to, file, node, inputs, flags);
  const model = await modelFor(file, flags, node);
  if (!model) return;

  const { head, batchSize, beam, maxLength, sample, temperature, topK, topP, seed, chat } = flags;
  const writing = { beam, maxLength, sample, temperature, topK, topP, seed, chat };
  const reader = flags.reader?.startsWith('{') ? readerOf(flags.reader) : flags.reader;
  const predictions = model.predict(paths, { head, batchSize, ...writing, format: reader, onWarning: warn });
  const shown =
    masks === undefined
      ? withMaskHint(predictions)
      : withMaskFiles(predictions, masks, inputs, await contextFor(file, node, flags));
  const lines = predictionLines(shown, format, flags.probabilities ?? false);
  if (context && to !== undefined) {
    await writeUserFile(context, resolve(to), (staged) => {
      const stream = createWriteStream(staged);
      if (format === 'csv') stream.write(BYTE_ORDER_MARK);
      return pipeline(lines, stream);
    });
    log('info', `Wrote ${to}`);
    return;
  }
  for await (const line of lines) {
    // The reader has left, as `head` does.
    if (!process.stdout.writable) process.exit(EXIT.done);
    if (!process.stdout.write(line)) await once(process.stdout, 'drain').catch(() => undefined);
  }
}

export const predictCommand = withStepFlags(new Command('predict'))
  .description('run a model on new files')
  .usage('FILE NODE INPUT... [options]\n       pipe predict MODEL INPUT... [options]')
  .argument(
    '<FILE>',
    "a pipeline; or a model: hf:OWNER/NAME, a pretrained model's folder, or a .safetensors file that pipe wrote",
  )
  .argument(
    '[INPUT...]',
    'after a pipeline first the node; then files, folders or tables, or NAME=PATH for each of several inputs',
  )
  .option(
    '--prompt <TEXT>',
    'for a text model: a text to continue, translate or classify; repeatable',
    collect,
  )
  .option('--to <PATH>', 'write here, and not to stdout')
  .addOption(
    new Option('--format <NAME>', 'default: by the ending of --to, or else csv').choices(['csv', 'jsonl']),
  )
  .option('--masks <FOLDER>', 'for a model that segments: write each mask here, as a PNG file')
  .option('--probabilities', "add every class's probability")
  .option('--reader <FORMAT>', 'read the inputs in this format: a name, or \'{type: csv, delimiter: ";"}\'')
  .option('--head <NAME>', "which of the model's heads")
  .option('--beam <N>', 'for text: the width of the search (default: 1)', wholeNumber)
  .option(
    '--max-length <N>',
    'for text: the most tokens, not counting the prompt (default: 128)',
    wholeNumber,
  )
  .option('--sample', 'for text: draw each token at random; the next three flags imply it')
  .option('--temperature <T>', 'divide the logits by this', decimal)
  .option('--top-k <K>', 'draw among the K likeliest tokens', wholeNumber)
  .option('--top-p <P>', 'draw among the likeliest tokens whose probabilities add up to P', decimal)
  .option('--seed <N>', 'name the draws (default: 0)', decimal)
  .option('--chat', "take each prompt as a user's message, in the model's chat template")
  .option('--batch-size <N>', 'the most samples at a time', wholeNumber)
  .option(
    '--plugin <PATH>',
    'for a model in a file: a plugin that defines its architecture; repeatable',
    collect,
  )
  .action(predict);
