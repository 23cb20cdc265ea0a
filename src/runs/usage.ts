// What takes the room in a store. A blob counts once, for the first result that had it.
import { join } from 'node:path';
import { compareText, groupBy, sum } from '../common/collections.ts';
import { suppress } from '../common/errors.ts';
import { type Digest, isPlainObject } from '../common/identity.ts';
import { statIfPresent, walk } from '../common/walk.ts';
import { diskOf } from '../engine/store/disk.ts';
import { blobsIn, type Entry, readEntries, statBlobs } from '../engine/store/entries.ts';
import type { StepRecord } from '../engine/store/records.ts';
import { pathIn, type Store } from '../engine/store/store.ts';

const KINDS = [
  'weights',
  'optimizer',
  'averages',
  'features',
  'data',
  'saves',
  'downloads',
  'other',
  'unreferenced',
  'latest',
  'records',
  'rescued',
] as const;

type Kind = (typeof KINDS)[number];

export interface Usage {
  bytes: number;
  freeBytes?: number;
  kinds: Record<Kind, number>;
  /** The largest first. Nodes of several pipelines that have one id count as one. */
  nodes: { id: string; bytes: number; kinds: Partial<Record<Kind, number>> }[];
}

interface Share {
  kind: Kind;
  bytes: number;
  node?: string;
}

const STATE_KINDS: Record<string, Kind> = { weights: 'weights', optimizer: 'optimizer', ema: 'averages' };
const ENTRY_KINDS = { record: 'other', save: 'saves', features: 'features', download: 'downloads' } as const;

function kindOf({ outputs, facts }: StepRecord, name: string): Kind {
  if (isPlainObject(facts) && 'splits' in facts) return 'data';
  if (!outputs.definition || outputs[name].extension !== '.safetensors' || name === 'curve') return 'other';
  // A checkpoint has the weights of its other epochs under their numbers.
  return STATE_KINDS[name] ?? 'weights';
}

function bytesBelow(folder: string, skip: string[] = []): number {
  const files =
    statIfPresent(folder) && suppress(() => [...walk(folder, { everything: true, skip })], ['ENOENT']);
  // Runs with the same results share files by hard links.
  const sizes = new Map(files?.map(({ stats }) => [stats.ino, stats.isFile() ? stats.size : 0]));
  return sum(sizes.values());
}

function sharesOf(store: Store): Share[] {
  const unclaimed = new Map(statBlobs(store));
  function claim(digests: Digest[]): number {
    return sum(
      digests.map((digest) => {
        const size = unclaimed.get(digest)?.size ?? 0;
        unclaimed.delete(digest);
        return size;
      }),
    );
  }
  function sharesIn(entry: Entry): Share[] {
    const { record, outputs } = entry;
    const node = record?.provenance.step.replace(/@\d+$/, '');
    const names = Object.keys(outputs).sort((a, b) => +(b === 'weights') - +(a === 'weights'));
    const own = record
      ? names.map((name) => ({ kind: kindOf(record, name), bytes: claim(outputs[name]), node }))
      : [];
    return [...own, { kind: ENTRY_KINDS[entry.kind], bytes: entry.bytes + claim(blobsIn(entry)), node }];
  }

  // Saves and features come after every result, since removing them frees nothing that a result has too.
  const timeOf = ({ record }: Entry): string => record?.provenance.finishedAt ?? 'later';
  const entries = readEntries(store).sort((a, b) => compareText(timeOf(a), timeOf(b)));
  const claimed = entries.flatMap(sharesIn);
  const below = (name: string, skip?: string[]): number => bytesBelow(join(store.folder, name), skip);
  const counted = (['blobs', 'downloads', 'scratch'] as const).map((area) => pathIn(store, area));
  return [
    ...claimed,
    { kind: 'unreferenced', bytes: claim([...unclaimed.keys()]) + bytesBelow(pathIn(store, 'scratch')) },
    { kind: 'latest', bytes: below('latest') },
    { kind: 'records', bytes: below('store', counted) + below('runs') },
    { kind: 'rescued', bytes: below('rescued') },
  ];
}

function totalOf(shares: readonly Share[]): number {
  return sum(shares.map(({ bytes }) => bytes));
}

function byKind(shares: readonly Share[]): Usage['nodes'][number]['kinds'] {
  return Object.fromEntries(
    [...groupBy(shares, ({ kind }) => kind)].map(([kind, each]) => [kind, totalOf(each)]),
  );
}

export function usageOf(store: Store): Usage {
  const shares = sharesOf(store).filter(({ bytes }) => bytes > 0);
  const nodes = [...groupBy(shares, ({ node }) => node)].flatMap(([id, own]) =>
    id === undefined ? [] : { id, bytes: totalOf(own), kinds: byKind(own) },
  );
  const none = Object.fromEntries(KINDS.map((kind) => [kind, 0])) as Usage['kinds'];
  return {
    bytes: totalOf(shares),
    freeBytes: diskOf(store)?.free,
    kinds: { ...none, ...byKind(shares) },
    nodes: nodes.sort((a, b) => b.bytes - a.bytes || compareText(a.id, b.id)),
  };
}
