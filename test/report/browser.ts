// Reports in a browser, and what a person would see of them. PIPE_TEST_SCREENSHOTS names a folder for pictures to look at.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { openBrowser } from '../support/browser.js';

/** Call it within a `describe`. Gives the function that opens a page in their one browser. */
export function sharedBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await openBrowser();
  });
  afterAll(() => browser?.close());

  /** The test fails if the page logs anything, or asks for anything but itself. */
  return async function open(url, { width = 1360, mayLog = false, ...options } = {}) {
    const page = await browser.newPage({ viewport: { width, height: 900 }, ...options });
    page.setDefaultTimeout(60_000);
    const troubles = [];
    const isOwn = (asked) => asked.startsWith(url.split('#')[0]) || /^(data|blob):/.test(asked);
    page.on('console', (message) => mayLog || troubles.push(message.text()));
    page.on('pageerror', (error) => troubles.push(error.stack));
    page.on('request', (request) => isOwn(request.url()) || troubles.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(troubles).toEqual([]);
    });
    await page.goto(url);
    await page.waitForFunction(() => !document.querySelector('.plot:not(:has(.drawing))'));
    return page;
  };
}

/** Runs `pipe report`, and gives the file's address. */
export async function reportOf(project, ...words) {
  const { status, stdout, stderr } = await project.pipe('report', ...words, '--json');
  expect(status, stderr).toBe(0);
  return pathToFileURL(JSON.parse(stdout).path).href;
}

/** Waits until `read` gives what the matcher after it wants. */
export const soon = (read) => expect.poll(read, { timeout: 60_000 });

/** The text of an element if it can be seen: it is painted, lies within the window, and nothing covers its middle. Otherwise null. */
export async function seen(locator) {
  const [text = null] = await locator.evaluateAll((elements) =>
    elements.slice(0, 1).map((element) => {
      const { left, top, right, bottom } = element.getBoundingClientRect();
      const isInWindow = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
      if (!isInWindow || !element.checkVisibility({ opacityProperty: true, visibilityProperty: true }))
        return null;
      element.style.pointerEvents = 'auto';
      const stack = document.elementsFromPoint((left + right) / 2, (top + bottom) / 2);
      element.style.pointerEvents = '';
      // A chart's overlay is clear.
      const uppermost = stack.find((each) => !each.matches('.overlay'));
      // biome-ignore lint/performance/useDomNodeTextContent: the rendered text is what a person reads.
      const text = element.innerText ?? element.textContent;
      return element.contains(uppermost) ? text.replaceAll(/\s+/g, ' ').trim() : null;
    }),
  );
  return text;
}

/** Scrolls to an element, and gives what is `seen` of it. */
export async function read(locator) {
  await locator.first().evaluate((element) => element.scrollIntoView({ block: 'center', inline: 'nearest' }));
  return seen(locator);
}

export const tooltipOf = (page) => seen(page.getByRole('tooltip'));

/** Clicks a figure's SVG or CSV button, and gives the file's text. */
export async function saved(figure, format) {
  const [download] = await Promise.all([
    figure.page().waitForEvent('download'),
    figure.getByRole('button', { name: format, exact: true }).click(),
  ]);
  return readFileSync(await download.path(), 'utf8');
}

export async function keepPicture(page, name) {
  const folder = process.env.PIPE_TEST_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
}
