// Draws pictures from a generative model, and judges them with a classifier of real ones.
import {
  defineNode,
  draw,
  floats,
  link,
  type Model,
  type NdArray,
  pictureGrid,
  type Random,
  rowOf,
  takeRows,
  z,
} from 'pipe-ml';

const DIFFUSION_STEPS = 20;

const mapped = ({ shape, values }: NdArray, change: (value: number, at: number) => number): NdArray =>
  floats(shape, Float32Array.from(values, change));

function decoded(model: Model, count: number, random: Random): Promise<NdArray> {
  return model.forward({ vector: draw.noise(random, [count, ...model.inputs.vector]) });
}

/** DDIM (Song et al., 2021): each step mixes the predicted picture with less of the noise that it implies. */
async function denoised(model: Model, count: number, random: Random): Promise<NdArray> {
  let image = draw.noise(random, [count, ...model.inputs.image]);
  for (let step = DIFFUSION_STEPS; step > 0; step--) {
    const [now, next] = [step, step - 1].map((each) => ((each / DIFFUSION_STEPS) * Math.PI) / 2);
    const vector = floats([count, 1], Array(count).fill(step / DIFFUSION_STEPS));
    const { values: clean } = await model.forward({ image, vector });
    const kept = Math.sin(next) / Math.sin(now);
    const added = Math.cos(next) - kept * Math.cos(now);
    image = mapped(image, (value, at) => kept * value + added * clean[at]);
  }
  return mapped(image, (value) => (value + 1) / 2);
}

/** Each gives pictures from 0 to 1. */
const SAMPLERS = {
  gan: decoded,
  vae: async (...given: Parameters<typeof decoded>) =>
    mapped(await decoded(...given), (logit) => 1 / (1 + Math.exp(-logit))),
  diffusion: denoised,
};

const rowsOf = (array: NdArray) => Array.from({ length: array.shape[0] }, (_, row) => rowOf(array, row));

function placeOfMost(values: ArrayLike<number>): number {
  const all = Array.from(values);
  return all.indexOf(Math.max(...all));
}

function squaredDistance(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let total = 0;
  for (let at = 0; at < a.length; at++) total += (a[at] - b[at]) ** 2;
  return total;
}

export const judgeSamples = defineNode({
  type: 'judgeSamples',
  description:
    'Reports `accuracy`, for real pictures that each take the class of the nearest drawn one, and the share of the `rarest` class among those drawn.',
  options: {
    model: link.model,
    sampler: z.enum(['gan', 'vae', 'diffusion']),
    judge: link.model.describe('A classifier, which labels the drawn pictures.'),
    data: link.data,
    split: z.string().default('valid'),
    count: z.int().min(1).default(500).describe('How many pictures are drawn.'),
  },
  reports: { accuracy: 'max', rarest: 'max' },
  files: ['samples.png'],
  everyEpoch: true,
  seeded: true,
  async run({ options: { model, sampler, judge, data, split, count }, random }) {
    const pictures = await SAMPLERS[sampler](model, count, random);
    const labels = rowsOf(await judge.forward(pictures)).map(placeOfMost);
    const { image, targets } = data.some(split, 1000, { model: judge });
    const drawn = rowsOf(pictures);
    const guesses = rowsOf(image).map(
      (real) => labels[placeOfMost(drawn.map((each) => -squaredDistance(real, each)))],
    );
    const right = guesses.filter((guess, row) => guess === targets.values[row]);
    const counts = (judge.classes ?? []).map((_, label) => labels.filter((each) => each === label).length);
    return {
      metrics: { accuracy: right.length / guesses.length, rarest: Math.min(...counts) / count },
      files: { 'samples.png': pictureGrid(takeRows(pictures, [...labels.keys()].slice(0, 64))) },
    };
  },
});
