// What a run would store, and what a store holds, in words.
import { groupBy } from '../../common/collections.ts';
import { bytesText, listed } from '../../common/format.ts';
import type { StorageReport } from '../../plugins/run-report.ts';
import { oneLine } from '../../runs/format.ts';

const KIND_NAMES: Record<string, string> = {
  optimizer: 'optimizer states',
  unreferenced: 'unreferenced files',
  records: 'records and logs',
  rescued: 'rescued files',
  other: 'other files',
  latest: 'copies in latest/',
};

/** Smaller kinds are left out of the sentence, though not of its total. */
const LEAST_SHARE = 0.05;
const MOST_NAMED = 3;

export function kindName(kind: string): string {
  return KIND_NAMES[kind] ?? kind;
}

export function kindsText({ bytes, kinds }: { bytes: number; kinds: Record<string, number> }): string {
  return Object.entries(kinds)
    .filter(([, each]) => each >= LEAST_SHARE * bytes)
    .sort(([, a], [, b]) => b - a)
    .map(([kind, each]) => `${bytesText(each)} of ${kindName(kind)}`)
    .join(', ');
}

function namesOf(nodes: readonly { id: string }[]): string {
  const ids = nodes.map(({ id }) => oneLine(id));
  return listed(ids, MOST_NAMED);
}

/** The copies of a sweep share a line where they say the same. */
export function storageText(storage: StorageReport | undefined): string {
  if (!storage) return '';
  const lines =
    storage.bytes > 0
      ? [`A run will store up to about ${bytesText(storage.bytes)}: ${kindsText(storage)}.`]
      : [];
  if (storage.budget !== undefined && storage.kinds.optimizer)
    lines.push(`Old optimizer states are evicted once the store holds ${bytesText(storage.budget)}.`);
  if (storage.warning) lines.push(storage.warning);
  const unknown = storage.nodes.filter(({ bytes }) => bytes === null);
  if (unknown.length > 0)
    lines.push(`Until earlier steps have run, there is no estimate of the storage for ${namesOf(unknown)}.`);
  const notes = storage.nodes.flatMap(({ id, notes: texts }) => texts.map((text) => ({ id, text })));
  for (const [text, nodes] of groupBy(notes, (note) => note.text)) lines.push(`${namesOf(nodes)}: ${text}`);
  return lines.map((line) => `${line}\n`).join('');
}
