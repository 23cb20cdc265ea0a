// Metrics against torchmetrics and sacreBLEU, and beam search against trying every text.
import { describe, expect, test } from 'vitest';
import { range, sum } from '../../src/common/collections.ts';
import { randomStream } from '../../src/common/random.ts';
import { END, SPECIAL_TOKENS } from '../../src/data/columns.ts';
import { tokenizerOf } from '../../src/data/text/tokenizers.ts';
import { beamSearch } from '../../src/evaluation/decoding/beam-search.ts';
import { decodeOptions, searchOf } from '../../src/evaluation/decoding/options.ts';
import { metrics, versioned } from '../../src/evaluation/metrics/index.ts';
import { argMax } from '../../src/tensors/arrays.ts';
import { classes, numbers, text } from '../support/networks.ts';
import { casesOf, expectClose, floatsOf, intsOf } from '../support/numbers.ts';

function measure(choice, column, batches) {
  const meter = metrics.create(metrics.choose(choice)).start(column);
  for (const batch of batches) meter.add(batch);
  const { metrics: found, files = {} } = meter.result();
  return { ...found, confusion: JSON.parse(files['confusion.json'] ?? '{}').counts };
}

describe.each(casesOf('torch/metrics', /classes|values/))(
  'for $name',
  ({ name, output, targets, wanted }) => {
    const [column, asArray] = name === 'classes' ? [classes(5), intsOf] : [numbers(3), floatsOf];
    const batches = [[0, 5], [5]].map((part) => ({
      output: floatsOf(output.slice(...part)),
      targets: asArray(targets.slice(...part)),
    }));

    test.each(wanted)("%j over uneven batches is torchmetrics'", (choice, reported, value) => {
      expectClose(measure(choice, column, batches)[reported], value, 1e-6);
    });
  },
);

describe.each(casesOf('metrics/scores'))('for $name', ({ column, output, targets, wanted }) => {
  const batches = [[0, 5], [5]].map((part) => ({
    output: floatsOf(output.slice(...part)),
    targets: (column.kind === 'values' ? floatsOf : intsOf)(targets.slice(...part)),
  }));

  test.each(wanted)("%j over uneven batches is scikit-learn's, SciPy's or seqeval's", (choice, values) => {
    const found = measure(choice, column, batches);
    for (const [name, value] of Object.entries(values)) expectClose(found[name], value, 1e-12, name);
  });
});

describe.each(casesOf('metrics/unbalanced', /^ranks/))('for $name', ({ column, output, targets, wanted }) => {
  const batches = [[0, 5], [5]].map((part) => ({
    output: floatsOf(output.slice(...part)),
    targets: (column.kind === 'values' ? floatsOf : intsOf)(targets.slice(...part)),
  }));

  test.each(wanted)("%j is scikit-learn's", (choice, value) => {
    const found = measure(choice, column, batches)[choice.type];
    if (value === null) expect(found).toBeNaN();
    else expectClose(found, value, 1e-12);
  });
});

test('auroc tells sure samples apart, and a metric of ranks is NaN if an output is', () => {
  const auroc = (output) =>
    measure('auroc', classes(2), [{ output: floatsOf(output), targets: intsOf([0, 1]) }]).auroc;
  expect(auroc([[50], [60]])).toBe(1);
  expect(auroc([[50], [Number.NaN]])).toBeNaN();
});

test('classes that were trained one against the rest are ranked by their own probabilities', () => {
  const batch = {
    output: floatsOf([
      [9, 2],
      [0, 1],
    ]),
    targets: intsOf([1, 0]),
  };
  const auroc = (isSigmoid) =>
    measure({ type: 'auroc', class: 'b' }, classes(2), [{ ...batch, isSigmoid }]).auroc;
  expect([auroc(true), auroc(false)]).toEqual([1, 0]);
});

test("lastWord scores the tokens after the last space, and not the text's end", () => {
  const column = { kind: 'text', vocabulary: [...SPECIAL_TOKENS, ...' ab'], separator: '' };
  const texts = ['a b ab', 'ab  ba'];
  const ids = texts.map((each) => tokenizerOf(column).encode(each));
  // The right token has a probability of 1/2, but of 1/13 at these places.
  const misses = [[2, 6], [2]];
  const scoresFor = (id, isMiss) => range(7).map((token) => (token === id ? Math.log(isMiss ? 0.5 : 6) : 0));
  const output = floatsOf(
    ids.map((row, sample) => row.map((id, at) => scoresFor(id, misses[sample].includes(at)))),
  );
  const found = measure('lastWord', column, [{ output, targets: intsOf(ids), textOf: (row) => texts[row] }]);
  expect(found.lastWordAccuracy).toBe(0.5);
  expectClose(found.lastWordPerplexity, Math.sqrt(2 ** 3 * (13 * 2 ** 3)));
});

test.each([
  ['entityF1', { kind: 'tags', names: ['0', '1'] }, 'labels'],
  ['entityF1', { kind: 'tags', names: ['NOUN'] }, 'Use `f1`'],
  [{ type: 'f1', class: 'z' }, classes(2), 'no class "z"'],
  ['averagePrecision', { kind: 'classes', names: ['fraud', 'ok'] }, 'is the positive class'],
  ['pearson', numbers(4, 4), 'a number or a vector'],
  ['lastWord', { ...text(5), masked: 0.15 }, 'continues texts'],
])('%j refuses %j', (choice, targets, message) => {
  const { check } = metrics.create(metrics.choose(choice));
  expect(() => check(targets, { inputs: {}, targets })).toThrow(message);
});

// By scikit-learn 1.9.1: macro, micro and weighted.
test.each([
  ['precision', [2 / 3, 1, 1]],
  ['recall', [0.5, 0.75, 0.75]],
  ['f1', [0.5555555555555555, 0.8571428571428571, 0.8333333333333333]],
])("multi-label %s counts a label that never occurs, as scikit-learn's does", (type, wanted) => {
  const rows = (...texts) => texts.map((row) => [...row].map(Number));
  const output = floatsOf(rows('100', '010', '010').map((row) => row.map((bit) => 2 * bit - 1)));
  const scores = (targets) =>
    ['macro', 'micro', 'weighted'].map(
      (average) => measure({ type, average }, numbers(3), [{ output, targets: floatsOf(targets) }])[type],
    );
  expectClose(scores(rows('100', '110', '010')), wanted, 1e-12);
  expect(scores(rows('000', '000', '000'))).toEqual([0, 0, 0]);
});

test('only the scores that count such a label have a second version', () => {
  const version = (average, column) => versioned(metrics.choose({ type: 'f1', average }), column).version;
  expect([version('macro', numbers(3)), version('micro', numbers(3)), version('macro', classes(3))]).toEqual([
    2, 1, 1,
  ]);
});

test('accuracy skips padding, reads one logit as two classes, and never counts NaN as right', () => {
  const accuracy = (column, output, targets) =>
    measure('accuracy', column, [{ output: floatsOf(output), targets: intsOf(targets) }]).accuracy;
  expect(
    accuracy(
      text(3),
      [
        [
          [0, 1, 0],
          [0, 1, 0],
          [1, 0, 0],
        ],
      ],
      [[1, 2, 0]],
    ),
  ).toBe(0.5);
  expect(accuracy(classes(2), [[2], [-1], [3], [1]], [1, 0, 0, 1])).toBe(0.75);
  expect(accuracy(classes(2), [[NaN, NaN]], [0])).toBe(0);
});

test.each([
  ['all right, whatever is written on padding', [4, 2, 4], [4, 2, 0], 1],
  ['one token wrong', [4, 4, 2], [4, 2, 0], 0],
  ['a word that the model lacks', [3, 2, 0], [3, 2, 0], 0],
])('exactMatch of a text with %s', (_, likeliest, targets, wanted) => {
  const output = floatsOf(
    [likeliest, [4, 4, 2]].map((row) => row.map((id) => range(5).map((each) => +(each === id)))),
  );
  const batch = { output, targets: intsOf([targets, [4, 4, 2]]) };
  expect(measure('exactMatch', text(5), [batch]).exactMatch).toBe((wanted + 1) / 2);
});

describe.each([
  ['words', ' '],
  ['characters', ''],
])('where tokens are %s', (_, separator) => {
  const column = { ...text(4), separator };
  const cut = (line) => (line ? line.split(separator) : []);
  const batchesOf = (written, wanted) =>
    written.map((line, row) => ({ texts: [{ written: cut(line), wanted: cut(wanted[row]) }] }));

  test.each(casesOf('values/evaluators', /bleu/))('$name is matched', ({ options, inputs, expected }) => {
    const { bleu } = measure(
      { type: 'bleu', smoothing: options.smooth_method },
      column,
      batchesOf(inputs.hypotheses, inputs.references),
    );
    expectClose(bleu, expected.score, 1e-8);
  });

  test("the error rates are torchmetrics'", () => {
    const [{ written, right, wanted }] = casesOf('torch/metrics', /texts/);
    const tokenErrorRate = separator ? wanted.wordErrorRate : wanted.characterErrorRate;
    for (const [name, value] of Object.entries({ ...wanted, tokenErrorRate, sequenceErrorRate: 1 }))
      expectClose(measure(name, column, batchesOf(written, right))[name], value, 1e-6, name);
  });
});

describe('beam search', () => {
  const WORDS = [3, 4];

  /** A made-up language model. Padding and the start token score highest, and must never be written. */
  function scoresAfter(sample, prefix) {
    const random = randomStream(sample, ...prefix);
    const weights = [random() / 2, random(), random()];
    return [0, 0, ...weights.map((weight) => Math.fround(Math.log(weight / sum(weights))))];
  }

  function search(samples, options, scoresOf = scoresAfter) {
    const prompts = range(samples).map((number) => ({ number, tokens: [], maxLength: 4 }));
    let texts = range(samples).map((sample) => [sample, []]);
    const scores = () => texts.map((text) => Float32Array.from(scoresOf(...text)));
    return beamSearch(
      prompts,
      searchOf(decodeOptions.parse(options), {}, {}),
      scores(),
      async (extensions) => {
        texts = extensions.map(({ parent, token }) => [texts[parent][0], [...texts[parent][1], token]]);
        return scores();
      },
    );
  }

  const textsUpTo = (length) =>
    length === 0
      ? [[]]
      : [[], ...WORDS.flatMap((word) => textsUpTo(length - 1).map((rest) => [word, ...rest]))];

  test.each([
    [0, 0],
    [0, 1],
    [1, 1],
    [2, 1],
    [1, 3],
  ])(
    'that is wide enough finds the best of all texts, with a length penalty of %i and at least %i tokens',
    async (lengthPenalty, minLength) => {
      const texts = textsUpTo(4).filter(({ length }) => length >= minLength);
      const best = (sample) => {
        const scoreOf = (words) =>
          sum([...words, END].map((token, at) => scoresAfter(sample, words.slice(0, at))[token])) /
          (words.length + 1) ** lengthPenalty;
        return texts[argMax(texts.map(scoreOf))];
      };
      expect(await search(20, { beam: 32, lengthPenalty, minLength })).toEqual(range(20).map(best));
    },
  );

  test.each([1, 4])('of width %i writes an empty text only if `minLength` is 0', async (beam) => {
    const written = (options) => search(1, { beam, ...options }, () => [-9, -9, -0.1, -4, -3]);
    expect([await written(), await written({ minLength: 0 })]).toEqual([[[4]], [[]]]);
  });

  test('of width 1 takes the likeliest token each time, up to maxLength', async () => {
    const greedy = (sample, words = []) => {
      const token = END + argMax(scoresAfter(sample, words).slice(END));
      return token === END || words.length === 4 ? words : greedy(sample, [...words, token]);
    };
    expect(await search(20, { beam: 1, minLength: 0 })).toEqual(range(20).map((sample) => greedy(sample)));
  });
});
