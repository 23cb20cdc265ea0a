// The network, which gives a log-probability for every pose in a tile, and its loss.
import {
  type Blueprint,
  defineArchitecture,
  defineLoss,
  init,
  type Module,
  nn,
  type Tensor,
  tf,
  UserError,
  z,
} from 'pipe-ml';
import { between, REACH, range, TURN, VIEW } from './geometry.ts';

/** The side of a template, which has the camera in its middle. The bird's-eye view is as wide, and REACH deep. */
const SIDE = 2 * REACH + 1;

/** The weight of a sample at this distance, in linear interpolation. */
const tent = (distance: number): number => Math.max(0, 1 - Math.abs(distance));

/** The cells of the bird's-eye view, nearest row first. */
const CELLS = range(REACH).flatMap((row) =>
  range(SIDE).map((column) => {
    const [right, ahead] = [column - REACH, row + 1];
    return { right, ahead, seen: Math.abs(right) <= ahead ? 1 : 0 };
  }),
);

/** [columns × depths, cells]: each cell reads the image's column in its direction, at its depth. */
function polarToCells(): number[][] {
  return range(VIEW.width * REACH).map((at) =>
    CELLS.map(({ right, ahead, seen }) => {
      const column = (VIEW.focal * right) / ahead + (VIEW.width - 1) / 2;
      const inImage = Math.min(VIEW.width - 1, Math.max(0, column));
      return ahead === (at % REACH) + 1 ? seen * tent(inImage - Math.floor(at / REACH)) : 0;
    }),
  );
}

/** [cells, SIDE × SIDE × yaws]: turns the view about the camera, and divides by the cells that each yaw sees. */
function cellsToTemplates(yaws: number): number[][] {
  const steps = range(SIDE * SIDE).flatMap((at) =>
    range(yaws).map((yaw) =>
      between([REACH, REACH, (yaw * TURN) / yaws], [at % SIDE, Math.floor(at / SIDE), 0]),
    ),
  );
  const weights = CELLS.map(({ right, ahead, seen }) =>
    steps.map(([x, y]) => seen * tent(x - right) * tent(y + ahead)),
  );
  const totals = Array(yaws).fill(0);
  for (const row of weights) for (const [at, weight] of row.entries()) totals[at % yaws] += weight;
  return weights.map((row) => row.map((weight, at) => weight / totals[at % yaws]));
}

/** 3×3 convolutions with relus, from one of `widths` to the next. */
function convolutions(blueprint: Blueprint, name: string, widths: number[]): Module {
  const layers = widths.slice(1).map((filters, index) =>
    nn.conv2d(blueprint, `${name}.conv${index + 1}`, widths[index], filters, {
      kernel: 3,
      stride: 1,
      padding: 1,
      initialiser: init.normal(Math.sqrt(2 / (9 * widths[index]))),
    }),
  );
  return (input, pass) => layers.reduce((x, layer) => tf.relu(layer(x, pass)), input);
}

/** Convolutions cannot tell how high a pixel is, and its depth follows from that. */
function withRowNumbers(image: Tensor): Tensor {
  const rows = tf.reshape(tf.linspace(-1, 1, VIEW.height), [1, -1, 1, 1]);
  return tf.concat([tf.sub(image, 0.5), tf.tile(rows, [image.shape[0], 1, VIEW.width, 1])], 3);
}

/** From the image to the ground: for each depth, a column's features are averaged over the rows that claim that depth. */
function lift(features: Tensor, depthScores: Tensor): Tensor {
  const [batch, , , channels] = features.shape as number[];
  const byColumn = (x: Tensor): Tensor =>
    tf.reshape(tf.transpose(x, [0, 2, 3, 1]), [batch * VIEW.width, -1, VIEW.height]);
  const polar = tf.matMul(tf.softmax(byColumn(depthScores)), byColumn(features), false, true);
  const byChannel = tf.transpose(tf.reshape(polar, [batch, -1, channels]), [0, 2, 1]);
  const cells = tf.matMul(tf.reshape(byChannel, [batch * channels, -1]), tf.tensor2d(polarToCells()));
  return tf.transpose(tf.reshape(cells, [batch, channels, REACH, SIDE]), [0, 2, 3, 1]);
}

/** Lays the SIDE cells from each cell on, along one axis, side by side in its channels. */
function unfold(map: Tensor, axis: number): Tensor {
  const size = map.shape.map((length, each) => (each === axis ? length - SIDE + 1 : length));
  const startAt = (offset: number): number[] => size.map((_, each) => (each === axis ? offset : 0));
  return tf.concat(
    range(SIDE).map((offset) => tf.slice(map, startAt(offset), size)),
    3,
  );
}

/** Slides each sample's view, turned to every yaw, over that sample's own map. Gives [batch, y, x, yaw]. */
function match(view: Tensor, map: Tensor, yaws: number): Tensor {
  const [batch, , , channels] = view.shape as number[];
  const byChannel = tf.reshape(tf.transpose(view, [0, 3, 1, 2]), [batch * channels, -1]);
  const turned = tf.reshape(tf.matMul(byChannel, tf.tensor2d(cellsToTemplates(yaws))), [
    batch,
    channels,
    -1,
    yaws,
  ]);
  const templates = tf.reshape(tf.transpose(turned, [0, 2, 1, 3]), [batch, -1, yaws]);
  const windows = unfold(unfold(map, 2), 1);
  const scores = tf.matMul(tf.reshape(windows, [batch, -1, SIDE * SIDE * channels]), templates);
  return tf.reshape(scores, [...windows.shape.slice(0, 3), yaws]);
}

const count = z.int().min(1);

export const orienter = defineArchitecture({
  type: 'orienter',
  description: "Lifts an image to a bird's-eye view, and matches that with a map at every position and yaw.",
  options: {
    width: count.default(16).describe('The channels of the encoders.'),
    channels: count.default(4).describe('The channels that are matched.'),
    yaws: count.min(2).default(16).describe('No weight depends on it, so a test may use more.'),
  },
  create:
    ({ width, channels, yaws }) =>
    (blueprint, { inputs: { tokens: tile, image: photo } }) => {
      if (tile?.kind !== 'ids' || !photo)
        throw new UserError('An orienter needs data in the format `towns`.');
      const encodeMap = convolutions(blueprint, 'map', [tile.size, width, width, width]);
      const mapOut = nn.dense(blueprint, 'map.out', width, channels);
      const encodeImage = convolutions(blueprint, 'image', [4, width, width, width]);
      const scoreDepths = nn.dense(blueprint, 'image.depth', width, REACH);
      const refine = convolutions(blueprint, 'ground', [width, width]);
      const viewOut = nn.dense(blueprint, 'ground.out', width, channels);
      const confidence = nn.dense(blueprint, 'ground.confidence', width, 1);
      const logSharpness = blueprint.weight('logSharpness', [1], init.constant(2));
      return {
        shape: [...tile.shape.map((length) => length - 2 * REACH), yaws],
        forward({ image, tokens }, pass) {
          const map = mapOut(encodeMap(tf.oneHot(tokens, tile.size, 1, 0, 'float32'), pass), pass);
          const features = encodeImage(withRowNumbers(image), pass);
          const ground = refine(lift(features, scoreDepths(features, pass)), pass);
          const view = tf.mul(viewOut(ground, pass), tf.sigmoid(confidence(ground, pass)));
          const scores = match(tf.mul(view, tf.exp(pass.weight(logSharpness))), map, yaws);
          return tf.reshape(tf.logSoftmax(tf.reshape(scores, [scores.shape[0], -1])), scores.shape);
        },
      };
    },
});

export const poseLikelihood = defineLoss({
  type: 'poseLikelihood',
  description: 'Minus the log-probability of the true pose, interpolated between the eight around it.',
  create: () => ({
    takes: ['values'],
    check(output) {
      if (output.length !== 3)
        throw new UserError('This loss needs scores for y, x and yaw, as an orienter gives.');
    },
    sum(logP, poses) {
      const [batch, height, width, yaws] = logP.shape as number[];
      const [x, y, yaw] = tf.split(poses, 3, 1);
      const near = (offsets: Tensor): Tensor => tf.relu(tf.sub(1, tf.abs(offsets)));
      const turns = tf.sub(tf.div(yaw, TURN), tf.div(tf.range(0, yaws), yaws));
      const weights = [
        tf.reshape(near(tf.sub(y, tf.range(0, height))), [batch, height, 1, 1]),
        tf.reshape(near(tf.sub(x, tf.range(0, width))), [batch, 1, width, 1]),
        tf.reshape(near(tf.mul(tf.sub(turns, tf.round(turns)), yaws)), [batch, 1, 1, yaws]),
      ];
      return tf.neg(tf.sum(tf.mul(logP, tf.mul(tf.mul(weights[0], weights[1]), weights[2]))));
    },
  }),
});
