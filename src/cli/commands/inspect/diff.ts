import { mapValues } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { listed } from '../../../common/format.ts';
import type { Difference, Differences } from '../../../runs/diff.ts';
import { changeText, clipped, numberText, oneLine, sideText, verdictText } from '../../../runs/format.ts';
import { allRuns, lastRun } from '../../../runs/records/catalogue.ts';
import { compare } from '../../../runs/snapshot.ts';
import { type View, viewOfRun } from '../../../runs/view.ts';
import type { PipelineFlags } from '../../flags.ts';
import { printJson } from '../../output.ts';
import { painterFor, table } from '../../terminal/text.ts';
import { isPipeline, viewOfFile, viewsOf } from './views.ts';

const LONGEST_VALUE = 48;

function valueText(value: unknown): string {
  return clipped(oneLine(sideText(value)), LONGEST_VALUE);
}

function asText(before: View, after: View, { metrics, sameMetrics, ...others }: Differences): string {
  const paint = painterFor(process.stdout);
  const arrow = paint('dim', '→');
  const rowOf = ({ name, before, after, detail = [] }: Difference): string[] => {
    const files = paint('dim', oneLine(listed(detail, 3)));
    return [oneLine(name), valueText(before), arrow, valueText(after), files];
  };
  const metricRows = metrics.map(({ name, before, after, change }) => {
    const [old, now] = [before, after].map((value) => (value === null ? '–' : numberText(value)));
    const signed = change === null ? '' : paint('cyan', changeText(change));
    return [oneLine(name), old, arrow, now, signed];
  });
  const claims = others.claims.map((each) => ({
    ...each,
    before: verdictText(each.before),
    after: verdictText(each.after),
  }));
  const rows = mapValues({ ...others, claims }, (each: Difference[]) => each.map(rowOf));
  const sections = Object.entries({ ...rows, metrics: metricRows })
    .filter(([, own]) => own.length > 0)
    .map(([title, own]) => `${paint('bold', title)}\n${table(own.map((row) => ['', ...row]))}`);
  if (sections.length === 0) sections.push('Nothing differs.\n');
  else if (sameMetrics > 0)
    sections.push(
      metrics.length > 0 ? `${sameMetrics} other metrics are the same.\n` : 'The metrics are the same.\n',
    );
  return [`${oneLine(before.label)} ${arrow} ${oneLine(after.label)}\n`, ...sections].join('\n');
}

/** A lone run is compared with its pipeline's last run. A pipeline, or no name, is compared with the last run that differs. */
async function pair(flags: PipelineFlags, first?: string, second?: string): Promise<View[]> {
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
  const [before, after] = await pair(flags, first, second);
  const differences = compare(before, after);
  if (flags.json)
    printJson({ ok: true, before: before.run?.id ?? null, after: after.run?.id ?? null, ...differences });
  else process.stdout.write(asText(before, after, differences));
}
