// The report's content. All of it but the charts is plain HTML.
import { bytesText, counted } from '../../common/format.ts';
import type { Verdict } from '../../engine/claims.ts';
import { claimValues, leftOutText, numberText, secondsText } from '../../runs/format.ts';
import { measurementsOf } from '../../runs/metrics.ts';
import { bytesIfKept, picturesOf } from '../../runs/outputs.ts';
import { type Grid, gridsOf } from '../../runs/tables.ts';
import { lastResult, type View, type ViewStep } from '../../runs/view.ts';
import { boxesOf } from '../graph/boxes.ts';
import { drawnGraph, MOST_BOXES } from '../graph/svg.ts';
import { type Content, html, type Markup } from '../markup.ts';
import type { Chart } from './chart.ts';
import { allSeries, bestEpochs, type Series } from './curves.ts';
import { prefixTree } from './prefixes.ts';
import { provenance, timeText } from './provenance.ts';
import { texts } from './texts.ts';

/** So that the file can still be mailed. */
const PICTURE_BYTES = 12_000_000;
const MEDIA_TYPES = { png: 'image/png', svg: 'image/svg+xml' };

function valuesText(values: Record<string, number> = {}): string {
  return Object.entries(values)
    .map(([name, value]) => `${name} ${numberText(value)}`)
    .join(' · ');
}

function header({ pipeline, run, claims }: View, steps: readonly ViewStep[]): Markup {
  const cached = steps.filter(({ status }) => status === 'cached').length;
  const ran = Object.values(run?.outcomes ?? {}).filter(({ status }) => status === 'ran').length;
  const figures: [string | number | undefined | false, string][] = [
    [claims.length > 0 && `${claims.filter(({ holds }) => holds).length} of ${claims.length}`, 'claims hold'],
    run ? [`${ran} of ${steps.length}`, 'steps ran'] : [`${cached} of ${steps.length}`, 'steps are cached'],
    [run && secondsText(run.seconds), run?.state === 'running' ? 'so far' : 'in all'],
    [run?.savedSeconds && secondsText(run.savedSeconds), 'saved by the cache'],
  ];
  return html`<header><div><h1>${pipeline}${run?.name && html` <span class="muted">${run.name}</span>`}</h1>
<p class="muted">${run ? html`<span class="state ${run.state}">${run.state}</span> ${[timeText(run.startedAt), ...run.overrides].join(' · ')}` : 'As the store has it now'}</p></div>
<ul class="figures">${figures.map(([figure, what]) => !!figure && html`<li><b>${figure}</b>${what}</li>`)}</ul></header>`;
}

function activity({ run }: View, steps: readonly ViewStep[]): Content[] {
  const bars = steps
    .filter(({ status }) => status === 'running')
    .map(({ id, progress }) => {
      const bar = progress
        ? html`<progress value="${progress.done}" max="${progress.total}"></progress>`
        : html`<progress></progress>`;
      return html`<div class="card active"><b>${id}</b>${bar}<span class="muted">${valuesText(progress?.values)}</span></div>`;
    });
  const failures = steps.flatMap(({ id, status, error }) =>
    error && status !== 'diverged' ? [[id, error]] : [],
  );
  if (run?.error) failures.push(['The run', run.error]);
  const cards = failures.map(
    ([id, error]) => html`<div class="card failure"><b>${id} failed</b><pre>${error}</pre></div>`,
  );
  return [bars, cards];
}

function claim({ says, holds, values, problem, ...ended }: Verdict): Markup {
  const [kind, mark, word] =
    holds === null ? ['open', '?', 'not checked'] : holds ? ['true', '✓', 'holds'] : ['false', '✗', 'false'];
  return html`<li class="${kind}"><span class="mark" role="img" aria-label="${word}" title="${word}">${mark}</span>
<div>${says}<div class="muted">${problem ?? [valuesText(claimValues(values)), ...leftOutText(ended)].filter(Boolean).join(' · ')}</div></div></li>`;
}

function graph(view: View): Markup {
  const boxes = boxesOf(view);
  if (boxes.length <= MOST_BOXES) return html`<div class="card scroll">${drawnGraph(boxes)}</div>`;
  return html`<p class="muted">${boxes.length} nodes are too many to draw here. <code>pipe graph --format dot</code> writes them all.</p>`;
}

function curves(series: Series): Markup {
  const { name, copies, legend, charts } = series;
  const hasMark = (mark: 'best' | 'stop'): boolean =>
    charts.some(({ lines }) => lines.some((line) => line[mark]));
  const chart = (each: Chart): Markup =>
    html`<figure class="card"><figcaption>${each.title}</figcaption><div class="chart" data-chart="${JSON.stringify(each)}"></div></figure>`;
  return html`<div class="series"><h3>${name}</h3><ul class="legend">
${legend.map(([setting, colour]) => html`<li><i style="background: ${colour}"></i>${setting}</li>`)}
${legend.length === 0 && copies.length > 1 && html`<li>${copies.length} copies: point at a line for its name</li>`}
${charts[0].unfreezes.length > 0 && html`<li><i class="unfreeze"></i>layers unfreeze</li>`}
${hasMark('best') && html`<li><i class="best"></i>best epoch</li>`}${hasMark('stop') && html`<li><b>✕</b>stopped early</li>`}
</ul></div><div class="charts">${charts.map(chart)}</div>${copies.length > 1 && prefixTree(series)}`;
}

function table({ heading, rows, names, note }: Grid): Markup {
  const kind = (column: number): string => (column < names ? 'name' : 'number');
  const body = rows.map(
    (row) => html`<tr>${row.map((cell, column) => html`<td class="${kind(column)}">${cell}</td>`)}</tr>`,
  );
  const titles = heading.map(
    (title, column) => html`<th class="${kind(column)}"><button type="button">${title}</button></th>`,
  );
  return html`<div class="card ${names > 1 || heading.length > 4 ? 'wide' : ''}"><div class="scroll"><table><thead><tr>${titles}</tr></thead><tbody>${body}</tbody></table></div>${note && html`<p class="muted">${note}</p>`}</div>`;
}

/** The pictures of each node's last step, and of the best epoch. An SVG goes into an <img>, where it can run nothing and load nothing. */
function pictures(view: View): Markup | undefined {
  const best = bestEpochs(view);
  const steps = view.nodes.flatMap((node) => {
    const last = lastResult(node);
    return node.steps.filter(
      (step) => step === last || (node.series && step.epoch === best.get(node.series)),
    );
  });
  let [room, omitted] = [PICTURE_BYTES, 0];
  const figures = steps.flatMap((step) =>
    picturesOf(step).flatMap(({ name, kind, digest, size }) => {
      const bytes = size <= room ? bytesIfKept(view.store, digest) : undefined;
      if (bytes) room -= size;
      else omitted++;
      const source = bytes && `data:${MEDIA_TYPES[kind]};base64,${bytes.toString('base64')}`;
      return source
        ? html`<figure class="card"><figcaption>${name} <span class="muted">${step.id}</span></figcaption><img alt="${name}" src="${source}"></figure>`
        : [];
    }),
  );
  if (figures.length + omitted === 0) return undefined;
  const rest = `Left out: ${counted(omitted, 'picture')}, collected from the store or beyond ${bytesText(PICTURE_BYTES)} in all.`;
  return html`<div class="pictures">${figures}</div>${omitted > 0 && html`<p class="muted">${rest}</p>`}`;
}

export function sections(view: View): Markup {
  const steps = view.nodes.flatMap((node) => node.steps);
  const [series, grids] = [allSeries(view), gridsOf(measurementsOf([view]))];
  const parts: Record<string, Content> = {
    Claims: view.claims.length > 0 && html`<ul class="card claims">${view.claims.map(claim)}</ul>`,
    Graph: graph(view),
    Training: series.length > 0 && series.map(curves),
    Metrics: grids.length > 0 && html`<div class="columns">${grids.map(table)}</div>`,
    Texts: texts(view),
    Pictures: pictures(view),
    Provenance: provenance(view),
  };
  const shown = Object.entries(parts).map(
    ([title, part]) => part && html`<section id="${title.toLowerCase()}"><h2>${title}</h2>${part}</section>`,
  );
  return html`${header(view, steps)}${activity(view, steps)}${shown}`;
}
