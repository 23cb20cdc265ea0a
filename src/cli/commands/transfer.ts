// `pipe push` and `pipe pull`.

import type { Command } from 'commander';
import { remoteOptions } from '../../api/compute.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import type { RemoteOptions } from '../../engine/remote/remote.ts';
import {
  checkNoOverrides,
  EXIT,
  load,
  type PipelineFlags,
  printJson,
  REMOTE_HELP,
  storeFor,
  withPipelineFlags,
} from '../arguments.ts';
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
  const { uploaded, results } = await pushResults(storeFor(flags, pipeline), pipeline, {
    ...remote,
    force: flags.force,
    warn,
  });
  if (flags.json) return printJson({ ok: true, results, uploaded });
  const looked = `${counted(results, 'result')} ${results === 1 ? 'is' : 'are'} on ${remote.address.text}.`;
  process.stdout.write(`${looked} Uploaded ${amountText(uploaded)}.\n`);
}

async function pull(file: string, targets: string[], flags: TransferFlags): Promise<void> {
  requiredRemote(flags);
  const pipeline = await load(file, flags, { targets });
  const { pullResults } = await import('../../api/transfer.ts');
  const options = { remote: flags.remote, listener: showProblems() };
  const { downloaded, missing, incomplete, ok } = await pullResults(
    storeFor(flags, pipeline),
    pipeline,
    targets,
    options,
  );
  process.exitCode = ok ? EXIT.done : EXIT.failed;
  if (flags.json) return printJson({ ok, downloaded, missing, incomplete });
  const lines = [
    `Downloaded ${amountText(downloaded)}.`,
    missing.length > 0 && `Neither here nor on the remote: ${listed(missing, 5)}.`,
    incomplete.length > 0 &&
      `Without some outputs, which a run rebuilds if it needs them: ${listed(incomplete, 5)}.`,
  ];
  process.stdout.write(`${lines.filter(Boolean).join('\n')}\n`);
}

export function addTransfers(program: Command): void {
  const pushing = program
    .command('push')
    .description('upload stored results to a remote cache')
    .argument('[FILE]', "only this pipeline's results (default: the whole store)")
    .argument('[NODE...]', 'only these, and what they need');
  withPipelineFlags(pushing)
    .option('--remote <URL>', REMOTE_HELP)
    .option('--force', 'upload everything again, in place of what is there')
    .action(push);

  const pulling = program
    .command('pull')
    .description("download a pipeline's results from a remote cache, and restore its files; runs nothing")
    .argument('<FILE>', 'the pipeline; also looked for in pipelines/')
    .argument('[NODE...]', "only these nodes' outputs");
  withPipelineFlags(pulling).option('--remote <URL>', REMOTE_HELP).action(pull);
}
