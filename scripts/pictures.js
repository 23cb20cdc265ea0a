// Remakes docs/images/ from real runs of pipelines/pretrain.yaml. It needs a build, tmux and chromium.
//   node scripts/pictures.js [FOLDER [FLAGS OF pipe run...]]
// The runs are made in FOLDER. If an earlier call left its screens there, they are used again.
import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import sharp from 'sharp';
import { openBrowser } from '../test/support/browser.js';

const [folder = mkdtempSync(join(tmpdir(), 'pipe-pictures-')), ...flags] = process.argv.slice(2);
const PIPE = resolve('dist/pipe.js');
const COLUMNS = 112;
const COLOURS = { 31: '#ff7b72', 32: '#56d364', 33: '#e3b341', 36: '#56c8d8' };

const tmux = (...words) =>
  execFileSync('tmux', ['-u', '-S', join(folder, 'tmux'), ...words], { encoding: 'utf8' });

/** Runs `pipe WORDS` in a terminal, and gives the last screen that `wanted` matched. */
async function screenOf(words, wanted) {
  const saved = join(folder, `${words.replaceAll(/\W+/g, '-')}.txt`);
  if (existsSync(saved)) return readFileSync(saved, 'utf8');
  const command = `"${process.execPath}" "${PIPE}" ${words} ${flags.join(' ')}; echo ended; sleep 60`;
  tmux('new-session', '-d', '-x', `${COLUMNS}`, '-y', '90', '-c', folder, `unset CI NO_COLOR; ${command}`);
  let [screen, chosen] = [''];
  while (!/^ended$/m.test(stripVTControlCharacters(screen))) {
    await sleep(300);
    screen = tmux('capture-pane', '-p', '-e');
    if (wanted.test(stripVTControlCharacters(screen))) chosen = screen.replace(/ended\n/, '').trimEnd();
  }
  tmux('kill-session');
  if (!chosen) throw new Error(`No screen matched ${wanted}. The last was:\n${screen}`);
  writeFileSync(saved, chosen);
  return chosen;
}

function asHtml(words, screen) {
  let style = {};
  const spans = screen.split('\x1b[').map((piece, index) => {
    const [, codes, text] = index === 0 ? ['', '', piece] : /^([\d;]*)m(.*)$/s.exec(piece);
    for (const code of codes.split(';')) {
      if (code === '0') style = {};
      if (code === '1') style['font-weight'] = 'bold';
      if (code === '2') style.opacity = 0.55;
      if (code === '39' || COLOURS[code]) style.color = COLOURS[code] ?? 'inherit';
    }
    const css = Object.entries(style).map((rule) => rule.join(':'));
    return `<span style="${css.join(';')}">${text.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</span>`;
  });
  return `<pre><b style="color:${COLOURS[32]}">$</b> <b>pipe ${words}</b>\n${spans.join('')}</pre>`;
}

async function save(name, picture) {
  await sharp(picture).png({ palette: true, dither: 0 }).toFile(`docs/images/${name}.png`);
}

mkdirSync(folder, { recursive: true });
copyFileSync('pipelines/pretrain.yaml', join(folder, 'pretrain.yaml'));
writeFileSync(join(folder, 'package.json'), '{}');
const [first, second] = ['run pretrain.yaml', 'run pretrain.yaml --set tune.epochs=11'];
const training = await screenOf(first, /pretrain@2 +━{6,14}─.*left/);
const ending = await screenOf(second, /The cache saved/);
const pipe = (words) =>
  spawnSync(process.execPath, [PIPE, ...words.split(' ')], { cwd: folder, encoding: 'utf8' });
const runs = JSON.parse(pipe('runs --json').stdout).runs;
const longer = runs.find(({ overrides }) => overrides.includes('--set tune.epochs=11'));
// A claim may be false at one of these rates, so the exit status does not count.
const sweep = 'run pretrain.yaml test --name rates --sweep tune.optimizer.lr=0.0003,0.001,0.003';
if (!runs.some(({ name }) => name === 'rates')) pipe([sweep, ...flags].join(' '));

const browser = await openBrowser();
const page = await browser.newPage({ viewport: { width: 1280, height: 3000 }, deviceScaleFactor: 1.5 });

async function openReport(run, view) {
  execFileSync(process.execPath, [PIPE, 'report', run], { cwd: folder });
  await page.goto('about:blank');
  await page.goto(`${pathToFileURL(join(folder, 'report.html')).href}#${view}`);
  await page.waitForFunction(() => !document.querySelector('.plot:not(:has(.drawing))'));
}

/** Saves the part of the page from one element's top to another's bottom. */
async function savePart(name, first, last) {
  const [from, to] = await Promise.all([first, last].map((part) => page.locator(part).last().boundingBox()));
  const clip = { x: 0, y: from.y - 20, width: 1280, height: to.y + to.height - from.y + 30 };
  await save(name, await page.screenshot({ clip }));
}

await openReport(longer.id, 'along.pretrain=updates');
await page.locator('figure[aria-label="valid.loss"] .overlay').hover();
await savePart('report', 'header', 'figure[aria-label="pretrain.lr"]');
await openReport('rates', 'score.tune=test.accuracy&wide.tune.loss=on&log.tune.loss=on');
await savePart('sweep', '#training .stage', '#sweep .charts');

await page.goto('about:blank');
await page.setContent(`<style>
body { margin: 0; display: inline-grid; gap: 10px; }
pre { margin: 0; padding: 16px 20px; width: ${COLUMNS}ch; border-radius: 10px; background: #14181f; color: #e3e7ee;
  font: 13px/1.4 "DejaVu Sans Mono", monospace; }
</style>${asHtml(first, training)}${asHtml(second, ending)}`);
await save('terminal', await page.locator('body').screenshot({ omitBackground: true }));
await browser.close();
