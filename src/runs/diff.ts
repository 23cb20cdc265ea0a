// How two runs differ: in what went in, and in what came out.
import { unique } from '../common/collections.ts';
import { isPlainObject, sameValue } from '../common/identity.ts';
import { LostBlob } from '../engine/store/blobs.ts';
import { listingDigest } from '../engine/store/records.ts';
import type { Store } from '../engine/store/store.ts';
import { readListing } from '../engine/store/trees.ts';
import { lastResult, plainOptions, type View, type ViewNode } from './view.ts';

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
  claims: Difference[];
  metrics: (Difference<number> & { change: number | null })[];
  sameMetrics: number;
}

type Entries<Value = unknown> = (readonly [name: string, value: Value | undefined])[];

/** With `onlyShared`, what one side alone has is left out. */
function differences<Value>(
  before: Entries<Value>,
  after: Entries<Value>,
  onlyShared = false,
): Difference<Value>[] {
  const [old, now] = [new Map(before), new Map(after)];
  return unique([...old.keys(), ...now.keys()])
    .map((name) => ({ name, before: old.get(name) ?? null, after: now.get(name) ?? null }))
    .filter(
      ({ before, after }) =>
        !sameValue(before, after) && !(onlyShared && (before === null || after === null)),
    );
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

function environmentOf({ run }: View): Entries {
  if (!run) return [];
  const { runtime, threads, device, versions, hardware, git } = run;
  const { machine, processor } = hardware;
  return Object.entries({
    commit: git?.commit.slice(0, 12),
    ...versions,
    runtime,
    threads,
    device,
    machine,
    processor,
  });
}

function changedFiles([old, now]: Store[], { before, after }: Difference<string>): string[] | undefined {
  const [first, second] = [before, after].map((digest) => digest && listingDigest(digest));
  if (!first || !second) return undefined;
  const filesIn = (store: Store, digest: string): Entries =>
    readListing(store, digest).map(([name, ...rest]) => [name, rest]);
  try {
    return differences(filesIn(old, first), filesIn(now, second)).map(
      (file) => `${file.name} ${!file.before ? 'was added' : file.after ? 'changed' : 'was removed'}`,
    );
  } catch (error) {
    if (error instanceof LostBlob) return undefined;
    throw error;
  }
}

/** A node is paired with its like. Where only one run sweeps it, each copy is paired with the other's plain node. */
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
  const ofViews = <Value>(read: (view: View) => Entries<Value>, onlyShared = false): Difference<Value>[] =>
    differences(read(before), read(after), onlyShared);
  const ofNodes = <Value>(read: (node: ViewNode) => Entries<Value>): Difference<Value>[] =>
    pairs.flatMap(({ id, old, now }) =>
      differences(read(old), read(now)).map((each) => ({ ...each, name: `${id}.${each.name}` })),
    );

  const metricsOf = (node: ViewNode): Entries<number> => Object.entries(lastResult(node)?.metrics ?? {});
  const metrics = ofNodes(metricsOf).map((each) => ({
    ...each,
    change: each.before === null || each.after === null ? null : each.after - each.before,
  }));
  const metricCount = pairs.flatMap(({ old, now }) => [
    ...new Map([...metricsOf(old), ...metricsOf(now)]),
  ]).length;
  const filesOf = ({ nodes }: View): Entries<string> =>
    nodes.flatMap(({ steps }) => steps.flatMap(({ files }) => Object.entries(files)));
  return {
    nodes: ofViews(({ nodes }) =>
      nodes.filter((node) => !paired.has(node)).map(({ id, type }) => [id, type]),
    ),
    options: ofNodes((node) => [['type', node.type], ...plainOptions(node)]),
    data: ofViews(filesOf).map((each) => ({
      ...each,
      detail: changedFiles([before.store, after.store], each),
    })),
    code: ofViews(codeOf, true),
    environment: before.run && after.run ? ofViews(environmentOf) : [],
    claims: ofViews(({ claims }) => claims.map(({ says, holds }) => [says, holds])),
    metrics,
    sameMetrics: metricCount - metrics.length,
  };
}
