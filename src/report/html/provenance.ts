// Where the results came from: the run, the machine, the files that were read, and every option.
import { compareText, groupBy, sum, unique } from '../../common/collections.ts';
import { bytesText, counted, inline } from '../../common/format.ts';
import { secondsText } from '../../runs/format.ts';
import type { RecordedRun } from '../../runs/records/catalogue.ts';
import { filesRead, plainOptions, type View } from '../../runs/view.ts';
import { type Content, html, type Markup } from '../markup.ts';

const MOST_ROWS = 200;

export function timeText(iso: string): string {
  return `${iso.slice(0, 16).replace('T', ' ')} UTC`;
}

function facts(rows: readonly (readonly [string, Content])[]): Markup {
  const shown = rows
    .filter(([, value]) => value)
    .map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`);
  return html`<dl>${shown.slice(0, MOST_ROWS)}</dl>${shown.length > MOST_ROWS && html`<p class="muted">And ${shown.length - MOST_ROWS} more.</p>`}`;
}

function runFacts(run: RecordedRun): Markup {
  const { git, hardware, peakBytes } = run;
  const workers = peakBytes.worker > 0 ? `, and ${bytesText(peakBytes.worker)} in a worker` : '';
  const commit =
    git &&
    html`<code>${git.commit.slice(0, 12)}</code>${git.branch && ` on ${git.branch}`}${git.dirty && ', with uncommitted changes'}`;
  const versions = Object.entries(run.versions).map(([name, version]) => `${name} ${version}`);
  const models = Object.entries(run.hubCommits ?? {}).map(
    ([name, at]) => html`<div>${name} at <code>${at}</code></div>`,
  );
  const size = `${counted(hardware.cores, 'core')}, ${bytesText(hardware.memoryBytes)}`;
  return facts([
    ['run', run.name ? `${run.name} (${run.id})` : run.id],
    ['pipeline', html`<code>${[run.pipeline, ...run.overrides].join(' ')}</code>`],
    ['seed', String(run.seed)],
    ['commit', commit],
    ['pretrained', models.length > 0 && models],
    ['runtime', [run.runtime, run.device, counted(run.threads, 'thread')].filter(Boolean).join(', ')],
    ['versions', versions.join(', ')],
    ['machine', `${hardware.machine}, ${hardware.system}`],
    ['hardware', `${hardware.processor}, ${size}`],
    ['peak memory', bytesText(peakBytes.engine) + workers],
  ]);
}

/** Cached steps come from earlier runs, perhaps on other machines. */
function origins({ nodes }: View): Markup {
  const byKey = new Map(nodes.flatMap((node) => node.steps).map(({ key, made }) => [key, made]));
  const results = [...byKey.values()].filter((made) => made !== undefined);
  const newestFirst = [...groupBy(results, ({ run }) => run)].sort(([a], [b]) => compareText(b, a));
  return facts(
    newestFirst.map(([id, made]) => {
      const { name, machine, pipe } = made[0];
      const runtimes = unique(made.flatMap(({ runtime }) => runtime ?? []));
      const work = `${counted(made.length, 'step')} in ${secondsText(sum(made.map(({ seconds }) => seconds)))}`;
      return [name ?? id, [work, machine, ...runtimes, `pipe ${pipe}`].join(', ')];
    }),
  );
}

/** An option that a sweep varies lists its values. */
function options({ nodes }: View): Markup {
  return facts(
    [...groupBy(nodes, ({ name }) => name)].map(([name, copies]) => {
      const lines = [...groupBy(copies.flatMap(plainOptions), ([path]) => path)].map(
        ([path, own]) => `${path}: ${unique(own.map(([, value]) => inline(value))).join(' | ')}`,
      );
      return [name, html`<pre>${[`type: ${copies[0].type}`, ...lines].join('\n')}</pre>`];
    }),
  );
}

export function provenance(view: View): Markup {
  const files = filesRead(view);
  const digests = [...files].map(([name, digest]) => [name, html`<code>${digest}</code>`] as const);
  return html`<div class="columns">${view.run && html`<div class="card"><h3>This run</h3>${runFacts(view.run)}</div>`}
<div class="card"><h3>Computed by</h3>${origins(view)}</div></div>
${files.size > 0 && html`<details class="card" id="files"><summary>${counted(files.size, 'input file')}</summary>${facts(digests)}</details>`}
<details class="card" id="options"><summary>Every option, with defaults filled in</summary>${options(view)}</details>`;
}
