// The learning rates of one epoch.
import { range } from '../../common/collections.ts';
import type { Choice } from '../../common/registry.ts';
import { type EpochSpan, strideOf } from '../epoch-spans.ts';
import { type Course, schedules } from './index.ts';

/** All that an epoch's rates follow from, as plain data. */
export interface RatePlan extends Pick<Course, 'lr' | 'epoch' | 'watched'> {
  schedule: Choice;
  totalUpdates: number;
  totalEpochs: number;
}

/** By the updates that the stage has completed. `onLength` is told whenever the schedule asks how long the run is. */
export function rateFunction(
  { schedule, totalUpdates, totalEpochs, ...course }: RatePlan,
  onLength?: () => void,
): (update: number) => number {
  const noting = (value: number) => (): number => {
    onLength?.();
    return value;
  };
  return schedules.create(schedule)({
    ...course,
    totalUpdates: noting(totalUpdates),
    totalEpochs: noting(totalEpochs),
  });
}

/** One for each entry of the epoch's curve: that of the entry's last update. */
export function listRates(span: EpochSpan, rateAt: (update: number) => number): number[] {
  const stride = strideOf(span);
  return range(Math.ceil(span.updates / stride)).map((entry) =>
    rateAt(span.start.updates + Math.min((entry + 1) * stride, span.updates) - 1),
  );
}
