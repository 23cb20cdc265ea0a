// `pipe push` and `pipe pull`.

import { Command } from 'commander';
import { remoteOptions } from '../../api/compute.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import type { RemoteOptions } from '../../engine/remote/remote.ts';
import { checkNoOverrides, type PipelineFlags, REMOTE_HELP, withPipelineFlags } from '../flags.ts';
import { load, storeFor } from '../load.ts';
import { EXIT, printJson, printLine } from '../output.ts';
import { warn } from '../terminal/log.ts';
import { showProblems } from '../terminal/progress.ts';
import { amountText } from '../terminal/summary.ts';

interface TransferFlags extends PipelineFlags {
  remote?: string;
  force?: boolean;
}

function requiredRemote(flags: TransferFlags): RemoteOptions {
  const remote = remoteOptions(flags);
  if (!remote) throw new UserError('Name the remote, with --remote or in PIPE_REMOTE.');
  return remote;
}

async function push(file: string | undefined, targets: string[], flags: TransferFlags): Promise<void> {
  if (!file) checkNoOverrides(flags);
  const remote = requiredRemote(flags);
  const pipeline = file ? await load(file, flags, { targets }) : undefined;
  const { pushResults } = await import('../../api/transfer.ts');
  const store = storeFor(flags, pipeline);
  const { uploaded, results } = await pushResults(store, pipeline, { ...remote, force: flags.force, warn });
  if (flags.json) return printJson({ ok: true, results, uploaded });
  const looked = `${counted(results, 'result')} ${results === 1 ? 'is' : 'are'} on ${remote.address.text}.`;
  printLine(`${looked} Uploaded ${amountText(uploaded)}.`);
}

async function pull(file: string, targets: string[], flags: TransferFlags): Promise<void> {
  requiredRemote(flags);
  const pipeline = await load(file, flags, { targets });
  const { pullResults } = await import('../../api/transfer.ts');
  const options = { remote: flags.remote, listener: showProblems() };
  const store = storeFor(flags, pipeline);
  const { downloaded, missing, incomplete, ok } = await pullResults(store, pipeline, targets, options);
  process.exitCode = ok ? EXIT.done : EXIT.failed;
  if (flags.json) return printJson({ ok, downloaded, missing, incomplete });
  printLine(`Downloaded ${amountText(downloaded)}.`);
  if (missing.length > 0) printLine(`Neither here nor on the remote: ${listed(missing, 5)}.`);
  if (incomplete.length > 0)
    printLine(`Without some outputs, which a run rebuilds if it needs them: ${listed(incomplete, 5)}.`);
}

export const pushCommand = withPipelineFlags(new Command('push'))
  .description('upload stored results to a remote cache')
  .argument('[FILE]', "only this pipeline's results (default: the whole store)")
  .argument('[NODE...]', 'only these, and what they need')
  .option('--remote <URL>', REMOTE_HELP)
  .option('--force', 'upload everything again, in place of what is there')
  .action(push);

export const pullCommand = withPipelineFlags(new Command('pull'))
  .description("download a pipeline's results from a remote cache, and restore its files; runs nothing")
  .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
  .argument('[NODE...]', "only these nodes' outputs")
  .option('--remote <URL>', REMOTE_HELP)
  .action(pull);
