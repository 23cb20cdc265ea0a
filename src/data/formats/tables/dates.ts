// Dates as people write them, and the numbers that a model gets for one. Nothing depends on the machine's time zone.
import { range } from '../../../common/collections.ts';
import type { DateOrder } from '../../columns.ts';

const DAY_MS = 86_400_000;

/** The hour, minutes, seconds and half of the day. A zone is passed over: the time counts as the clock showed it. */
const CLOCK =
  /(?:^|[T, ]+| at |(?<=\d{4}):)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?(?:Z|UTC|MSK|[A-Z]{2,3}T)?(?:[-+]\d\d(?::?\d\d)?)?(?: ?[[(][\w/ ]+[\])]| [A-Z]{3,4})?$/i;
const YEAR_FIRST = /^(\d{4})[-/.年년] ?(\d\d?)(?:[-/.月월] ?(\d\d?)[.日일]?|月)?$/;
const NUMBERED = /^(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)$/;
const DAY_AND_NAME =
  /^(?:\p{L}+,? )?(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?:de )?(\p{L}{3,})\.?[-/ ,]*(?:de )?(\d{4}|\d\d)$/u;
const NAME_AND_DAY = /^(?:\p{L}+,? )?(\p{L}{3,})\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{4})$/u;
const LONGEST = 72;
/** Digits alone are a date only in these centuries, so that few other numbers are taken for one. */
const DIGITS_OF_A_DATE = /^(19|20)\d{6}(\d{6})?$/;

/** Spellings that are first turned into one of those above. */
const RESPELLINGS: [RegExp, string][] = [
  // Mon Mar 25 13:05:00 +0000 2024, as `date` and Twitter write it.
  [/^(\p{L}.* \d\d?) (\d\d?:\d\d.*) (\d{4})$/u, '$1 $3 $2'],
  // 20240325T130500, and 20240325130500
  [/^(\d{4})(\d\d)(\d\d)T?(\d\d)([0-5]\d)([0-5]\d)(?!\d)/, '$1-$2-$3T$4:$5:$6'],
  // 20240325
  [/^(\d{4})(\d\d)(\d\d)$/, '$1-$2-$3'],
  // 2024-Mar-25
  [/^(\d{4})[-/ ](\p{L}{3,})[-/ ](\d\d?)\b/u, '$3 $2 $1'],
  // Mar-2024
  [/^\p{L}{3,}\.?[-/ ]\d{4}$/u, '1 $&'],
];

const LANGUAGES = ['tr', 'pl', 'ru', 'sv', 'nl', 'pt', 'it', 'es', 'fr', 'de', 'en-GB', 'en'];
let months: Map<string, number> | undefined;

function namesOfMonths(language: string, month: 'long' | 'short'): [string, number][] {
  const format = new Intl.DateTimeFormat(language, { day: 'numeric', month, timeZone: 'UTC' });
  return range(12).map((at) => {
    const part = format.formatToParts(Date.UTC(2000, at)).find(({ type }) => type === 'month');
    return [part?.value.toLowerCase().replace('.', '') ?? '', at + 1];
  });
}

function monthNamed(name: string): number {
  months ??= new Map([
    ...LANGUAGES.flatMap((each) => [...namesOfMonths(each, 'long'), ...namesOfMonths(each, 'short')]),
    // German Excel's own.
    ['mrz', 3],
  ]);
  return months.get(name.toLowerCase()) ?? 0;
}

/** Days since 1970, or nothing if there is no such day. Years of two digits run from 1969 to 2068, as in POSIX. */
function dayAt(yearText: string, month: number, day: number): number | undefined {
  const short = Number(yearText);
  const year = yearText.length > 2 ? short : short + (short < 69 ? 2000 : 1900);
  const date = new Date(Date.UTC(year, month - 1, day));
  return date.getUTCMonth() === month - 1 && date.getUTCDate() === day ? date.getTime() / DAY_MS : undefined;
}

type Readings = Partial<Record<DateOrder, number>>;

function inEveryOrder(day: number | undefined): Readings {
  return { dayFirst: day, monthFirst: day, yearFirst: day };
}

function readingsOf(text: string): Readings {
  if (text === '') return inEveryOrder(0);
  const plain = YEAR_FIRST.exec(text);
  if (plain) return inEveryOrder(dayAt(plain[1], Number(plain[2]), Number(plain[3] ?? 1)));
  const [, first, , second, third] = NUMBERED.exec(text) ?? [];
  if (first)
    return {
      dayFirst: dayAt(third, Number(second), Number(first)),
      monthFirst: dayAt(third, Number(first), Number(second)),
      yearFirst: dayAt(first, Number(second), Number(third)),
    };
  const [early, late] = [DAY_AND_NAME.exec(text), NAME_AND_DAY.exec(text)];
  if (early) return inEveryOrder(dayAt(early[3], monthNamed(early[2]), Number(early[1])));
  return late ? inEveryOrder(dayAt(late[3], monthNamed(late[1]), Number(late[2]))) : {};
}

export interface WrittenDate {
  /** Days since 1970 at its midnight, in each order in which it is a date. */
  days: Readings;
  /** The share of the day that has passed. */
  time: number;
  /** Only a time, a year and a month, or digits. Scores, seasons and numbers look the same. */
  isDoubtful: boolean;
}

export function parseDate(cell: string): WrittenDate | undefined {
  if (cell.length > LONGEST || !/\d\D+\d|\d{4}$/.test(cell)) return undefined;
  const isDigits = /^\d+$/.test(cell);
  if (isDigits && !DIGITS_OF_A_DATE.test(cell)) return undefined;
  const text = RESPELLINGS.reduce((spelled, [from, to]) => spelled.replace(from, to), cell);
  const clock = CLOCK.exec(text);
  const [, hour = '0', minute = '0', second = '0', half] = clock ?? [];
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : Number(hour);
  const time = (hours + Number(minute) / 60 + Number(second.replace(',', '.')) / 3600) / 24;
  const rest = text.slice(0, clock?.index);
  const days = readingsOf(rest);
  if (time > 1 || (days.dayFirst ?? days.monthFirst ?? days.yearFirst) === undefined) return undefined;
  return { days, time, isDoubtful: isDigits || /^(\d{4}\D+\d+\D?)?$/.test(rest) };
}

/** Days since 1970. Without an `order`, only for a date that can be read in one way. */
export function momentOf({ days, time }: WrittenDate, order: DateOrder | undefined): number | undefined {
  const { dayFirst, monthFirst = dayFirst } = days;
  const isClear = (dayFirst ?? monthFirst) === monthFirst;
  const day = order ? days[order] : isClear ? monthFirst : undefined;
  return day === undefined ? undefined : day + time;
}

export function calendarWidth(clock: boolean): number {
  return clock ? 13 : 11;
}

/** The sine and cosine of its place in the year and the month, its weekday one-hot, and the same pair for the day. */
export function calendarOf(moment: number, clock: boolean): number[] {
  const day = Math.floor(moment);
  const date = new Date(day * DAY_MS);
  const [year, month] = [date.getUTCFullYear(), date.getUTCMonth()];
  const around = (share: number): number[] => [Math.sin, Math.cos].map((wave) => wave(2 * Math.PI * share));
  const between = (start: number, end: number): number[] => around((day * DAY_MS - start) / (end - start));
  return [
    ...between(Date.UTC(year, 0), Date.UTC(year + 1, 0)),
    ...between(Date.UTC(year, month), Date.UTC(year, month + 1)),
    ...range(7).map((weekday) => +(weekday === date.getUTCDay())),
    ...(clock ? around(moment - day) : []),
  ];
}
