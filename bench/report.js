// The report of 200 trials of 50 epochs in Chromium: how soon it is drawn, and how soon it answers. TensorBoard opens the same run.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, copyFileSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { openBrowser } from '../test/support/browser.js';
import { startNpy } from './pictures.js';
import {
  chosen,
  condaProgram,
  median,
  PEERS,
  PIPE,
  printTable,
  ROOT,
  scaled,
  setting,
  timed,
} from './tools.js';

/** The trials are kept, since training them takes minutes and is not what is measured. */
const FOLDER = join(PEERS, 'report');
const VIEWPORT = { width: 1360, height: 900 };

function writeNpy(name, values, shape) {
  startNpy(join(FOLDER, name), shape, values instanceof Float32Array ? '<f4' : '<i4');
  appendFileSync(join(FOLDER, name), values);
}

/** Gives the run's folder. */
function train(trials) {
  mkdirSync(FOLDER, { recursive: true });
  const noise = (at) => ((Math.sin(at * 12.9898) * 43_758.5453) % 1) * 1.2;
  const labels = Int32Array.from({ length: 200 }, (_, row) => row % 3);
  const inputs = Float32Array.from(
    { length: 200 * 6 },
    (_, at) => noise(at) + (at % 3 === labels[Math.floor(at / 6)]),
  );
  writeNpy('x.npy', inputs, [200, 6]);
  writeNpy('y.npy', labels, [200]);
  writeFileSync(join(FOLDER, 'package.json'), '{}');
  copyFileSync(join(ROOT, 'bench/report.yaml'), join(FOLDER, 'report.yaml'));
  const flags = ['--set', `search.trials=${trials}`, '--threads', '1', '--quiet', '--json'];
  return JSON.parse(timed([...PIPE, 'run', 'report.yaml', ...flags], FOLDER).stdout).folder;
}

/** Runs in the page. Notes the time from each input to the frame after the one that shows its effect. */
function timeInputs() {
  window.waits = [];
  for (const type of ['pointermove', 'pointerup', 'input']) {
    const note = ({ timeStamp }) => {
      const done = () => window.waits.push([type, performance.now() - timeStamp]);
      requestAnimationFrame(() => requestAnimationFrame(done));
    };
    addEventListener(type, note, true);
  }
}

const twoFrames = (page) =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));

/** Gives the page, and the seconds from the start of loading until `isDrawn` holds and has been painted. */
async function opened(browser, url, isDrawn, argument) {
  const page = await browser.newPage({ viewport: VIEWPORT });
  page.setDefaultTimeout(300_000);
  await page.addInitScript(timeInputs);
  await page.goto(url, { waitUntil: 'commit' });
  await page.waitForFunction(isDrawn, argument);
  await twoFrames(page);
  return { page, seconds: (await page.evaluate(() => performance.now())) / 1000 };
}

/** Does `act` so many times, and gives the waits after the inputs of this type. */
async function waitsOf(page, type, times, act) {
  await page.evaluate(() => window.waits.splice(0));
  for (let round = 0; round < times; round++) {
    await act(round);
    await twoFrames(page);
  }
  const waits = await page.evaluate(() => window.waits);
  return waits.filter(([kind]) => kind === type).map(([, ms]) => ms);
}

/** Moves over a chart, and drags across ever smaller parts of it. */
async function hoverAndZoom(page, chart) {
  await chart.scrollIntoViewIfNeeded();
  const { x, y, width, height } = await chart.boundingBox();
  const at = (across, down = 0.5) => [x + width * across, y + height * down];
  const hover = await waitsOf(page, 'pointermove', 30, (round) =>
    page.mouse.move(...at(0.2 + round / 45, 0.3 + round / 90)),
  );
  const zoom = await waitsOf(page, 'pointerup', 6, async () => {
    await page.mouse.move(...at(0.25, 0.2));
    await page.mouse.down();
    await page.mouse.move(...at(0.95, 0.8), { steps: 2 });
    await page.mouse.up();
  });
  return { hover, zoom };
}

async function timePipe(browser, trials) {
  const writing = timed([...PIPE, 'report'], FOLDER).seconds;
  const path = join(FOLDER, 'report.html');
  console.log(`pipe report wrote ${(statSync(path).size / 1e6).toFixed(1)} MB in ${writing.toFixed(1)} s.`);
  const isDrawn = (count) =>
    document.querySelectorAll('[aria-label="valid.loss"] [data-trace]').length === count &&
    !document.querySelector('.plot:not(:has(.drawing))');
  const { page, seconds } = await opened(browser, pathToFileURL(path).href, isDrawn, trials);
  const waits = await hoverAndZoom(page, page.locator('[aria-label="valid.loss"] .overlay'));
  await page.locator('[aria-label="valid.loss"] .overlay').press('0');
  const filter = page.getByLabel('Filter optimizer.lr');
  waits.filter = await waitsOf(page, 'input', 8, (round) => filter.fill(round % 2 ? '>0' : '>0.05'));
  const title = page.getByRole('button', { name: /^optimizer.lr/ });
  waits.sort = await waitsOf(page, 'pointerup', 8, () => title.click());
  await page.close();
  return { seconds, waits };
}

/** Its server has read all the runs before the clock starts. It draws only the charts that are in view. */
async function timeTensorBoard(browser, trials, folder) {
  const program =
    process.env.PIPE_BENCH_TENSORBOARD ?? condaProgram('tensorboard', ['tensorboard'], 'tensorboard');
  const flags = [
    '--logdir',
    folder,
    '--host',
    '127.0.0.1',
    '--port',
    '0',
    '--load_fast',
    'false',
    '--reload_interval',
    '0',
  ];
  const server = spawn(program, flags, { stdio: ['ignore', 'ignore', 'pipe'] });
  const ended = once(server, 'close');
  let printed = '';
  server.stderr.on('data', (text) => {
    printed += text;
  });
  const address = () => /http:\/\/127\S+/.exec(printed)?.[0];
  try {
    while (!address() || (await (await fetch(`${address()}data/runs`)).json()).length < trials) {
      if (server.exitCode !== null) throw new Error(`TensorBoard did not start:\n${printed}`);
      await sleep(1000);
    }
    const isDrawn = () =>
      document.querySelector('scalar-card line-chart') && !document.querySelector('scalar-card mat-spinner');
    const view = `${address()}?tagFilter=^valid/|^train/(loss|lr|gradNorm)$#timeseries`;
    const { page, seconds } = await opened(browser, view, isDrawn);
    const waits = await hoverAndZoom(page, page.locator('scalar-card line-chart-interactive-view').first());
    await page.close();
    return { seconds, waits };
  } finally {
    server.kill();
    await ended;
  }
}

export async function report() {
  const [trials, rounds] = [scaled(200, 13), setting('ROUNDS', 3)];
  const folder = train(trials);
  const contenders = { pipe: timePipe, tensorboard: timeTensorBoard };
  const browser = await openBrowser();
  const rows = [];
  try {
    for (const name of chosen(Object.keys(contenders))[0]) {
      const results = [];
      for (let round = 0; round < rounds; round++)
        results.push(await contenders[name](browser, trials, folder));
      const cells = ['hover', 'zoom', 'filter', 'sort'].map((action) => {
        const waits = results.flatMap((result) => result.waits[action] ?? []);
        return [
          `${action}, ms`,
          waits.length > 0 ? `${Math.round(median(waits))} (${Math.round(Math.max(...waits))})` : '',
        ];
      });
      rows.push({
        page: name,
        'opens, seconds': median(results.map(({ seconds }) => seconds)),
        ...Object.fromEntries(cells),
      });
    }
  } finally {
    await browser.close();
  }
  printTable(`${trials} trials of 50 epochs: the median wait, and in brackets the longest`, rows);
}
