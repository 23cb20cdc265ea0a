import { Command } from 'commander';
import { type ComputeFlags, computeOptions } from '../../api/compute.ts';
import { UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import type { Pipeline, Step } from '../../engine/node-type.ts';
import { runPipeline } from '../../engine/run.ts';
import type { Store } from '../../engine/store/store.ts';
import { verifyStore } from '../../engine/store/verify.ts';
import { wordsFor } from '../../runs/messages.ts';
import { checkNoOverrides, type PipelineFlags, withComputeFlags, withPipelineFlags } from '../flags.ts';
import { load, storeFor } from '../load.ts';
import { EXIT, printJson, printLine } from '../output.ts';
import { stopSignal } from '../stopping.ts';
import { showProgress } from '../terminal/progress.ts';

interface VerifyFlags extends PipelineFlags, ComputeFlags {
  rerun?: boolean;
}

interface Comparison {
  interrupted: boolean;
  same: string[];
  different: { id: string; error?: string }[];
  /** Steps that have no stored result to compare with. */
  notCompared: string[];
}

const divergedAgain = ({ failure }: Step): boolean => failure?.kind === 'diverged';

async function compare(pipeline: Pipeline, store: Store, flags: VerifyFlags): Promise<Comparison> {
  const { steps, interrupted } = await runPipeline(pipeline, {
    mode: 'rerun',
    store,
    ...computeOptions(flags),
    keepGoing: true,
    signal: stopSignal(),
    listener: showProgress(),
  });
  const having = (...statuses: Step['status'][]): Step[] =>
    steps.filter(({ status }) => statuses.includes(status));
  return {
    interrupted,
    same: [...having('ran', 'cached'), ...steps.filter(divergedAgain)].map(({ id }) => id),
    different: having('failed')
      .filter((step) => !divergedAgain(step))
      .map((step) => ({ id: step.id, error: wordsFor(step).error })),
    notCompared: having('stale', 'unknown', 'skipped').map(({ id }) => id),
  };
}

function printComparison({ same, different, notCompared }: Comparison): void {
  for (const { id, error } of different) printLine(`${id}: ${error}`);
  if (notCompared.length > 0) printLine(`Not compared, for lack of a stored result: ${listed(notCompared)}.`);
  const computed = counted(same.length + different.length, 'step');
  printLine(`Computed ${computed} again: ${same.length} the same, ${different.length} different.`);
}

async function verify(file: string | undefined, targets: string[], flags: VerifyFlags): Promise<void> {
  if (!file) checkNoOverrides(flags);
  if (flags.rerun && !file) throw new UserError('--rerun needs a pipeline: pipe verify FILE --rerun');
  const needsRerun =
    targets.length > 0 || flags.jobs || flags.threads || flags.device || flags.runtime !== 'auto';
  if (needsRerun && !flags.rerun)
    throw new UserError(
      'Nodes, -j, --threads, --runtime and --device go with --rerun. Without it, the whole store is read.',
    );
  const pipeline = file ? await load(file, flags, { targets, allowMissingFiles: !flags.rerun }) : undefined;
  const store = storeFor(flags, pipeline);

  const checked = await verifyStore(store);
  const rerun = pipeline && flags.rerun ? await compare(pipeline, store, flags) : undefined;
  const { damagedBlobs, damagedRecords, damagedDownloads, damagedFeatures } = checked;
  const damaged = [damagedBlobs, damagedRecords, damagedDownloads, damagedFeatures].flat().length;
  const ok = damaged === 0 && !rerun?.different.length && !rerun?.interrupted;
  process.exitCode = rerun?.interrupted ? EXIT.interrupted : ok ? EXIT.done : EXIT.failed;
  if (flags.json) return printJson({ ok, ...checked, rerun });

  const verdict =
    damaged === 0
      ? 'all are sound'
      : `${damaged} damaged, now removed. The next run that needs one rebuilds it`;
  for (const { digest, usedBy } of damagedBlobs)
    printLine(`Damaged: ${digest} (${listed(usedBy, 3) || 'unused'})`);
  for (const key of damagedRecords) printLine(`Damaged: the record ${key}`);
  for (const sha256 of damagedDownloads) printLine(`Damaged: the download ${sha256}`);
  for (const key of damagedFeatures) printLine(`Damaged: the features ${key}`);
  const read = `${counted(checked.blobs, 'blob')} and ${counted(checked.records, 'record')}`;
  printLine(`Read ${read} in ${store.folder}: ${verdict}.`);
  if (rerun) printComparison(rerun);
}

export const verifyCommand = withComputeFlags(withPipelineFlags(new Command('verify')))
  .description('check every blob and record of the store')
  .argument('[FILE]', 'a pipeline whose store is meant')
  .argument('[NODE...]', 'with --rerun: only these, and what they need')
  .option('--rerun', "also compute the pipeline's stored steps again, and compare")
  .action(verify);
