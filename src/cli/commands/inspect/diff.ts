import { UserError } from '../../../common/errors.ts';
import { inline, listed } from '../../../common/format.ts';
import { compare, type Difference, type Differences } from '../../../runs/diff.ts';
import { oneLine } from '../../../runs/format.ts';
import { allRuns } from '../../../runs/records/catalogue.ts';
import { type View, viewOfRun } from '../../../runs/view.ts';
import { type PipelineFlags, printJson } from '../../arguments.ts';
import { numberText, type Painter, painterFor, table } from '../../terminal/text.ts';
import { isPipeline, lastRun, viewOfFile, viewsOf } from './sources.ts';

const LONGEST_VALUE = 48;

function valueText(value: unknown): string {
  const text = value === null ? '–' : oneLine(inline(value)).replace(/^((?:folder:)?sha256:.{12}).*/, '$1');
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE - 1)}…` : text;
}

function asText(
  before: View,
  after: View,
  { metrics, sameMetrics, ...others }: Differences,
  paint: Painter,
): string {
  const arrow = paint('dim', '→');
  const plain = ({ name, before, after, detail }: Difference): string[] => [
    oneLine(name),
    valueText(before),
    arrow,
    valueText(after),
    paint('dim', oneLine(listed(detail ?? [], 3))),
  ];
  const measured = metrics.map(({ name, before, after, change }) => {
    const [old, now] = [before, after].map((value) => (value === null ? '–' : numberText(value)));
    return [
      oneLine(name),
      old,
      arrow,
      now,
      change === null ? '' : paint('cyan', (change > 0 ? '+' : '') + numberText(change)),
    ];
  });
  const sections = [
    ...Object.entries(others).map(([title, each]) => [title, each.map(plain)] as const),
    ['metrics', measured] as const,
  ]
    .filter(([, rows]) => rows.length > 0)
    .map(([title, rows]) => `${paint('bold', title)}\n${table(rows.map((row) => ['', ...row]))}`);
  const rest =
    metrics.length > 0 ? `${sameMetrics} other metrics are the same.\n` : 'The metrics are the same.\n';
  const ending = sections.length > 0 ? (sameMetrics > 0 ? [rest] : []) : ['Nothing differs.\n'];
  return [`${oneLine(before.label)} ${arrow} ${oneLine(after.label)}\n`, ...sections, ...ending].join('\n');
}

/** One run is compared with the last of its pipeline; and a pipeline, or the last run, with the last that differs. */
async function pair(
  first: string | undefined,
  second: string | undefined,
  flags: PipelineFlags,
): Promise<View[]> {
  if (second !== undefined) return viewsOf([first, second], flags, viewOfFile);
  const [view] = await viewsOf([first], flags, viewOfFile);
  const { store, pipeline, run, label } = view;
  const runs = allRuns(store).filter((each) => each.pipeline === pipeline && each.fingerprint);
  if (first !== undefined && !isPipeline(first, flags)) return [view, viewOfRun(store, lastRun(store, runs))];
  const others = runs.filter(({ fingerprint }) => fingerprint !== run?.fingerprint);
  const earlier =
    others.find(({ fingerprint, name }) => name && fingerprint === others[0].fingerprint) ?? others[0];
  if (earlier) return [viewOfRun(store, earlier), view];
  throw new UserError(
    `No kept run of ${pipeline} differs from ${label}. Name two runs: \`pipe runs\` lists them.`,
  );
}

export async function diff(
  first: string | undefined,
  second: string | undefined,
  flags: PipelineFlags,
): Promise<void> {
  const [before, after] = await pair(first, second, flags);
  const differences = compare(before, after);
  if (flags.json)
    printJson({ ok: true, before: before.run?.id ?? null, after: after.run?.id ?? null, ...differences });
  else process.stdout.write(asText(before, after, differences, painterFor(process.stdout)));
}
