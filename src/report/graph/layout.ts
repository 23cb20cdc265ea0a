// Where the graph's boxes and edges go, as dagre lays them out.
import dagre from '@dagrejs/dagre';
import { clipped } from '../../runs/format.ts';
import type { Box } from './boxes.ts';
import { HEIGHT, LONGEST_LABEL, PADDING } from './sizes.ts';

/** Beyond this, laying out is slow and the picture unreadable. */
export const MOST_BOXES = 300;

const ARROW = 6;
/** No font is measured, so these are generous. */
const [NAME_LETTER, DETAIL_LETTER] = [8.6, 6.5];

export interface Layout {
  top: number;
  width: number;
  height: number;
  /** The centre and the width of each box. */
  places: Placed[];
  /** As the `d` of an SVG path. */
  edges: string[];
}

interface Point {
  x: number;
  y: number;
}

type Placed = Point & { width: number };

/** A curve that is horizontal at each of the points, so that it leaves a box by its right side and enters by its left. */
function pathThrough(points: readonly Point[]): string {
  const at = (x: number, y: number): string => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const curves = points.slice(1).map(({ x, y }, index) => {
    const middle = (points[index].x + x) / 2;
    return `C${at(middle, points[index].y)} ${at(middle, y)} ${at(x, y)}`;
  });
  return `M${at(points[0].x, points[0].y)}${curves.join('')}`;
}

/** Bends only in the gaps between the columns of boxes, and so runs behind none. */
function routeOf(from: Placed, to: Placed, bends: Point[], columns: Map<number, number>): Point[] {
  const reach = (x: number): number => (columns.get(x) ?? 0) / 2;
  const passes = bends
    .filter(({ x }) => columns.has(x))
    .flatMap(({ x, y }) => [
      { x: x - reach(x), y },
      { x: x + reach(x), y },
    ]);
  const leaving = { x: from.x + reach(from.x), y: from.y };
  const arriving = { x: to.x - reach(to.x) - ARROW, y: to.y };
  return [{ x: from.x, y: from.y }, leaving, ...passes, arriving, { x: to.x - to.width / 2, y: to.y }];
}

export function layoutOf(boxes: readonly Box[]): Layout {
  const layout = new dagre.graphlib.Graph();
  layout.setGraph({ rankdir: 'LR', nodesep: 14, edgesep: 10, ranksep: 46, marginx: 4, marginy: 4 });
  const numbers = new Map(boxes.map(({ name }, index) => [name, `n${index}`]));
  for (const [index, { name, kind, tally, upstream }] of boxes.entries()) {
    const widths = [
      clipped(name, LONGEST_LABEL).length * NAME_LETTER,
      clipped(kind, LONGEST_LABEL).length * DETAIL_LETTER,
      tally.length * DETAIL_LETTER,
    ];
    layout.setNode(`n${index}`, { width: Math.ceil(Math.max(...widths)) + 2 * PADDING, height: HEIGHT });
    for (const each of upstream) layout.setEdge(numbers.get(each) as string, `n${index}`, {});
  }
  dagre.layout(layout);
  const placed = boxes.map((_, index): Placed => layout.node(`n${index}`));
  const columns = new Map(placed.toSorted((a, b) => a.width - b.width).map(({ x, width }) => [x, width]));
  const routes: Point[][] = layout
    .edges()
    .map((edge: { v: string; w: string }) =>
      routeOf(layout.node(edge.v), layout.node(edge.w), layout.edge(edge).points.slice(1, -1), columns),
    );
  // dagre's own height leaves the edges out.
  const boxSides = placed.flatMap(({ y }) => [y - HEIGHT / 2, y + HEIGHT / 2]);
  const heights = [...boxSides, ...routes.flat().map(({ y }) => y)];
  const top = Math.floor(heights.reduce((a, b) => Math.min(a, b), 0)) - 2;
  const height = Math.ceil(heights.reduce((a, b) => Math.max(a, b), 0) - top + 4);
  const width = Math.ceil(layout.graph().width ?? 0);
  const places = placed.map(({ x, y, width }) => ({ x, y, width }));
  return { top, width, height, places, edges: routes.map(pathThrough) };
}
