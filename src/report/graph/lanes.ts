// The graph in a terminal, as git draws history: a row a node, and a lane down to the last node that reads it.
import type { Box } from './boxes.ts';

const MOST_LANES = 24;

/** Each box's row. Nothing if the drawing would be too wide to read. */
export function lanesOf(boxes: readonly Box[]): string[] | undefined {
  const lastReader = new Map(boxes.flatMap(({ name, upstream }) => upstream.map((each) => [each, name])));
  const lanes: (string | undefined)[] = [];
  const rows: string[] = [];
  for (const { name, upstream } of boxes) {
    const parents = upstream.map((each) => lanes.indexOf(each)).filter((lane) => lane >= 0);
    const ending = parents.filter((lane) => lastReader.get(lanes[lane] as string) === name);
    const own = ending.length > 0 ? Math.min(...ending) : [...lanes, undefined].indexOf(undefined);
    if (own >= MOST_LANES) return undefined;
    const [left, right] = [Math.min(own, ...parents), Math.max(own, ...parents)];

    const markAt = (lane: number): string => {
      const isInside = left < lane && lane < right;
      if (lane === own) return '●';
      if (!parents.includes(lane)) return lanes[lane] !== undefined ? '│' : isInside ? '─' : ' ';
      const [leftmost, inside, rightmost] = ending.includes(lane) ? '╰┴╯' : '├┼┤';
      return isInside ? inside : lane === left ? leftmost : rightmost;
    };
    const cells = Array.from(
      { length: Math.max(lanes.length, own + 1) },
      (_, lane) => markAt(lane) + (left <= lane && lane < right ? '─' : ' '),
    );
    rows.push(cells.join('').trimEnd());
    for (const lane of ending) lanes[lane] = undefined;
    if (lastReader.has(name)) lanes[own] = name;
  }
  return rows;
}
