import { parse } from 'csv-parse/sync';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { barLine } from '../../src/cli/terminal/bars.ts';
import { setLogLevel } from '../../src/cli/terminal/log.ts';
import { showProgress } from '../../src/cli/terminal/progress.ts';
import { boxesOf } from '../../src/report/graph/boxes.ts';
import { lanesOf } from '../../src/report/graph/lanes.ts';
import { asDot, asMermaid } from '../../src/report/graph/languages.ts';
import { graphFile } from '../../src/report/graph/svg.ts';
import { allSeries } from '../../src/report/html/curves.ts';
import { branchesOf } from '../../src/report/html/prefixes.ts';
import { compare } from '../../src/runs/diff.ts';
import { measurementsOf } from '../../src/runs/metrics.ts';
import { asCsv, asLatex, asMarkdown, gridsOf } from '../../src/runs/tables.ts';
import { clusters } from '../support/data.ts';
import { createProject } from '../support/project.ts';
import { HOSTILE, record, studyFiles } from './support.ts';

let project;
let plain;
let swept;
beforeAll(async () => {
  project = createProject(studyFiles(), { keep: true });
  plain = await record(project, { name: 'plain' });
  swept = await record(project, { name: 'swept', sweep: ['thawAt=3,4', 'seed=1,2'] });
});
afterAll(() => project.remove());

describe('metrics', () => {
  test('reduce seeds to their mean and sample deviation, and set a sweep side by side', () => {
    const [a, b] = [1, 2].map((seed) => swept.metricsOf(`valid[seed=${seed},thawAt=4]@4`).loss);
    const measurements = measurementsOf([swept.view], { only: ['valid.loss'] });
    expect(measurements[1]).toMatchObject({
      matrix: { thawAt: 4 },
      count: 2,
      value: (a + b) / 2,
      std: expect.closeTo(Math.abs(a - b) / Math.SQRT2, 12),
    });
    expect(gridsOf(measurements)).toMatchObject([{ heading: ['metric', 'thawAt=3', 'thawAt=4'] }]);
    expect(parse(asCsv(measurements), { columns: true })[1]).toMatchObject({
      thawAt: '4',
      value: `${(a + b) / 2}`,
    });
    expect(measurementsOf([swept.view], { only: ['valid.loss'], seeds: true, epochs: true })).toHaveLength(
      16,
    );
    expect(() => measurementsOf([plain.view], { only: ['valid.los'] })).toThrow('Did you mean "valid.loss"?');
  });

  test('keep names as text in every format', () => {
    const measurements = [{ node: 'n', metric: '=a_b|"c"\n\\%', matrix: {}, value: -0.5, count: 1 }];
    expect(parse(asCsv(measurements))[1]).toEqual(['n', `'${measurements[0].metric}`, '-0.5', '', '1']);
    expect(asMarkdown(gridsOf(measurements)[0])).toContain('| n.=a\\_b\\|"c" \\\\% | -0.5 |');
    expect(asLatex(gridsOf(measurements)[0])).toContain(
      'n.=a\\_b\\textbar{}"c" \\textbackslash{}\\% & -0.5 \\\\',
    );
  });
});

test('a diff names the options, data and code that differ, and what the metrics did', async () => {
  const other = createProject({ ...studyFiles(), 'x.npy': clusters({ seed: 2 })['x.npy'] });
  const changed = await record(other, { set: ['lr=0.1'] });
  changed.view.nodes.find(({ id }) => id === 'train').options.optimizer.version = 'edited';
  const differences = compare(plain.view, changed.view);
  expect(differences.options).toEqual([{ name: 'train.optimizer.lr', before: 0.05, after: 0.1 }]);
  expect([differences.data, differences.code].map((each) => each.map(({ name }) => name))).toEqual([
    ['x.npy'],
    ['sgd'],
  ]);
  const [before, after] = [plain, changed].map((run) => run.metricsOf('valid@4').loss);
  expect(differences.metrics).toContainEqual({ name: 'valid.loss', before, after, change: after - before });
  expect(compare(plain.view, plain.view)).toMatchObject({ options: [], data: [], metrics: [], nodes: [] });
  expect(compare(plain.view, swept.view).options).toContainEqual({
    name: 'train[seed=2,thawAt=3].seed',
    before: 1,
    after: 2,
  });
});

test('the graph folds copies into boxes, and is drawn in lanes', () => {
  const boxes = boxesOf(swept.view);
  expect(boxes.find(({ name }) => name === 'train')).toMatchObject({
    kind: 'trainEpoch ×4',
    tally: '8 cached, 8 ran',
  });
  expect(lanesOf(boxes)).toEqual(['●', '├─●', '│ ├─●', '├─●─╯', '●─┤', '●─╯']);
  const hostile = [{ ...boxes[0], name: HOSTILE }];
  for (const text of [asMermaid(hostile), graphFile(hostile)]) expect(text).not.toMatch(/<img|onerror="/);
  expect(asDot(hostile)).toContain('onerror=\\"window');
});

test('curves mark the unfreeze, the best epoch and an early stop, and a sweep shares its prefixes', async () => {
  const train = { earlyStopping: { metric: 'valid.loss', patience: 3, minDelta: 10 }, epochs: 9 };
  const stopped = await record(createProject(studyFiles({ train })));
  const chart = allSeries(stopped.view)[0].charts.find(({ title }) => title === 'valid.loss');
  const at = (epoch) => [epoch, expect.closeTo(stopped.metricsOf(`valid@${epoch}`).loss, 5)];
  expect(chart).toMatchObject({
    unfreezes: [{ epoch: 2, text: 'body' }],
    lines: [{ stop: at(4), best: at(stopped.metricsOf('best').epoch) }],
  });
  expect(allSeries(plain.view)[0].charts[0].lines[0]).toMatchObject({
    stop: undefined,
    points: { length: 12 },
  });
  const seed = {
    from: 0,
    to: 2,
    branches: [
      { from: 2, to: 4 },
      { from: 2, to: 4 },
    ],
  };
  expect(branchesOf(allSeries(swept.view)[0].copies)).toMatchObject([seed, seed]);
});

describe('progress', () => {
  async function shown(epochs, level, isTTY = false) {
    let text = '';
    const stream = { isTTY, columns: 80, hasColors: () => false, write: (more) => (text += more) };
    const stderr = vi.spyOn(process, 'stderr', 'get').mockReturnValue(stream);
    setLogLevel(level);
    await record(project, { set: [`epochs=${epochs}`], targets: ['train'], listener: showProgress() });
    stderr.mockRestore();
    return text;
  }

  test('folds cached epochs into one line, and moves the cursor only in a terminal', async () => {
    vi.stubEnv('TERM', 'xterm');
    expect(await shown(5, 'info')).toMatch(/^≡ cached: train@1…4, .*\n▸ train@5: .*\n✓ train@5 [ -~]*\n$/);
    expect(await shown(6, 'info', true)).toContain('\x1b[1A\x1b[J');
    expect(await shown(7, 'warn', true)).toBe('');
    expect(await shown(7, 'verbose')).toMatch(/^≡ train@7: cached \(key \w{12}\)$/m);
  });

  test('a bar gives the speed and the time left, and never wraps', () => {
    const first = { at: 1000, done: 10, total: 100, samples: 640 };
    const latest = {
      at: 3000,
      done: 50,
      total: 100,
      samples: 3200,
      amount: '50/100',
      values: ['loss 0.5', 'lr 0.1'],
    };
    const line = (columns) =>
      barLine({ label: 'train@1', startedAt: 0, first, latest }, 0, columns, (_, text) => text);
    expect(line(80)).toBe('⠋ train@1  ━━━━━─────  50/100  loss 0.5  lr 0.1  1.3k samples/s  3s left');
    for (let columns = 5; columns < 120; columns++) expect(line(columns).length).toBeLessThan(columns);
  });
});
