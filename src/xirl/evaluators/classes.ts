// How evaluators treat the classes of videos, such as the embodiments that do a task.
import * as z from 'zod';
import { draw, type Random, UserError, type Video } from '../../plugins/component-kit.ts';
import { mean } from '../numbers.ts';

export type HasClass = Pick<Video, 'class'>;

/** YAML reads a class such as 7 as a number. */
export const heldOutOption = z
  .union([z.string().min(1), z.number().transform(String)], 'must be the name of a class.')
  .optional();

export function checkHeldOut(videos: readonly HasClass[], heldOut: string | undefined): void {
  const classes = [...new Set(videos.flatMap((video) => video.class ?? []))];
  if (heldOut === undefined || classes.includes(heldOut)) return;
  const advice = classes.length > 0 ? `Choose from: ${classes.join(', ')}.` : 'They have no classes.';
  throw new UserError(`No video has the class "${heldOut}". ${advice}`, ['heldOut']);
}

function byClass<Item extends HasClass>(items: readonly Item[]): Item[][] {
  const classes = [...new Set(items.map((item) => item.class))];
  return classes.map((name) => items.filter((item) => item.class === name));
}

/** Every class counts the same, however many videos it has. */
export function meanOverClasses<Item extends HasClass>(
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
    .flatMap((group) => draw.shuffled(random, group).map((video, turn) => ({ video, turn })))
    .sort((a, b) => a.turn - b.turn)
    .slice(0, count)
    .map(({ video }) => video);
}
