import { expect, test } from 'vitest';
import { copiesByName, idOf } from '../../src/expressions/axes.ts';
import { evaluate } from '../../src/expressions/evaluate.ts';
import { parseExpression } from '../../src/expressions/parse.ts';
import SCIPY from '../fixtures/values/statistics.json';
import { attempt, command, load } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

const seeded = (name, values, more = {}) =>
  values.map((value, index) => {
    const matrix = { ...more, seed: index + 1 };
    return { id: idOf(name, matrix), name, matrix, value };
  });
const rowsOf = (text, copies) =>
  evaluate(parseExpression(text), { copies: copiesByName(copies), metric: ({ value }) => value });

test.each(SCIPY.samples)(
  'intervals and paired tests are those of SciPy, for $a.length seeds',
  ({ a, b, expected }) => {
    // In another order, so that only pairing by seed gives the right answer.
    const copies = [...seeded('a', a), ...seeded('b', b).toReversed()];
    for (const [text, value] of Object.entries(expected))
      expect(rowsOf(text, copies)[0].value / value, text).toBeCloseTo(1, 10);
  },
);

test('equal sides are never significant, and a constant difference always is', () => {
  const copies = seeded('a', [1, 2, 3]);
  expect(rowsOf('pValue(a.v > a.v)', copies)[0].value).toBeNaN();
  expect(rowsOf('pValue(a.v + 1 > a.v)', copies)[0].value).toBe(0);
  expect(rowsOf('pValue(a.v + 1 < a.v)', copies)[0].value).toBe(1);
});

test('they run over the seeds and leave other axes open, as any reduction does with `over`', () => {
  const copies = [...seeded('a', [1, 3], { lr: 1 }), ...seeded('a', [2, 8], { lr: 2 })];
  const valuesOf = (text) => rowsOf(text, copies).map(({ matrix, value }) => [idOf('', matrix), value]);
  expect(valuesOf('sem(a.v)')).toEqual([
    ['[lr=1]', 1],
    ['[lr=2]', expect.closeTo(3, 12)],
  ]);
  expect(valuesOf('max(a.v, over=lr)')).toEqual([
    ['[seed=1]', 2],
    ['[seed=2]', 8],
  ]);
  expect(valuesOf('max(mean(a.v, over=seed))')).toEqual([['', 5]]);
  expect(valuesOf('count(a.v, over=[seed, lr])')).toEqual([['', 4]]);
});

const claiming = (check, matrix) =>
  createProject({
    'pipeline.yaml': {
      params: { n: 0 },
      nodes: { a: command(`echo '{"v": \${seed}\${n}}' > "$PIPE_METRICS"`, [], [], { matrix }) },
      claims: [{ check }],
    },
  });

test.each([
  ['ciLow(a.v) > 0', /needs several seeds.*over=n/],
  ['ciLow(a.v, over=m) > 0', /has no axis "m"/],
  ['ciLow(a.v, level=95) > 0', /a level between 0 and 1/],
  ['ciLow(a.v, 0.99) > 0', /needs over=… or level=…/],
  ['mean(a.v, level=0.9) > 0', /needs over=…, but/],
  ['pValue(a.v) < 0.05', /takes one comparison/],
  ['pValue(a.v == 1) < 0.05', /takes one comparison/],
  ['max(a.v, 1, over=n) > 0', /takes one value/],
])('%s is refused before anything runs', (check, message) => {
  expect(() => load(claiming(check, { n: [1, 2] }))).toThrow(message);
});

test('a claim with a test fails the run if the effect is noise, or if there is one seed', async () => {
  const judge = (check, seed) => attempt(claiming(check, { seed }));
  expect(await judge('pValue(a.v > 0) < 0.05', [1, 2, 3])).toMatchObject({ status: 0 });
  expect(await judge('pValue(a.v > 15) < 0.05', [1, 2, 3])).toMatchObject({
    status: 1,
    claims: [{ holds: false }],
  });
  expect(await judge('ciLow(a.v) > 0', [1])).toMatchObject({
    status: 1,
    claims: [{ holds: null, problem: expect.stringContaining('at least two values of seed') }],
  });
});
