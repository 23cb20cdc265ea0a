import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { Argument, Command } from 'commander';
import { errorMessage, UserError } from '../../common/errors.ts';
import { isPlainObject } from '../../common/identity.ts';
import { spelledFrom } from '../../common/paths.ts';
import { decodeText } from '../../common/text.ts';
import { statIfPresent } from '../../common/walk.ts';
import { NODE_TYPES } from '../../nodes/index.ts';
import { loadPipeline } from '../../pipeline/load.ts';
import { log } from '../terminal/log.ts';

interface ImportFlags {
  output?: string;
  data?: string;
}

function readConfig(file: string): Record<string, unknown> {
  if (!statIfPresent(file)?.isFile()) throw new UserError(`There is no file ${file}.`);
  let config: unknown;
  try {
    config = JSON.parse(decodeText(readFileSync(file)));
  } catch (error) {
    throw new UserError(`${file} cannot be read as JSON: ${errorMessage(error)}.`);
  }
  if (!isPlainObject(config)) throw new UserError(`${file} is no config: it must hold one JSON object.`);
  return config;
}

function explained<Value>(lead: string, action: () => Value): Value {
  try {
    return action();
  } catch (error) {
    throw error instanceof UserError ? new UserError(`${lead}${error.message}`) : error;
  }
}

function save(file: string, text: string): void {
  if (statIfPresent(file))
    throw new UserError(`${file} exists already, and is left as it is. Name another file.`);
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text, { flag: 'wx' });
  } catch (error) {
    throw new UserError(`${file} cannot be written: ${errorMessage(error)}.`);
  }
}

async function importConfig(_tool: string, file: string, { output, data }: ImportFlags): Promise<void> {
  const { importClassy } = await import('../../import/classy/index.ts');
  const { notesText, pipelineText } = await import('../../import/write.ts');
  const config = readConfig(file);
  if (data !== undefined && !statIfPresent(`${data}/train`) && !statIfPresent(`${data}/test`))
    throw new UserError(`--data needs a folder that holds train/ and test/, and ${data} has neither.`);
  const target = output ?? 'pipeline.yaml';
  const spell = (path: string): string => spelledFrom(dirname(target), path).replaceAll('${', '$$${');
  const imported = explained(`${file}: `, () => importClassy(config, { data, spell }));
  const { notes, pipeline } = imported;
  if (!pipeline) {
    const missing = notes.filter(({ isMissing }) => isMissing);
    throw new UserError(
      `${notesText(missing, file)}\nNothing can stand in for clips of video, so nothing is written.`,
    );
  }
  const text = pipelineText(imported, `the Classy Vision config ${basename(file)}`);
  explained(`${file} makes a pipeline that pipe refuses, so nothing is written:\n`, () =>
    loadPipeline(target, NODE_TYPES, { text, allowMissingFiles: true }),
  );

  if (output === undefined) process.stdout.write(text);
  else save(output, text);
  if (notes.length > 0) log('warn', notesText(notes, file));
  if (output !== undefined) log('info', `Wrote ${output}. Next: pipe run ${output}`);
}

export const importCommand = new Command('import')
  .description("turn another tool's config into a pipeline, and name what cannot be carried over")
  .addArgument(new Argument('<TOOL>', 'classy is Classy Vision').choices(['classy']))
  .argument('<CONFIG>', 'its JSON file')
  .option('-o, --output <FILE>', 'where to write the pipeline (default: stdout)')
  .option('--data <FOLDER>', "pictures as train/CLASS/ and test/CLASS/, in place of the config's data sets")
  .action(importConfig);
