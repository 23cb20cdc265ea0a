// Saves a drawing as an SVG file that stands alone, and numbers as CSV.
import { render } from 'preact';
import { BYTE_ORDER_MARK, csvLine } from '../../src/common/csv.ts';
import { Sign } from './drawing.tsx';
import type { Entry } from './legend.tsx';
import { LETTER } from './plot.ts';

const [MARGIN, TITLE, LINE, MOST_ENTRIES] = [14, 26, 17, 40];
/** What the page's style sheet sets, and a file must say for itself. */
const PAINT = [
  'fill',
  'fill-opacity',
  'stroke',
  'stroke-width',
  'stroke-opacity',
  'stroke-dasharray',
  'font-size',
  'font-weight',
  'font-family',
  'paint-order',
];

function download(title: string, extension: string, type: string, text: string): void {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = `${title.replaceAll(/[^\p{L}\p{N}._=-]+/gu, '-').slice(0, 80)}.${extension}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function saveCsv(title: string, rows: readonly unknown[][]): void {
  const text = rows.map(csvLine).join('');
  download(title, 'csv', 'text/csv', (/\P{ASCII}/u.test(text) ? BYTE_ORDER_MARK : '') + text);
}

/** The legend's entries from left to right, in as many lines as they need. */
function flowed(entries: readonly Entry[], width: number): { entry: Entry; x: number; line: number }[] {
  let [x, line] = [0, 0];
  return entries.map((entry) => {
    const length = entry.label.length * LETTER + 34;
    if (x > 0 && x + length > width) [x, line] = [0, line + 1];
    x += length;
    return { entry, x: x - length, line };
  });
}

function Sheet({ title, size, legend }: { title: string; size: number[]; legend: readonly Entry[] }) {
  const rest = legend.length - MOST_ENTRIES;
  const entries = rest > 0 ? [...legend.slice(0, MOST_ENTRIES), { label: `and ${rest} more` }] : legend;
  const inner = Math.max(
    size[0],
    title.length * 8,
    ...entries.map(({ label }) => label.length * LETTER + 20),
  );
  const placed = flowed(entries, inner);
  const top = MARGIN + TITLE + size[1] + LINE;
  const [width, height] = [Math.ceil(inner) + 2 * MARGIN, top + ((placed.at(-1)?.line ?? -1) + 1) * LINE];
  return (
    <svg class="drawing" width={width} height={height} viewBox={`0 0 ${width} ${height}`}>
      <title>{title}</title>
      <rect width={width} height={height} fill="var(--card)" />
      <text class="title" x={MARGIN} y={MARGIN + 12}>
        {title}
      </text>
      {placed.map(({ entry: { label, shape, colour = 'var(--text)' }, x, line }) => (
        <g transform={`translate(${MARGIN + x} ${top + line * LINE})`}>
          {shape && <Sign shape={shape} colour={colour} x={7} y={-4} />}
          <text x="19">{label}</text>
        </g>
      ))}
    </svg>
  );
}

/** Writes the computed style into the attributes, wherever it differs from the parent's. */
function inlinePaint(sheet: Element): void {
  const elements = [sheet, ...sheet.querySelectorAll('*')];
  const paints = new Map(
    elements.map((each) => [each, PAINT.map((name) => getComputedStyle(each).getPropertyValue(name))]),
  );
  for (const [element, values] of paints) {
    const inherited = paints.get(element.parentElement as Element);
    for (const name of ['class', 'style', 'tabindex', ...PAINT]) element.removeAttribute(name);
    for (const [at, name] of PAINT.entries())
      if (values[at] !== inherited?.[at]) element.setAttribute(name, values[at]);
  }
}

/** In light colours whatever the page's are, since it is mostly for a paper or a slide. */
export function saveSvg(name: string, title: string, drawing: SVGSVGElement, legend: readonly Entry[]): void {
  const holder = document.body.appendChild(
    Object.assign(document.createElement('div'), { className: 'sheet' }),
  );
  const size = ['width', 'height'].map((side) => Number(drawing.getAttribute(side)));
  render(<Sheet title={title} size={size} legend={legend} />, holder);
  const [sheet, copy] = [holder.firstElementChild as Element, drawing.cloneNode(true) as Element];
  copy.setAttribute('x', String(MARGIN));
  copy.setAttribute('y', String(MARGIN + TITLE));
  copy.setAttribute('overflow', 'visible');
  sheet.append(copy);
  inlinePaint(sheet);
  // XML has no way to write most control characters.
  const text = new XMLSerializer().serializeToString(sheet).replaceAll(/[^\P{Cc}\n\t]/gu, '\ufffd');
  holder.remove();
  download(name, 'svg', 'image/svg+xml', text);
}
