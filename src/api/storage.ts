// The nodes' forecasts as plain data, for `pipe status`.
import { addUp, type NodeForecast, totalOf } from '../engine/forecast.ts';
import { outlookOf } from '../engine/outlook.ts';
import type { Store } from '../engine/store/store.ts';
import type { StorageReport } from '../plugins/run-report.ts';

export function storageReport(
  store: Store,
  forecasts: readonly NodeForecast[],
  budget?: number,
): StorageReport {
  const nodes = forecasts.map(({ id, forecast }) => ({
    id,
    bytes: forecast ? totalOf(forecast.bytes) : null,
    kinds: addUp([forecast?.bytes ?? {}]),
    notes: forecast?.notes ?? [],
  }));
  const kinds = addUp(nodes.map((node) => node.kinds));
  const { freeBytes, fits, warning } = outlookOf(store, forecasts, budget);
  return { bytes: totalOf(kinds), kinds, nodes, freeBytes, budget, fits, warning };
}
