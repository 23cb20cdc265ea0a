// Draws what a trunk takes to be alike: one digit of each class, and then its nearest neighbours.
import { defineNode, floats, link, type NdArray, png, rowOf, z } from 'pipe-ml';

const SAMPLES = 1000;
const NEIGHBOURS = 8;

function unitRows(features: NdArray): number[][] {
  return Array.from({ length: features.shape[0] }, (_, row) => {
    const values = [...rowOf(features, row)];
    const length = Math.hypot(...values) || 1;
    return values.map((value) => value / length);
  });
}

/** By cosine similarity. */
function nearest(rows: number[][], query: number): number[] {
  const similarity = rows.map((row) => row.reduce((total, value, at) => total + value * rows[query][at], 0));
  const others = [...rows.keys()].filter((row) => row !== query);
  return others.sort((a, b) => similarity[b] - similarity[a]).slice(0, NEIGHBOURS);
}

export const drawNeighbours = defineNode({
  type: 'drawNeighbours',
  description:
    'Draws one block of neighbours for each model, as the output `neighbours`. Those of another class are red.',
  options: { models: z.array(link.model).min(1), data: link.data, layer: z.string() },
  files: ['neighbours.png'],
  async run({ options: { models, data, layer } }) {
    const [{ image, targets }] = data.batches('valid', { size: SAMPLES });
    const labels = [...targets.values];
    const queries = [...new Set(labels)].sort((a, b) => a - b).map((label) => labels.indexOf(label));
    const [, height, width] = image.shape;
    // The queries, and for each model a gap and its neighbours.
    const across = (1 + models.length * (1 + NEIGHBOURS)) * width;
    const pixels = new Float32Array(queries.length * height * across * 3).fill(1);

    function paint(row: number, column: number, sample: number): void {
      const paper = labels[sample] === labels[queries[row]] ? [1, 1, 1] : [1, 0.55, 0.5];
      for (const [at, ink] of rowOf(image, sample).entries()) {
        const [y, x] = [row * height + Math.floor(at / width), column * width + (at % width)];
        pixels.set(
          paper.map((level) => level * (1 - ink)),
          (y * across + x) * 3,
        );
      }
    }

    for (const [row, query] of queries.entries()) paint(row, 0, query);
    for (const [block, model] of models.entries()) {
      const features = unitRows(await model.forward(image, { layer }));
      for (const [row, query] of queries.entries())
        for (const [rank, sample] of nearest(features, query).entries())
          paint(row, 2 + block * (1 + NEIGHBOURS) + rank, sample);
    }
    return { files: { 'neighbours.png': png(floats([queries.length * height, across, 3], pixels)) } };
  },
});
