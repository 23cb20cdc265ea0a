import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isAbsolute, join, relative, sep } from 'node:path';
import { Command, Option } from 'commander';
import { UserError } from '../../common/errors.ts';
import { isHubName } from '../../common/hub-names.ts';
import { packageFolder } from '../../common/package.ts';
import { statIfPresent } from '../../common/walk.ts';
import { collect } from '../flags.ts';
import { TEMPLATES, templateFor } from './init-templates.ts';
import { schemaText } from './schema.ts';

const SCHEMA = 'pipe.schema.json';

interface InitFlags {
  data?: string;
  template?: string;
  target?: string;
  model?: string;
  text?: string[];
}

/** The pipeline's name, its text, and what it is. */
async function draft(folder: string, flags: InitFlags): Promise<[string, string, string]> {
  const { data, template, target, model, text } = flags;
  if (data === undefined) {
    const [given] = Object.keys(flags);
    if (given) throw new UserError(`--${given} needs your data. Add --data PATH.`);
    const example = readFileSync(join(packageFolder, 'pipelines/pretrain.yaml'), 'utf8');
    return ['pretrain', example, 'a commented pipeline on MNIST'];
  }
  if (!statIfPresent(data)) throw new UserError(`There is no file or folder ${data}.`);
  const name = template ?? templateFor(data);
  if ((target ?? text) !== undefined && name !== 'table')
    throw new UserError(
      `${target === undefined ? '--text' : '--target'} names a table's column, and ${data} is read as ${name}.`,
    );
  const spell = (path: string): string =>
    (isAbsolute(path) ? path : relative(folder, path) || '.').split(sep).join('/');
  const source = { path: data, spelled: spell(data), target };
  if (model === undefined) {
    if (text) throw new UserError('--text names what a pretrained model reads. Add --model hf:OWNER/NAME.');
    return [name, TEMPLATES[name](source), `a pipeline for ${data}`];
  }
  const { fineTuning } = await import('./init-fine-tuning.ts');
  const spelled = isHubName(model) ? model : spell(model);
  const made = await fineTuning(name, { ...source, text, model: { path: model, spelled } });
  return ['finetune', made.text, `which fine-tunes ${model} to ${made.purpose}`];
}

async function init(folder: string, flags: InitFlags): Promise<void> {
  if (statIfPresent(folder)?.isFile())
    throw new UserError(
      `${folder} is a file. Name a folder: pipe init FOLDER, or your data: pipe init --data PATH`,
    );
  const [name, body, what] = await draft(folder, flags);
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
  process.stdout.write(`${exists ? 'There is' : 'Wrote'} ${file}, ${what}. Next: pipe run ${file}\n`);
}

export const initCommand = new Command('init')
  .description('write a pipeline to start from: for your data, or else on MNIST')
  .argument('[FOLDER]', 'where to write it', '.')
  .option('--data <PATH>', 'a folder of pictures, a table, or text')
  .addOption(
    new Option('--template <NAME>', "default: by the data's file endings").choices(Object.keys(TEMPLATES)),
  )
  .option('--target <COLUMN>', 'for a table: the column to predict')
  .option('--model <NAME>', 'a pretrained model to fine-tune: hf:OWNER/NAME, or a folder')
  .option(
    '--text <COLUMN>',
    'with --model: the column that it reads, or twice for a pair (default: found)',
    collect,
  )
  .action(init);
