import { dirname } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { PastChoice } from '../../api/evaluate.ts';
import type { RunFlags } from '../../api/run.ts';
import { counted } from '../../common/format.ts';
import { parseSeconds } from '../../common/quantities.ts';
import { gridOf } from '../../runs/tables.ts';
import {
  collect,
  type PipelineFlags,
  wholeNumber,
  withExecutorFlag,
  withStepFlags,
  withTableFlags,
} from '../flags.ts';
import { findPipeline, storeFor } from '../load.ts';
import { printJson } from '../output.ts';
import { stopSignal } from '../stopping.ts';
import { isShown, log } from '../terminal/log.ts';
import { formatOf, printMeasurements, type TableFlags } from '../terminal/measurements.ts';
import { showProgress } from '../terminal/progress.ts';
import { claimsText, emptyText, exitStatusOf } from '../terminal/summary.ts';
import { painterFor } from '../terminal/text.ts';

interface Flags extends PipelineFlags, RunFlags, TableFlags, Omit<PastChoice, 'runs' | 'models'> {
  run?: string[];
  model?: string[];
}

/** A date with no zone is local. */
function moment(text: string): Date {
  const [date] = /^\d{4}-\d\d-\d\d/.exec(text) ?? [];
  const ago = /\d\s*[a-z]+$/i.test(text) ? parseSeconds(text) : Number.NaN;
  const time = new Date(date ? text.replace(/^.{10}$/, '$&T00:00') : Date.now() - 1000 * ago);
  // Date takes 30 February for a day in March.
  if (time.getTime() > 0 && !(ago < 0) && (!date || new Date(date).toISOString().startsWith(date)))
    return time;
  throw new InvalidArgumentError('Give an age such as 12h or 30d, or a date such as 2026-12-01.');
}

function epoch(text: string): PastChoice['epoch'] {
  if (text === 'best' || text === 'last' || text === 'all') return text;
  if (/^\d+$/.test(text)) return wholeNumber(text);
  throw new InvalidArgumentError("Give best, last, all, or an epoch's number.");
}

async function evaluate(name: string, targets: string[], flags: Flags): Promise<void> {
  const { evaluatePast } = await import('../../api/evaluate.ts');
  const { set, sweep, run: runs, model: models } = flags;
  const format = formatOf(flags);
  const file = findPipeline(name);
  const store = storeFor(flags, { folder: dirname(file) });
  const result = await evaluatePast(
    file,
    store,
    { set, sweep, targets, store: flags.store },
    { ...flags, runs, models, isDebug: isShown('debug'), signal: stopSignal(), listener: showProgress() },
  );
  process.exitCode = exitStatusOf(result);
  if (format === 'json') return printJson(await result.report());

  const measurements = result.measurements();
  if (result.steps.some(({ seconds }) => seconds > 0)) log('info', '');
  if (measurements.length > 0) printMeasurements(measurements, [gridOf(measurements, flags.digits)], format);
  // Only the table goes to stdout, so that it can be redirected.
  const claims = [claimsText, emptyText].map((text) => text(result, painterFor(process.stderr))).join('');
  if (claims) log(result.ok ? 'info' : 'error', claims.trimEnd());
  const lacking = result.steps.filter(
    ({ node, status }) => !node.recorded && ['failed', 'skipped'].includes(status),
  ).length;
  if (lacking > 0) log('error', `The table lacks ${counted(lacking, 'step')}, which failed or did not run.`);
}

export const evalCommand = withTableFlags(withExecutorFlag(withStepFlags(new Command('eval'))))
  .description("apply a pipeline's evaluation nodes to the models of past runs; trains nothing")
  .argument('<FILE>', 'the pipeline that has the evaluation nodes; also looked for in pipelines/')
  .argument('[NODE...]', 'only these (default: all that report metrics of a model)')
  .option(
    '--run <RUN>',
    "a run's name or id, a pipeline's name, or a pattern such as 'lr-*'; repeatable",
    collect,
  )
  .option(
    '--where <CONDITION>',
    "on a param, an axis or NODE.option, such as lr=0.1 or 'lr<0.1'; repeatable",
    collect,
  )
  .option('--since <WHEN>', 'only runs that started since then, such as 30d or 2026-12-01', moment)
  .option('--before <WHEN>', 'only runs that started before then', moment)
  .option(
    '--model <NODE>',
    'the node of each run to take (default: the one that FILE names); repeatable',
    collect,
  )
  .option('--epoch <WHICH>', 'best, last, all or a number (default: as FILE names it, or the last)', epoch)
  .option('--by <METRIC>', 'what makes an epoch the best, such as valid.accuracy (default: as the run chose)')
  .addOption(
    new Option('--mode <MODE>', 'whether a higher or a lower --by is better').choices(['max', 'min']),
  )
  .option('--name <TEXT>', 'what this evaluation is kept under')
  .option('--force <NODE>', 'evaluate again, even if it is cached; repeatable', collect)
  .option('-q, --quiet', 'show only failures, warnings and the table')
  .action(evaluate);
