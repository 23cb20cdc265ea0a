import { Command } from 'commander';
import type { NodeTypes } from '../../engine/node-type.ts';
import { NODE_TYPES } from '../../nodes/index.ts';
import { readPipelineFile } from '../../pipeline/yaml/files.ts';
import { parseYaml } from '../../pipeline/yaml/parse.ts';
import { checkNoOverrides, type PipelineFlags, withOverrideFlags } from '../flags.ts';
import { findPipeline, load } from '../load.ts';

/** The pipeline need not be right yet, since its schema is wanted for writing it. */
async function typesOf(file: string): Promise<NodeTypes> {
  const { loadPlugins } = await import('../../plugins/index.ts');
  const { plugins } = readPipelineFile(findPipeline(file), (source) => parseYaml(source));
  return loadPlugins(plugins, NODE_TYPES).use();
}

export async function schemaText(file?: string): Promise<string> {
  const { pipelineSchema } = await import('../../pipeline/json-schema.ts');
  return `${JSON.stringify(pipelineSchema(file === undefined ? NODE_TYPES : await typesOf(file)))}\n`;
}

async function schema(file: string | undefined, flags: PipelineFlags): Promise<void> {
  if (!file) checkNoOverrides(flags);
  // No override can change the schema, but one that is wrong is still reported.
  else if (flags.set || flags.sweep) await load(file, flags, { allowMissingFiles: true });
  process.stdout.write(await schemaText(file));
}

export const schemaCommand = withOverrideFlags(new Command('schema'))
  .description('print the JSON Schema of a pipeline, for editors')
  .argument('[FILE]', "also describe the components of this pipeline's plugins")
  .action(schema);
