// PIPE_TEST_SCREENSHOTS names a folder for pictures of the pages, to look at.
import { get } from 'node:http';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { CHROMIUM, openBrowser } from '../support/browser.js';
import { createProject } from '../support/project.ts';
import { DRAW, HOSTILE, record, studyFiles } from './support.ts';

describe.skipIf(!CHROMIUM)('the report, in the chromium on the PATH', () => {
  let browser;
  beforeAll(async () => {
    browser = await openBrowser();
  });
  afterAll(() => browser?.close());

  /** `troubles` gathers errors, warnings, and requests for anything but the page. */
  async function open(url, { width = 1280, colorScheme = 'light' } = {}) {
    const page = await browser.newPage({ viewport: { width, height: 900 }, colorScheme });
    onTestFinished(() => page.close());
    const troubles = [];
    page
      .on('console', (message) => troubles.push(message.text()))
      .on('pageerror', (error) => troubles.push(error.message));
    page.on(
      'request',
      (request) =>
        request.url().startsWith(url) || request.url().startsWith('data:') || troubles.push(request.url()),
    );
    await page.goto(url);
    await page.waitForFunction(() => !document.querySelector('.chart:empty'));
    return { page, troubles, count: (selector) => page.locator(selector).count() };
  }

  async function reportOf(project) {
    expect((await project.pipe('report')).status).toBe(0);
    return pathToFileURL(project.path('report.html')).href;
  }

  async function keepPicture(page, name) {
    const folder = process.env.PIPE_TEST_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
  }

  test('shows all its parts with no error and no request, light and dark, narrow and wide', async () => {
    const train = {
      epochs: 9,
      earlyStopping: { metric: 'valid.loss', patience: 4, minDelta: 10 },
      matrix: { way: { [HOSTILE]: { batchSize: 6 }, plain: {} } },
    };
    const claims = [
      { says: HOSTILE, check: 'max(valid.loss) > 0' },
      { says: 'It is perfect', check: 'max(valid.loss) < 0' },
    ];
    const project = createProject(studyFiles({ train, nodes: { draw: DRAW }, claims }));
    await record(project, { name: HOSTILE, sweep: ['thawAt=3,4'] });
    const url = await reportOf(project);
    const backgrounds = new Set();
    for (const [width, colorScheme] of [
      [1280, 'light'],
      [1280, 'dark'],
      [375, 'light'],
      [375, 'dark'],
    ]) {
      const { page, troubles, count } = await open(url, { width, colorScheme });
      await keepPicture(page, `${width}-${colorScheme}`);
      const chart = '.chart [aria-label="valid.loss"]';
      const marks = [
        '[aria-label="line"]',
        ...['unfreezes', 'best epochs', 'early stops'].map((mark) => `[aria-description="${mark}"]`),
      ];
      expect(await Promise.all(marks.map((mark) => count(`${chart} ${mark} > *`)))).toEqual([4, 2, 4, 4]);
      expect(
        await Promise.all(
          ['.graph .box', '.tree .shared', '.claims .true', '.claims .false', 'img'].map(count),
        ),
      ).toEqual([7, 2, 1, 1, 1]);
      for (const part of ['h1', '.claims', '.legend', '.tree', '#provenance'])
        expect(await page.locator(part).textContent()).toContain(HOSTILE);
      await page.locator(`${chart} [aria-description="early stops"] > *`).first().hover({ force: true });
      await page.waitForSelector(`${chart} [aria-label="tip"] text`);
      const state = await page.evaluate(() => ({
        hacked: 'hacked' in window,
        overflow: document.documentElement.scrollWidth - window.innerWidth,
        picture: document.querySelector('img').naturalWidth,
        background: getComputedStyle(document.body).backgroundColor,
      }));
      expect({ ...state, troubles }).toMatchObject({
        hacked: false,
        overflow: 0,
        picture: 120,
        troubles: [],
      });
      backgrounds.add(state.background);
    }
    expect(backgrounds.size).toBe(2);
  });

  // What makes a page slow is counted, since a time would depend on the machine's load.
  test('stays small with a sweep of 100 runs, and sorts its table', async () => {
    const project = createProject(studyFiles());
    const rates = Array.from({ length: 50 }, (_, index) => (index + 1) / 100);
    await record(project, { set: ['epochs=3'], sweep: [`lr=${rates}`, 'thawAt=3,4'] });
    const { page, troubles, count } = await open(await reportOf(project));
    console.log(
      `100 runs were drawn ${Math.round(await page.evaluate(() => performance.now()))} ms after the page was opened.`,
    );
    await keepPicture(page, 'sweep');
    expect(await count('[aria-label="training loss"] [aria-label="line"] > *')).toBe(100);
    expect(await count('*')).toBeLessThan(6000);
    expect(project.read('report.html').length).toBeLessThan(1_000_000);
    await page.getByRole('button', { name: 'lr', exact: true }).click();
    expect(await page.locator('.wide td').first().textContent()).toBe('0.5');
    expect(troubles).toEqual([]);
  });

  test('follows a running pipeline under --watch, and answers no other host', async () => {
    const wait = { type: 'command', run: 'until [ -e go ]; do sleep 0.1; done; : ${nodes.best.weights}' };
    const project = createProject(studyFiles({ nodes: { wait } }));
    const watcher = project.start(['report', 'pipeline.yaml', '--watch']);
    onTestFinished(() => watcher.child.kill());
    await expect.poll(() => watcher.printed.stdout, { timeout: 60_000 }).toContain('until');
    const [url] = /http:\S+/.exec(watcher.printed.stdout);
    const { page, troubles, count } = await open(url);
    page.setDefaultTimeout(120_000);
    expect(await count('.chart')).toBe(0);

    const stopping = new AbortController();
    onTestFinished(() => stopping.abort());
    const running = record(project, { signal: stopping.signal });
    await page.waitForSelector('.active b:text("wait")');
    await page.waitForSelector('.chart [aria-label="valid.loss"]');
    await keepPicture(page, 'watch');
    project.write({ go: '' });
    await running;
    await page.waitForSelector('.state.done');
    expect([await count('.active'), troubles]).toEqual([0, []]);
    const statusOf = (path, headers) =>
      new Promise((resolve) =>
        get(url + path, { headers }, (response) => resolve(response.resume().statusCode)),
      );
    expect([await statusOf('', { host: 'other.test' }), await statusOf('pipeline.yaml')]).toEqual([403, 404]);
  });
});
