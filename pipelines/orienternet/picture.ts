// Draws a few tracks: the first view, the map, and the likelihood of each position as frames are fused.
import { defineNode, floats, type NdArray, png, rowOf, z } from 'pipe-ml';
import { type Localised, likeliest, localise, trackOptions } from './fusion.ts';
import { compose, type Pose, PRIOR, range, VIEW } from './geometry.ts';
import { CLASSES } from './world.ts';

const [PANEL, GAP, HEADING] = [144, 8, 24];
/** The likelihood is drawn from its peak down to e to the minus this. */
const NATS = 6;
const HEAT = [
  [0.05, 0.03, 0.2],
  [0.55, 0.1, 0.45],
  [0.97, 0.5, 0.1],
  [1, 0.97, 0.65],
];
const [TRUE_COLOUR, FOUND_COLOUR] = ['#0ff', '#000'];

/** Lays an image over a square of so many units, with one unit for each pixel of its width. */
function panel(image: NdArray, marks = ''): string {
  const [height, width] = image.shape;
  const data = Buffer.from(png(image)).toString('base64');
  return `<svg width="${PANEL}" height="${PANEL}" viewBox="-0.5 -0.5 ${width} ${height}"><image x="-0.5" y="-0.5" width="${width}" height="${height}" image-rendering="optimizeSpeed" style="image-rendering:pixelated" href="data:image/png;base64,${data}"/>${marks}</svg>`;
}

function outline(points: number[][], colour: string, width: number): string {
  const listed = points.map(([x, y]) => `${x.toFixed(2)},${y.toFixed(2)}`).join(' ');
  return `<polyline points="${listed}" fill="none" stroke="${colour}" stroke-width="${width}"/>`;
}

/** An arrowhead that points the way the camera looks. */
function arrow(pose: Pose, colour: string): string {
  const corners: Pose[] = [
    [-0.6, 0.7, 0],
    [0, -0.9, 0],
    [0.6, 0.7, 0],
  ];
  return outline(
    corners.map((corner) => compose(pose, corner)),
    colour,
    0.22,
  );
}

function mapPanel({ batch: { tokens }, poses }: Localised): string {
  const size = tokens.shape[1];
  const margin = (size - PRIOR) / 2;
  const [low, high] = [margin - 0.5, margin + PRIOR - 0.5];
  const prior = [
    [low, low],
    [high, low],
    [high, high],
    [low, high],
    [low, low],
  ];
  const track = poses.map(([x, y]) => [x + margin, y + margin]);
  const colours = [...rowOf(tokens, 0)].flatMap((kind) => CLASSES[kind].colour);
  return panel(
    floats([size, size, 3], colours),
    outline(prior, '#fff', 0.4) + outline(track, TRUE_COLOUR, 0.7),
  );
}

function heat(level: number): number[] {
  const position = Math.max(0, level) * (HEAT.length - 1);
  const low = Math.min(HEAT.length - 2, Math.floor(position));
  return HEAT[low].map((from, channel) => from + (HEAT[low + 1][channel] - from) * (position - low));
}

/** Each position at its best yaw. Neighbouring frames are not independent, so their mean is drawn, and not their sum. */
function beliefPanel(belief: NdArray, frames: number, truth: Pose): string {
  const [size, , yaws] = belief.shape;
  const best = range(size * size).map(
    (at) => Math.max(...belief.values.subarray(at * yaws, (at + 1) * yaws)) / frames,
  );
  const peak = Math.max(...best);
  const image = floats(
    [size, size, 3],
    best.flatMap((value) => heat(1 + (value - peak) / NATS)),
  );
  return panel(image, arrow(truth, TRUE_COLOUR) + arrow(likeliest(belief), FOUND_COLOUR));
}

export const drawLikelihood = defineNode({
  type: 'drawLikelihood',
  description: 'Draws the first few tracks, as the output `likelihood`.',
  options: { ...trackOptions, tracks: z.int().min(1).default(4) },
  files: ['likelihood.svg'],
  async run({ options }) {
    const { frames } = options;
    const rows: string[][] = [];
    for await (const track of localise(options)) {
      rows.push([
        panel(floats([VIEW.height, VIEW.width, 3], rowOf(track.batch.image, 0))),
        mapPanel(track),
        ...track.beliefs.map((belief, at) => beliefPanel(belief, frames[at], track.poses[0])),
      ]);
      if (rows.length === options.tracks) break;
    }
    const titles = [
      'first view',
      'map and track',
      ...frames.map((count) => `${count} frame${count > 1 ? 's' : ''}`),
    ];
    const place = (index: number): number => GAP + index * (PANEL + GAP);
    const parts = [
      `<svg xmlns="http://www.w3.org/2000/svg" width="${place(titles.length)}" height="${HEADING + place(rows.length)}" font-family="sans-serif" font-size="14" text-anchor="middle">`,
      '<title>The likelihood of each position, as frames are fused</title>',
      '<rect width="100%" height="100%" fill="#fff"/>',
      ...titles.map(
        (title, column) => `<text x="${place(column) + PANEL / 2}" y="${HEADING}">${title}</text>`,
      ),
      ...rows.flatMap((panels, row) =>
        panels.map(
          (each, column) => `<g transform="translate(${place(column)} ${HEADING + place(row)})">${each}</g>`,
        ),
      ),
      '</svg>\n',
    ];
    return { files: { 'likelihood.svg': parts.join('\n') } };
  },
});
