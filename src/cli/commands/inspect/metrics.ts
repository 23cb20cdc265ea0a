import { UserError } from '../../../common/errors.ts';
import { type MetricOptions, measurementsOf } from '../../../runs/metrics.ts';
import { gridsOf } from '../../../runs/tables.ts';
import type { PipelineFlags } from '../../flags.ts';
import { printJson } from '../../output.ts';
import { formatOf, printMeasurements, type TableFlags } from '../../terminal/measurements.ts';
import { viewsOf } from './views.ts';

export async function metrics(
  sources: string[],
  flags: PipelineFlags & MetricOptions & TableFlags,
): Promise<void> {
  const format = formatOf(flags);
  const views = await viewsOf(sources.length > 0 ? sources : [undefined], flags);
  const measurements = measurementsOf(views, flags);
  if (format === 'json') return printJson({ ok: true, metrics: measurements });
  if (measurements.length === 0)
    throw new UserError('There are no metrics: no step that reports any has a result.');
  printMeasurements(measurements, gridsOf(measurements, flags.digits), format);
}
