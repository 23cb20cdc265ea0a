// What one column of a table holds, gathered cell by cell, and whether that makes it a number, a date or a category.
import { suppress, UserError } from '../../../common/errors.ts';
import { counted } from '../../../common/format.ts';
import type { DateOrder, Feature } from '../../columns.ts';
import type { EncoderContext } from '../../modalities/modality.ts';
import { emptyMoments, type Moments, observe, scaleOf } from '../../modalities/moments.ts';
import { sortedNames, warnOfNearDuplicates } from '../names.ts';
import type { Cell } from '../reader.ts';
import {
  checkDates,
  countDate,
  type DateFeature,
  type DateStats,
  dateFeature,
  type Example,
  emptyDateStats,
  holdsDates,
  ORDER_TEXTS,
} from './date-stats.ts';

const MOST_CATEGORIES = 10_000;

const FEW_SLIPS = 10;

/** After so many cells that are no dates, no more are tried. */
const DATE_TRIES = 100;

const LOOKALIKES = {
  dates:
    /^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ]\p{L}{3,9}[- ]\d{2,4}|\p{L}{3,9}\.? \d\d?, \d{4})(\b|T)/u,
  'numbers with a sign or a separator that cannot be read':
    /^(?=.*\d)[-+(]?\p{Sc}? ?-?[\d.,' ]+ ?[%\p{Sc}]?[-)]?$/u,
  'numbers with a unit': /^[-+]?\d+([.,]\d+ ?| )[°\p{L}][\p{L}/²³]{0,4}$/u,
};

export const WHOLE = /^[-+]?\d+$/;

export interface ColumnStats {
  /** The moments of the numbers, and of the codes. */
  moments: Moments;
  /** How many cells are digits that are kept as text, such as 007. */
  codes: number;
  texts: number;
  firstText?: Example;
  dates: DateStats;
  /** It stops growing just above MOST_CATEGORIES. */
  distinct: Set<string | number>;
}

export function emptyStats(): ColumnStats {
  return { moments: emptyMoments(), codes: 0, texts: 0, dates: emptyDateStats(), distinct: new Set() };
}

export function count(stats: ColumnStats, cell: Cell, name: string): void {
  if (cell === null) return;
  if (stats.distinct.size <= MOST_CATEGORIES) stats.distinct.add(cell);
  if (stats.dates.count > 0 || filledIn(stats) < DATE_TRIES) countDate(stats.dates, String(cell), name);
  if (typeof cell === 'number' || WHOLE.test(cell)) {
    observe(stats.moments, Number(cell));
    stats.codes += +(typeof cell === 'string');
  } else {
    stats.texts++;
    stats.firstText ??= { cell, name };
  }
}

function checkNumeric(column: string, { firstText }: ColumnStats): void {
  if (!firstText) return;
  throw new UserError(
    `${firstText.name}: "${column}" is a column of numbers, but holds "${firstText.cell}". Mend it, list it under the format's \`missing\`, or list the column under \`categorical\`.`,
  );
}

/** What most of these texts look like, if it is something other than the names of categories. */
export function lookalikeOf(texts: readonly string[]): string | undefined {
  const isUsual = (pattern: RegExp): boolean =>
    texts.filter((text) => pattern.test(text)).length > texts.length / 2;
  return Object.entries(LOOKALIKES).find(([, pattern]) => isUsual(pattern))?.[0];
}

/** Whole numbers among many different texts, as tickets and postcodes are. A slip among numbers is one of few. */
function isMixedCode({ distinct, texts, moments }: ColumnStats): boolean {
  const words = [...distinct].filter((value) => typeof value === 'string' && !WHOLE.test(value));
  const isWhole = [...distinct].every((value) => typeof value === 'string' || Number.isInteger(value));
  return isWhole && words.length > FEW_SLIPS && texts > moments.count / 20 && !lookalikeOf(words as string[]);
}

export function filledIn({ texts, moments }: ColumnStats): number {
  return texts + moments.count;
}

/** What a column holds, unless the user says otherwise. */
export function kindOf(stats: ColumnStats): 'number' | 'date' | 'category' {
  const { moments, texts, codes, dates } = stats;
  if (holdsDates(dates, filledIn(stats))) return 'date';
  const looksNumeric = moments.count - codes >= texts && (codes === 0 || texts > 0);
  return looksNumeric && !(texts > 0 && isMixedCode(stats)) ? 'number' : 'category';
}

/** What the column's texts look like, if it is something other than the names of categories. */
export function lookalikeIn({ distinct, texts }: ColumnStats): string | undefined {
  return texts > 0 ? lookalikeOf([...distinct].filter((value) => typeof value === 'string')) : undefined;
}

interface FeatureContext extends EncoderContext {
  rows: number;
  kind?: 'numeric' | 'categorical';
  dates?: DateOrder;
}

/** For a column that a model cannot use, it gives the reason. */
export function featureOf(
  name: string,
  stats: ColumnStats,
  { kind, rows, dates, hasTraining, warn }: FeatureContext,
): Feature | string {
  const { moments, texts, distinct, firstText } = stats;
  if (distinct.size === 0) return 'is empty in train';
  const found = kind ?? kindOf(stats);
  if (found === 'numeric' || found === 'number') {
    checkNumeric(name, stats);
    return { name, ...scaleOf(moments), gaps: moments.count < rows };
  }
  if (found === 'date') {
    const make = (): DateFeature => dateFeature(name, stats.dates, rows, dates);
    // The model that reads these has an order of its own.
    const feature = hasTraining ? make() : suppress(make);
    const order = feature?.date.order;
    if (order && hasTraining && !dates)
      warn(
        `The dates in "${name}" are read ${ORDER_TEXTS[order]}. If that is wrong, give the format \`dates\`.`,
      );
    if (texts === 0 && hasTraining)
      warn(
        `Every number in "${name}" is a date, as ${[...distinct][0]} is, so they are read as dates. If they are not, list it under the format's \`numeric\`.`,
      );
    return feature ?? 'holds dates that do not show their order';
  }
  const what = !kind && lookalikeIn(stats);
  if (what && !hasTraining) return `holds ${what}`;
  if (what)
    throw new UserError(
      `The column "${name}" holds ${what}, such as "${firstText?.cell}" (${firstText?.name}). List it under the format's \`ignore\`, or under \`categorical\` if each value is a category.`,
    );
  if (distinct.size > MOST_CATEGORIES) {
    const reason = `has more than ${counted(MOST_CATEGORIES, 'different value')}`;
    if (!kind || !hasTraining) return reason;
    throw new UserError(`The column "${name}" ${reason}. List it under the format's \`ignore\`.`);
  }
  if (!kind && texts === 0)
    warn(
      `The column "${name}" has codes such as ${[...distinct].find((cell) => typeof cell === 'string')}, so it is taken as categories. To settle it, list it under the format's \`numeric\` or \`categorical\`.`,
    );
  const categories = sortedNames([...distinct].map(String));
  warnOfNearDuplicates(categories, `The column "${name}" has`, warn);
  return { name, categories };
}

/** The categories that a feature lacks. Throws a UserError if it is a number or a date, and the column has other things. */
export function unseenIn(stats: ColumnStats, feature: Feature): string[] {
  if ('categories' in feature) {
    const known = new Set(feature.categories);
    return [...stats.distinct].map(String).filter((category) => !known.has(category));
  }
  if ('date' in feature) checkDates(feature.name, stats.dates, feature.date.order);
  else checkNumeric(feature.name, stats);
  return [];
}
