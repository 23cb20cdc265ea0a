// Where the labels of a chart's marks and rules go, so that none covers another.
import { clipped } from '../../src/runs/format.ts';
import { type Frame, LETTER, type Mark, type Rule } from './plot.ts';

const [GAP, LINE] = [10, 11];

export interface Label {
  text: string;
  x: number;
  y: number;
}

interface Wanted {
  text?: string;
  /** Where it would start, if it were this wide. */
  startOf(width: number): number;
  /** The heights that it may take, the best first. */
  heights: number[];
}

/** Each takes the first of its heights that is free. It is left out if none is, or if its neighbour says the same. */
function placed({ left, right }: Frame, wanted: readonly Wanted[]): (Label | undefined)[] {
  const taken: (Label & { width: number })[] = [];
  return wanted.map(({ text: whole, startOf, heights }) => {
    if (!whole) return undefined;
    const text = clipped(whole, Math.floor((right - left) / LETTER));
    const width = text.length * LETTER * 0.9;
    const x = Math.max(left, Math.min(startOf(width), right - width));
    const rivals = taken.filter((other) => other.x < x + width + GAP && x < other.x + other.width + GAP);
    const y = heights.find((height) => rivals.every((other) => Math.abs(other.y - height) >= LINE));
    if (y === undefined || rivals.some((other) => other.text === text)) return undefined;
    taken.push({ text, x, y, width });
    return { text, x, y };
  });
}

/** A mark is mostly on the highest or the lowest point, so its label goes to the outside, where no curve is. */
export function markLabels(frame: Frame, marks: readonly Mark[]): (Label | undefined)[] {
  const wanted = marks.map(({ x, y, label }): Wanted => {
    const down = frame.y(y);
    const sides = down < (frame.top + frame.bottom) / 2 ? [down - 11, down + 18] : [down + 18, down - 11];
    const heights = sides.filter((height) => height > frame.top + 7 && height < frame.bottom - 1);
    return { text: label, startOf: (width) => frame.x(x) - width / 2, heights: heights.slice(0, 1) };
  });
  return placed(frame, wanted);
}

/** Like flags, to the right of the rules' tops, or to the left where there is no room. */
export function ruleLabels(frame: Frame, rules: readonly Rule[]): (Label | undefined)[] {
  const wanted = rules.map(({ x, label }): Wanted => {
    const at = frame.x(x);
    const startOf = (width: number): number => (at + 4 + width > frame.right ? at - 4 - width : at + 4);
    return { text: label, startOf, heights: [frame.top - 16, frame.top - 3] };
  });
  return placed(frame, wanted);
}
