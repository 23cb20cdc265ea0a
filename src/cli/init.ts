import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import { UserError } from '../common/errors.ts';
import { packageFolder } from '../common/package.ts';
import { statIfPresent } from '../common/walk.ts';
import { schemaText } from './schema.ts';

const TEMPLATE = 'pretrain.yaml';
const SCHEMA = 'pipe.schema.json';

async function init(folder: string): Promise<void> {
  if (statIfPresent(folder)?.isFile())
    throw new UserError(`${folder} is a file. Name a folder: pipe init FOLDER`);
  const target = join(folder, TEMPLATE);
  const template = readFileSync(join(packageFolder, 'pipelines', TEMPLATE), 'utf8');
  const text = `# yaml-language-server: $schema=${SCHEMA}\n${template}`;
  const exists = existsSync(target);
  if (exists && readFileSync(target, 'utf8') !== text) {
    throw new UserError(
      `${target} exists already, and is left as it is. Rename it, or name another folder: pipe init FOLDER`,
    );
  }
  mkdirSync(folder, { recursive: true });
  if (!exists) writeFileSync(target, text, { flag: 'wx' });
  writeFileSync(join(folder, SCHEMA), await schemaText());
  process.stdout.write(
    `${exists ? 'There is' : 'Wrote'} ${target}, a commented pipeline on MNIST. Next: pipe run ${target}\n`,
  );
}

export function addInit(program: Command): void {
  program
    .command('init')
    .description('write a pipeline to start from')
    .argument('[FOLDER]', 'where to write it', '.')
    .action(init);
}
