// The two kinds of picture that evaluators give: a grid of frames as PNG, and lines on axes as SVG.
import { type NdArray, pictureGrid } from '../../plugins/component-kit.ts';
import { range } from '../numbers.ts';

/** Each row is [frames, height, width, channels]. The evaluators' own options bound its size. */
export function asPng(rows: readonly NdArray[]): Uint8Array {
  return pictureGrid(rows, { maxSize: Number.POSITIVE_INFINITY });
}

export interface Line {
  /** Lines of one name share a colour. */
  name?: string;
  points: readonly (readonly [x: number, y: number])[];
}

/** Okabe and Ito's, which colour-blind readers can tell apart. */
const COLOURS = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00', '#000000'];
const CHART = { width: 560, height: 300, left: 60, right: 430, top: 14, bottom: 256 };

interface Axis {
  place(value: number): string;
  ticks: number[];
}

/** From `start` to `end` in the picture, with ticks at round numbers. */
function axisOf(values: readonly number[], start: number, end: number): Axis {
  const finite = values.filter(Number.isFinite);
  const [low, high] = finite.length > 0 ? [Math.min(...finite), Math.max(...finite)] : [0, 0];
  const span = high - low || 1;
  const power = 10 ** Math.floor(Math.log10(span / 6));
  const step = power * ([1, 2, 5].find((factor) => span / (factor * power) <= 6) ?? 10);
  const first = Math.ceil(low / step);
  return {
    place: (value) => (start + ((value - low) / span) * (end - start)).toFixed(1),
    ticks: range(Math.floor((low + span) / step) - first + 1).map((at) =>
      Number(((first + at) * step).toPrecision(9)),
    ),
  };
}

const escaped = (text: string): string => text.replaceAll(/[<>&]/g, (mark) => `&#${mark.charCodeAt(0)};`);

/** A dot marks where each line ends. */
export function asChart(lines: readonly Line[], labels: { x: string; y: string }): string {
  const { width, height, left, right, top, bottom } = CHART;
  const [xs, ys] = [0, 1].map((axis) => lines.flatMap(({ points }) => points.map((point) => point[axis])));
  const [across, up] = [axisOf(xs, left, right), axisOf(ys, bottom, top)];
  const names = [...new Set(lines.flatMap(({ name }) => name ?? []))];
  const colour = (index: number): string => COLOURS[index % COLOURS.length];
  const drawn = lines.flatMap(({ name, points }, index) => {
    const stroke = colour(names.length > 1 ? names.indexOf(name as string) : index);
    const placed = points.map(([x, y]) => [across.place(x), up.place(y)]);
    const [x, y] = placed[placed.length - 1];
    return [
      `<polyline points="${placed.join(' ')}" fill="none" stroke="${stroke}" stroke-width="1.6"/>`,
      `<circle cx="${x}" cy="${y}" r="3" fill="${stroke}"/>`,
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12" fill="#333">`,
    `<title>${labels.y} against ${labels.x}</title>`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    ...across.ticks.flatMap((tick) => [
      `<path d="M${across.place(tick)} ${top}V${bottom}" stroke="#e5e5e5"/>`,
      `<text x="${across.place(tick)}" y="${bottom + 17}" text-anchor="middle">${tick}</text>`,
    ]),
    ...up.ticks.flatMap((tick) => [
      `<path d="M${left} ${up.place(tick)}H${right}" stroke="#e5e5e5"/>`,
      `<text x="${left - 7}" y="${up.place(tick)}" dy="4" text-anchor="end">${tick}</text>`,
    ]),
    `<text x="${(left + right) / 2}" y="${height - 8}" text-anchor="middle">${labels.x}</text>`,
    `<text transform="translate(14 ${(top + bottom) / 2}) rotate(-90)" text-anchor="middle">${labels.y}</text>`,
    ...drawn,
    ...names.map(
      (name, index) =>
        `<text x="${right + 14}" y="${top + 12 + 18 * index}" fill="${names.length > 1 ? colour(index) : '#333'}">${escaped(name)}</text>`,
    ),
    '</svg>\n',
  ].join('\n');
}
