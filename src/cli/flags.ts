// The flags that several commands share, and the parsers of their values.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { UserError } from '../common/errors.ts';
import { parseBytes, parseSeconds } from '../common/quantities.ts';
import { RUNTIME_NAMES } from '../compute/runtimes/index.ts';

export interface PipelineFlags {
  set?: string[];
  sweep?: string[];
  store?: string;
  json?: boolean;
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('Give a whole number, 1 or more.');
  return Number(text);
}

export function decimal(text: string): number {
  if (text.trim() === '' || !Number.isFinite(Number(text))) throw new InvalidArgumentError('Give a number.');
  return Number(text);
}

export function seconds(text: string): number {
  if (parseSeconds(text) >= 0) return parseSeconds(text);
  throw new InvalidArgumentError('Give a time such as 90s, 15m, 2h or 30d.');
}

export function bytes(text: string): number {
  if (parseBytes(text) >= 0) return parseBytes(text);
  throw new InvalidArgumentError('Give a size such as 500MB or 20GB.');
}

export function withOverrideFlags(command: Command): Command {
  return command
    .option(
      '--set <PATH=VALUE>',
      "change seed, a param, or a node's option (NODE.option.sub); repeatable",
      collect,
    )
    .option('--sweep <PATH=A,B>', 'make one copy for each value; repeatable', collect);
}

export function withPipelineFlags(command: Command): Command {
  return withOverrideFlags(command)
    .option('--store <DIR>', 'where results are kept (default: artifacts/ in the project)')
    .option('--json', 'print one JSON object on stdout');
}

export function withComputeFlags(command: Command): Command {
  return command
    .option('-j, --jobs <N>', 'steps at once (default: as many as fit the cores)', wholeNumber)
    .option('--threads <N>', "threads of each model step (default: the machine's cores)", wholeNumber)
    .option('--runtime <NAME>', `one of auto, ${RUNTIME_NAMES.join(', ')}`, 'auto')
    .option('--device <NAME>', 'cpu, gpu or gpu:N');
}

export const REMOTE_HELP = 'a shared cache: a folder, or s3://BUCKET/PREFIX (default: $PIPE_REMOTE)';

/** For the commands that may run steps, and share their results. */
export function withStepFlags(command: Command): Command {
  return withComputeFlags(withPipelineFlags(command))
    .option(
      '--store-budget <SIZE>',
      'evict features and old optimizer states beyond this size (default: $PIPE_STORE_BUDGET)',
      bytes,
    )
    .option('--remote <URL>', REMOTE_HELP)
    .option('--remote-read-only', 'take results from the remote, and upload none');
}

export function withExecutorFlag(command: Command): Command {
  return command.option('--executor <NAME>', 'local, or slurm to submit the steps as jobs', 'local');
}

export function withRunFlags(command: Command): Command {
  return withExecutorFlag(withStepFlags(command))
    .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
    .argument('[NODE...]', 'only these, and what they need');
}

function digits(text: string): number {
  if (!/^1?\d$/.test(text)) throw new InvalidArgumentError('Give a whole number from 0 to 19.');
  return Number(text);
}

export function formatOption(...choices: string[]): Option {
  return new Option('-f, --format <FORMAT>', 'how to print it').choices(choices).conflicts('json');
}

/** For the commands that print metrics. */
export function withTableFlags(command: Command): Command {
  return command
    .addOption(formatOption('table', 'csv', 'json', 'markdown', 'latex'))
    .option('--only <PATTERN>', "a node, or metrics such as test.accuracy or '*.loss'; repeatable", collect)
    .option('--seeds', 'every seed and fold, not their mean')
    .option('--digits <N>', 'how many digits follow the decimal point, in a table of any format', digits);
}

/** For a command whose pipeline is optional. */
export function checkNoOverrides({ set, sweep }: PipelineFlags): void {
  if (set || sweep)
    throw new UserError(`${set ? '--set' : '--sweep'} changes a pipeline, and none is named.`);
}
