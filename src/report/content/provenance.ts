// Where the results came from: the run, the machine, the files that were read, and every option.
import { compareText, groupBy, sum, unique } from '../../common/collections.ts';
import { bytesText, counted, inline } from '../../common/format.ts';
import { secondsText } from '../../runs/format.ts';
import type { RecordedRun } from '../../runs/records/catalogue.ts';
import { filesRead, plainOptions, type View } from '../../runs/view.ts';

const MOST_ROWS = 200;

export type Facts = [name: string, value: string][];

export interface Provenance {
  run?: Facts;
  origins: Facts;
  fileCount: number;
  files: Facts;
  options: Facts;
}

function facts(rows: readonly (readonly [string, string | undefined])[]): Facts {
  const known = rows.flatMap(([name, value]): Facts => (value ? [[name, value]] : []));
  return known.length > MOST_ROWS
    ? [...known.slice(0, MOST_ROWS), ['…', `and ${known.length - MOST_ROWS} more`]]
    : known;
}

function runFacts(run: RecordedRun): Facts {
  const { git, hardware, peakBytes } = run;
  const workers = peakBytes.worker > 0 ? `, and ${bytesText(peakBytes.worker)} in a worker` : '';
  const commit = git && [
    git.commit.slice(0, 12),
    git.branch && ` on ${git.branch}`,
    git.dirty && ', with uncommitted changes',
  ];
  const versions = Object.entries(run.versions).map(([name, version]) => `${name} ${version}`);
  const models = Object.entries(run.hubCommits ?? {}).map(([name, at]) => `${name} at ${at}`);
  const size = `${counted(hardware.cores, 'core')}, ${bytesText(hardware.memoryBytes)}`;
  return facts([
    ['run', run.name ? `${run.name} (${run.id})` : run.id],
    ['pipeline', [run.pipeline, ...run.overrides].join(' ')],
    ['seed', String(run.seed)],
    ['commit', commit?.filter(Boolean).join('')],
    ['pretrained', models.join('\n')],
    ['runtime', [run.runtime, run.device, counted(run.threads, 'thread')].filter(Boolean).join(', ')],
    ['versions', versions.join(', ')],
    ['machine', `${hardware.machine}, ${hardware.system}`],
    ['hardware', `${hardware.processor}, ${size}`],
    ['peak memory', bytesText(peakBytes.engine) + workers],
  ]);
}

/** Cached steps come from earlier runs, perhaps on other machines. */
function origins({ nodes }: View): Facts {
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
function options({ nodes }: View): Facts {
  return facts(
    [...groupBy(nodes, ({ name }) => name)].map(([name, copies]) => {
      const lines = [...groupBy(copies.flatMap(plainOptions), ([path]) => path)].map(
        ([path, own]) => `${path}: ${unique(own.map(([, value]) => inline(value))).join(' | ')}`,
      );
      return [name, [`type: ${copies[0].type}`, ...lines].join('\n')];
    }),
  );
}

export function provenanceOf(view: View): Provenance {
  const files = filesRead(view);
  return {
    run: view.run && runFacts(view.run),
    origins: origins(view),
    fileCount: files.size,
    files: facts([...files]),
    options: options(view),
  };
}
