// The pure functions behind the report's charts and tables.
import { expect, test } from 'vitest';
import { exactText, frameOf, pathOf } from '../../browser/charts/plot.ts';
import { needsLog, smoothed } from '../../browser/curves/numbers.ts';
import { unfreezesOf } from '../../browser/curves/unfreezes.ts';
import { sorted, testOf } from '../../browser/sweeps/rows.ts';
import { numberText } from '../../src/runs/format.ts';

const line = (y, more) => ({ shape: 'line', x: y.map((_, at) => at + 1), y, ...more });
const frameFor = (traces, y = {}, zoom = {}) => frameOf({ x: { isWhole: true }, y, traces }, 400, 220, zoom);

test("smoothing is TensorBoard's, and passes over a gap", () => {
  const close = (values) => values.map((value) => expect.closeTo(value, 12));
  expect(smoothed([1, 4, 0], 0.5)).toEqual(close([1, 3, 9 / 7]));
  expect(smoothed([1, Number.NaN, 4], 0.5)).toEqual([1, Number.NaN, 3]);
});

test('the vertical axis fits what is in view, and not a trial that diverged', () => {
  expect(frameFor([line([9, 3, 1]), line([1e30], { mayOverflow: true })]).y.domain).toEqual([1, 9]);
  expect(frameFor([line([9, 3, 1])], {}, { x: [1.5, 2.5] }).y.domain).toEqual([2, 6]);
  expect(frameFor([line([0, 0.001, 100])], { isLog: true }).y.ticks.map(({ text }) => text)).toEqual([
    '0.001',
    '0.01',
    '0.1',
    '1',
    '10',
    '100',
  ]);
  expect([needsLog([[2, 1e-5], [3]]), needsLog([[2], [900]]), needsLog([[0, 2], [900]])]).toEqual([
    false,
    true,
    false,
  ]);
});

test('the loss of a trial that blows up is rounded, and leaves a tick by the sound curves', () => {
  const huge = 3.0770197856250457e29;
  expect([numberText(huge), exactText(huge), numberText(123_456_789)]).toEqual([
    '3.077e+29',
    '3.07702e29',
    '123456789',
  ]);
  const ticksOf = (zoom) => frameFor([line([0.5, huge])], { isLog: true }, zoom).y.ticks.map(({ at }) => at);
  // An address can ask for any zoom.
  for (const zoom of [{}, { y: [1e-300, 1e300] }]) expect(ticksOf(zoom)).toContain(1);
});

test('a line breaks where it has no value, and on a log scale at zero', () => {
  const trace = line([1, Number.NaN, 2, 0, 3]);
  const pieces = (y) => pathOf(frameFor([trace], y), trace.x, trace.y).match(/M/g).length;
  expect([pieces({}), pieces({ isLog: true })]).toEqual([2, 3]);
});

test('among compared runs, an unfreeze names a run or only the copies that it holds for', () => {
  const tracks = [
    ['plain', 'plain', 2],
    ['swept', 'swept · at=2', 2],
    ['swept', 'swept · at=3', 3],
  ].map(([legend, label, epoch]) => ({
    ...{ legend, label, setting: `id of ${legend}`, epochs: [1, 2, 3] },
    unfreezes: [{ epoch, layers: ['body'] }],
  }));
  expect(unfreezesOf(tracks, tracks).map(({ whose }) => whose)).toEqual(['plain, swept · at=2', 'at=3']);
});

const cells = [0.1, 10.1, -2, 1e-5].map((value) => ({ text: String(value), value }));
cells.push({ text: '' }, { text: 'AdamW' });

test.each([
  ['>0.1', ['10.1']],
  ['<= 1e-5', ['-2', '0.00001']],
  ['-2..0.1', ['0.1', '-2', '0.00001']],
  ['0.1', ['0.1']],
  ['1e-5', ['0.00001']],
  ['adam', ['AdamW']],
  ['=Adam', []],
  ['!=-2', ['0.1', '10.1', '0.00001', '', 'AdamW']],
])('the filter %s', (filter, kept) => {
  expect(cells.filter(testOf(filter)).map(({ text }) => text)).toEqual(kept);
});

test('a comparison with no number is no filter, and rows with no value are sorted last either way', () => {
  expect([testOf('>'), testOf('<x')]).toEqual([undefined, undefined]);
  const rows = [4, 0, 1, 2].map((at) => ({ cells: [cells[at]] }));
  const order = (isDescending) => sorted(rows, 0, isDescending).map((row) => row.cells[0].text);
  expect([order(false), order(true)]).toEqual([
    ['-2', '0.1', '10.1', ''],
    ['10.1', '0.1', '-2', ''],
  ]);
});
