// The pictures that steps made, by epoch, as far as they fit in a file that can still be mailed.
import { groupBy, sum, unique } from '../../common/collections.ts';
import { bytesIfKept, type Picture, picturesOf } from '../../runs/outputs.ts';
import type { View, ViewStep } from '../../runs/view.ts';
import { type ShownCopy, shownNodes, spread } from './shown.ts';

const MOST_COPIES = 24;
/** The last and the best epochs come first. Then come more and more of those between, while there is room. */
const ROOM = { first: 10_000_000, between: 4_000_000 };
const EPOCH_COUNTS = [2, 3, 5, 9, 17, 33];
const MEDIA_TYPES = { png: 'image/png', svg: 'image/svg+xml' };

/** One output of one copy of a node. */
export interface Reel {
  name: string;
  copy: string;
  /** In the order of their epochs. `source` is a place in `sources`. */
  frames: { epoch?: number; isBest: boolean; source: number }[];
}

export interface Pictures {
  nodes: { name: string; reels: Reel[]; copiesLeftOut: number }[];
  /** data: URLs. A picture that several steps made is here once. */
  sources: string[];
  /** Pictures of last and best epochs that were collected from the store, or found no room. */
  leftOut: number;
}

const hasPictures = (step: ViewStep): boolean => picturesOf(step).length > 0;

export function picturesIn(view: View): Pictures | undefined {
  const nodes = shownNodes(view, ({ steps }) => steps.some(hasPictures), MOST_COPIES);
  if (nodes.length === 0) return undefined;
  const copies = nodes.flatMap((node) => node.copies);
  const [sources, places] = [[] as string[], new Map<string, number>()];
  const taken = new Set<ViewStep>();

  /** Gives the room that is left. */
  function take(steps: readonly ViewStep[], room: number): number {
    let left = room;
    for (const step of steps) {
      taken.add(step);
      for (const { kind, digest, size } of picturesOf(step)) {
        const bytes = !places.has(digest) && size <= left && bytesIfKept(view.store, digest);
        if (!bytes) continue;
        left -= size;
        places.set(digest, sources.push(`data:${MEDIA_TYPES[kind]};base64,${bytes.toString('base64')}`) - 1);
      }
    }
    return left;
  }

  // Each node's first copy comes before any node's second.
  const inTurn = nodes.flatMap((node) => [...node.copies.entries()]).sort(([a], [b]) => a - b);
  const first = unique(inTurn.flatMap(([, { last, best }]) => [last, ...best]));
  take(first, ROOM.first);
  const leftOut = first.flatMap(picturesOf).filter(({ digest }) => !places.has(digest)).length;

  let room = ROOM.between;
  for (const count of EPOCH_COUNTS) {
    const spaced = copies.flatMap(({ node }) => spread(node.steps.filter(hasPictures), count));
    const steps = spaced.filter((step) => !taken.has(step));
    const fresh = new Map(steps.flatMap(picturesOf).map((each): [string, Picture] => [each.digest, each]));
    // All copies get the same epochs, or they could not be compared.
    if (sum([...fresh.values()].map(({ digest, size }) => (places.has(digest) ? 0 : size))) > room) break;
    room = take(steps, room);
  }

  function reelsOf({ node, label, best }: ShownCopy): Reel[] {
    const frames = node.steps
      .filter((step) => taken.has(step))
      .flatMap((step) =>
        picturesOf(step).flatMap(({ name, digest }) => {
          const source = places.get(digest);
          return source === undefined ? [] : { name, epoch: step.epoch, isBest: best.includes(step), source };
        }),
      );
    return [...groupBy(frames, ({ name }) => name)].map(([name, own]) => ({
      name,
      copy: label,
      frames: own.map(({ name: _, ...frame }) => frame),
    }));
  }
  const shown = nodes.map((node) => ({
    name: node.name,
    reels: node.copies.flatMap(reelsOf),
    copiesLeftOut: node.leftOut,
  }));
  return { nodes: shown.filter(({ reels }) => reels.length > 0), sources, leftOut };
}
