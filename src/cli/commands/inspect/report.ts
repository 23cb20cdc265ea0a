import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { unique } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { bytesText } from '../../../common/format.ts';
import { statIfPresent } from '../../../common/walk.ts';
import { checkDestination, writeUserFile } from '../../../engine/user-files.ts';
import { shownOverrides } from '../../../pipeline/credentials.ts';
import { isReport, reportPage } from '../../../report/html/page.ts';
import { serveReport } from '../../../report/html/server.ts';
import { allRuns, type KeptRun } from '../../../runs/records/catalogue.ts';
import { type View, viewOfRun } from '../../../runs/view.ts';
import { checkNoOverrides, type PipelineFlags, printJson, storeFor } from '../../arguments.ts';
import { siteOfPipeline, siteOfRun } from '../../destination.ts';
import { isPipeline, runCalled, viewOfFile, viewsOf } from './sources.ts';

interface ReportFlags extends PipelineFlags {
  output?: string;
  watch?: boolean;
  port?: number;
}

/** Gives the newest run of what was named, or what there is to show before any. */
async function follower(source: string | undefined, flags: PipelineFlags): Promise<() => View | undefined> {
  const standing = isPipeline(source, flags) ? await viewOfFile(source, flags) : undefined;
  if (!standing) checkNoOverrides(flags);
  const store = standing?.store ?? storeFor(flags);
  const named = standing || source === undefined ? undefined : runCalled(source, store);
  const overrides = shownOverrides(flags);
  const isWanted = (run: KeptRun): boolean => {
    if (named) return run.id === named.id || run.name === source;
    return (
      !standing ||
      (run.pipeline === standing.pipeline && overrides.every((each) => run.overrides.includes(each)))
    );
  };
  let shown: { mark: string; view: View } | undefined;
  return () => {
    const run = allRuns(store).find(isWanted);
    const mark = `${run?.id} ${run?.state} ${run?.seconds}`;
    if (run && mark !== shown?.mark) shown = { mark, view: viewOfRun(store, run) };
    return shown?.view ?? standing;
  };
}

export async function report(source: string | undefined, flags: ReportFlags): Promise<void> {
  if (flags.watch) {
    const url = await serveReport(await follower(source, flags), flags.port);
    if (flags.json) return printJson({ ok: true, url });
    return void process.stdout.write(`The report is at ${url} until Ctrl-C.\n`);
  }
  if (flags.port !== undefined) throw new UserError('--port goes with --watch.');
  const path = resolve(flags.output ?? 'report.html');
  const found = statIfPresent(path);
  if (found?.isFile() && !flags.output && !isReport(path))
    throw new UserError(`${path} is there, and pipe did not write it. Give --output a file.`);
  const [view] = await viewsOf([source], flags);
  const site = isPipeline(source, flags)
    ? await siteOfPipeline(source, flags)
    : await siteOfRun(view.store, view.run?.file ?? '');
  // The run may have read other files than its pipeline does now.
  const names = view.nodes.flatMap(({ steps }) => steps.flatMap(({ files }) => Object.keys(files)));
  const read = unique(names).map((name) => resolve(site.project.folder, name));
  await checkDestination(site, path, flags.output ?? 'report.html', read);
  const page = reportPage(view);
  await writeUserFile(site, path, (staged) => writeFile(staged, page));
  if (flags.json) printJson({ ok: true, path });
  else process.stdout.write(`Wrote ${path} (${bytesText(Buffer.byteLength(page))}).\n`);
}
