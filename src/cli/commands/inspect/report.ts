import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { UserError } from '../../../common/errors.ts';
import { bytesText } from '../../../common/format.ts';
import { statIfPresent } from '../../../common/walk.ts';
import { checkDestination, writeUserFile } from '../../../engine/user-files.ts';
import { shownOverrides } from '../../../pipeline/credentials.ts';
import { isReport, reportPage } from '../../../report/html/page.ts';
import { serveReport } from '../../../report/html/server.ts';
import { allRuns, type RecordedRun, runCalled } from '../../../runs/records/catalogue.ts';
import { filesRead, type View, viewOfRun } from '../../../runs/view.ts';
import { contextOfPipeline, contextOfRun } from '../../destination.ts';
import { checkNoOverrides, type PipelineFlags } from '../../flags.ts';
import { storeFor } from '../../load.ts';
import { printJson, printLine } from '../../output.ts';
import { isPipeline, viewOfFile, viewsOf } from './views.ts';

interface ReportFlags extends PipelineFlags {
  output?: string;
  watch?: boolean;
  port?: number;
}

/** For `--watch`. Its function gives the newest run of what was named, or before any run the pipeline's status. */
async function watched(source: string | undefined, flags: PipelineFlags): Promise<() => View | undefined> {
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
  let shown: { mark: string; view: View } | undefined;
  return () => {
    const run = allRuns(store).find(isWanted);
    const mark = `${run?.id} ${run?.state} ${run?.seconds}`;
    if (run && mark !== shown?.mark) shown = { mark, view: viewOfRun(store, run) };
    return shown?.view ?? status;
  };
}

export async function report(source: string | undefined, flags: ReportFlags): Promise<void> {
  if (flags.watch) {
    const url = await serveReport(await watched(source, flags), flags.port);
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
  const page = reportPage(view);
  await writeUserFile(context, path, (staged) => writeFile(staged, page));
  if (flags.json) printJson({ ok: true, path });
  else printLine(`Wrote ${path} (${bytesText(Buffer.byteLength(page))}).`);
}
