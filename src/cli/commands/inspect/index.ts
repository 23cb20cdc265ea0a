// The commands that look at results. Only their flags are here: the rest is loaded when one is used.
import { Command, InvalidArgumentError, Option } from 'commander';
import { collect, formatOption, withPipelineFlags, withTableFlags } from '../../flags.ts';

const SOURCE = 'a pipeline, or a run by its name or id (default: the last run)';

function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError('Give a port, up to 65535.');
  return Number(text);
}

function command(name: string, description: string): Command {
  return withPipelineFlags(new Command(name).description(description));
}

export const inspectCommands = [
  new Command('runs')
    .description('list the runs that are kept, the newest first')
    .option('--store <DIR>', 'where results are kept')
    .option('--all', 'also those that had nothing to do')
    .option('--json', 'print one JSON object on stdout')
    .action(async (flags) => (await import('./runs.ts')).runs(flags)),
  withTableFlags(
    command('metrics', 'print metrics: sweeps and runs side by side, with the mean and deviation over seeds'),
  )
    .argument('[FILE|RUN...]', SOURCE)
    .option('--epochs', 'every epoch, not only the last')
    .action(async (sources, flags) => (await import('./metrics.ts')).metrics(sources, flags)),
  command('diff', 'say how two runs differ in options, data and code, and what that did to the metrics')
    .argument('[BEFORE]', 'a run by its name or id, or a pipeline (default: the one before the last run)')
    .argument('[AFTER]', 'the same (default: the last run)')
    .action(async (before, after, flags) => (await import('./diff.ts')).diff(before, after, flags)),
  command('graph', 'draw the graph, coloured by what is stale')
    .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
    .argument('[NODE...]', 'draw only these, and what they need')
    .addOption(formatOption('terminal', 'mermaid', 'dot', 'svg', 'json'))
    .option('--copies', "draw each of a sweep's copies")
    .action(async (file, targets, flags) => (await import('./graph.ts')).graph(file, targets, flags)),
  command('report', 'write one HTML file with the graph, curves, pictures, claims and provenance')
    .argument('[FILE|RUN]', SOURCE)
    .option('-o, --output <FILE>', 'where to write it (default: report.html)')
    .addOption(
      new Option('--watch', 'serve it on this machine, and follow a running pipeline').conflicts('output'),
    )
    .option(
      '--compare [RUN]',
      'also hold this run, to compare with; repeatable; with no RUN, the recent runs, as --watch does',
      (text, earlier?: string[] | boolean) => collect(text, Array.isArray(earlier) ? earlier : []),
    )
    .option('--no-samples', 'leave out the worst samples, pictures and texts, for a report that is shared')
    .option('--port <N>', 'for --watch (default: a free one)', port)
    .action(async (source, flags) => (await import('./report.ts')).report(source, flags)),
  new Command('mlflow')
    .description('send a run to an MLflow tracking server')
    .option('--store <DIR>', 'where results are kept')
    .argument('[RUN]', 'by its name or id (default: the last run)')
    .option('--to <URL>', 'the server (default: $MLFLOW_TRACKING_URI)')
    .action(async (run, flags) => (await import('./trackers.ts')).mlflow(run, flags)),
  new Command('wandb')
    .description('send a run to Weights & Biases')
    .option('--store <DIR>', 'where results are kept')
    .argument('[RUN]', 'by its name or id (default: the last run)')
    .option('--to <PROJECT>', "PROJECT or ENTITY/PROJECT (default: $WANDB_PROJECT, or the pipeline's name)")
    .action(async (run, flags) => (await import('./trackers.ts')).wandb(run, flags)),
];
