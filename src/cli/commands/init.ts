import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isAbsolute, join, relative, sep } from 'node:path';
import { Command, Option } from 'commander';
import { UserError } from '../../common/errors.ts';
import { packageFolder } from '../../common/package.ts';
import { statIfPresent } from '../../common/walk.ts';
import { TEMPLATES, templateFor } from './init-templates.ts';
import { schemaText } from './schema.ts';

const SCHEMA = 'pipe.schema.json';

interface InitFlags {
  data?: string;
  template?: string;
  target?: string;
}

/** The pipeline's name, its text, and what it is. */
function draft(folder: string, { data, template, target }: InitFlags): [string, string, string] {
  if (data === undefined) {
    if (template ?? target)
      throw new UserError(`${template ? '--template' : '--target'} needs your data. Add --data PATH.`);
    const text = readFileSync(join(packageFolder, 'pipelines/pretrain.yaml'), 'utf8');
    return ['pretrain', text, 'a commented pipeline on MNIST'];
  }
  if (!statIfPresent(data)) throw new UserError(`There is no file or folder ${data}.`);
  const name = template ?? templateFor(data);
  if (target !== undefined && name !== 'table')
    throw new UserError(`--target names a table's column, and ${data} is read as ${name}.`);
  const spelled = (isAbsolute(data) ? data : relative(folder, data) || '.').split(sep).join('/');
  return [name, TEMPLATES[name]({ path: data, spelled, target }), `a pipeline for ${data}`];
}

async function init(folder: string, flags: InitFlags): Promise<void> {
  if (statIfPresent(folder)?.isFile())
    throw new UserError(
      `${folder} is a file. Name a folder: pipe init FOLDER, or your data: pipe init --data PATH`,
    );
  const [name, body, what] = draft(folder, flags);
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
  .action(init);
