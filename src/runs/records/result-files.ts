// Writes the files that follow from a run's results: pipeline.yaml, results.json, TensorBoard's events and latest/.
// This is loaded only when there are new results.
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { withoutVersions } from '../../common/registry.ts';
import type { Verdict } from '../../engine/claims.ts';
import type { Pipeline, Step } from '../../engine/node-type.ts';
import type { Run } from '../../engine/run.ts';
import { removeScratch } from '../../engine/store/locks.ts';
import { type StepRecord, toCheckedJson } from '../../engine/store/records.ts';
import { initialise, type Store } from '../../engine/store/store.ts';
import { createEventFiles } from '../trackers/tensorboard.ts';
import { replaceFile, storePath } from './folders.ts';
import { type RunInfo, runPath } from './info.ts';
import { type LastResults, lastResultsPath, readLastResults } from './last-results.ts';
import { updateLatest } from './latest.ts';
import { type NodeResult, nodeResults, type Results, type StepResult, stepResult } from './results.ts';
import { READ_ONLY } from './source.ts';

export interface ResultFiles {
  /** While the run goes on. */
  update(steps: readonly Step[]): void;
  /** Gives warnings for the user. */
  finish(run: Run, fingerprint: string): Promise<string[]>;
}

function resolvedYaml({ seed, claims }: Pipeline, nodes: readonly NodeResult[]): string {
  const entries = nodes.map(({ id, type, options }) => [
    id,
    { type, ...(withoutVersions(options) as object) },
  ]);
  const document = { seed, nodes: Object.fromEntries(entries), claims: claims.map(({ says }) => ({ says })) };
  const heading =
    '# The pipeline as it ran: overrides, params and defaults filled in, and sweeps copied out.\n';
  return heading + stringify(document, { aliasDuplicateObjects: false, lineWidth: 0 });
}

export function createResultFiles(
  pipeline: Pipeline,
  store: Store,
  info: RunInfo,
  onError: (error: unknown) => void,
): ResultFiles {
  const folder = storePath(store, 'runs', runPath(info));
  let nodes = nodeResults(pipeline);
  const order = new Map(nodes.map(({ id }, index) => [id, index]));
  const events = createEventFiles(store, folder, nodes, onError);
  const known = new Map<string, { record?: StepRecord; result: StepResult }>();
  replaceFile(join(folder, 'pipeline.yaml'), resolvedYaml(pipeline, nodes), READ_ONLY);

  function resultOf(step: Step): StepResult {
    const before = known.get(step.id);
    if (before?.record && before.record === step.record) return before.result;
    const result = stepResult(store, step);
    known.set(step.id, { record: step.record, result });
    return result;
  }

  function write(all: readonly Step[], claims: Verdict[]): void {
    const rank = ({ node }: StepResult): number => order.get(node) ?? 0;
    const steps = all.map(resultOf).sort((a, b) => rank(a) - rank(b) || (a.epoch ?? 0) - (b.epoch ?? 0));
    const results: Results = { nodes, steps, claims };
    replaceFile(join(folder, 'results.json'), toCheckedJson(results), READ_ONLY);
    events.add(steps);
  }

  return {
    update: (steps) => write(steps, []),
    async finish(run, fingerprint) {
      // Only now are the options known that nodes took from winners.
      if (pipeline.nodes.some(({ optionsFrom }) => optionsFrom)) {
        nodes = nodeResults(pipeline);
        replaceFile(join(folder, 'pipeline.yaml'), resolvedYaml(pipeline, nodes), READ_ONLY);
      }
      write(run.steps, run.claims);
      const shared = ['pipeline.yaml', 'results.json', ...(await events.close())];
      const before = readLastResults(store, info.pipeline)?.copies ?? {};
      const { copies, notices } = await updateLatest(store, info, pipeline, run.steps, before);
      await initialise(store);
      const path = lastResultsPath(store, info.pipeline);
      mkdirSync(dirname(path), { recursive: true });
      replaceFile(
        path,
        toCheckedJson({ fingerprint, run: runPath(info), shared, copies } satisfies LastResults),
      );
      removeScratch(store);
      return notices;
    },
  };
}
