import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { UserError } from '../../../common/errors.ts';
import { bytesText, counted } from '../../../common/format.ts';
import { statIfPresent } from '../../../common/walk.ts';
import { checkDestination, writeUserFile } from '../../../engine/user-files.ts';
import { shownOverrides } from '../../../pipeline/credentials.ts';
import { type Others, othersFor, othersThan } from '../../../report/content/comparison.ts';
import { type Content, contentOf, hasSamples } from '../../../report/content/index.ts';
import { isReport, reportPage } from '../../../report/page.ts';
import { serveReport } from '../../../report/server.ts';
import { allRuns, type RecordedRun, runCalled } from '../../../runs/records/catalogue.ts';
import { filesRead, type View, viewOfRun } from '../../../runs/view.ts';
import { contextOfPipeline, contextOfRun } from '../../destination.ts';
import { checkNoOverrides, type PipelineFlags } from '../../flags.ts';
import { storeFor } from '../../load.ts';
import { printJson, printLine } from '../../output.ts';
import { endWithNpm } from '../../stopping.ts';
import { isPipeline, viewOfFile, viewsOf } from './views.ts';

interface ReportFlags extends PipelineFlags {
  output?: string;
  watch?: boolean;
  port?: number;
  samples: boolean;
  /** True for `--compare` with no run. */
  compare?: string[] | true;
}

/** A file is made to be sent on, so it holds other runs only if asked. A live page stays on this machine. */
function othersOf(view: View, { watch, compare = watch || undefined }: ReportFlags): Others | undefined {
  if (!compare) return undefined;
  if (compare === true) return othersFor(view, allRuns(view.store));
  const named = new Map(compare.map((text) => runCalled(text, view.store)).map((run) => [run.id, run]));
  named.delete(view.run?.id ?? '');
  return { views: [...named.values()].map((run) => viewOfRun(view.store, run)), leftOut: 0 };
}

/** For `--watch`. Its function gives the newest run of what was named, or before any run the pipeline's status. */
async function watched(source: string | undefined, flags: ReportFlags): Promise<() => Content | undefined> {
  const status = isPipeline(source, flags) ? await viewOfFile(source, flags) : undefined;
  if (!status) checkNoOverrides(flags);
  const store = status?.store ?? storeFor(flags);
  const named = status || source === undefined ? undefined : runCalled(source, store);
  const overrides = shownOverrides(flags);
  const isWanted = (run: RecordedRun): boolean => {
    if (named) return run.id === named.id || run.name === source;
    if (!status) return true;
    return run.pipeline === status.pipeline && overrides.every((each) => run.overrides.includes(each));
  };
  if (Array.isArray(flags.compare)) for (const text of flags.compare) runCalled(text, store);

  let shown: { mark?: string; content?: Content } = {};
  let kept: { mark?: string; others?: Others } = {};
  return () => {
    const runs = allRuns(store);
    const run = runs.find(isWanted);
    // The other runs are read again only when one of them has come or gone.
    const othersMark = [
      run?.id,
      ...runs.filter(({ state }) => state !== 'running').map(({ id }) => id),
    ].join();
    const mark = `${othersMark} ${run?.state} ${run?.seconds}`;
    if (mark === shown.mark) return shown.content;
    const view = run ? viewOfRun(store, run) : status;
    if (view && othersMark !== kept.mark) kept = { mark: othersMark, others: othersOf(view, flags) };
    shown = { mark, content: view && contentOf(view, { others: kept.others, samples: flags.samples }) };
    return shown.content;
  };
}

export async function report(source: string | undefined, flags: ReportFlags): Promise<void> {
  if (flags.watch) {
    const url = await serveReport(await watched(source, flags), flags.port);
    endWithNpm();
    return flags.json ? printJson({ ok: true, url }) : printLine(`The report is at ${url} until Ctrl-C.`);
  }
  if (flags.port !== undefined) throw new UserError('--port goes with --watch.');
  const path = resolve(flags.output ?? 'report.html');
  if (statIfPresent(path)?.isFile() && !flags.output && !isReport(path))
    throw new UserError(`${path} is there, and pipe did not write it. Give --output a file.`);
  const [view] = await viewsOf([source], flags);
  const context = isPipeline(source, flags)
    ? await contextOfPipeline(source, flags)
    : await contextOfRun(view.store, view.run?.file ?? '');
  // The run may have read other files than its pipeline does now.
  const read = [...filesRead(view).keys()].map((name) => resolve(context.project.folder, name));
  await checkDestination(context, path, flags.output ?? 'report.html', read);
  const others = othersOf(view, flags);
  const content = contentOf(view, { others, samples: flags.samples });
  const page = reportPage(content);
  await writeUserFile(context, path, (staged) => writeFile(staged, page));
  const compared = others?.views.map(({ run }) => run?.id) ?? [];
  if (flags.json) return printJson({ ok: true, path, compared });
  const more = compared.length > 0 ? `, with ${counted(compared.length, 'other run')} to compare` : '';
  printLine(`Wrote ${path} (${bytesText(Buffer.byteLength(page))})${more}.`);
  if (hasSamples(content)) printLine('It shows samples of your data, which --no-samples leaves out.');
  if (!others && othersThan(view, allRuns(view.store)).length > 0)
    printLine('It holds only this run. --compare adds your others.');
}
