// What the steps that are not cached will store, as their nodes estimate it.

import { groupBy, sum } from '../common/collections.ts';
import { type Bytes, type Forecast, hasEnded, isDone, type Plan, type Step } from './node-type.ts';

export interface NodeForecast {
  id: string;
  /** Its steps that are not cached. */
  pending: Step[];
  /** Nothing while its data or its model is unknown. */
  forecast?: Forecast;
}

export function totalOf(bytes: Bytes): number {
  return sum(Object.values(bytes));
}

export function addUp(parts: readonly Bytes[]): Bytes {
  const total: Record<string, number> = {};
  for (const [kind, bytes] of parts.flatMap(Object.entries))
    if (bytes > 0) total[kind] = (total[kind] ?? 0) + bytes;
  return total;
}

/** `steps` are those of a plan that only looked. */
export async function forecastsOf(
  plan: Plan,
  steps: readonly Step[],
  isDetailed: boolean,
): Promise<NodeForecast[]> {
  const uncached = steps.filter((step) => step.node.type.forecast && !isDone(step) && !hasEnded(step));
  const forecasts: NodeForecast[] = [];
  for (const [node, pending] of groupBy(uncached, (step) => step.node)) {
    if (pending.some(({ status }) => status === 'failed')) continue;
    forecasts.push({
      id: node.id,
      pending,
      forecast: await node.type.forecast?.(node, plan, pending, isDetailed),
    });
  }
  return forecasts;
}
