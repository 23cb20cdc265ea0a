// Looks at the levels of the training pictures, and tells the user if those of more than 8 bits are unlikely to be meant as they are read.
import { grouped } from '../../common/format.ts';
import type { NdArray } from '../../tensors/arrays.ts';

/** A camera of 12 bits fills no more of 16. */
const DIM = 1 / 16;

/** The first picture of each depth, and the range of the deep ones. */
export interface Levels {
  firstShallow?: string;
  firstDeep?: string;
  least: number;
  most: number;
}

export function emptyLevels(): Levels {
  return { least: Number.POSITIVE_INFINITY, most: Number.NEGATIVE_INFINITY };
}

export function observeLevels(levels: Levels, { dtype, values }: NdArray, name: string): void {
  levels[dtype === 'float32' ? 'firstDeep' : 'firstShallow'] ??= name;
  for (let at = 0; dtype === 'float32' && at < values.length; at++) {
    if (values[at] < levels.least) levels.least = values[at];
    if (values[at] > levels.most) levels.most = values[at];
  }
}

/** `isGiven`: the format has the option `levels`. */
export function doubtsAbout({ firstShallow, firstDeep, least, most }: Levels, isGiven: boolean): string[] {
  if (!firstDeep)
    return isGiven ? ['`levels` changes no training picture, since none has more than 8 bits.'] : [];
  const doubts: string[] = [];
  if (firstShallow)
    doubts.push(
      `${firstDeep} has more than 8 bits, and ${firstShallow} has not. Each is read on its own scale, from black at 0 to white at 1.`,
    );
  if (isGiven) return doubts;
  const [low, high] = [least, most].map((level) => Number(level.toPrecision(4)));
  if (low < 0 || high > 1)
    doubts.push(
      `The pictures have levels from ${low} to ${high}, which are used as they are, though changes of colour expect 0 to 1. To scale them, give the format \`levels: [${low}, ${high}]\`.`,
    );
  else if (most < DIM)
    doubts.push(
      `The pictures of more than 8 bits are nearly black: they reach ${high} of white, which for 16 bits is ${grouped(Math.round(most * 65_535))} of 65,535. To say what white is, give the format \`levels\`, such as [0, 4095] for 12 bits.`,
    );
  return doubts;
}
