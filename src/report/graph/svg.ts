// The graph as a picture, laid out by dagre.
import dagre from '@dagrejs/dagre';
import { html, type Markup } from '../markup.ts';
import { type Box, COLOURS } from './boxes.ts';

/** Beyond this, laying out is slow and the picture unreadable. */
export const MOST_BOXES = 300;

const [HEIGHT, PADDING, LONGEST_LABEL] = [56, 10, 48];
/** No font is measured, so these are generous. */
const [NAME_LETTER, DETAIL_LETTER] = [8.4, 6.2];

interface Point {
  x: number;
  y: number;
}

function clipped(text: string): string {
  return text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text;
}

/** Straight between the layout's points, with the corners rounded off. */
function pathThrough(points: readonly Point[]): string {
  const at = ({ x, y }: Point): string => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const between = (a: Point, b: Point): string => at({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const bends = points
    .slice(1, -1)
    .map(
      (point, index) => `L${between(points[index], point)}Q${at(point)} ${between(point, points[index + 2])}`,
    );
  return `M${at(points[0])}${bends.join('')}L${at(points[points.length - 1])}`;
}

function drawnBox(
  { name, kind, tally, status, reason }: Box,
  { x, y, width }: Point & { width: number },
): Markup {
  const { fill, stroke } = COLOURS[status];
  return html`<g class="box ${status}" transform="translate(${x - width / 2} ${y - HEIGHT / 2})">
<title>${name}: ${reason ?? tally}</title>
<rect width="${width}" height="${HEIGHT}" rx="7" fill="${fill}" stroke="${stroke}"/>
<text x="${PADDING}" y="19" font-size="13" font-weight="600" fill="#1c2129">${clipped(name)}</text>
<text class="detail" x="${PADDING}" y="34" fill="#566070">${clipped(kind)}</text>
<text class="tally" x="${PADDING}" y="48" fill="#566070">${tally}</text></g>`;
}

export function drawnGraph(boxes: readonly Box[]): Markup {
  const layout = new dagre.graphlib.Graph();
  layout.setGraph({ rankdir: 'LR', nodesep: 14, edgesep: 10, ranksep: 26, marginx: 4, marginy: 4 });
  const numbers = new Map(boxes.map(({ name }, index) => [name, `n${index}`]));
  for (const [index, { name, kind, tally, upstream }] of boxes.entries()) {
    const widths = [
      clipped(name).length * NAME_LETTER,
      clipped(kind).length * DETAIL_LETTER,
      tally.length * DETAIL_LETTER,
    ];
    layout.setNode(`n${index}`, { width: Math.ceil(Math.max(...widths)) + 2 * PADDING, height: HEIGHT });
    for (const each of upstream) layout.setEdge(numbers.get(each) as string, `n${index}`, {});
  }
  dagre.layout(layout);
  const [width, height] = [layout.graph().width, layout.graph().height].map((size = 0) =>
    Math.max(1, Math.ceil(size)),
  );
  const edges = layout
    .edges()
    .map(
      (edge: { v: string; w: string }) =>
        html`<path d="${pathThrough(layout.edge(edge).points)}" marker-end="url(#arrow)"/>`,
    );
  return html`<svg xmlns="http://www.w3.org/2000/svg" class="graph" role="img" aria-label="The pipeline's graph" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" style="--width: ${width}px" font-family="system-ui, sans-serif" font-size="11">
<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L8 4L0 8z" fill="#8b919c"/></marker>
<g fill="none" stroke="#8b919c">${edges}</g>
${boxes.map((box, index) => drawnBox(box, layout.node(`n${index}`)))}
</svg>`;
}

export function graphFile(boxes: readonly Box[]): string {
  return `${drawnGraph(boxes).text}\n`;
}
