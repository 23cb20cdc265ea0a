// The report's script: draws the charts, sorts the tables, and under --watch asks for news.
import { drawChart } from './charts.ts';

const [POLL_MS, BURST_MS] = [1000, 40];

const main = document.querySelector('main') as HTMLElement;
const all = <Found extends Element>(selector: string, root: ParentNode = main): Found[] => [
  ...root.querySelectorAll<Found>(selector),
];
const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** In bursts, so that a page with many charts answers while they are drawn. */
async function drawCharts(): Promise<void> {
  let start = performance.now();
  const boxes = all<HTMLElement>('.chart').map((box) => ({ box, width: box.clientWidth }));
  for (const { box, width } of boxes) {
    if (box.dataset.width === String(width)) continue;
    box.dataset.width = String(width);
    box.replaceChildren(drawChart(JSON.parse(box.dataset.chart ?? ''), width));
    if (performance.now() - start < BURST_MS) continue;
    await pause(0);
    start = performance.now();
  }
}

function sortBy(title: HTMLTableCellElement): void {
  const body = title.closest('table')?.tBodies[0] as HTMLTableSectionElement;
  const sign = title.ariaSort === 'descending' ? 1 : -1;
  for (const other of all('th', title.parentElement as Element)) other.ariaSort = null;
  title.ariaSort = sign > 0 ? 'ascending' : 'descending';
  const textOf = (row: HTMLTableRowElement): string => row.cells[title.cellIndex].textContent ?? '';
  const compare = (a: string, b: string): number =>
    Number.parseFloat(a) - Number.parseFloat(b) || a.localeCompare(b);
  body.append(...[...body.rows].sort((a, b) => sign * compare(textOf(a), textOf(b))));
}

/** Keeps what the reader has opened or sorted, and the charts that have not changed. */
function replaceContent(content: string): void {
  const opened = all('details[open]').map(({ id }) => id);
  const sorts = all('th').map(({ ariaSort }) => ariaSort);
  const scrolls = all('.scroll').map(({ scrollLeft, scrollTop }) => [scrollLeft, scrollTop]);
  const charts = new Map(all<HTMLElement>('.chart').map((box) => [box.dataset.chart, box]));
  main.innerHTML = content;
  for (const details of all<HTMLDetailsElement>('details')) details.open = opened.includes(details.id);
  for (const [index, title] of all<HTMLTableCellElement>('th').entries()) {
    if (sorts[index]) sortBy(title);
    if (sorts[index] === 'ascending') sortBy(title);
  }
  for (const [index, [left, top]] of scrolls.entries()) all('.scroll')[index]?.scrollTo(left, top);
  for (const box of all<HTMLElement>('.chart')) {
    const old = charts.get(box.dataset.chart);
    if (old) box.replaceWith(old);
    charts.delete(box.dataset.chart);
  }
}

async function follow(): Promise<void> {
  for (;;) {
    await pause(POLL_MS);
    if (document.hidden) continue;
    const response = await fetch(`content?${main.dataset.version}`).catch(() => undefined);
    document.body.classList.toggle('offline', !response?.ok);
    if (response?.status !== 200) continue;
    main.dataset.version = response.headers.get('x-version') ?? '';
    replaceContent(await response.text());
    await drawCharts();
  }
}

main.addEventListener('click', ({ target }) => {
  const title = (target as Element).closest('th');
  if (title) sortBy(title);
});
new ResizeObserver(() => requestAnimationFrame(drawCharts)).observe(main);
drawCharts();
if (main.dataset.version) follow();
