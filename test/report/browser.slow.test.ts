// The report as a person uses it, in one browser and over a few shared runs.
import { get } from 'node:http';
import { pathToFileURL } from 'node:url';
import { parse } from 'csv-parse/sync';
import sharp from 'sharp';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { smoothed } from '../../browser/curves/numbers.ts';
import { sum, unique } from '../../src/common/collections.ts';
import { numberText, secondsText } from '../../src/runs/format.ts';
import { CHROMIUM } from '../support/browser.js';
import { clusters } from '../support/data.ts';
import { createProject, launch, PIPE } from '../support/project.ts';
import { keepPicture, read, reportOf, saved, seen, sharedBrowser, soon, tooltipOf } from './browser.ts';
import { DRAW, HOSTILE, record, studyFiles } from './support.ts';

const chartOf = (page, title, section = '#training') =>
  page.locator(`${section} figure[aria-label="${title}"]`);
const exact = (value) => String(Number(value.toPrecision(6)));
const csvOf = async (figure) => parse(await saved(figure, 'CSV'), { columns: true, bom: true });
const ticksOf = (chart, axis) => chart.locator(`.axes .${axis} text`).allTextContents();
const rowKeys = (page) =>
  page
    .locator('#sweep .trials')
    .first()
    .locator('tbody tr')
    .evaluateAll((rows) => rows.map((row) => row.dataset.key));

/** What is seen of a row's first cells. The whole row is wider than the window. */
async function startOf(row) {
  const texts = [];
  for (const at of [0, 1, 2, 3]) texts.push(await read(row.locator('td').nth(at)));
  return texts.join(' ');
}

/** The labels of the traces that are painted, by how boldly. */
function tracesOf(chart) {
  return chart.locator('.drawing [data-trace]').evaluateAll((traces) => {
    const painted = traces.filter(
      (trace) => trace.checkVisibility() && trace.getBBox().width + trace.getBBox().height > 0,
    );
    const isFaint = (trace) => Number(getComputedStyle(trace).strokeOpacity) < 0.3;
    const labels = (own) => own.map((trace) => trace.dataset.trace).sort();
    return {
      clear: labels(painted.filter((trace) => !isFaint(trace))),
      faint: labels(painted.filter(isFaint)),
    };
  });
}

/** Scrolls to a chart, and gives the place in the window of each point of a line. */
async function pointsOf(chart, label) {
  await read(chart);
  return chart.locator('.drawing [data-trace]').evaluateAll((traces, wanted) => {
    const line = traces.find((trace) => trace.dataset.trace === wanted).querySelector('[stroke-width]');
    const places = [...line.getAttribute('d').matchAll(/[ML]([-\d.]+) ([-\d.]+)/g)];
    return places
      .map(([, x, y]) => new DOMPoint(x, y).matrixTransform(line.getScreenCTM()))
      .map(({ x, y }) => [x, y]);
  }, label);
}

async function drag(page, from, to) {
  await page.mouse.move(...from);
  await page.mouse.down();
  await page.mouse.move(...to, { steps: 2 });
  await page.mouse.up();
}

/** The share of a picture's pixels that are near a colour. */
async function shareOf(picture, colour) {
  const pixels = await sharp(picture).removeAlpha().raw().toBuffer();
  let count = 0;
  for (let at = 0; at < pixels.length; at += 3)
    count += colour.every((value, part) => Math.abs(pixels[at + part] - value) < 12);
  return count / (pixels.length / 3);
}
const [BLUE, YELLOW, WHITE] = [
  [0x42, 0x69, 0xd0],
  [0xef, 0xb1, 0x18],
  [255, 255, 255],
];

describe.skipIf(!CHROMIUM)('the report, in the chromium on the PATH', () => {
  const open = sharedBrowser();
  // One project, with a run of each kind.
  let project;
  const [runs, urls] = [{}, {}];
  const loss = (name, step) => runs[name].metricsOf(step).loss;

  beforeAll(async () => {
    project = createProject(studyFiles(), { keep: true });
    const run = async (name, files, options) => {
      project.write(files);
      runs[name] = await record(project, { name, ...options });
    };
    await run('single', studyFiles({ train: { epochs: 6 } }), { set: ['lr=0.6'] });
    await run('changed', { 'x.npy': clusters({ seed: 2 })['x.npy'] }, { set: ['lr=0.2'] });

    const earlyStopping = { metric: 'valid.loss', patience: 1, minDelta: 0.014 };
    const pick = { type: 'select', model: 'best', metric: 'mean(best.loss)', over: ['lr', 'thawAt'] };
    const claims = [{ says: 'It learns', check: 'mean(valid[lr=0.3].loss) < 2' }];
    const swept = studyFiles({ train: { epochs: 6, earlyStopping }, nodes: { pick }, claims });
    await run('sweep', swept, { sweep: ['lr=0.3,0.6,1e38', 'thawAt=2,4', 'seed=1,2'] });

    const search = studyFiles({
      train: { halving: 'valid.loss', matrix: { lr: { logUniform: [0.001, 1] } } },
    });
    await run('search', search, { set: ['search.trials=14', 'epochs=3'] });
    for (const name of ['single', 'sweep', 'search'])
      urls[name] = await reportOf(project, name, '--compare', '-o', `${name}.html`);
  });
  afterAll(() => project.remove());

  describe('curves', () => {
    test("give an epoch's exact value to the mouse and the keyboard, and mark the best epoch and an unfreeze", async () => {
      const page = await open(urls.single);
      await keepPicture(page, 'single');
      const chart = chartOf(page, 'train.loss');
      const points = await pointsOf(chart, '');
      await page.mouse.move(...points[1]);
      await soon(() => tooltipOf(page)).toMatch(`train.loss ${exact(loss('single', 'train@2'))}`);
      expect(await tooltipOf(page)).toMatch(/^epoch 2 · update 6 · /);
      await page.mouse.move(0, 0);
      await soon(() => tooltipOf(page)).toBe(null);

      await chart.getByRole('button', { name: 'CSV' }).focus();
      for (const key of ['Tab', 'ArrowRight', 'ArrowRight', 'ArrowRight']) await page.keyboard.press(key);
      await soon(() => tooltipOf(page)).toMatch(
        `${exact(loss('single', 'train@3'))} The first epoch to train body`,
      );
      await page.keyboard.press('End');
      await soon(() => tooltipOf(page)).toMatch(exact(loss('single', 'train@6')));
      await page.keyboard.press('Escape');
      await soon(() => tooltipOf(page)).toBe(null);

      // The rule stands on the third point, since `body` trains from the third epoch.
      const rule = await chart.locator('.rule').boundingBox();
      expect(rule.x + rule.width / 2).toBeCloseTo(points[2][0], 0);
      expect(await seen(chart.locator('.label'))).toBe('body');
      expect(await read(chartOf(page, 'valid.loss').locator('.label.plain'))).toBe(
        `best: epoch ${runs.single.metricsOf('best').epoch}`,
      );
    });

    test('give it to a finger on a phone, as the graph does, and fit its screen', async () => {
      const page = await open(urls.sweep, {
        width: 375,
        hasTouch: true,
        isMobile: true,
        colorScheme: 'dark',
      });
      await keepPicture(page, 'phone');
      const copy = 'lr=0.3,seed=1,thawAt=4';
      const points = await pointsOf(chartOf(page, 'valid.loss'), copy);
      await page.touchscreen.tap(...points[2]);
      await soon(() => tooltipOf(page)).toMatch(`${copy} ${exact(loss('sweep', `valid[${copy}]@3`))}`);
      await page.locator('.box', { hasText: 'buildModel' }).tap();
      await soon(() => tooltipOf(page)).toMatch(/^net buildModel ×2/);
      expect(await page.evaluate(() => [document.documentElement.scrollWidth, innerWidth])).toEqual([
        375, 375,
      ]);
    });

    test("run along updates and time, where a point says both its own loss and its epoch's", async () => {
      const page = await open(urls.single);
      const chart = chartOf(page, 'train.loss');
      await page.getByRole('button', { name: 'updates' }).click();
      await soon(() => seen(chart.getByText('update', { exact: true }))).toBe('update');
      const [points, rows] = [await pointsOf(chart, ''), await csvOf(chart)];
      expect([points.length, rows.length]).toEqual([18, 18]);
      await page.mouse.move(...points[5]);
      const whole = exact(loss('single', 'train@2'));
      await soon(() => tooltipOf(page)).toMatch(`${rows[5]['train.loss']} The whole of epoch 2: ${whole}`);
      expect(sum(rows.slice(3, 6).map((row) => Number(row['train.loss']))) / 3).toBeCloseTo(Number(whole), 4);

      await page.getByRole('button', { name: 'time' }).click();
      await soon(() => seen(chart.getByText('time trained'))).toBe('time trained');
      const epochs = runs.single.steps.filter(({ node }) => node.name === 'train');
      const seconds = sum(epochs.map(({ record }) => record.provenance.seconds));
      expect(Number((await csvOf(chartOf(page, 'valid.loss'))).at(-1).seconds)).toBeCloseTo(seconds, 4);
    });

    test('zoom, take a log scale and are smoothed, and the address brings all of it back', async () => {
      const page = await open(urls.single);
      const [chart, other] = ['train.loss', 'valid.loss'].map((title) => chartOf(page, title));
      const [points, whole] = [await pointsOf(chart, ''), await ticksOf(chart, 'x')];
      await chart.getByRole('button', { name: 'log' }).click();
      // On a log scale, a point's height goes with the logarithm of its value.
      const heights = (await pointsOf(chart, '')).map(([, y]) => y);
      const logs = [1, 3, 6].map((epoch) => Math.log(loss('single', `train@${epoch}`)));
      expect(heights[2] - heights[0]).toBeCloseTo(
        ((heights[5] - heights[0]) * (logs[1] - logs[0])) / (logs[2] - logs[0]),
        0,
      );
      expect(Math.abs(heights[2] - points[2][1])).toBeGreaterThan(1);

      await page.getByRole('slider').fill('0.6');
      await drag(page, [points[1][0] - 9, points[3][1]], [points[3][0] + 9, points[3][1]]);
      await soon(() => ticksOf(other, 'x')).toEqual(['2', '3', '4']);
      await page.mouse.move(...(await pointsOf(chart, ''))[2]);
      const values = [1, 2, 3].map((epoch) => loss('single', `train@${epoch}`));
      await soon(() => tooltipOf(page)).toMatch(
        `${exact(values[2])} Smoothed: ${exact(smoothed(values, 0.6)[2])}`,
      );

      const sent = await open(page.url());
      const theirs = chartOf(sent, 'train.loss');
      expect(await pointsOf(theirs, '')).toEqual(await pointsOf(chart, ''));
      await theirs.getByRole('button', { name: 'reset zoom' }).click();
      await soon(() => ticksOf(theirs, 'x')).toEqual(whole);
      await theirs.getByRole('application').press('+');
      await soon(() => ticksOf(theirs, 'x')).toEqual(['3', '4']);

      // An address that was edited, or that is of another report, does no harm.
      await sent.goto(
        `${urls.single}#x.train=9,a&smooth.train=-4&along.train=up&pick=nobody&only=nobody&runs=gone`,
      );
      await soon(() => pointsOf(theirs, '')).toEqual(points);
    });

    test('are picked, hidden and isolated from the legend, and say whose an unfreeze is', async () => {
      const page = await open(urls.sweep);
      await keepPicture(page, 'sweep');
      const [chart, legend] = [chartOf(page, 'valid.loss'), page.getByRole('list', { name: 'Curves' })];
      const seedsOf = (lr, thawAt) => [1, 2].map((seed) => `lr=${lr},seed=${seed},thawAt=${thawAt}`);
      await read(chart);
      for (const text of ['body (thawAt=2)', 'body (thawAt=4)'])
        expect(await seen(chart.getByText(text))).toBe(text);
      expect(await seen(page.getByText('trains from epoch 4'))).toBe('body: trains from epoch 4 in thawAt=4');
      const all = (await tracesOf(chart)).clear;

      await legend.getByRole('button', { name: 'lr=0.3,thawAt=4', exact: true }).click();
      await soon(async () => (await tracesOf(chart)).clear).toEqual(seedsOf(0.3, 4));
      await legend.getByRole('checkbox', { name: 'Show lr=0.6,thawAt=2' }).click();
      const gone = [...seedsOf(0.3, 4), ...seedsOf(0.6, 2)];
      await soon(async () => (await tracesOf(chart)).faint).toEqual(
        all.filter((label) => !gone.includes(label)),
      );
      expect(await tracesOf(chartOf(await open(page.url()), 'valid.loss'))).toEqual(await tracesOf(chart));

      await legend.getByRole('button', { name: 'Show only lr=0.3,thawAt=2' }).click();
      await soon(() => tracesOf(chart)).toEqual({ clear: seedsOf(0.3, 2), faint: [] });
      const picture = await chart.screenshot();
      expect([(await shareOf(picture, BLUE)) > 0.002, await shareOf(picture, YELLOW)]).toEqual([true, 0]);
      await legend.getByRole('button', { name: 'show all' }).click();
      await soon(() => tracesOf(chart)).toEqual({ clear: all, faint: [] });
      expect(page.url()).toBe(urls.sweep);
    });

    test('show which layers train in which epoch', async () => {
      const page = await open(urls.single);
      const figure = chartOf(page, 'layers');
      expect(await read(figure.getByText('body'))).toBe('body');
      const cells = figure.locator('.drawing rect');
      for (const [cell, text] of [
        [1, 'epoch 2 body frozen'],
        [2, 'epoch 3 body trains'],
        [6, 'epoch 1 head trains'],
      ]) {
        await cells.nth(cell).hover({ force: true });
        await soon(() => tooltipOf(page)).toBe(text);
      }
      await figure.getByRole('application').press('ArrowUp');
      await soon(() => tooltipOf(page)).toBe('epoch 1 body frozen');
      const frozen = (await csvOf(figure)).filter(({ trains }) => trains === 'false');
      expect(frozen.map(({ layer, epoch }) => `${layer}@${epoch}`)).toEqual(['body@1', 'body@2']);
    });
  });

  test('every number equals that of pipe metrics, in a sweep whose seeds stop at different epochs', async () => {
    const printed = async (...words) => (await project.pipe('metrics', 'sweep', ...words)).stdout;
    const tablesOf = (markdown) =>
      markdown
        .split('\n\n')
        .filter((text) => text.startsWith('|'))
        .map((text) => {
          const [heading, , ...rows] = text
            .trim()
            .split('\n')
            .map((line) =>
              line
                .slice(1, -1)
                .split('|')
                .map((cell) => cell.trim()),
            );
          return rows.map((row) => Object.fromEntries(row.map((cell, at) => [heading[at], cell])));
        });
    const page = await open(urls.sweep);
    const shownRows = () =>
      page
        .locator('#sweep .trials')
        .first()
        .evaluate((card) => {
          const names = [...card.querySelectorAll('th button')].map((button) => button.textContent);
          const cellsOf = (row) =>
            [...row.cells]
              .slice(1)
              .map((cell, at) => [names[at], cell.checkVisibility() && cell.textContent.trim()]);
          return [...card.querySelectorAll('tbody tr')].map((row) => Object.fromEntries(cellsOf(row)));
        });
    async function expectRows(wanted) {
      await soon(async () => (await shownRows()).length).toBe(wanted.length);
      const shown = await shownRows();
      for (const { status, ...row } of wanted)
        expect(shown).toContainEqual(
          expect.objectContaining({ ...row, status: expect.stringContaining(status) }),
        );
    }

    const [plain, means] = tablesOf(await printed('-f', 'markdown'));
    expect(means.some(({ status }) => /^mixes epochs \d and \d$/.test(status))).toBe(true);
    await expectRows(means);
    const listed = page.locator('#metrics dl > div');
    expect(await listed.count()).toBe(plain.length);
    for (const [at, { metric, value }] of plain.entries())
      expect(await read(listed.nth(at))).toBe(`${metric} ${value}`);
    await page.getByLabel('a row for each seed').check();
    await expectRows(
      tablesOf(await printed('-f', 'markdown', '--seeds')).find(({ length }) => length === 12),
    );

    const labelOf = ({ matrix }) =>
      Object.entries(matrix)
        .map((entry) => entry.join('='))
        .join();
    const titles = await page
      .locator('#training figure:has(.axes)')
      .evaluateAll((all) => all.map((each) => each.ariaLabel));
    expect(titles).toEqual(['train.loss', 'valid.loss', 'valid.accuracy', 'train.lr', 'train.gradNorm']);
    for (const flags of [['--seeds'], []]) {
      await page.getByLabel('mean of seeds').setChecked(flags.length === 0);
      const { metrics } = JSON.parse(await printed('--epochs', '--json', ...flags));
      for (const title of titles) {
        const wanted = metrics.filter(
          ({ node, metric, count }) => `${node}.${metric}` === title && count > 0,
        );
        const drawn = await csvOf(chartOf(page, title));
        expect(
          drawn
            .map((row) => [row.curve, row.epoch, row[title], row.std ?? '', row.count ?? '1'].join(' '))
            .sort(),
        ).toEqual(
          wanted
            .map((each) =>
              [labelOf(each), each.epoch, each.value ?? 'NaN', each.std ?? '', each.count].join(' '),
            )
            .sort(),
        );
      }
      // What the tooltip says of one line, from its first point to its last.
      const own = metrics.filter(({ node, metric }) => node === 'valid' && metric === 'loss');
      const label = labelOf(own.find(({ missing, matrix }) => missing || matrix.seed));
      const points = await pointsOf(chartOf(page, 'valid.loss'), label);
      for (const [at, { value, count }] of own.filter((each) => labelOf(each) === label).entries()) {
        await page.mouse.move(...points[at]);
        await soon(() => tooltipOf(page)).toMatch(`${label} ${exact(value)}`);
        if (flags.length === 0 && count === 1) expect(await tooltipOf(page)).toMatch('The mean of 1 of 2');
      }
    }
    const [claim] = runs.sweep.claims;
    const value = numberText(Object.entries(claim.values).find(([name]) => name.startsWith('mean'))[1]);
    expect(await read(page.locator('.claims li'))).toMatch(new RegExp(` ${value} · mixes epochs \\d`));
  });

  describe('a sweep', () => {
    test('marks its winner, and is sorted and filtered, with its curves', async () => {
      const page = await open(urls.sweep);
      const { winner } = runs.sweep.steps.find(({ id }) => id === 'pick[seed=1]').record.facts;
      const key = `lr=${winner.lr},thawAt=${winner.thawAt}`;
      const [table, chart] = [page.locator('#sweep .trials'), chartOf(page, 'valid.loss')];
      expect(await startOf(table.locator('tbody tr').first())).toMatch(
        `winner ${winner.lr} ${winner.thawAt}`,
      );
      expect(await read(page.locator('.chip', { hasText: 'winner' }))).toBe(`${key} winner only`);
      expect(await read(table.locator('tbody tr').last().locator('.state'))).toBe('diverged');

      await table.getByRole('button', { name: /^thawAt/ }).click();
      await table.getByRole('button', { name: /^thawAt/ }).click();
      await soon(async () => (await rowKeys(page)).map((each) => each.at(-1)).join('')).toBe('444222');
      await page.getByLabel('Filter lr').fill('<0.5');
      await soon(() => rowKeys(page)).toEqual(['lr=0.3,thawAt=4', 'lr=0.3,thawAt=2']);
      expect(unique((await tracesOf(chart)).clear.map((label) => label.split(',')[0]))).toEqual(['lr=0.3']);
      expect(await rowKeys(await open(page.url()))).toEqual(await rowKeys(page));
      expect((await csvOf(table)).map(({ lr, thawAt }) => `${lr} ${thawAt}`)).toEqual(['0.3 4', '0.3 2']);

      await table.locator('tbody tr').first().getByText('0.3', { exact: true }).first().click();
      await soon(async () => (await tracesOf(chart)).clear).toEqual([
        'lr=0.3,seed=1,thawAt=4',
        'lr=0.3,seed=2,thawAt=4',
      ]);
      await table.getByRole('checkbox', { name: 'Show lr=0.3,thawAt=2' }).click();
      await soon(async () => (await tracesOf(chart)).faint).toEqual([]);
      await table.getByRole('button', { name: 'clear filters' }).click();
      await page.getByLabel('Filter status').selectOption('diverged');
      await soon(() => rowKeys(page)).toEqual(['lr=1e+38,thawAt=4', 'lr=1e+38,thawAt=2']);
    });

    test('charts each axis against the score, and says what its shared epochs saved', async () => {
      const page = await open(urls.sweep);
      const chart = chartOf(page, 'best.loss by lr', '#sweep');
      expect(await read(chart.locator('.label'))).toBe('winner');
      expect(await ticksOf(chart, 'x')).toEqual(['0.3', '0.6', '1e+38']);
      await chart.locator('.drawing [data-trace^="lr=1e+38"]').first().hover({ force: true });
      await soon(() => tooltipOf(page)).toMatch(/^best.loss lr=1e\+38,thawAt=\d none diverged$/);
      await page.getByLabel('score').selectOption('valid.accuracy');
      expect(await read(chartOf(page, 'valid.accuracy by thawAt', '#sweep').locator('.label'))).toBe(
        'winner',
      );

      const epochs = runs.sweep.steps.filter(({ node, record }) => node.name === 'train' && record);
      const once = [...new Map(epochs.map((step) => [step.key, step])).values()];
      const [all, trained] = [epochs, once].map((steps) =>
        sum(steps.map(({ record }) => record.provenance.seconds)),
      );
      const tree = chartOf(page, 'The epochs that train shares', '#sweep');
      expect(await read(tree.locator('figcaption .muted'))).toBe(
        `${once.length} of ${epochs.length} epochs had to be trained, which saved ${secondsText(Number((all - trained).toFixed(3)))}`,
      );
      await tree.locator('.shared').first().hover();
      await soon(() => tooltipOf(page)).toMatch(/^epoch 1, shared by 2 /);
    });

    test('of many trials shows those that were stopped, and links a row to its curve', async () => {
      const page = await open(urls.search);
      await keepPicture(page, 'search');
      const [rows, chart] = [page.locator('#sweep .trials tbody tr'), chartOf(page, 'valid.loss')];
      const finals = runs.search.steps.filter(
        ({ node, epoch, record }) => node.name === 'valid' && epoch === 3 && record,
      );
      const [best] = finals.sort((a, b) => a.record.metrics.loss - b.record.metrics.loss);
      expect(await startOf(rows.first())).toMatch(
        `best ${best.node.matrix.trial} ${best.node.drawn.lr} done`,
      );
      expect(await startOf(rows.last())).toMatch('stopped after epoch 1');
      const scatter = chartOf(page, 'valid.loss by lr', '#sweep');
      expect(await scatter.locator('.drawing [data-trace] circle[fill="none"]').count()).toBe(
        14 - finals.length,
      );

      expect(await read(page.locator('.chip'))).toBe(
        `trial=${best.node.matrix.trial},lr=${best.node.drawn.lr} best only`,
      );
      await rows.first().getByRole('button', { name: 'Show only' }).click();
      await soon(() => tracesOf(chart)).toEqual({
        clear: [`trial=${best.node.matrix.trial},lr=${best.node.drawn.lr}`],
        faint: [],
      });
      expect(await read(page.getByText('settings shown'))).toBe('1 of 14 settings shown');
    });
  });

  test('overlays past runs, and shows what differed as pipe diff does', async () => {
    const page = await open(urls.single);
    await page.getByRole('navigation').getByRole('button', { name: 'Compare' }).click();
    await page.getByLabel('changed').check();
    const chart = chartOf(page, 'valid.loss', '#compare');
    await soon(() => tracesOf(chart)).toEqual({ clear: ['changed', 'single'], faint: [] });
    await keepPicture(page, 'compare');
    await page.mouse.move(...(await pointsOf(chart, 'changed'))[3]);
    for (const name of ['single', 'changed'])
      await soon(() => tooltipOf(page)).toMatch(`${name} ${exact(loss(name, 'valid@4'))}`);

    const differences = JSON.parse((await project.pipe('diff', 'single', 'changed', '--json')).stdout);
    const causes = await read(page.getByRole('table', { name: 'What went in' }));
    const [before, after] = ['before', 'after'].map((side) => differences.data[0][side].slice(0, 19));
    expect(causes).toBe(
      `What went in single changed PARAMS lr 0.6 0.2 OPTIONS train.optimizer.lr 0.6 0.2 DATA x.npy ${before} ${after}`,
    );
    const results = await read(page.getByRole('table', { name: 'What came out' }));
    expect(differences.metrics.length).toBeGreaterThan(4);
    for (const each of differences.metrics)
      expect(results).toMatch(`${each.name} ${numberText(each.before)} ${numberText(each.after)}`);

    // Two past runs, without the report's own.
    await page.getByRole('checkbox', { name: 'single this report' }).uncheck();
    await page.getByRole('checkbox', { name: 'sweep', exact: true }).check();
    await page.getByLabel('baseline').selectOption('sweep');
    const sent = await open(page.url());
    await soon(() => seen(sent.getByRole('heading', { name: 'Compare' }))).toBe('COMPARE');
    expect(await read(sent.getByRole('table', { name: 'What went in' }).locator('thead'))).toBe(
      'What went in sweep changed',
    );
  });

  test("compared runs mark an unfreeze only in its own stage's charts", async () => {
    const other = { type: 'trainEpoch', model: 'net', data: 'data', epochs: 4, batchSize: 12 };
    const own = createProject(studyFiles({ nodes: { other } }));
    await record(own, { name: 'first' });
    await record(own, { name: 'second' });
    const page = await open(await reportOf(own, '--compare'));
    await page.getByRole('checkbox', { name: 'first' }).check();
    const rulesIn = async (title) => {
      const chart = chartOf(page, title, '#compare');
      await soon(() => tracesOf(chart)).toEqual({ clear: ['first', 'second'], faint: [] });
      return chart.locator('.drawing .rule').count();
    };
    expect([await rulesIn('train.loss'), await rulesIn('valid.loss'), await rulesIn('other.loss')]).toEqual([
      1, 1, 0,
    ]);
  });

  test("users' names stay text on the page and in what it saves, and a saved SVG stands alone", async () => {
    const train = { epochs: 2, matrix: { '=way': { [HOSTILE]: { batchSize: 6 }, 'bell\x07': {} } } };
    const claims = [{ says: HOSTILE, check: 'max(valid.loss) > 0' }];
    const own = createProject(studyFiles({ train, nodes: { draw: DRAW }, claims }));
    await record(own, { name: HOSTILE });
    const page = await open(await reportOf(own), { colorScheme: 'dark' });
    await keepPicture(page, 'names');
    for (const part of ['h1', '.claims', '.chip', '.trials td.name:has-text("img")', '#provenance dd'])
      expect(await read(page.locator(part))).toContain(HOSTILE);
    const chart = chartOf(page, 'valid.loss');
    await page.mouse.move(...(await pointsOf(chart, `=way=${HOSTILE}`))[0]);
    await soon(() => tooltipOf(page)).toContain(HOSTILE);
    const state = await page.evaluate(() => ['hacked' in window, document.querySelector('img').naturalWidth]);
    expect([...state, await shareOf(await chart.screenshot(), WHITE)]).toEqual([false, 120, 0]);

    expect((await csvOf(chart))[0].curve).toBe(`'=way=${HOSTILE}`);
    const svg = await saved(chart, 'SVG');
    // sharp draws it with another program than the browser, and with no style sheet.
    const shares = await Promise.all(
      [BLUE, YELLOW, WHITE].map((colour) => shareOf(Buffer.from(svg), colour)),
    );
    expect(shares.map((share, at) => share > [0.001, 0.001, 0.8][at])).toEqual([true, true, true]);
    own.write({ 'chart.svg': svg });
    const alone = await open(pathToFileURL(own.path('chart.svg')).href);
    for (const text of ['valid.loss', `=way=${HOSTILE}`, 'best epoch by valid.loss', 'epoch'])
      expect(await seen(alone.locator('text').getByText(text, { exact: true }))).toBe(text);
  });

  test('a node of the graph says why it ran, to the mouse and the keyboard', async () => {
    const page = await open(await reportOf(project, 'changed'));
    await page.locator('.box', { hasText: 'loadData' }).hover();
    await soon(() => tooltipOf(page)).toMatch(/^data loadData ran took .* x.npy changed$/);
    await page.mouse.move(0, 0);
    await page.locator('.box', { hasText: 'trainEpoch' }).focus();
    await soon(() => tooltipOf(page)).toMatch(
      /^train trainEpoch 6 ran .*optimizer.lr changed from 0.6 to 0.2/,
    );
    expect(await page.locator('#compare').count()).toBe(0);
  });

  test('a live page grows in place, shows a failure, and ends with npx but not with a script', async () => {
    // Training waits for each epoch's score, and the fourth score waits for the file `go`.
    const gate = `n=$(($(cat count 2>/dev/null || echo 0) + 1)); echo $n > count
while [ $n = 4 ] && [ ! -e go ]; do sleep 0.1; done; echo "{\\"n\\": $n}" > "$PIPE_METRICS"`;
    const nodes = {
      gate: { type: 'command', model: 'train', run: 'sh gate.sh' },
      upload: { type: 'command', run: 'echo no room on the server >&2; : ${nodes.best.weights}; exit 3' },
    };
    const train = {
      epochs: 7,
      earlyStopping: { metric: 'gate.n', mode: 'max', patience: 1 },
      matrix: { seed: [1] },
    };
    const own = createProject({ ...studyFiles({ train, nodes }), 'gate.sh': gate });
    // As under npx, a shell stands between, and passes no signal on.
    async function serve(npmEvent) {
      const line = `"${process.execPath}" "${PIPE}" report --watch & echo "pid $!"; wait`;
      const shell = launch('sh', ['-c', line], { cwd: own.folder, env: { npm_lifecycle_event: npmEvent } });
      const server = { shell: shell.child, hasEnded: false };
      // Its output stays open for as long as the server lives.
      shell.done.then(() => (server.hasEnded = true));
      onTestFinished(
        () => server.hasEnded || process.kill(Number(/pid (\d+)/.exec(shell.printed.stdout)[1])),
      );
      await soon(() => shell.printed.stdout).toContain('until');
      return Object.assign(server, { url: /http:\S+/.exec(shell.printed.stdout)[0] });
    }
    const [underNpx, inBackground] = await Promise.all(['npx', undefined].map(serve));
    inBackground.shell.kill();
    const { url } = underNpx;
    const page = await open(url, { mayLog: true });
    expect(await seen(page.locator('h1'))).toBe('Waiting for a run');

    const stopping = new AbortController();
    onTestFinished(() => stopping.abort());
    const running = record(own, { signal: stopping.signal });
    await soon(() => seen(page.locator('.active'))).toMatch('gate[seed=1]@4');
    const chart = chartOf(page, 'train.loss');
    await soon(async () => (await pointsOf(chart, 'seed=1')).length).toBe(4);
    await keepPicture(page, 'live');
    expect(await read(page.locator('.figures li'))).toMatch(/^1\d of 26 steps ran$/);

    const points = await pointsOf(chart, 'seed=1');
    await drag(page, [points[1][0] - 9, points[1][1]], [points[2][0] + 9, points[1][1]]);
    await page.locator('#sweep .trials tbody tr').first().click();
    await page.getByText('Every option').click();
    const filter = page.getByLabel('Filter seed');
    await filter.pressSequentially('<5');
    const place = async () => Math.round((await filter.boundingBox()).y);
    await page.mouse.wheel(0, 100);
    await page.waitForTimeout(500);
    const before = await place();

    own.write({ go: '' });
    await running;
    await soon(() => seen(page.locator('nav .state'))).toBe('failed');
    await soon(() => page.locator('header .state').textContent()).toBe('failed');
    expect(await place()).toBe(before);
    await page.keyboard.type('0');
    expect(await filter.inputValue()).toBe('<50');
    expect(await ticksOf(chart, 'x')).toEqual(['2', '3']);
    expect(await page.locator('#sweep .trials .picked').count()).toBe(1);
    expect(await read(page.getByText('type: trainEpoch'))).toMatch('epochs: 7');
    expect((await csvOf(chart)).length).toBe(7);
    expect(await read(page.getByRole('alert'))).toMatch(
      /^upload\[seed=1\] failed .*3.*no room on the server/,
    );
    await keepPicture(page, 'failed');

    const statusOf = (path, headers) =>
      new Promise((resolve) =>
        get(url + path, { headers }, (response) => resolve(response.resume().statusCode)),
      );
    expect([await statusOf('', { host: 'other.test' }), await statusOf('pipeline.yaml')]).toEqual([403, 404]);
    underNpx.shell.kill();
    await soon(() => underNpx.hasEnded).toBe(true);
    await soon(() => seen(page.locator('.trouble'))).toMatch('is not answering');
    expect((await fetch(inBackground.url)).status).toBe(200);
  });
});
