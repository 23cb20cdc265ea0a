// Mistakes, pictures and texts in the report, used as a person would.
import { readFileSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { blobPath } from '../../src/engine/store/blobs.ts';
import { readRecord, writeRecord } from '../../src/engine/store/records.ts';
import {
  defineEvaluator,
  floats,
  ints,
  pictureGrid,
  png,
  textList,
} from '../../src/plugins/component-kit.ts';
import { addBuiltIn } from '../../src/plugins/define.ts';
import { contentOf } from '../../src/report/content/index.ts';
import { CHROMIUM } from '../support/browser.js';
import { createProject } from '../support/project.ts';
import { keepPicture, read, reportOf, saved, sharedBrowser, soon, tooltipOf } from './browser.ts';
import { HOSTILE, record } from './support.ts';

const SECRET = 'Wilhelmina';
const COUNT = 24;

/** It draws and writes the model's first output, which changes with each epoch. */
const look = () => ({
  reads: 'model',
  files: ['shade.png', 'said.jsonl'],
  async evaluate({ model, samples }) {
    const { values } = await model.forward(samples.some(4, { model }));
    const files = {
      'shade.png': pictureGrid(floats([4, 1, 2], values), { range: [-1, 1], maxSize: 64 }),
      'said.jsonl': textList([{ prompt: HOSTILE, written: `${SECRET} ${values[0].toFixed(3)}` }]),
    };
    return { files };
  },
});
addBuiltIn(defineEvaluator({ type: 'look', create: look }), 1);

/** Two classes of pictures that overlap, their masks, texts, and a table with a quantity. */
function files() {
  const kindOf = (at) => (at % 3 === 0 ? 'rare' : 'common');
  const shade = (at) => png(floats([4, 4, 1], Array(16).fill(at / COUNT)));
  const mask = (at) =>
    png(
      ints(
        [4, 4, 1],
        range(16).map((place) => +(place < at)),
      ),
    );
  const pictures = range(COUNT).flatMap((at) => [
    [`photos/${kindOf(at)}/${at}.png`, shade(at)],
    [`scenes/${at}.png`, shade(at)],
    [`masks/${at}.png`, mask(at)],
  ]);
  const lines = (rowOf) =>
    range(COUNT)
      .map((at) => JSON.stringify(rowOf(at)))
      .join('\n');
  const experiment = (name, data, arch, train, valid) => ({
    [`${name}Data`]: { type: 'loadData', ...data },
    [`${name}Net`]: { type: 'buildModel', data: `${name}Data`, arch },
    [`${name}Fit`]: {
      type: 'trainEpoch',
      model: `${name}Net`,
      data: `${name}Data`,
      epochs: 1,
      batchSize: 12,
      ...train,
    },
    [name]: { type: 'validate', model: `${name}Fit`, data: `${name}Data`, split: 'train', ...valid },
  });
  const mlp = { type: 'mlp', hidden: [2] };
  const nodes = {
    ...experiment(
      'photos',
      { format: 'images', splits: { train: 'photos' } },
      mlp,
      { epochs: 3, optimizer: { type: 'sgd', lr: 0.1 }, matrix: { batchSize: [12, 24] } },
      { metrics: ['confusion', { type: 'recall', class: 'common' }] },
    ),
    worst: { type: 'checkpoint', model: 'photosFit', metric: 'photos.loss', mode: 'max' },
    seen: {
      type: 'downstreamEval',
      model: 'photosFit[batchSize=12]',
      data: 'photosData',
      split: 'train',
      evaluators: 'look',
    },
    ...experiment(
      'notes',
      { format: { type: 'jsonl', text: 'note' }, splits: { train: 'notes.jsonl' }, target: 'kind' },
      { type: 'transformer', width: 4, heads: 1, layers: 1 },
    ),
    ...experiment('prices', { format: 'jsonl', splits: { train: 'prices.jsonl' }, target: 'price' }, mlp),
    ...experiment(
      'scenes',
      { format: 'segmentation', splits: { train: { inputs: 'scenes', targets: 'masks' } } },
      { type: 'sequential', layers: [{ type: 'conv2d', kernel: 1 }] },
    ),
  };
  return {
    ...Object.fromEntries(pictures),
    'notes.jsonl': lines((at) => ({ note: `${HOSTILE} ${SECRET}`, kind: kindOf(at) })),
    'prices.jsonl': lines((at) => ({
      owner: at % 2 ? SECRET : HOSTILE,
      size: at % 5,
      price: at === 7 ? 9000.5 : at + 0.25,
    })),
    'pipeline.yaml': { nodes },
  };
}

describe.skipIf(!CHROMIUM)('in the chromium on the PATH', () => {
  const open = sharedBrowser();
  const project = createProject(files(), { keep: true });
  afterAll(project.remove);
  let [run, url] = [];
  beforeAll(async () => {
    run = await record(project);
    url = await reportOf(project);
  });
  const figureOf = (page, name) => page.getByRole('figure', { name, exact: true });
  const choose = (page, label, value) => page.locator('#mistakes').getByLabel(label).selectOption(value);

  test('the matrix and the table have the numbers of the copy and the epoch that are chosen', async () => {
    const page = await open(url);
    await choose(page, 'node', 'photos');
    await choose(page, 'copy', 'batchSize=24');
    await page.getByRole('button', { name: 'last, epoch 3' }).click();
    await keepPicture(page, 'mistakes-pictures');
    const { outputs, metrics } = run.steps.find(({ id }) => id === 'photos[batchSize=24]@3').record;
    const { classes, counts } = JSON.parse(
      readFileSync(blobPath(run.store, outputs.confusion.digest), 'utf8'),
    );
    const matrix = figureOf(page, 'confusion matrix');
    expect((await saved(matrix, 'CSV')).trim().split(/\r?\n/).slice(1)).toEqual(
      counts.map((row, at) => [classes[at], ...row].join()),
    );
    expect(await saved(matrix, 'SVG')).toContain('>rare</text>');
    expect(await read(matrix.locator('.drawing text').first())).toBe(String(counts.flat().find(Boolean)));
    await matrix.getByRole('application').focus();
    for (const key of ['ArrowDown', 'ArrowDown']) await page.keyboard.press(key);
    await soon(() => tooltipOf(page)).toContain(`rare, taken for common count ${counts[1][0]} of all 8`);

    const table = figureOf(page, 'each class');
    const first = table.locator('tbody tr').first();
    expect((await read(first)).split(' ')).toMatchObject({
      0: 'common',
      2: metrics.recall.toFixed(3),
      4: '16',
    });
    await table.getByRole('button', { name: 'support' }).click();
    await soon(() => read(first)).toMatch(/^rare .* 8$/);

    const sent = await open(page.url());
    expect(await read(sent.locator('#mistakes [aria-pressed=true]'))).toBe('last, epoch 3');
    expect(await read(sent.locator('.classes tbody tr'))).toMatch(/^rare/);
  });

  test('the worst samples are pictures, texts and rows, and fit a dark phone', async () => {
    const page = await open(url, { width: 375, colorScheme: 'dark' });
    const card = page.locator('.examples li').first();
    const widths = () => card.locator('img').evaluateAll((all) => all.map((each) => each.naturalWidth));
    const checks = {
      async photos() {
        expect(await read(card)).toMatch(/^true (\w+) predicted (?!\1)\w+ \([\d.]+%\) sample \d+$/);
        await soon(widths).toEqual([4]);
      },
      async scenes() {
        expect(await read(card)).toMatch(/^wrong \d+ of 16, mostly: true/);
        await soon(widths).toEqual([4, 4]);
      },
      notes: async () => expect(await read(card)).toContain(`${HOSTILE} ${SECRET} true`),
      async prices() {
        expect(await read(card)).toContain(`owner ${SECRET} size 2 true 9000.5 predicted`);
        const chart = figureOf(page, 'predicted against true');
        expect(await chart.locator('[data-trace=predicted] circle').count()).toBe(COUNT);
        await chart.getByRole('application').scrollIntoViewIfNeeded();
        const { x, y } = await chart.locator('[data-trace=predicted] circle').nth(7).boundingBox();
        await page.mouse.move(x + 3, y + 3);
        await soon(() => tooltipOf(page)).toContain('true 9000.5');
      },
    };
    for (const [node, check] of Object.entries(checks)) {
      await choose(page, 'node', node);
      await soon(() => page.url()).toContain(`node=${node}`);
      await check();
      await keepPicture(page, `mistakes-${node}-narrow`);
      const state = await page.evaluate(() => [document.documentElement.scrollWidth, 'hacked' in window]);
      expect(state, node).toEqual([375, false]);
    }
  });

  test("a slider goes through an evaluator's pictures, and its texts are listed by epoch", async () => {
    const page = await open(url);
    const picture = page.locator('#pictures figure');
    const storedAt = (epoch) => {
      const { outputs } = run.steps.find((step) => step.node.name === 'seen' && step.epoch === epoch).record;
      return readFileSync(blobPath(run.store, outputs['look.shade'].digest), 'base64');
    };
    expect(new Set([1, 2, 3].map(storedAt)).size).toBe(3);
    const slider = page.getByRole('slider', { name: 'Epoch of seen' });
    for (const epoch of [3, 2, 1]) {
      await soon(() => read(picture.locator('figcaption'))).toContain(`epoch ${epoch}`);
      expect(await picture.locator('img').getAttribute('src')).toBe(
        `data:image/png;base64,${storedAt(epoch)}`,
      );
      expect(await read(picture.locator('img'))).toBe('');
      await slider.press('ArrowLeft');
    }
    const said = await read(page.locator('#texts dl'));
    expect(said).toContain(`prompt ${HOSTILE} epoch 1 ${SECRET}`);
    expect(said).toContain(`epoch 3 ${SECRET}`);
  });

  test('--no-samples leaves the counts, and nothing of any sample', async () => {
    const traces = [SECRET, 'data:image/png', '9000.5', 'window.hacked'];
    expect(traces.filter((each) => project.read('report.html').includes(each))).toEqual(traces);
    const page = await open(await reportOf(project, '--no-samples', '--output', 'shared.html'));
    expect(traces.filter((each) => project.read('shared.html').includes(each))).toEqual([]);
    expect(await read(page.locator('.classes tbody tr'))).toMatch(/^common/);
    expect(await page.locator('.examples, #pictures, #texts').count()).toBe(0);
  });

  test('data that is gone leaves the verdicts, and a result without mistakes is passed over', async () => {
    const stepOf = (wanted) => run.steps.find(({ id }) => id === wanted);
    rmSync(blobPath(run.store, stepOf('notesData').record.outputs.train.digest));
    const { key } = stepOf('prices@1');
    await writeRecord(run.store, key, { ...readRecord(run.store, key), facts: undefined }, true);
    const { scored } = contentOf(run.view).mistakes;
    expect(scored.map(({ node }) => node)).not.toContain('prices');
    const { worst } = scored.find(({ node }) => node === 'notes');
    expect(new Set(worst.map(({ input }) => input))).toEqual(new Set([undefined]));
  });
});
