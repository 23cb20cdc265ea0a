import { Command } from 'commander';
import { sum } from '../../common/collections.ts';
import { bytesText } from '../../common/format.ts';
import { oneLine } from '../../runs/format.ts';
import { type Usage, usageOf } from '../../runs/usage.ts';
import { checkNoOverrides, type PipelineFlags, withPipelineFlags } from '../flags.ts';
import { load, storeFor } from '../load.ts';
import { printJson, printLine } from '../output.ts';
import { kindName, kindsText } from '../terminal/storage.ts';
import { painterFor, table } from '../terminal/text.ts';

const MOST_NODES = 20;

const REMOVED_BY: Record<keyof Usage['kinds'], string> = {
  weights: 'pipe gc FILE, or pipe gc --drop-old weights',
  optimizer: 'pipe gc --drop-old optimizer, or --store-budget',
  averages: 'pipe gc FILE, or pipe gc --drop-old weights',
  features: 'runs, when the room is needed',
  data: 'pipe gc FILE',
  saves: 'runs, when the epoch ends',
  downloads: 'pipe gc FILE',
  other: 'pipe gc FILE',
  unreferenced: 'pipe gc',
  latest: 'pipe gc --older-than',
  records: 'pipe gc --older-than',
  rescued: 'only you',
};

function sizeCell(bytes: number): string {
  return bytesText(bytes).padStart(8);
}

function tablesOf({ kinds, nodes }: Usage): string[] {
  const paint = painterFor(process.stdout);
  const heading = (name: string, last: string): string[] =>
    [name, 'size'.padStart(8), last].map((text) => paint('bold', text));
  const kindRows = (Object.entries(kinds) as [keyof Usage['kinds'], number][])
    .filter(([, bytes]) => bytes > 0)
    .sort(([, a], [, b]) => b - a)
    .map(([kind, bytes]) => [kindName(kind), sizeCell(bytes), REMOVED_BY[kind]]);
  const nodeRows = nodes
    .slice(0, MOST_NODES)
    .map((node) => [oneLine(node.id), sizeCell(node.bytes), kindsText(node)]);
  const rest = nodes.slice(MOST_NODES);
  if (rest.length > 0) nodeRows.push([`${rest.length} more`, sizeCell(sum(rest.map(({ bytes }) => bytes)))]);
  return [
    [heading('kind', 'removed by'), ...kindRows],
    [heading('node', 'mostly'), ...nodeRows],
  ]
    .filter((rows) => rows.length > 1)
    .map(table);
}

async function du(file: string | undefined, flags: PipelineFlags): Promise<void> {
  if (!file) checkNoOverrides(flags);
  const store = storeFor(flags, file ? await load(file, flags, { allowMissingFiles: true }) : undefined);
  const usage = usageOf(store);
  if (flags.json) return printJson({ ok: true, store: store.folder, ...usage });
  const free = usage.freeBytes === undefined ? '' : `, and its disk has ${bytesText(usage.freeBytes)} free`;
  printLine([...tablesOf(usage), `${store.folder} holds ${bytesText(usage.bytes)}${free}.`].join('\n'));
}

export const duCommand = withPipelineFlags(new Command('du'))
  .description('show what takes the room in the store, by kind and by node')
  .argument('[FILE]', 'a pipeline whose store is meant')
  .action(du);
