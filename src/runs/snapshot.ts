// What `diff.ts` compares of a view.
import { withoutPlaceholders } from '../common/credentials.ts';
import { isPlainObject } from '../common/identity.ts';
import { hasEnded } from '../engine/node-type.ts';
import { listingDigest } from '../engine/store/records.ts';
import type { Store } from '../engine/store/store.ts';
import { listingUnlessLost } from '../engine/store/trees.ts';
import { compareSnapshots, type Differences, type Entries, type Snapshot } from './diff.ts';
import type { RunInfo } from './records/info.ts';
import { filesRead, flatten, lastResult, plainOptions, type View, type ViewNode } from './view.ts';

/** The version of each component that the options name. A plugin's is the hash of its code. */
function versionsIn(value: unknown): Entries {
  if (!Array.isArray(value) && !isPlainObject(value)) return [];
  const own: Entries = 'type' in value && 'version' in value ? [[String(value.type), value.version]] : [];
  return [...own, ...Object.values(value).flatMap(versionsIn)];
}

function environmentOf({ runtime, threads, device, versions, hardware, git, hubCommits }: RunInfo): Entries {
  const { machine, processor } = hardware;
  const commit = git?.commit.slice(0, 12);
  return Object.entries({ commit, ...hubCommits, ...versions, runtime, threads, device, machine, processor });
}

/** How a node fell short of its result. Nothing if it did not, or if that is not known yet. */
export function endingOf({ steps }: ViewNode): string | undefined {
  const { status, epoch = 0 } = steps.find((step) => hasEnded(step) || step.status === 'failed') ?? {};
  if (status === 'stopped') return epoch > 1 ? `stopped after epoch ${epoch - 1}` : status;
  return status && epoch > 0 ? `${status} in epoch ${epoch}` : status;
}

/** As in `pipe metrics`, a trial that diverged has none. */
function metricsOf(node: ViewNode): Entries<number> {
  return node.steps.at(-1)?.status === 'diverged' ? [] : Object.entries(lastResult(node)?.metrics ?? {});
}

export function snapshotOf(view: View): Snapshot {
  const { run, nodes, claims } = view;
  const code = nodes.flatMap(
    ({ type, version, options }): Entries => [[type, version], ...versionsIn(options)],
  );
  return {
    params: run?.params && flatten(withoutPlaceholders(run.params)),
    nodes: nodes.map((node) => ({
      id: node.id,
      name: node.name,
      type: node.type,
      options: plainOptions(node),
      ending: endingOf(node),
      metrics: metricsOf(node),
    })),
    data: [...filesRead(view)],
    code: [...new Map(code)],
    environment: run && environmentOf(run),
    claims: claims.map(({ says, holds }) => [says, holds]),
  };
}

/** Nothing for a plain file, or for a folder whose listing is no longer in the store. */
export function filesIn(store: Store, input: string): Entries | undefined {
  const digest = listingDigest(input);
  return digest ? listingUnlessLost(store, digest)?.map(([name, ...rest]) => [name, rest]) : undefined;
}

export function compare(before: View, after: View): Differences {
  return compareSnapshots(
    snapshotOf(before),
    snapshotOf(after),
    (digest) => filesIn(before.store, digest) ?? filesIn(after.store, digest),
  );
}
