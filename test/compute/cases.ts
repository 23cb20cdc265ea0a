// Small programs that between them use every kernel that can be traced: [name, the inputs' shapes, the program].

import { normaliseBatch, standardise } from '../../src/compute/normalisation.ts';
import { tf } from '../../src/compute/tf.ts';
import { straightThrough } from '../../src/compute/trace/gradients.ts';

const ints = (values) => tf.tensor(values, undefined, 'int32');
const positive = (x) => tf.add(tf.abs(x), 0.5);
const ONE = [[3, 5]];
const PAIR = [
  [2, 3, 4],
  [3, 1],
];

const ANYWHERE =
  'abs neg exp expm1 square tanh sigmoid logSigmoid erf relu elu selu softplus sin cos tan atan sinh cosh';
const pointwise = [
  ...ANYWHERE.split(' ').map((name) => [name, ONE, (x) => tf[name](x)]),
  ...['log', 'log1p', 'sqrt', 'rsqrt', 'reciprocal'].map((name) => [name, ONE, (x) => tf[name](positive(x))]),
  ...'add sub mul maximum minimum squaredDifference atan2'
    .split(' ')
    .map((name) => [name, PAIR, (a, b) => tf[name](a, b)]),
  ['div', PAIR, (a, b) => tf.div(a, positive(b))],
  ['pow', PAIR, (a, b) => tf.pow(positive(a), b)],
  ['addN', [[4], [4]], (a, b) => tf.addN([a, b, a])],
  ['relu6', ONE, (x) => tf.relu6(tf.mul(x, 9))],
  ['leakyRelu', ONE, (x) => tf.leakyRelu(x, 0.1)],
  ['prelu', PAIR, (x, alpha) => tf.prelu(x, alpha)],
  ['clipByValue', ONE, (x) => tf.clipByValue(x, -0.5, 0.25)],
  ['where', PAIR, (a, b) => tf.where(tf.greater(a, 0), a, b)],
  ['clone', ONE, (x) => tf.clone(x)],
  [
    'a value by channel, on a large image',
    [[4, 32, 32, 6], [6]],
    (x, c) => tf.div(tf.sub(tf.mul(c, x), c), positive(c)),
  ],
];

const layout = [
  ['reshape', PAIR, (x) => tf.squeeze(tf.expandDims(tf.reshape(x, [4, -1]), -1))],
  ['transpose', PAIR, (x) => tf.transpose(x, [2, 0, 1])],
  ['reverse', PAIR, (x) => tf.reverse(x, [0, 2])],
  ['tile', ONE, (x) => tf.tile(x, [2, 3])],
  ['broadcastTo', PAIR, (_, b) => tf.broadcastTo(b, [2, 3, 4])],
  [
    'concat',
    [
      [2, 3],
      [2, 1],
    ],
    (a, b) => tf.concat([a, b, a], -1),
  ],
  [
    'stack',
    [
      [2, 3],
      [2, 3],
    ],
    (a, b) => tf.stack([a, b], 1),
  ],
  ['unstack', PAIR, (x) => tf.mul(...tf.unstack(x, 1).slice(1))],
  ['slice', PAIR, (x) => tf.slice(x, [1, 0, 1], [1, -1, 2])],
  ['split', PAIR, (x) => tf.mul(...tf.split(x, [1, 3], 2))],
  [
    'pad',
    ONE,
    (x) =>
      tf.pad(
        x,
        [
          [1, 0],
          [2, 3],
        ],
        7,
      ),
  ],
  ['gather', [[5, 3]], (x) => tf.gather(x, ints([4, 0, 4, 1]))],
  [
    'gather from a large table',
    [[300, 2]],
    (x) =>
      tf.gather(
        x,
        ints([
          [299, 0],
          [299, 7],
        ]),
      ),
  ],
  [
    'gather along a later axis',
    PAIR,
    (x) =>
      tf.gather(
        x,
        ints([
          [2, 2],
          [0, 1],
        ]),
        1,
      ),
  ],
  [
    'gather by batch',
    PAIR,
    (x) =>
      tf.gather(
        x,
        ints([
          [2, 2],
          [0, 1],
        ]),
        1,
        1,
      ),
  ],
  ['unsortedSegmentSum', ONE, (x) => tf.unsortedSegmentSum(x, ints([1, 3, 1]), 4)],
  [
    'spaceToBatchND',
    [[2, 4, 5, 2]],
    (x) =>
      tf.spaceToBatchND(
        x,
        [2, 3],
        [
          [0, 0],
          [1, 0],
        ],
      ),
  ],
  [
    'batchToSpaceND',
    [[4, 2, 2, 1]],
    (x) =>
      tf.batchToSpaceND(
        x,
        [2, 2],
        [
          [0, 1],
          [0, 0],
        ],
      ),
  ],
];

const AXES = [undefined, 0, 1, -1, [0, 1], [0, 2]];
const TURNS = [
  [false, false],
  [true, false],
  [false, true],
  [true, true],
];
const turned = (shape, turn) => (turn ? [...shape.slice(0, -2), shape.at(-1), shape.at(-2)] : shape);

const algebra = [
  ...['sum', 'mean', 'max', 'min', 'logSumExp'].flatMap((name) =>
    AXES.map((axis, at) => [`${name} over ${axis ?? 'all'}`, PAIR, (x) => tf[name](x, axis, at % 2 === 0)]),
  ),
  [
    'sum and mean by channel, on a large image',
    [[4, 32, 32, 6]],
    (x) => tf.add(tf.div(tf.sum(x, [0, 1, 2]), 64), tf.mean(x, [0, 1, 2])),
  ],
  ['norm', ONE, (x) => tf.norm(x, 2, 1)],
  ['moments', ONE, (x) => tf.moments(x, 0).variance],
  ['softmax', PAIR, (x) => tf.softmax(x)],
  ['logSoftmax', ONE, (x) => tf.logSoftmax(x)],
  ...TURNS.map(([exclusive, reverse]) => [
    `cumsum ${exclusive} ${reverse}`,
    PAIR,
    (x) => tf.cumsum(x, 1, exclusive, reverse),
  ]),
  ...TURNS.flatMap(([a, b]) =>
    [
      [[], []],
      [
        [2, 3],
        [2, 3],
      ],
      [[2], []],
    ].map(([left, right]) => [
      `matMul of batches [${left}] and [${right}], turned ${a} ${b}`,
      [turned([...left, 3, 4], a), turned([...right, 4, 5], b)],
      (x, y) => tf.matMul(x, y, a, b),
    ]),
  ),
  ['matMul with a bias', [[3, 4], [4, 5], [5]], (x, w, bias) => tf.relu(tf.add(tf.matMul(x, w), bias))],
  [
    'fused.matMul',
    [[3, 4], [4, 5], [5]],
    (a, b, bias) => tf.fused.matMul({ a, b, bias, activation: 'relu' }),
  ],
  ['batchNorm', [[3, 4], [4], [4], [4]], (x, mean, v, scale) => tf.batchNorm(x, mean, positive(v), v, scale)],
  ['standardise', PAIR, (x) => standardise(x, 1e-5)],
  ...[
    [6, 3],
    [2, 5, 3],
    [3, 4, 2, 3],
  ].map((shape) => [
    `normaliseBatch of [${shape}]`,
    [shape, [3], [3]],
    (x, gain, shift) => normaliseBatch(x, gain, shift, 1e-5).value,
  ]),
];

// Channels of 16 and 32 take the direct kernels, and a batch of 17 does not fill their blocks.
const CONVOLUTIONS = [
  { image: [2, 6, 5, 3], kernel: [3, 3], filters: 4, stride: 1, pad: 1 },
  { image: [2, 7, 6, 2], kernel: [3, 2], filters: 3, stride: [2, 1], pad: 'same' },
  { image: [1, 8, 8, 2], kernel: [4, 4], filters: 3, stride: 4, pad: 0 },
  { image: [2, 8, 7, 2], kernel: [2, 2], filters: 3, stride: 3, pad: 'valid' },
  { image: [1, 3, 3, 2], kernel: [1, 1], filters: 2, stride: 1, pad: 2 },
  { image: [17, 5, 4, 1], kernel: [3, 3], filters: 32, stride: 1, pad: 0 },
  { image: [2, 9, 8, 3], kernel: [7, 7], filters: 16, stride: 2, pad: 3 },
  { image: [3, 4, 5, 16], kernel: [3, 3], filters: 16, stride: 1, pad: 1 },
  { image: [2, 6, 6, 16], kernel: [3, 3], filters: 32, stride: 2, pad: 1 },
  { image: [2, 6, 6, 32], kernel: [3, 3], filters: 32, stride: 2, pad: 0 },
  { image: [2, 5, 6, 16], kernel: [1, 1], filters: 32, stride: 2, pad: 0 },
  { image: [2, 4, 4, 16], kernel: [1, 3], filters: 16, stride: 1, pad: 'same' },
  { image: [2, 4, 4, 20], kernel: [3, 3], filters: 16, stride: 1, pad: 1 },
];
const rounding = (pad) => (typeof pad === 'number' ? 'floor' : undefined);
const IMAGE = [2, 7, 6, 3];

const windows = [
  ...CONVOLUTIONS.map(({ image, kernel, filters, stride, pad }) => [
    `conv2d of [${image}] by ${kernel} to ${filters}, stride ${stride}, pad ${pad}`,
    [image, [...kernel, image[3], filters], [filters]],
    (x, filter, bias) => tf.add(tf.conv2d(x, filter, stride, pad, 'NHWC', 1, rounding(pad)), bias),
  ]),
  [
    'conv1d',
    [
      [2, 7, 3],
      [3, 3, 4],
    ],
    (x, filter) => tf.conv1d(x, filter, 2, 'same'),
  ],
  [
    'conv2dTranspose',
    [
      [2, 3, 3, 4],
      [3, 3, 2, 4],
    ],
    (x, filter) => tf.conv2dTranspose(x, filter, [2, 6, 6, 2], 2, 'same'),
  ],
  [
    'fused.conv2d',
    [IMAGE, [3, 3, 3, 2], [2]],
    (x, filter, bias) => tf.fused.conv2d({ x, filter, bias, strides: 1, pad: 'same', activation: 'relu' }),
  ],
  ['depthwiseConv2d', [IMAGE, [3, 2, 3, 2]], (x, filter) => tf.depthwiseConv2d(x, filter, 2, 'same')],
  [
    'fused.depthwiseConv2d',
    [IMAGE, [2, 2, 3, 1]],
    (x, filter) => tf.fused.depthwiseConv2d({ x, filter, strides: 1, pad: 'valid' }),
  ],
  [
    'separableConv2d',
    [IMAGE, [3, 3, 3, 1], [1, 1, 3, 4]],
    (x, a, b) => tf.separableConv2d(x, a, b, 1, 'same'),
  ],
  ...[
    [2, 2, 0],
    [3, 2, 1],
    [3, 1, 'same'],
    [2, 3, 'valid'],
  ].map(([size, stride, pad]) => [
    `maxPool of ${size}, stride ${stride}, pad ${pad}`,
    [IMAGE],
    (x) => tf.maxPool(x, size, stride, pad, rounding(pad)),
  ]),
  ...[
    [2, 2],
    [3, 1],
  ].map(([size, stride]) => [
    `avgPool of ${size}, stride ${stride}`,
    [IMAGE],
    (x) => tf.avgPool(x, size, stride, 'valid'),
  ]),
  ...[1, 'same'].map((pad) => [
    `avgPool with pad ${pad}`,
    [IMAGE],
    (x) => tf.avgPool(x, 3, 2, pad, rounding(pad)),
  ]),
  [
    'a dilated conv2d',
    [
      [2, 7, 7, 16],
      [3, 3, 16, 16],
    ],
    (x, filter) => tf.conv2d(x, filter, 1, 'same', 'NHWC', 2),
  ],
  [
    'a conv2d that is dilated unevenly',
    [IMAGE, [2, 3, 3, 2]],
    (x, filter) => tf.conv2d(x, filter, 1, 'valid', 'NHWC', [3, 2]),
  ],
  [
    'a dilated depthwiseConv2d',
    [IMAGE, [3, 2, 3, 2]],
    (x, filter) => tf.depthwiseConv2d(x, filter, 1, 'same', 'NHWC', 2),
  ],
  [
    'a bias, a ReLU and a pool',
    [IMAGE, [3]],
    (x, bias) => tf.maxPool(tf.relu(tf.add(x, bias)), 2, 2, 'valid'),
  ],
  ...['resizeBilinear', 'resizeNearestNeighbor'].flatMap((name) =>
    TURNS.slice(0, 3).map(([corners, half]) => [
      `${name} ${corners} ${half}`,
      [IMAGE],
      (x) => tf.image[name](x, [10, 4], corners, half),
    ]),
  ),
];

export const DIFFERENTIABLE = [...pointwise, ...layout, ...algebra, ...windows];

/** Compared in their gradients too, but not smooth enough for finite differences. */
export const WITH_TIES = [
  ['maxPool with equal values', [IMAGE], (x) => tf.maxPool(straightThrough(x, tf.round), 2, 2, 'valid')],
];

const COMPARISONS = 'greater greaterEqual less lessEqual equal notEqual'.split(' ');
const special = (x) => tf.div(tf.round(x), tf.round(tf.reverse(x)));

export const VALUES_ONLY = [
  ...['floor', 'ceil', 'round', 'sign', 'step', 'zerosLike', 'onesLike'].map((name) => [
    name,
    ONE,
    (x) => tf[name](tf.mul(x, 3)),
  ]),
  ...COMPARISONS.map((name) => [name, PAIR, (a, b) => tf[name](tf.round(a), tf.round(b))]),
  ...['logicalAnd', 'logicalOr', 'logicalXor'].map((name) => [
    name,
    PAIR,
    (a, b) => tf[name](tf.less(a, 0), tf.less(b, 0)),
  ]),
  ...['isNaN', 'isInf', 'isFinite'].map((name) => [name, ONE, (x) => tf[name](special(x))]),
  ...['argMax', 'argMin'].map((name) => [name, PAIR, (x) => tf[name](x, 1)]),
  ...['all', 'any'].map((name) => [name, PAIR, (x) => tf[name](tf.less(x, 0.3), 1)]),
  ...['floorDiv', 'mod'].flatMap((name) => [
    [name, ONE, (x) => tf[name](tf.mul(x, 9), 2.5)],
    [`${name} of integers`, ONE, (x) => tf[name](tf.cast(tf.mul(x, 9), 'int32'), ints(4))],
  ]),
  [
    'arithmetic on integers',
    ONE,
    (x) => tf.sum(tf.maximum(tf.square(tf.cast(tf.mul(x, 9), 'int32')), ints(4)), 1),
  ],
  ['oneHot', ONE, (x) => tf.oneHot(tf.argMax(x, 1), 5, 2, -1, 'float32')],
  [
    'fill, range and linspace',
    [[4]],
    (x) => tf.addN([x, tf.fill([4], 2), tf.range(9, 1, -2), tf.linspace(0, 1, 4)]),
  ],
  ['logSoftmax of rows that lie far apart', ONE, (x) => tf.logSoftmax(tf.add(x, [[0], [-200], [200]]))],
  [
    'log1p and expm1 of tiny numbers',
    ONE,
    (x) => tf.mul(tf.add(tf.log1p(tf.mul(x, 1e-9)), tf.expm1(tf.mul(x, 1e-9))), 1e9),
  ],
  [
    'a conv2d scaled and shifted by channel',
    [IMAGE, [3, 3, 3, 4], [4]],
    (x, f, c) => tf.add(tf.mul(tf.sub(tf.conv2d(x, f, 1, 'same'), c), c), c),
  ],
  ...['mean', 'unbiasedVariance'].map((name) => [
    `normaliseBatch's ${name}`,
    [IMAGE, [3]],
    (x, c) => normaliseBatch(x, c, c, 1e-5)[name],
  ]),
];
