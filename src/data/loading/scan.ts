// The first pass over a data set: how many samples each split has, their classes and groups, and for a holdout their fingerprints.
import { mapValues, remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { type NumberList, numberList } from '../../common/number-list.ts';
import { inGivenOrder, looseName, sortedNames, warnOfNearDuplicates } from '../formats/names.ts';
import type { Sample } from '../formats/reader.ts';
import type { Pool } from '../splits/holdout.ts';
import { sampleFingerprint } from '../splits/identity.ts';
import type { Selection, Source } from '../splits/selection.ts';

/** Up to 5 different whole numbers are always classes. Up to 20 are classes if they repeat. */
const FEW_NUMBERED_CLASSES = 5;
const MOST_NUMBERED_CLASSES = 20;

/** A quantity's values are not kept beyond this many. */
const MOST_KEPT = 10_000;

type Warn = (message: string) => void;

/** A list of values that repeat. Each is kept once, with the first sample that has it. */
interface Categorical {
  numbers: Map<string | number, number>;
  firstNames: string[];
  codes: NumberList<Int32Array>;
}

export interface Scan {
  count: number;
  first?: Sample;
  firstLabelled?: string;
  firstUnlabelled?: string;
  /** How many samples have no target, and how many have the target -1. */
  unlabelled: number;
  minusOnes: number;
  /** Nothing once the targets have turned out not to be classes. */
  labels?: Categorical;
  groups: Categorical;
  /** Present if holdouts are taken from this split. */
  fingerprints?: NumberList<Float64Array>;
  /** How many of the targets are numbers. */
  numbers: number;
  firstText?: { text: string; name: string };
}

function isLabel(target: Sample['target']): target is string | number {
  return typeof target === 'string' || typeof target === 'number';
}

function emptyCategorical(): Categorical {
  return { numbers: new Map(), firstNames: [], codes: numberList(Int32Array) };
}

function encode({ numbers, firstNames, codes }: Categorical, value: string | number, name: string): void {
  codes.push(remember(numbers, value, () => firstNames.push(name) - 1));
}

/** Its values as text, in the order of their codes. */
function namesOf(categorical?: Categorical): string[] {
  return [...(categorical?.numbers.keys() ?? [])].map(String);
}

/** Whether numbers are something to be measured, and not the names of classes. */
function isQuantity({ numbers, codes }: Categorical, isTable: boolean, warn: Warn): boolean {
  if ([...numbers.keys()].some((value) => !Number.isInteger(value))) return true;
  if (numbers.size <= Math.min(MOST_NUMBERED_CLASSES, Math.max(FEW_NUMBERED_CLASSES, codes.length / 2)))
    return false;
  const advice = isTable
    ? "To settle it, list its column under the format's `numeric` or `categorical`"
    : 'If they are classes, list them under `classes`';
  warn(
    `The target has ${numbers.size} different whole numbers, so it is taken as a quantity, for regression. ${advice}.`,
  );
  return true;
}

export function isMinusOne(target: Sample['target']): boolean {
  if (typeof target !== 'object') return String(target) === '-1';
  return !target.kind && target.values.length === 1 && target.values[0] === -1;
}

export async function scan(
  samples: AsyncIterable<Sample>,
  { classes, perClass }: Selection,
  hasHoldouts: boolean,
  progress: (done: number, total: number) => Promise<void> | undefined,
): Promise<Scan> {
  // With either, numbers are known to be classes, however many there are.
  const keepsLabels = !!(classes ?? perClass);
  const kept = classes && new Set(classes);
  const fingerprints = hasHoldouts ? numberList(Float64Array) : undefined;
  const found: Scan = {
    count: 0,
    labels: emptyCategorical(),
    groups: emptyCategorical(),
    numbers: 0,
    unlabelled: 0,
    minusOnes: 0,
    fingerprints,
  };
  for await (const sample of samples) {
    const pause = progress(0, 0);
    if (pause) await pause;
    const { name, target, group } = sample;
    found.count++;
    found.first ??= sample;
    found[target === undefined ? 'firstUnlabelled' : 'firstLabelled'] ??= name;
    found.fingerprints?.push(kept?.has(String(target)) === false ? 0 : await sampleFingerprint(sample));
    if (group !== undefined) encode(found.groups, group, name);
    if (typeof target === 'number') found.numbers++;
    found.unlabelled += +(target === undefined);
    found.minusOnes += +isMinusOne(target);
    if (typeof target === 'string') found.firstText ??= { text: target, name };
    if (!isLabel(target)) found.labels = undefined;
    else if (found.labels) encode(found.labels, target, name);
    if (found.labels && found.labels.numbers.size > MOST_KEPT && !keepsLabels && !found.firstText)
      found.labels = undefined;
  }
  // Only a table has a way to say that a target is unknown.
  if (found.firstLabelled && found.firstUnlabelled && !found.first?.row) {
    throw new UserError(
      `${found.firstUnlabelled} has no target, though ${found.firstLabelled} has one. Give it one, or take it out.`,
    );
  }
  return found;
}

/** Whether the targets are classes. Throws a UserError for text among numbers. */
export function hasClasses(
  scans: Record<string, Scan>,
  { classes, perClass }: Selection,
  warn: Warn,
): boolean {
  const labelled = Object.values(scans).filter(({ firstLabelled }) => firstLabelled);
  const reference = scans.train?.firstLabelled ? scans.train : labelled[0];
  if (!reference || !isLabel(reference.first?.target)) return false;
  if (classes || perClass || reference.numbers <= reference.count / 2) return true;
  const stray = labelled.find(({ firstText }) => firstText)?.firstText;
  // Only the formats of tables have options for their columns.
  const isTable = !!reference.first?.row;
  if (!stray)
    return (
      reference.labels !== undefined &&
      !isQuantity(reference.labels, isTable, scans.train ? warn : () => undefined)
    );
  const advice = isTable ? "the column under the format's `categorical`" : 'the classes under `classes`';
  throw new UserError(
    `${stray.name}: the target is a number in most rows, but here it is "${stray.text}". Mend it, or list ${advice}.`,
  );
}

/** The class of train that `name` is, or is but for its letter case or a full stop, as in the test file of UCI's adult. */
function classAmong(known: readonly string[], name: string): string | undefined {
  const alike = known.filter((each) => looseName(each) === looseName(name));
  return alike.length === 1 ? alike[0] : undefined;
}

function chooseClasses(scans: Record<string, Scan>, selection: Selection, warn: Warn): string[] {
  const namesIn = ({ labels }: Scan): string[] => namesOf(labels);
  const declared = (scans.train ?? Object.values(scans)[0]).first?.classes;
  const all = inGivenOrder(Object.values(scans).flatMap(namesIn), declared);
  const absent = selection.classes?.findIndex((name) => !all.includes(name)) ?? -1;
  if (absent >= 0) {
    throw new UserError(
      `No sample has the class ${selection.classes?.[absent]}. The classes are: ${listed(all)}.`,
      ['classes', absent],
    );
  }
  if (selection.classes || !scans.train?.labels) return selection.classes ?? all;
  const known = new Set(declared ?? namesIn(scans.train));
  for (const [split, each] of Object.entries(scans)) {
    const unseen = namesIn(each).findIndex((name) => {
      const meant = known.has(name) ? name : classAmong([...known], name);
      if (meant && meant !== name)
        warn(`In the split ${split}, the class "${name}" is taken for train's "${meant}".`);
      return meant === undefined;
    });
    if (unseen < 0) continue;
    throw new UserError(
      `${each.labels?.firstNames[unseen]} has the class "${namesIn(each)[unseen]}", which train lacks: it has ${listed(sortedNames(known))}. Mend it, or list the classes to keep under \`classes\`.`,
      ['splits', split],
    );
  }
  return inGivenOrder(known, declared);
}

function poolOf({ fingerprints, labels, groups, count }: Scan, kept: Source['labels']): Pool | undefined {
  if (!fingerprints) return undefined;
  const names = namesOf(labels);
  const places = new Map(sortedNames(names).map((name, place) => [name, place]));
  return {
    fingerprints: fingerprints.values(),
    strata: kept && labels?.codes.values().map((code) => places.get(names[code]) as number),
    groups:
      groups.codes.length === count ? { codes: groups.codes.values(), names: namesOf(groups) } : undefined,
    isKept: (row) => kept?.[row] !== -1,
  };
}

export interface ScannedData {
  /** In the order in which they are numbered. Nothing if the targets are not classes. */
  classes?: string[];
  sources: Record<string, Source>;
}

export function resolveClasses(scans: Record<string, Scan>, selection: Selection, warn: Warn): ScannedData {
  const classes = hasClasses(scans, selection, warn) ? chooseClasses(scans, selection, warn) : undefined;
  const classOption = (['classes', 'perClass'] as const).find((option) => selection[option]);
  if (!classes && classOption) {
    const hasMasks = Object.values(scans).some(({ first }) => typeof first?.target === 'function');
    const advice =
      hasMasks && classOption === 'classes' ? " List those of masks in the format's own `classes`." : '';
    throw new UserError(
      `\`${classOption}\` needs targets that are classes, and this data has none.${advice}`,
      [classOption],
    );
  }
  warnOfNearDuplicates(classes ?? [], 'The classes include', warn);
  const numbers = new Map(classes?.map((name, id) => [name, id]));
  const numberOf = (name: string): number | undefined =>
    numbers.get(name) ??
    (classes && !selection.classes ? numbers.get(classAmong(classes, name) ?? name) : undefined);
  const sources = mapValues(scans, (found, split): Source => {
    const { count, labels, firstLabelled } = found;
    if (classes && firstLabelled && !labels)
      throw new UserError(`The targets are classes, but that of ${firstLabelled} is not.`, ['splits', split]);
    const renumbered = namesOf(labels).map((name) => numberOf(name) ?? -1);
    const kept = classes && labels?.codes.values().map((code) => renumbered[code]);
    return { count, labels: kept, pool: poolOf(found, kept) };
  });
  return { classes, sources };
}
