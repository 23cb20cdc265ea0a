// Draws the picture in a shipped pipeline's README, with one line for each seed:
//
//   pipe run NAME --sweep seed=1,2,3 --json | node scripts/draw-results.js NAME > pipelines/NAME/results.svg
import { json } from 'node:stream/consumers';

const [WIDTH, HEIGHT] = [400, 300];
const PLOT = { left: 50, right: WIDTH - 20, top: 56, bottom: HEIGHT - 44 };
const COLOURS = ['#0072b2', '#d55e00', '#009e73'];

const { steps } = await json(process.stdin);

/** For each seed, `point` of the steps of `node` that have these values on their axes. */
function linesOf(node, axes, point) {
  const found = steps.filter(
    (step) =>
      step.node === node && Object.entries(axes).every(([axis, value]) => step.matrix[axis] === value),
  );
  const seeds = [...new Set(found.map(({ matrix }) => matrix.seed))];
  return seeds.map((seed) =>
    found
      .filter(({ matrix }) => matrix.seed === seed)
      .map(point)
      .sort(([a], [b]) => a - b),
  );
}

function fairseq() {
  const byEpoch = (node) => linesOf(node, {}, ({ epoch, metrics }) => [epoch, metrics.loss]);
  const models = ['best', 'average', 'int8', 'beam'];
  const errors = linesOf('test', {}, ({ matrix, metrics }) => [
    models.indexOf(matrix.of),
    100 * metrics.sequenceErrorRate,
  ]);
  return [
    {
      title: 'Smoothed cross entropy',
      x: { label: 'epoch', ticks: [1, 4, 7, 10] },
      y: [0.8, 1.2, 1.6, 2, 2.4, 2.8],
      series: { train: byEpoch('train'), valid: byEpoch('valid') },
    },
    {
      title: 'Test words with a mistake, %',
      x: { label: '', ticks: [0, 1, 2, 3], names: models },
      y: [40, 42, 44, 46, 48],
      series: { '': errors.map((line) => line.filter(([at]) => at >= 0)) },
    },
  ];
}

function unival() {
  const panel = (title, node) => {
    const [words, digits] = ['words', 'digits'].map((data) =>
      linesOf(node, { data }, ({ matrix, metrics }) => [matrix.lambda, 100 * metrics.exactMatch]),
    );
    const mean = words.map((line, seed) => line.map(([x, y], at) => [x, (y + digits[seed][at][1]) / 2]));
    return {
      title,
      x: { label: "λ, the share of the digits' model", ticks: [0, 0.2, 0.4, 0.6, 0.8, 1] },
      y: [0, 25, 50, 75, 100],
      series: { words, digits, mean },
    };
  };
  return [
    panel('From one pretrained model, % right', 'sweep'),
    panel('From unrelated weights, % right', 'control'),
  ];
}

function scale(ticks, from, to) {
  return (value) => Math.round(from + ((to - from) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]));
}

function drawPanel({ title, x, y, series }, index) {
  const [across, up] = [scale(x.ticks, PLOT.left, PLOT.right), scale(y, PLOT.bottom, PLOT.top)];
  const text = (left, top, words, more) => `<text x="${left}" y="${top}" ${more}>${words}</text>`;
  const curve = (line, colour) =>
    `<polyline points="${line.map(([a, b]) => `${across(a)},${up(b)}`).join(' ')}" fill="none" stroke="${colour}" stroke-width="1.5"/>`;
  return [
    `<g transform="translate(${index * WIDTH})">`,
    text(PLOT.left, 22, title, 'font-weight="bold"'),
    text((PLOT.left + PLOT.right) / 2, HEIGHT - 8, x.label, 'text-anchor="middle"'),
    ...x.ticks.map((tick) =>
      text(across(tick), PLOT.bottom + 18, x.names?.[tick] ?? tick, 'text-anchor="middle"'),
    ),
    ...y.map((tick) => text(PLOT.left - 8, up(tick) + 4, tick, 'text-anchor="end"')),
    ...y.map((tick) => `<path d="M${PLOT.left} ${up(tick)}H${PLOT.right}" stroke="#ddd"/>`),
    ...Object.entries(series).flatMap(([name, lines], at) => [
      text(PLOT.left + 70 * at, 42, name, `fill="${COLOURS[at]}"`),
      ...lines.map((line) => curve(line, COLOURS[at])),
    ]),
    '</g>',
  ].join('\n');
}

const panels = { fairseq, unival }[process.argv[2]]();
console.log(
  `<svg xmlns="http://www.w3.org/2000/svg" width="${panels.length * WIDTH}" height="${HEIGHT}" font-family="sans-serif" font-size="13">`,
);
console.log(
  `<title>${panels.map(({ title }) => title).join('; ')}</title>\n<rect width="100%" height="100%" fill="white"/>\n${panels.map(drawPanel).join('\n')}\n</svg>`,
);
