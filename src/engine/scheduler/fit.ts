// Before a run trains, it looks ahead as `pipe status` does, to see whether it will fit on the disk.

import { remember } from '../../common/collections.ts';
import type { Context } from '../context.ts';
import type { Downloader } from '../downloads.ts';
import { forecastsOf, type NodeForecast } from '../forecast.ts';
import type { Step } from '../node-type.ts';
import { fitsFreeSpace, type Outlook, outlookOf } from '../outlook.ts';
import { planAll } from './planner.ts';

/** `ran` holds the steps that the run has executed, by key. */
export function fitChecker(
  context: Context,
  download: Downloader,
  ran: Map<string, Step>,
  { budget, hasDeadline }: { budget?: number; hasDeadline?: boolean },
): Context['checkFit'] {
  const verdicts = new Map<string, Promise<string | undefined>>();
  let previous: Promise<unknown> = Promise.resolve();
  let [isSettled, hasWarned] = [false, false];

  async function look(remote: Context['remote']): Promise<Outlook & { forecasts: NodeForecast[] }> {
    const ignore = (): void => undefined;
    const quiet = { emit: ignore, warn: ignore, use: ignore, halted: undefined, cluster: undefined };
    const looking: Context = { ...context, ...quiet, mode: 'status', keepGoing: true, remote };
    const { plan, steps } = await planAll(looking, download, ran);
    const rough = await forecastsOf(plan, steps, false);
    // The details take a trace of each model, and so loading TensorFlow.js.
    const forecasts = fitsFreeSpace(context.store, rough, budget)
      ? rough
      : await forecastsOf(plan, steps, true);
    return { ...outlookOf(context.store, forecasts, budget), forecasts };
  }

  async function judge(): Promise<string | undefined> {
    if (isSettled) return undefined;
    const local = await look(undefined);
    // What the remote has will not be trained. It is asked only if that matters.
    const { fits, warning, forecasts } = local.fits || !context.remote ? local : await look(context.remote);
    isSettled = fits === true && forecasts.every(({ forecast }) => forecast);
    if (fits === false && !hasDeadline)
      return `${warning} With --max-time (the library's \`maxTime\`), it starts all the same.`;
    if (warning && !hasWarned) context.warn(warning);
    hasWarned ||= !!warning;
    return undefined;
  }

  // Once for each stage, since only then is it known which of its copies are stale.
  return async ({ node }) => {
    if (!node.type.epochs || !node.type.forecast) return undefined;
    return remember(verdicts, node.name, () => {
      // Whatever keeps the look from working is the run's own to find, and to report.
      const verdict = previous.then(judge).catch(() => undefined);
      previous = verdict;
      return verdict;
    });
  };
}
