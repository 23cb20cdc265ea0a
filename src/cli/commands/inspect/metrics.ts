import { UserError } from '../../../common/errors.ts';
import { oneLine } from '../../../runs/format.ts';
import { type MetricOptions, measurementsOf } from '../../../runs/metrics.ts';
import { asCsv, asLatex, asMarkdown, type Grid, gridsOf } from '../../../runs/tables.ts';
import type { PipelineFlags } from '../../flags.ts';
import { printJson } from '../../output.ts';
import { painterFor, table } from '../../terminal/text.ts';
import { viewsOf } from './views.ts';

interface MetricsFlags extends PipelineFlags, MetricOptions {
  format?: 'table' | 'csv' | 'json' | 'markdown' | 'latex';
  digits?: number;
}

function asTable({ heading, rows, note }: Grid): string {
  const paint = painterFor(process.stdout);
  const cells = [heading.map((text) => paint('bold', oneLine(text))), ...rows.map((row) => row.map(oneLine))];
  return table(cells) + (note ? `${paint('dim', note)}\n` : '');
}

export async function metrics(sources: string[], flags: MetricsFlags): Promise<void> {
  const views = await viewsOf(sources.length > 0 ? sources : [undefined], flags);
  const measurements = measurementsOf(views, flags);
  const { format = flags.json ? 'json' : 'table' } = flags;
  if (flags.digits !== undefined && ['csv', 'json'].includes(format))
    throw new UserError(
      `--digits rounds the numbers of a table, and ${format} keeps all their digits. Remove it.`,
    );
  if (format === 'json') return printJson({ ok: true, metrics: measurements });
  if (measurements.length === 0)
    throw new UserError('There are no metrics: no step that reports any has a result.');
  const writers = { table: asTable, markdown: asMarkdown, latex: asLatex };
  if (format === 'csv') process.stdout.write(asCsv(measurements));
  else process.stdout.write(gridsOf(measurements, flags.digits).map(writers[format]).join('\n'));
}
