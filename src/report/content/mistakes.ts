// What each `validate` node got wrong, at its best and its last epoch. The worst samples are read from the stored data.
import { LRUCache } from 'lru-cache';
import { remember, unique } from '../../common/collections.ts';
import type { Digest } from '../../common/identity.ts';
import type { Split } from '../../data/splits/split.ts';
import { unlessLost } from '../../engine/store/blobs.ts';
import { readRecord } from '../../engine/store/records.ts';
import type { Store } from '../../engine/store/store.ts';
import { type Example, type Mistakes, unpackMistakes } from '../../evaluation/mistakes/mistakes.ts';
import { type Thumbnail, thumbnailsOf } from '../../evaluation/showing/thumbnails.ts';
import { storedSplit } from '../../nodes/load-data/splits.ts';
import type { View, ViewStep } from '../../runs/view.ts';
import { type ShownCopy, shownNodes } from './shown.ts';

const MOST = { nodes: 12, copies: 6, sampleBytes: 3_000_000 };

/** The mistakes of one step on one split. */
export interface Scored extends Omit<Mistakes, 'worst'> {
  node: string;
  copy: string;
  copiesLeftOut: number;
  /** Such as `best, epoch 3`. Nothing for a node that runs once. */
  epoch: string;
  split: string;
  /** `input` is a place in `inputs`. It is missing where the store no longer has the data, or there was no room. */
  worst: (Example & { input?: number })[];
}

export interface AllMistakes {
  scored: Scored[];
  inputs: Thumbnail[][];
  nodesLeftOut: number;
}

/** A live report is made again and again, mostly of the same samples. */
const drawn = new LRUCache<string, Thumbnail[]>({ max: 1000 });

/** Gives each sample one place in `inputs`, however many steps got it wrong. */
function inputKeeper(
  store: Store,
  inputs: Thumbnail[][],
): (data: Digest, sample: number) => number | undefined {
  const [splits, places] = [new Map<Digest, Split>(), new Map<string, number | undefined>()];
  let room = MOST.sampleBytes;
  return (data, sample) =>
    remember(places, `${data} ${sample}`, () => {
      if (room <= 0) return undefined;
      const split = (): Split => remember(splits, data, () => storedSplit(store, data, 0));
      const input = unlessLost(() =>
        remember(drawn, `${data} ${sample}`, () => thumbnailsOf(split(), sample)),
      );
      room -= JSON.stringify(input ?? '').length;
      return input && inputs.push(input) - 1;
    });
}

function epochText({ best, last }: ShownCopy, step: ViewStep): string {
  if (step.epoch === undefined) return '';
  const roles = [best.includes(step) && 'best', step === last && 'last'].filter(Boolean);
  return `${roles.join(' and ')}, epoch ${step.epoch}`;
}

/** Without `samples`, only counts are left. A result of an older pipe has no mistakes, and nor has a model of texts. */
export function mistakesOf(view: View, samples: boolean): AllMistakes | undefined {
  const { store } = view;
  const inputs: Thumbnail[][] = [];
  const keep = inputKeeper(store, inputs);
  const sources = new Map<Scored, Digest>();

  function scoredIn(copy: ShownCopy, step: ViewStep, copiesLeftOut: number): Scored[] {
    const record = step.key === undefined ? undefined : readRecord(store, step.key);
    return (unpackMistakes(record?.facts) ?? []).flatMap((found, at) => {
      if (!found || !record) return [];
      const split = String([copy.node.options.split].flat()[at]);
      const hidden = samples ? {} : { worst: [], points: undefined };
      const place = { node: copy.node.name, copy: copy.label, epoch: epochText(copy, step), split };
      const scored = { ...found, ...hidden, ...place, copiesLeftOut };
      sources.set(scored, record.ingredients.inputs[`data${at}`]);
      return scored.classes || scored.points ? scored : [];
    });
  }

  const all = shownNodes(view, ({ type }) => type === 'validate', MOST.copies)
    .map(({ copies, leftOut }) =>
      copies.flatMap((copy) =>
        unique([...copy.best, copy.last]).flatMap((step) => scoredIn(copy, step, leftOut)),
      ),
    )
    .filter(({ length }) => length > 0);
  const nodes = all.slice(0, MOST.nodes);
  // What each node shows first gets its samples first.
  const inTurn = nodes.flatMap((scored) => [...scored.entries()]).sort(([a], [b]) => a - b);
  for (const [, scored] of inTurn)
    for (const example of scored.worst) example.input = keep(sources.get(scored) as Digest, example.sample);
  return nodes.length > 0
    ? { scored: nodes.flat(), inputs, nodesLeftOut: all.length - nodes.length }
    : undefined;
}
