// What the formats with one file or one folder for each sample share: where a sample's class and group come from.
import * as z from 'zod';
import { errorMessage, UserError } from '../../common/errors.ts';
import type { Reading, Sample, Source } from './reader.ts';

export function expression(text: string | undefined, option: string): RegExp | undefined {
  try {
    return text === undefined ? undefined : new RegExp(text);
  } catch (error) {
    throw new UserError(`\`${option}\` must be a regular expression. ${errorMessage(error)}.`);
  }
}

export const classFromOption = z
  .string()
  .min(1)
  .optional()
  .describe(
    "A regular expression that finds a sample's class in its path below the split's folder: its first group, such as `^(\\d)_`. Default: the top folder.",
  );

interface Placed {
  name: string;
  relative: string;
}

function matchIn({ name, relative }: Placed, pattern: RegExp, option: string): string {
  const match = pattern.exec(relative);
  if (match?.[1] ?? match?.[0]) return match[1] ?? match[0];
  throw new UserError(
    `\`${option}\` (${pattern.source}) finds nothing in "${relative}", the path of ${name} within its split.`,
  );
}

/** Only `train` has holdouts, so only its samples need a group. */
export function groupOf(placed: Placed, { groupBy, split }: Reading): string | undefined {
  const pattern = split === 'train' ? expression(groupBy, 'groupBy') : undefined;
  return pattern && matchIn(placed, pattern, 'groupBy');
}

/** Gives each of a split's samples its name, class and group. */
export function labeller(
  all: readonly Placed[],
  source: Source,
  classFrom: RegExp | undefined,
  reading: Reading,
): (placed: Placed) => Omit<Sample, 'inputs'> {
  if (reading.forModel) return ({ name }) => ({ name });
  const topOf = ({ relative }: Placed): string | undefined => /^([^/]*)\//.exec(relative)?.[1].trim();
  const splitFolder = classFrom ? undefined : all.map(topOf).find((top) => top?.toLowerCase() === 'train');
  if (splitFolder && all.some((each) => /^(test|val|valid|validation)$/i.test(topOf(each) ?? ''))) {
    throw new UserError(
      `The folders in ${source.name} are splits, not classes. Give each as a split of its own: \`train: ${source.name.replace(/\/*$/, '/')}${splitFolder}\`.`,
    );
  }
  return (placed) => ({
    name: placed.name,
    target: classFrom ? matchIn(placed, classFrom, 'classFrom') : topOf(placed),
    group: groupOf(placed, reading),
  });
}
