import { relative, resolve } from 'node:path';
import { Command, Option } from 'commander';
import type { ComputeFlags } from '../../api/compute.ts';
import { bytesText } from '../../common/format.ts';
import { itemsOf } from '../../common/graph.ts';
import { checkDestination } from '../../engine/user-files.ts';
import { type Format, formatOf, formatSchema, pathsOf } from '../../nodes/export/options.ts';
import { contextOfPipeline } from '../destination.ts';
import { collect, type PipelineFlags, wholeNumber, withStepFlags } from '../flags.ts';
import { runForOne } from '../one-step.ts';
import { printJson } from '../output.ts';

interface ExportFlags extends PipelineFlags, ComputeFlags {
  to: string;
  format?: Format;
  layout?: string;
  input?: string[];
  length?: number;
  ema?: boolean;
}

/** The name of the node that the command adds: one that the pipeline does not have. */
function unusedName(taken: readonly string[]): string {
  let name = 'export';
  for (let count = 2; taken.includes(name); count++) name = `export-${count}`;
  return name;
}

async function exportModel(file: string, model: string, flags: ExportFlags): Promise<void> {
  const { format, layout, input: inputs, length, ema: useEma } = flags;
  const to = { text: flags.to, absolute: resolve(flags.to) };
  const context = await contextOfPipeline(file, flags);
  for (const path of Object.values(pathsOf(formatOf({ format, to }), to)))
    await checkDestination(context, path, relative('.', path));
  const node = { type: 'export', model, to: to.absolute, format, layout, inputs, length, useEma };
  const name = unusedName(itemsOf(context.project.graph).map((each) => each.name));
  const overlay = {
    name: 'pipe export',
    text: `nodes:\n  ${name}: ${JSON.stringify(node).replaceAll('${', '$$${')}`,
    folder: process.cwd(),
  };
  const step = await runForOne(file, name, flags, { overlay });
  if (flags.json) printJson({ ok: !!step, steps: step ? [step.report] : [] });
  else if (step) {
    const { metrics, outputs } = step.report;
    const beside = outputs.folder ? '' : ', with a JSON file that describes it';
    process.stdout.write(`Exported ${model} to ${flags.to} (${bytesText(metrics.bytes)})${beside}.\n`);
  }
}

const command = new Command('export')
  .description("write a node's model for other programs")
  .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
  .argument('<NODE>', 'a node that gives a model, such as best or train@3')
  .requiredOption('--to <PATH>', 'a file that ends in .onnx or .safetensors, or a folder');

export const exportCommand = withStepFlags(command)
  .addOption(
    new Option(
      '--format <NAME>',
      'default: by --to; for a folder, transformers if the model is pretrained',
    ).choices(formatSchema.options),
  )
  .addOption(new Option('--layout <NAME>', 'for safetensors (default: pipe)').choices(['pipe', 'pytorch']))
  .option('--input <NAME>', 'for ONNX: take only this input of several; repeatable', collect)
  .option('--length <N>', 'for ONNX: the tokens that texts are padded to', wholeNumber)
  .option('--ema', 'the moving average of the weights')
  .action(exportModel);
