import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { statIfPresent } from '../../common/walk.ts';
import { bytesText } from '../../common/wording.ts';
import { isReport, reportPage } from '../../report/html/page.ts';
import { serveReport } from '../../report/html/server.ts';
import { allRuns, type KeptRun } from '../../report/runs/catalogue.ts';
import { type View, viewOfRun } from '../../report/view.ts';
import { checkNoOverrides, type PipelineFlags, printJson, storeFor } from '../arguments.ts';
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
  const overrides = [
    ...(flags.set ?? []).map((text) => `--set ${text}`),
    ...(flags.sweep ?? []).map((text) => `--sweep ${text}`),
  ];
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
  if (found?.isDirectory()) throw new UserError(`${path} is a folder. Give --output a file.`);
  if (found && !flags.output && !isReport(path))
    throw new UserError(`${path} is there, and pipe did not write it. Give --output a file.`);
  const page = reportPage((await viewsOf([source], flags))[0]);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, page);
  if (flags.json) printJson({ ok: true, path });
  else process.stdout.write(`Wrote ${path} (${bytesText(Buffer.byteLength(page))}).\n`);
}
