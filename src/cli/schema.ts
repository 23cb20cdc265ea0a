import type { Command } from 'commander';
import { NODE_TYPES } from '../nodes/index.ts';

export async function schemaText(): Promise<string> {
  const { pipelineSchema } = await import('../pipeline/json-schema.ts');
  return `${JSON.stringify(pipelineSchema(NODE_TYPES))}\n`;
}

export function addSchema(program: Command): void {
  program
    .command('schema')
    .description('print the JSON Schema of a pipeline, for editors')
    .action(async () => void process.stdout.write(await schemaText()));
}
