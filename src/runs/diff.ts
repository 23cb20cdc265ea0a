// How two runs differ: in what went in, and in what came out. The report's script runs this too.
import { sum, unique } from '../common/collections.ts';
import { sameValue } from '../common/identity.ts';

/** A side that lacks the thing has null. */
export interface Difference<Value = unknown> {
  name: string;
  before: Value | null;
  after: Value | null;
  /** For a folder, the files that differ. */
  detail?: string[];
}

export interface Differences {
  params: Difference[];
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

export type Entries<Value = unknown> = (readonly [name: string, value: Value | undefined])[];

export interface NodeSnapshot {
  id: string;
  name: string;
  type: string;
  options: Entries;
  /** How it fell short of its result. */
  ending?: string;
  metrics: Entries<number>;
}

/** All of a run that is compared, as plain data. What is not known of it is left out. */
export interface Snapshot {
  params?: Entries;
  nodes: NodeSnapshot[];
  data: Entries<string>;
  code: Entries;
  environment?: Entries;
  claims: Entries;
}

/** Gives the files in the input folder that has this digest, if they are known. */
export type FilesIn = (digest: string) => Entries | undefined;

function differences<Value>(before?: Entries<Value>, after?: Entries<Value>): Difference<Value>[] {
  if (!before || !after) return [];
  const [old, now] = [new Map(before), new Map(after)];
  return unique([...old.keys(), ...now.keys()])
    .map((name) => ({ name, before: old.get(name) ?? null, after: now.get(name) ?? null }))
    .filter(({ before, after }) => !sameValue(before, after));
}

function changedFiles({ before, after }: Difference<string>, filesIn: FilesIn): string[] | undefined {
  const [old, now] = [before, after].map((digest) => (digest ? filesIn(digest) : undefined));
  if (!old || !now) return undefined;
  return differences(old, now).map(
    (file) => `${file.name} ${!file.before ? 'was added' : file.after ? 'changed' : 'was removed'}`,
  );
}

/** Nodes are paired by their ids. Where only one run sweeps it, each copy is paired with the other's plain node. */
function pairsOf(before: Snapshot, after: Snapshot): { id: string; old: NodeSnapshot; now: NodeSnapshot }[] {
  const [olds, nows] = [before, after].map(({ nodes }) => new Map(nodes.map((node) => [node.id, node])));
  return [...new Map([...olds, ...nows]).values()].flatMap(({ id, name }) => {
    const [old, now] = [olds, nows].map((side) => side.get(id) ?? side.get(name));
    return old && now ? [{ id, old, now }] : [];
  });
}

export function compareSnapshots(before: Snapshot, after: Snapshot, filesIn: FilesIn): Differences {
  const pairs = pairsOf(before, after);
  const paired = new Set(pairs.flatMap(({ old, now }) => [old, now]));
  const ofNodes = <Value>(read: (node: NodeSnapshot) => Entries<Value>): Difference<Value>[] =>
    pairs.flatMap(({ id, old, now }) =>
      differences(read(old), read(now)).map((each) => ({ ...each, name: `${id}.${each.name}` })),
    );

  const metrics = ofNodes((node) => node.metrics).map((each) => ({
    ...each,
    change: each.before === null || each.after === null ? null : each.after - each.before,
  }));
  const metricCount = sum(pairs.map(({ old, now }) => new Map([...old.metrics, ...now.metrics]).size));
  const unpairedOf = ({ nodes }: Snapshot): Entries =>
    nodes.filter((node) => !paired.has(node)).map(({ id, type }) => [id, type]);
  return {
    params: differences(before.params, after.params),
    nodes: differences(unpairedOf(before), unpairedOf(after)),
    options: ofNodes((node) => [['type', node.type], ...node.options]),
    data: differences(before.data, after.data).map((each) => ({
      ...each,
      detail: changedFiles(each, filesIn),
    })),
    code: differences(before.code, after.code).filter((each) => each.before !== null && each.after !== null),
    environment: differences(before.environment, after.environment),
    status: pairs.flatMap(({ id, old, now }) => differences([[id, old.ending]], [[id, now.ending]])),
    claims: differences(before.claims, after.claims),
    metrics,
    sameMetrics: metricCount - metrics.length,
  };
}
