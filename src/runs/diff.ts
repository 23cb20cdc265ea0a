// How two runs differ: in what went in, and in what came out.
import { sum, unique } from '../common/collections.ts';
import { isPlainObject, sameValue } from '../common/identity.ts';
import { hasEnded } from '../engine/node-type.ts';
import { listingDigest } from '../engine/store/records.ts';
import { listingUnlessLost } from '../engine/store/trees.ts';
import type { RunInfo } from './records/info.ts';
import { filesRead, lastResult, plainOptions, type View, type ViewNode } from './view.ts';

/** A side that lacks the thing has null. */
export interface Difference<Value = unknown> {
  name: string;
  before: Value | null;
  after: Value | null;
  /** For a folder, the files that differ. */
  detail?: string[];
}

export interface Differences {
  nodes: Difference[];
  options: Difference[];
  data: Difference[];
  code: Difference[];
  environment: Difference[];
  status: Difference[];
  claims: Difference[];
  metrics: (Difference<number> & { change: number | null })[];
  sameMetrics: number;
}

type Entries<Value = unknown> = (readonly [name: string, value: Value | undefined])[];

function differences<Value>(before: Entries<Value>, after: Entries<Value>): Difference<Value>[] {
  const [old, now] = [new Map(before), new Map(after)];
  return unique([...old.keys(), ...now.keys()])
    .map((name) => ({ name, before: old.get(name) ?? null, after: now.get(name) ?? null }))
    .filter(({ before, after }) => !sameValue(before, after));
}

/** The version of each component that the options name. A plugin's is the hash of its code. */
function versionsIn(value: unknown): Entries {
  if (!Array.isArray(value) && !isPlainObject(value)) return [];
  const own: Entries = 'type' in value && 'version' in value ? [[String(value.type), value.version]] : [];
  return [...own, ...Object.values(value).flatMap(versionsIn)];
}

function codeOf({ nodes }: View): Entries {
  return nodes.flatMap(({ type, version, options }): Entries => [[type, version], ...versionsIn(options)]);
}

function environmentOf({ runtime, threads, device, versions, hardware, git, hubCommits }: RunInfo): Entries {
  const { machine, processor } = hardware;
  const commit = git?.commit.slice(0, 12);
  return Object.entries({ commit, ...hubCommits, ...versions, runtime, threads, device, machine, processor });
}

/** How a node fell short of its result. Nothing if it did not, or if that is not known yet. */
function endingOf({ steps }: ViewNode): string | undefined {
  const { status, epoch = 0 } = steps.find((step) => hasEnded(step) || step.status === 'failed') ?? {};
  if (status === 'stopped') return epoch > 1 ? `stopped after epoch ${epoch - 1}` : status;
  return status && epoch > 0 ? `${status} in epoch ${epoch}` : status;
}

/** As in `pipe metrics`, a trial that diverged has none. */
function metricsOf(node: ViewNode): Entries<number> {
  return node.steps.at(-1)?.status === 'diverged' ? [] : Object.entries(lastResult(node)?.metrics ?? {});
}

/** Nothing for a plain file, or for a folder whose listing is no longer in the store. */
function filesIn({ store }: View, input: string | null): Entries | undefined {
  const digest = input && listingDigest(input);
  return digest ? listingUnlessLost(store, digest)?.map(([name, ...rest]) => [name, rest]) : undefined;
}

function changedFiles(old?: Entries, now?: Entries): string[] | undefined {
  if (!old || !now) return undefined;
  return differences(old, now).map(
    (file) => `${file.name} ${!file.before ? 'was added' : file.after ? 'changed' : 'was removed'}`,
  );
}

/** Nodes are paired by their ids. Where only one run sweeps it, each copy is paired with the other's plain node. */
function pairsOf(before: View, after: View): { id: string; old: ViewNode; now: ViewNode }[] {
  const [olds, nows] = [before, after].map(({ nodes }) => new Map(nodes.map((node) => [node.id, node])));
  return [...new Map([...olds, ...nows]).values()].flatMap(({ id, name }) => {
    const [old, now] = [olds, nows].map((side) => side.get(id) ?? side.get(name));
    return old && now ? [{ id, old, now }] : [];
  });
}

export function compare(before: View, after: View): Differences {
  const pairs = pairsOf(before, after);
  const paired = new Set(pairs.flatMap(({ old, now }) => [old, now]));
  const ofViews = <Value>(read: (view: View) => Entries<Value>): Difference<Value>[] =>
    differences(read(before), read(after));
  const ofNodes = <Value>(read: (node: ViewNode) => Entries<Value>): Difference<Value>[] =>
    pairs.flatMap(({ id, old, now }) =>
      differences(read(old), read(now)).map((each) => ({ ...each, name: `${id}.${each.name}` })),
    );

  const metrics = ofNodes(metricsOf).map((each) => ({
    ...each,
    change: each.before === null || each.after === null ? null : each.after - each.before,
  }));
  const metricCount = sum(pairs.map(({ old, now }) => new Map([...metricsOf(old), ...metricsOf(now)]).size));
  const unpairedOf = ({ nodes }: View): Entries =>
    nodes.filter((node) => !paired.has(node)).map(({ id, type }) => [id, type]);
  const data = ofViews((view) => [...filesRead(view)]).map((each) => ({
    ...each,
    detail: changedFiles(filesIn(before, each.before), filesIn(after, each.after)),
  }));
  return {
    nodes: ofViews(unpairedOf),
    options: ofNodes((node) => [['type', node.type], ...plainOptions(node)]),
    data,
    code: ofViews(codeOf).filter((each) => each.before !== null && each.after !== null),
    environment:
      before.run && after.run ? differences(environmentOf(before.run), environmentOf(after.run)) : [],
    status: pairs.flatMap(({ id, old, now }) => differences([[id, endingOf(old)]], [[id, endingOf(now)]])),
    claims: ofViews(({ claims }) => claims.map(({ says, holds }) => [says, holds])),
    metrics,
    sameMetrics: metricCount - metrics.length,
  };
}
