import { parse } from 'csv-parse/sync';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { barLine } from '../../src/cli/terminal/bars.ts';
import { setLogLevel } from '../../src/cli/terminal/log.ts';
import { showProgress } from '../../src/cli/terminal/progress.ts';
import { sum } from '../../src/common/collections.ts';
import { othersFor } from '../../src/report/content/comparison.ts';
import { contentOf } from '../../src/report/content/index.ts';
import { summaryOf } from '../../src/report/content/summary.ts';
import { sweepsOf } from '../../src/report/content/sweeps.ts';
import { boxesOf } from '../../src/report/graph/boxes.ts';
import { lanesOf } from '../../src/report/graph/lanes.ts';
import { asDot, asMermaid } from '../../src/report/graph/languages.ts';
import { graphFile } from '../../src/report/graph/svg.ts';
import { measurementsOf } from '../../src/runs/metrics.ts';
import { compare } from '../../src/runs/snapshot.ts';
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

  test('say when a mean mixes epochs, or lacks a seed', () => {
    const short = (node) => ({ ...node, steps: node.steps.slice(0, 3) });
    const nodes = swept.view.nodes.map((node) => (node.id === 'valid[seed=2,thawAt=4]' ? short(node) : node));
    const of = (options) => measurementsOf([{ ...swept.view, nodes }], { only: ['valid.loss'], ...options });
    expect(of().map(({ epochs }) => epochs)).toEqual([undefined, [3, 4]]);
    expect(gridsOf(of())[0].rows[1]).toEqual(['status', '', 'mixes epochs 3 and 4']);
    expect(parse(asCsv(of()), { columns: true }).map(({ epochs }) => epochs)).toEqual(['', '3 4']);
    const told = gridsOf(of({ epochs: true }))[0].rows.filter(([, , status]) => status);
    expect(told).toEqual([['4', '4', 'only 1 of 2 seeds', expect.any(String)]]);
    expect(of({ seeds: true }).filter(({ epochs, missing }) => epochs || missing)).toEqual([]);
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
  expect(differences.params).toEqual([{ name: 'lr', before: 0.05, after: 0.1 }]);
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

test('a sweep shares its prefixes, and the time that this saved is that of the shared epochs', () => {
  const own = { from: 2, to: 4, copies: 1 };
  const seed = { from: 0, to: 2, copies: 2, branches: [own, own] };
  const [tree] = sweepsOf(swept.view).trees;
  expect(tree).toMatchObject({ roots: [seed, seed], asked: 16, trained: 12 });
  const shared = swept.steps.filter(({ id }) => /^train.*thawAt=4\]@[12]$/.test(id));
  expect(tree.savedSeconds).toBeCloseTo(sum(shared.map(({ record }) => record.provenance.seconds)), 9);
});

test('a trial that stopped early is known before its run ends, and is ranked by the epoch that was kept', async () => {
  const earlyStopping = { metric: 'valid.loss', patience: 1, minDelta: 9 };
  const { view } = await record(createProject(studyFiles({ train: { earlyStopping } })), {
    sweep: ['lr=0.1,0.2'],
  });
  const behind = (node) => ({
    ...node,
    steps: node.steps.slice(0, node.id === 'valid[lr=0.2]' ? 1 : undefined),
  });
  const live = { ...view, run: { ...view.run, fingerprint: undefined }, nodes: view.nodes.map(behind) };
  const [{ rows, score }] = sweepsOf(live).tables;
  expect([score, ...rows.map(({ state }) => state)]).toEqual(['best.loss', 'stopped early', 'unfinished']);
});

test('claims that were not checked are counted apart', () => {
  const figuresOf = (...verdicts) =>
    summaryOf({ ...plain.view, claims: verdicts.map((holds) => ({ holds })) })
      .figures.map((figure) => figure.join(' '))
      .filter((text) => text.includes('claim'));
  expect(figuresOf(null)).toEqual(['1 claim not checked']);
  expect(figuresOf(true, false, null, null)).toEqual(['1 of 2 claims hold', '2 claims not checked']);
});

describe('the other runs of a report', () => {
  test('are those that did work, as far as there is room, and first those of the same pipeline', () => {
    const like = (id, more) => ({ ...swept.info, id, ...more });
    const runs = [
      like('foreign', { pipeline: 'other', stepCount: 15_000 }),
      like('idle', { name: undefined, outcomes: {} }),
      like('damaged', { folder: project.path('nowhere') }),
      like('large', { stepCount: 15_000 }),
      like('small', { pipeline: 'other' }),
      plain.info,
    ];
    const { views, leftOut } = othersFor(plain.view, runs);
    expect([views.map(({ run }) => run.id), leftOut]).toEqual([['large', 'small'], 2]);
  });

  test("name the files of a folder that changed only where the data's samples may be shown", async () => {
    const look = { type: 'command', run: 'true', inputs: 'scans' };
    const own = createProject({ 'pipeline.yaml': { nodes: { look } }, 'scans/Wilhelmina.txt': '1' });
    const others = { views: [(await record(own)).view], leftOut: 0 };
    own.write({ 'scans/other.txt': '2' });
    const { view } = await record(own);
    const isNamed = (samples) => JSON.stringify(contentOf(view, { others, samples })).includes('Wilhelmina');
    expect([true, false].map(isNamed)).toEqual([true, false]);
  });

  test('show no credential, although release 0.1.0 recorded them', () => {
    const options = {
      run: ['curl', '--api-key', 'secret-0001', 'https://me:secret-0002@host/x', 'HF_TOKEN=secret-0003'],
      env: { WANDB_API_KEY: 'secret-0004', DB_PASSWORD: 'root', padToken: '<pad>' },
    };
    const overrides = ['--set t=secret-0004', '--set password=secret-0005'];
    const [first, ...nodes] = swept.view.nodes;
    const run = { ...swept.info, params: undefined, overrides, error: 'secret-0003 was refused' };
    const old = { ...swept.view, run, nodes: [{ ...first, options }, ...nodes] };
    for (const content of [contentOf(old), contentOf(plain.view, { others: { views: [old], leftOut: 0 } })]) {
      expect(JSON.stringify(content)).not.toMatch(/secret-|\broot\b/);
      expect(JSON.stringify(content)).toMatch(/^(?=.*--set t=\*\*\*)(?=.*<pad>)/);
    }
    expect(contentOf(old).sweeps.trees[0].roots).toHaveLength(2);
  });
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
