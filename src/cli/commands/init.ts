import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { UserError } from '../../common/errors.ts';
import { packageFolder } from '../../common/package.ts';
import { statIfPresent } from '../../common/walk.ts';
import { oneLine } from '../../runs/format.ts';
import { collect } from '../flags.ts';
import type { Draft, DraftFlags } from '../init/index.ts';
import { TEMPLATES } from '../init/names.ts';
import { printLine } from '../output.ts';
import { showProgress } from '../terminal/progress.ts';
import { schemaText } from './schema.ts';

const SCHEMA = 'pipe.schema.json';

/** As a shell takes it for one word. */
function shellWord(word: string): string {
  return /^[\p{L}\p{N}_./:=@%+,-]+$/u.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Gives its path, and what happened to it. */
async function save(folder: string, name: string, body: string): Promise<[file: string, verb: string]> {
  const file = join(folder, `${name}.yaml`);
  const text = `# yaml-language-server: $schema=${SCHEMA}\n${body}`;
  const exists = existsSync(file);
  if (exists && readFileSync(file, 'utf8') !== text) {
    throw new UserError(
      `${file} exists already, and is left as it is. Rename it, or name another folder: pipe init FOLDER`,
    );
  }
  mkdirSync(folder, { recursive: true });
  if (!exists) writeFileSync(file, text, { flag: 'wx' });
  writeFileSync(join(folder, SCHEMA), await schemaText());
  return [file, exists ? 'There is' : 'Wrote'];
}

function nextCommands(file: string, { example, facts }: Draft): string[] {
  const output =
    facts.targets?.kind === 'masks' ? ['--masks', 'predicted-masks'] : ['--to', 'predictions.csv'];
  const input = 'path' in example ? [example.path, ...output] : [`--prompt=${example.prompt}`];
  const commands = [
    ['peek', file],
    ['run', file],
    ['predict', file, 'best', ...input],
  ];
  return commands.map((words) => `  pipe ${words.map((word) => shellWord(oneLine(word))).join(' ')}`);
}

async function initFor(folder: string, flags: DraftFlags): Promise<void> {
  const { draftPipeline } = await import('../init/index.ts');
  const { dataText } = await import('../terminal/data.ts');
  const draft = await draftPipeline(folder, flags, showProgress());
  const [file, verb] = await save(folder, draft.name, draft.text);
  printLine(`Read ${oneLine(flags.data)} in the format ${draft.format}:\n\n${dataText(draft.facts)}`);
  if (draft.notes.length > 0) printLine(draft.notes.map((note) => `- ${oneLine(note)}\n`).join(''));
  printLine([`${verb} ${file}, ${oneLine(draft.what)}. Next:`, ...nextCommands(file, draft)].join('\n'));
}

async function init(folder: string, flags: Partial<DraftFlags>): Promise<void> {
  if (statIfPresent(folder)?.isFile())
    throw new UserError(
      `${folder} is a file. Name a folder: pipe init FOLDER, or your data: pipe init --data PATH`,
    );
  if (flags.data !== undefined) return initFor(folder, { ...flags, data: flags.data });
  const [given] = Object.keys(flags).filter((flag) => flag !== 'logLevel');
  if (given) throw new UserError(`--${given} needs your data. Add --data PATH.`);
  const [file, verb] = await save(
    folder,
    'pretrain',
    readFileSync(join(packageFolder, 'pipelines/pretrain.yaml'), 'utf8'),
  );
  printLine(`${verb} ${file}, a commented pipeline on MNIST. Next: pipe run ${file}`);
}

export const initCommand = new Command('init')
  .description('write a pipeline to start from: for your data, or else on MNIST')
  .argument('[FOLDER]', 'where to write it', '.')
  .option(
    '--data <PATH>',
    'a table, a text, or a folder of tables, texts, pictures, recordings, videos or arrays',
  )
  .addOption(new Option('--template <NAME>', 'the kind of data (default: found)').choices(TEMPLATES))
  .option('--target <COLUMN>', 'the column to predict; for parallel text, the side to write (default: found)')
  .option('--text <COLUMN>', 'the column of free text, or twice for a pair (default: found)', collect)
  .option('--columns <A,B>', 'for a table with no header: the names of its columns', (names: string) =>
    names.split(',').map((name) => name.trim()),
  )
  .option('--config <NAME>', "for a Hugging Face data set's folder: which of its configs")
  .option('--model <NAME>', 'a pretrained model to fine-tune: hf:OWNER/NAME, or a folder')
  .action(init);
