// A run as plain data: what `--json` prints, and what the library returns. Its fields are a promise to users.

import { groupBy } from '../common/collections.ts';
import { hasEnded, type Step } from '../engine/node-type.ts';
import type { Run } from '../engine/run.ts';
import { blobPath, blobState } from '../engine/store/blobs.ts';
import type { Output } from '../engine/store/records.ts';
import type { Store } from '../engine/store/store.ts';
import type { Matrix } from '../expressions/axes.ts';
import type { RunReport, StepReport } from '../plugins/run-report.ts';
import { missingEpochs, wordsFor } from '../runs/messages.ts';

/** The names of the nodes that are left with no result at all, since trials diverged or were stopped. */
export function leftEmpty(steps: readonly Step[]): string[] {
  if (!steps.some(hasEnded)) return [];
  const lastSteps = new Map(steps.map((step) => [step.node, step])).values();
  return [...groupBy(lastSteps, ({ node }) => node.name)].flatMap(([name, own]) =>
    own.every(hasEnded) ? name : [],
  );
}

export function hasFailed({ steps, claims }: Run): boolean {
  return (
    steps.some(({ status, reason }) => status === 'failed' || reason?.kind === 'untrained') ||
    leftEmpty(steps).length > 0 ||
    claims.some(({ holds, problem }) => holds === false || problem)
  );
}

/** For a folder that is not in the project, this is the path of its listing. */
async function storedPath(
  store: Store,
  { placed = new Map() }: Step,
  output: Output,
): Promise<string | null> {
  for (const [path, each] of output.folder ? placed : [])
    if (each.output === output && each.inPlace) return path;
  return (await blobState(store, output.digest)) === 'sound' ? blobPath(store, output.digest) : null;
}

export function winnerOf({ node, record }: Step): Matrix | undefined {
  return node.type.type === 'select' ? (record?.facts as { winner: Matrix } | undefined)?.winner : undefined;
}

export function inferredInputsOf({ inferred, node }: Step): string[] | undefined {
  const paths = inferred ?? node.inferred?.paths.map(({ relative }) => relative) ?? [];
  return paths.length > 0 ? paths : undefined;
}

async function stepReport(store: Store, step: Step): Promise<StepReport> {
  const { id, node, epoch, status, seconds, resumedAt, record } = step;
  const { reason, error } = wordsFor(step);
  const outputs: [string, StepReport['outputs'][string]][] = [];
  for (const [name, output] of Object.entries(record?.outputs ?? {})) {
    const [{ digest, inParts }, path] = [output, await storedPath(store, step, output)];
    outputs.push([name, inParts ? { digest, path: null, listing: path } : { digest, path }]);
  }
  return {
    id,
    node: node.name,
    type: node.type.type,
    epoch: epoch ?? null,
    matrix: node.matrix,
    drawn: node.drawn,
    status,
    reason: reason ?? error ?? null,
    error,
    seconds,
    resumedAt,
    winner: winnerOf(step),
    inferredInputs: inferredInputsOf(step),
    metrics: record?.metrics ?? {},
    outputs: Object.fromEntries(outputs),
  };
}

export async function runReport(
  run: Run & { folder?: string },
  store: Store,
  { ok, name, runtime }: Pick<RunReport, 'ok' | 'runtime' | 'name'>,
): Promise<RunReport> {
  const steps: StepReport[] = [];
  for (const step of run.steps) steps.push(await stepReport(store, step));
  const missing = missingEpochs(run.steps);
  return {
    ok,
    run: run.id,
    name,
    runtime,
    folder: run.folder,
    remote: run.traffic,
    missing: missing.length > 0 ? missing : undefined,
    steps,
    claims: run.claims,
  };
}
