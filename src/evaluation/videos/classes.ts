// How evaluators treat the classes of videos, such as the embodiments that do a task.
import { mean, remember, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import { type Random, shuffled } from '../../common/random.ts';
import { textOrNumber } from '../../data/formats/tables/index.ts';
import type { Video } from '../evaluators/evaluator.ts';

type Classed = Pick<Video, 'class'>;

export const heldOutOption = textOrNumber.optional();

export function checkHeldOut(videos: readonly Classed[], heldOut: string | undefined): void {
  const classes = unique(videos.flatMap((video) => video.class ?? []));
  if (heldOut === undefined || classes.includes(heldOut)) return;
  throw new UserError(`No video has the class "${heldOut}". ${suggestion(heldOut, classes)}`, ['heldOut']);
}

export function byClass<Item extends Classed>(items: readonly Item[]): Item[][] {
  const groups = new Map<string | undefined, Item[]>();
  for (const item of items) remember(groups, item.class, () => []).push(item);
  return [...groups.values()];
}

/** Every class counts the same, however many videos it has. */
export function meanOverClasses<Item extends Classed>(
  items: readonly Item[],
  score: (some: Item[]) => number,
): number {
  return mean(byClass(items).map(score));
}

/** Random videos for a picture. The classes take turns, and `heldOut` goes first. */
export function someVideos(
  videos: readonly Video[],
  count: number,
  random: Random,
  heldOut?: string,
): Video[] {
  const isHeldOut = (group: Video[]): number => +(heldOut !== undefined && group[0].class === heldOut);
  return byClass(videos)
    .sort((a, b) => isHeldOut(b) - isHeldOut(a))
    .flatMap((group) => shuffled(random, group).map((video, turn) => ({ video, turn })))
    .sort((a, b) => a.turn - b.turn)
    .slice(0, count)
    .map(({ video }) => video);
}
