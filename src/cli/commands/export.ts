import { relative, resolve } from 'node:path';
import { Command, Option } from 'commander';
import type { ComputeFlags } from '../../api/compute.ts';
import { bytesText } from '../../common/format.ts';
import { checkDestination } from '../../engine/user-files.ts';
import { type Format, formatOf, pathsOf } from '../../nodes/export.ts';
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

/** The node that the command adds to the pipeline. */
const NODE = 'pipe-export';

async function exportModel(file: string, model: string, flags: ExportFlags): Promise<void> {
  const { format, layout, input: inputs, length, ema: useEma } = flags;
  const to = { text: flags.to, absolute: resolve(flags.to) };
  const context = await contextOfPipeline(file, flags);
  for (const path of Object.values(pathsOf(formatOf({ format, to }), to)))
    await checkDestination(context, path, relative('.', path));
  const node = { type: 'export', model, to: to.absolute, format, layout, inputs, length, useEma };
  const overlay = {
    name: 'pipe export',
    text: `nodes:\n  ${NODE}: ${JSON.stringify(node).replaceAll('${', '$$${')}`,
    folder: process.cwd(),
  };
  const step = await runForOne(file, NODE, flags, { overlay });
  if (flags.json) printJson({ ok: !!step, steps: step ? [step.report] : [] });
  else if (step)
    process.stdout.write(
      `Exported ${model} to ${flags.to} (${bytesText(step.report.metrics.bytes)}), with a JSON file that describes it.\n`,
    );
}

const command = new Command('export')
  .description("write a node's model for other programs")
  .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
  .argument('<NODE>', 'a node that gives a model, such as best or train@3')
  .requiredOption('--to <PATH>', 'a file that ends in .onnx or .safetensors, or a folder');

export const exportCommand = withStepFlags(command)
  .addOption(
    new Option('--format <NAME>', 'default: by --to, or else safetensors').choices(['onnx', 'safetensors']),
  )
  .addOption(new Option('--layout <NAME>', 'for safetensors (default: pipe)').choices(['pipe', 'pytorch']))
  .option('--input <NAME>', 'for ONNX: take only this input of several; repeatable', collect)
  .option('--length <N>', 'for ONNX: the tokens that texts are padded to', wholeNumber)
  .option('--ema', 'the moving average of the weights')
  .action(exportModel);
