// The learning rates of one epoch.
import { range } from '../../common/collections.ts';
import type { Choice } from '../../common/registry.ts';
import { type EpochSpan, strideOf } from '../epoch-spans.ts';
import { type ScheduleContext, schedules } from './index.ts';

/** All that an epoch's rates follow from, as plain data. */
export interface RatePlan extends Pick<ScheduleContext, 'lr' | 'epoch' | 'watched'> {
  schedule: Choice;
  totalUpdates: number;
  totalEpochs: number;
}

/** Gives the rate after so many updates of the stage. `onLength` is called if the schedule asks how long the stage is. */
export function rateFunction(plan: RatePlan, onLength?: () => void): (update: number) => number {
  const { schedule, totalUpdates, totalEpochs, ...context } = plan;
  const getter = (value: number) => (): number => {
    onLength?.();
    return value;
  };
  const lengths = { totalUpdates: getter(totalUpdates), totalEpochs: getter(totalEpochs) };
  return schedules.create(schedule)({ ...context, ...lengths });
}

/** One for each entry of the epoch's curve: that of the entry's last update. */
export function listRates(span: EpochSpan, rateAt: (update: number) => number): number[] {
  const stride = strideOf(span);
  return range(Math.ceil(span.updates / stride)).map((entry) =>
    rateAt(span.start.updates + Math.min((entry + 1) * stride, span.updates) - 1),
  );
}
