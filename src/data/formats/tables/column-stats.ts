// What one column of a table holds, gathered cell by cell, and whether that makes it a number or a category.
import { UserError } from '../../../common/errors.ts';
import { counted } from '../../../common/format.ts';
import type { Feature } from '../../columns.ts';
import type { EncoderContext } from '../../modalities/modality.ts';
import { emptyMoments, type Moments, observe, scaleOf } from '../../modalities/moments.ts';
import { sortedNames, warnOfNearDuplicates } from '../names.ts';
import type { Cell } from '../reader.ts';

const MOST_CATEGORIES = 10_000;

/** Text with more values than this, and a new one in most rows, is taken for names or identifiers. */
const FEW_CATEGORIES = 30;

const LOOKALIKES = {
  dates:
    /^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ]\p{L}{3,9}[- ]\d{2,4}|\p{L}{3,9}\.? \d\d?, \d{4})(\b|T)/u,
  'numbers with a sign or a separator that cannot be read':
    /^(?=.*\d)[-+(]?\p{Sc}? ?-?[\d.,' ]+ ?[%\p{Sc}]?[-)]?$/u,
  'numbers with a unit': /^[-+]?\d+([.,]\d+ ?| )[°\p{L}][\p{L}/²³]{0,4}$/u,
};

const IDENTIFIER = /(^|[ _.])(id|index)$/;

export interface ColumnStats {
  /** The moments of the numbers, and of the codes. */
  moments: Moments;
  /** How many cells are digits that are kept as text, such as 007. */
  codes: number;
  texts: number;
  firstText?: { cell: string; name: string };
  /** It stops growing just above MOST_CATEGORIES. */
  distinct: Set<string | number>;
}

export function emptyStats(): ColumnStats {
  return { moments: emptyMoments(), codes: 0, texts: 0, distinct: new Set() };
}

export function count(stats: ColumnStats, cell: Cell, name: string): void {
  if (cell === null) return;
  if (stats.distinct.size <= MOST_CATEGORIES) stats.distinct.add(cell);
  if (typeof cell === 'number' || /^[-+]?\d+$/.test(cell)) {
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

/** Why a column of text is unlikely to hold categories, if it is. */
function whyNotCategorical({ firstText, distinct, texts, moments }: ColumnStats): string | undefined {
  const what = texts > 0 && lookalikeOf([...distinct].filter((value) => typeof value === 'string'));
  if (what) return `holds ${what}, such as "${firstText?.cell}" (${firstText?.name})`;
  const rows = texts + moments.count;
  const isUnique = distinct.size > FEW_CATEGORIES && distinct.size > rows / 2;
  return isUnique
    ? `has ${counted(distinct.size, 'different value')} in ${counted(rows, 'row')}, as names or identifiers do`
    : undefined;
}

interface FeatureContext extends EncoderContext {
  rows: number;
  kind?: 'numeric' | 'categorical';
}

/** Nothing for a column that a model cannot use. */
export function featureOf(
  name: string,
  stats: ColumnStats,
  { kind, rows, hasTraining, warn }: FeatureContext,
): Feature | undefined {
  const { moments, texts, codes, distinct } = stats;
  if (distinct.size === 0) {
    if (hasTraining) warn(`The column "${name}" is empty in train, so it is left out.`);
    return undefined;
  }
  const looksNumeric = moments.count - codes >= texts && (codes === 0 || texts > 0);
  if (kind ? kind === 'numeric' : looksNumeric) {
    checkNumeric(name, stats);
    if (!kind && hasTraining && IDENTIFIER.test(name) && distinct.size >= Math.min(rows, MOST_CATEGORIES))
      warn(
        `The column "${name}" looks like an identifier, and the model learns from it. List it under the format's \`ignore\`, or under \`numeric\` to keep it.`,
      );
    return { name, ...scaleOf(moments), gaps: moments.count < rows };
  }
  const isTooMany = distinct.size > MOST_CATEGORIES;
  const doubt = isTooMany
    ? `has more than ${counted(MOST_CATEGORIES, 'different value')}`
    : !kind && whyNotCategorical(stats);
  if (doubt && !hasTraining) return undefined;
  if (doubt) {
    const otherwise = isTooMany ? '' : ', or under `categorical` if each value is a category';
    throw new UserError(`The column "${name}" ${doubt}. List it under the format's \`ignore\`${otherwise}.`);
  }
  if (!kind && texts === 0)
    warn(
      `The column "${name}" has codes such as ${[...distinct].find((cell) => typeof cell === 'string')}, so it is taken as categories. To settle it, list it under the format's \`numeric\` or \`categorical\`.`,
    );
  const categories = sortedNames([...distinct].map(String));
  warnOfNearDuplicates(categories, `The column "${name}" has`, warn);
  return { name, categories };
}

/** The categories that a feature lacks. Throws a UserError if it is a number, and the column has text. */
export function unseenIn(stats: ColumnStats, feature: Feature): string[] {
  if (!('categories' in feature)) {
    checkNumeric(feature.name, stats);
    return [];
  }
  const known = new Set(feature.categories);
  return [...stats.distinct].map(String).filter((category) => !known.has(category));
}
