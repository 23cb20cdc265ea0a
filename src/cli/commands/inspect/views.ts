// What a word on the command line means: a pipeline as the store has it now, or a recorded run.

import { statusOf } from '../../../api/run.ts';
import { suppress } from '../../../common/errors.ts';
import { hasEnded } from '../../../engine/node-type.ts';
import { allRuns, didWork, findRun, runCalled } from '../../../runs/records/catalogue.ts';
import { fingerprintOf } from '../../../runs/records/last-results.ts';
import { type View, viewOfRun, viewOfStatus } from '../../../runs/view.ts';
import { checkNoOverrides, type PipelineFlags } from '../../flags.ts';
import { findPipeline, openPipeline, storeFor } from '../../load.ts';
import { log } from '../../terminal/log.ts';

/** If a run and a pipeline share the name, the run is meant, unless the text ends in .yaml. */
export function isPipeline(text: string | undefined, flags: PipelineFlags): text is string {
  if (text === undefined) return false;
  if (/\.ya?ml$/.test(text)) return true;
  if (findRun(allRuns(storeFor(flags)), text)) return false;
  return !!suppress(() => findPipeline(text));
}

/** With the run that gave just these results, if one is kept. */
export async function viewOfFile(file: string, flags: PipelineFlags, targets: string[] = []): Promise<View> {
  const { pipeline, store } = await openPipeline(file, flags, targets, { allowMissingFiles: true });
  const status = await statusOf(pipeline, store);
  const fingerprint = fingerprintOf(pipeline, status);
  const same = allRuns(store).filter((each) => each.fingerprint === fingerprint);
  const run = same.find(didWork) ?? same[0];
  return { ...viewOfStatus(store, pipeline, status), run };
}

/** A pipeline that was last run with overrides, or edited since, has few results as it stands. Its last run is meant. */
async function resultsOfFile(file: string, flags: PipelineFlags): Promise<View> {
  const view = await viewOfFile(file, flags);
  const isComplete = view.nodes.every(({ steps }) => steps.every((step) => step.made || hasEnded(step)));
  if (isComplete) return view;
  const runs = flags.set || flags.sweep ? [] : allRuns(view.store);
  const run = runs.find(({ pipeline }) => pipeline === view.pipeline);
  const shown = run
    ? `its last run, ${[run.name ?? run.id, ...run.overrides].join(' ')}`
    : 'what the store has of it';
  log('warn', `Not every step of ${file} has a result as it stands. This is ${shown}.`);
  return run ? viewOfRun(view.store, run) : view;
}

/** `--set` and `--sweep` go to the pipelines among them, and runs are looked for in the first one's store. */
export async function viewsOf(
  texts: readonly (string | undefined)[],
  flags: PipelineFlags,
  ofFile = resultsOfFile,
): Promise<View[]> {
  const files = new Map<string | undefined, View>();
  for (const text of texts) if (isPipeline(text, flags)) files.set(text, await ofFile(text, flags));
  if (files.size === 0) checkNoOverrides(flags);
  const store = [...files.values()][0]?.store ?? storeFor(flags);
  return texts.map(
    (text) => files.get(text) ?? viewOfRun(store, runCalled(text, store, ', and no such pipeline')),
  );
}
