import { describe, expect, test } from 'vitest';
import { CHROMIUM } from '../support/browser.js';
import { createProject } from '../support/project.ts';
import { keepPicture, read, reportOf, sharedBrowser } from './browser.ts';
import { DRAW, HOSTILE, record, studyFiles } from './support.ts';

describe.skipIf(!CHROMIUM)('the report, in the chromium on the PATH', () => {
  const open = sharedBrowser();

  test("shows users' names as text, light and dark, narrow and wide", async () => {
    const train = { matrix: { way: { [HOSTILE]: { batchSize: 6 }, plain: {} } } };
    const claims = [{ says: HOSTILE, check: 'max(valid.loss) > 0' }];
    const project = createProject(studyFiles({ train, nodes: { draw: DRAW }, claims }));
    await record(project, { name: HOSTILE, sweep: ['thawAt=3,4'] });
    const url = await reportOf(project);
    const backgrounds = new Set();
    for (const [width, colorScheme] of [
      [1360, 'light'],
      [375, 'dark'],
    ]) {
      const page = await open(url, { width, colorScheme });
      await keepPicture(page, `names-${width}-${colorScheme}`);
      for (const part of ['h1', '.claims', '.chip', '#provenance dd'])
        expect(await read(page.locator(part))).toContain(HOSTILE);
      const state = await page.evaluate(() => ({
        hacked: 'hacked' in window,
        overflow: document.documentElement.scrollWidth - window.innerWidth,
        picture: document.querySelector('img').naturalWidth,
        background: getComputedStyle(document.body).backgroundColor,
      }));
      expect(state).toMatchObject({ hacked: false, overflow: 0, picture: 120 });
      backgrounds.add(state.background);
    }
    expect(backgrounds.size).toBe(2);
  });
});
