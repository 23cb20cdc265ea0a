// The nodes' forecasts as plain data, for `pipe status`.
import { addUp, type NodeForecast, totalOf } from '../engine/forecast.ts';
import type { StorageReport } from '../plugins/run-report.ts';

export function storageReport(forecasts: readonly NodeForecast[]): StorageReport {
  const nodes = forecasts.map(({ id, forecast }) => ({
    id,
    bytes: forecast ? totalOf(forecast.bytes) : null,
    kinds: addUp([forecast?.bytes ?? {}]),
    notes: forecast?.notes ?? [],
  }));
  const kinds = addUp(nodes.map((node) => node.kinds));
  return { bytes: totalOf(kinds), kinds, nodes };
}
