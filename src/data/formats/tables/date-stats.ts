// What the dates of one column show, gathered cell by cell: above all, whether the day or the month comes first.
import { UserError } from '../../../common/errors.ts';
import { type DateOrder, dateOrder, type Feature } from '../../columns.ts';
import { emptyMoments, type Moments, observe, scaleOf } from '../../modalities/moments.ts';
import { momentOf, parseDate } from './dates.ts';

export const ORDER_TEXTS: Record<DateOrder, string> = {
  dayFirst: 'day first',
  monthFirst: 'month first',
  yearFirst: 'year first',
};

export type DateFeature = Extract<Feature, { date: object }>;

/** A cell, and the name of its sample. */
export interface Example {
  cell: string;
  name: string;
}

/** `clear` stands for reading each date in the only way that it allows. */
type Way = DateOrder | 'clear';
const WAYS: Way[] = [...dateOrder.options, 'clear'];

export interface DateStats {
  count: number;
  doubtful: number;
  hasClock: boolean;
  firstOther?: Example;
  ways: Record<Way, { moments: Moments; firstMisfit?: Example }>;
}

export function emptyDateStats(): DateStats {
  const ways = Object.fromEntries(WAYS.map((way) => [way, { moments: emptyMoments() }]));
  return { count: 0, doubtful: 0, hasClock: false, ways: ways as DateStats['ways'] };
}

export function countDate(stats: DateStats, cell: string, name: string): void {
  const date = parseDate(cell);
  if (!date) {
    stats.firstOther ??= { cell, name };
    return;
  }
  stats.count++;
  stats.doubtful += +date.isDoubtful;
  stats.hasClock ||= date.time > 0;
  for (const way of WAYS) {
    const moment = momentOf(date, way === 'clear' ? undefined : way);
    if (moment === undefined) stats.ways[way].firstMisfit ??= { cell, name };
    else observe(stats.ways[way].moments, moment);
  }
}

/** `filled` is the number of the column's cells. */
export function holdsDates({ count, doubtful }: DateStats, filled: number): boolean {
  return count > 0 && (count === filled || count - doubtful > filled / 2);
}

const ORDER_ADVICE = 'Give the format `dates: dayFirst` or `dates: monthFirst`.';

/** Why a model cannot read this cell, to follow the column's name. */
export function dateProblem(cell: string, order: DateOrder | undefined): string {
  if (!parseDate(cell)) return `is a column of dates, but holds "${cell}".`;
  return order
    ? `has its dates ${ORDER_TEXTS[order]}, but holds "${cell}".`
    : `holds "${cell}", in which the day or the month may come first.`;
}

/** Throws a UserError unless every cell is a date in that order. */
export function checkDates(column: string, { firstOther, ways }: DateStats, order?: DateOrder): void {
  const misfit = firstOther ?? ways[order ?? 'clear'].firstMisfit;
  if (!misfit) return;
  const advice = firstOther
    ? "Mend it, list it under the format's `missing`, or list the column under `categorical`."
    : order
      ? "Write all of them in one order, which the format's `dates` can name."
      : ORDER_ADVICE;
  throw new UserError(`${misfit.name}: "${column}" ${dateProblem(misfit.cell, order)} ${advice}`);
}

/** The order that all of the column's dates fit. Nothing if they fit both, or none. */
function orderOf(column: string, { ways }: DateStats): DateOrder | undefined {
  const [notDay, notMonth] = [ways.dayFirst.firstMisfit, ways.monthFirst.firstMisfit];
  if (!notDay || !notMonth) return notDay ? 'monthFirst' : notMonth && 'dayFirst';
  if (!ways.yearFirst.firstMisfit) return 'yearFirst';
  throw new UserError(
    `"${column}" has dates in two orders: "${notMonth.cell}" (${notMonth.name}) and "${notDay.cell}" (${notDay.name}). Write all of them in one.`,
  );
}

export function dateFeature(name: string, stats: DateStats, rows: number, given?: DateOrder): DateFeature {
  const order = given ?? orderOf(name, stats);
  checkDates(name, stats, order);
  const { moments } = stats.ways[order ?? 'clear'];
  return { name, date: { order, clock: stats.hasClock }, ...scaleOf(moments), gaps: moments.count < rows };
}
