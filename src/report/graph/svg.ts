// The graph as an SVG file.
import { clipped } from '../../runs/format.ts';
import { html, type Markup } from '../markup.ts';
import { type Box, COLOURS } from './boxes.ts';
import { type Layout, layoutOf } from './layout.ts';
import { HEIGHT, LONGEST_LABEL, PADDING } from './sizes.ts';

function drawnBox(
  { name, kind, tally, status, reason }: Box,
  { x, y, width }: Layout['places'][number],
): Markup {
  const { fill, stroke } = COLOURS[status];
  return html`<g class="box ${status}" transform="translate(${x - width / 2} ${y - HEIGHT / 2})">
<title>${name}: ${reason ?? tally}</title>
<rect width="${width}" height="${HEIGHT}" rx="7" fill="${fill}" stroke="${stroke}"/>
<text x="${PADDING}" y="19" font-size="13" font-weight="600" fill="#1c2129">${clipped(name, LONGEST_LABEL)}</text>
<text class="detail" x="${PADDING}" y="34" fill="#566070">${clipped(kind, LONGEST_LABEL)}</text>
<text class="tally" x="${PADDING}" y="48" fill="#566070">${tally}</text></g>`;
}

export function graphFile(boxes: readonly Box[]): string {
  const { top, width, height, places, edges: paths } = layoutOf(boxes);
  const edges = paths.map((path) => html`<path d="${path}" marker-end="url(#arrow)"/>`);
  return html`<svg xmlns="http://www.w3.org/2000/svg" class="graph" role="img" aria-label="The pipeline's graph" width="${width}" height="${height}" viewBox="0 ${top} ${width} ${height}" font-family="system-ui, sans-serif" font-size="11">
<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L8 4L0 8z" fill="#8b919c"/></marker>
<g fill="none" stroke="#8b919c">${edges}</g>
${boxes.map((box, index) => drawnBox(box, places[index]))}
</svg>
`.text;
}
