// From what a reader gives to the splits that are stored: checked, selected, and with classes and tokens numbered.
import { mapValues, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { counted, shapeText } from '../common/wording.ts';
import { ints, type NdArrays, takeRows } from '../compute/arrays.ts';
import { type Column, END, portOf, SPECIAL_TOKENS, UNKNOWN } from './columns.ts';
import { type RawColumn, type RawSplit, rowCount } from './readers/reader.ts';
import { classNames, type Picked, pickSplits, type Selection } from './selection.ts';
import type { Split } from './splits.ts';

function columnsOf({ inputs, targets }: RawSplit): RawColumn[] {
  return targets ? [...inputs, targets] : inputs;
}

function formOf(column: RawColumn): string {
  return column.kind === 'text'
    ? 'text'
    : `${column.kind} of shape ${shapeText(column.array.shape.slice(1))}`;
}

function checkAlike(raw: Record<string, RawSplit>): void {
  const labelled = Object.values(raw).find(({ targets }) => targets);
  const [model] = Object.values(raw);
  for (const [split, each] of Object.entries(raw)) {
    const [first, ...others] = columnsOf(each);
    const uneven = others.find((column) => rowCount(column) !== rowCount(first));
    if (uneven) {
      const message = `${first.file} has ${counted(rowCount(first), 'sample')}, but ${uneven.file} has ${rowCount(uneven)}. They must pair up.`;
      throw new UserError(message, ['splits', split]);
    }
    const forms = ({ inputs }: RawSplit): string => inputs.map(formOf).join(' and ');
    const [wanted, found] =
      each.targets && labelled?.targets && forms(each) === forms(model)
        ? [formOf(labelled.targets), formOf(each.targets)]
        : [forms(model), forms(each)];
    if (wanted !== found)
      throw new UserError(`The split ${split} holds ${found}, but an earlier one holds ${wanted}.`, [
        'splits',
        split,
      ]);
  }
}

/** `seen` is what the vocabulary is made from: the training samples, where there are any. */
function describe(
  all: readonly RawColumn[],
  seen: readonly [RawColumn, number[]][],
  classes: string[] = [],
): Column {
  const [first] = all;
  if (first.kind === 'text') {
    const tokens = seen.flatMap(([column, rows]) =>
      column.kind === 'text' ? rows.flatMap((row) => column.rows[row]) : [],
    );
    return {
      kind: 'text',
      vocabulary: unique([...SPECIAL_TOKENS, ...unique(tokens).sort()]),
      separator: first.separator,
    };
  }
  const shape = first.array.shape.slice(1);
  if (first.kind === 'classes') return { kind: 'classes', names: classes };
  if (first.kind !== 'ids')
    return { kind: 'values', shape, divisor: first.kind === 'pixels' ? 255 : undefined };
  const largest = all.map((column) =>
    column.kind === 'text' ? 0 : (column.array.values as Int32Array).reduce((a, b) => Math.max(a, b), 0),
  );
  return { kind: 'ids', shape, size: Math.max(...largest) + 1 };
}

function encode(name: string, raw: RawColumn, column: Column, rows: readonly number[]): NdArrays {
  if (raw.kind === 'text') {
    // A literal <pad> in the text is an unknown word, not padding.
    const numbers = new Map(
      (column.kind === 'text' ? column.vocabulary : []).map((token, id) => [token, Math.max(id, UNKNOWN)]),
    );
    const samples = rows.map((row) => [...raw.rows[row].map((token) => numbers.get(token) ?? UNKNOWN), END]);
    let end = 0;
    const ends = samples.map((sample) => {
      end += sample.length;
      return end;
    });
    return { [name]: ints([end], samples.flat()), [`${name}.ends`]: ints([rows.length], ends) };
  }
  if (column.kind !== 'classes') return { [name]: takeRows(raw.array, rows) };
  const numbers = new Map(column.names.map((label, id) => [Number(label), id]));
  return {
    [name]: ints(
      [rows.length],
      rows.map((row) => numbers.get(raw.array.values[row]) as number),
    ),
  };
}

export function buildSplits(raw: Record<string, RawSplit>, selection: Selection): Record<string, Split> {
  checkAlike(raw);
  const sources = mapValues(raw, (split) => ({
    count: rowCount(columnsOf(split)[0]),
    labels: split.targets?.kind === 'classes' ? split.targets.array.values : undefined,
  }));
  const classes = classNames(sources, selection);
  const picked = pickSplits(sources, selection);

  const teachers: Picked[] = picked.train ? [picked.train] : Object.values(picked);
  const columnAt = (pick: (split: RawSplit) => RawColumn | undefined): Column | undefined => {
    const all = Object.values(raw).flatMap((split) => pick(split) ?? []);
    const seen = teachers.flatMap(({ source, rows }): [RawColumn, number[]][] => {
      const column = pick(raw[source]);
      return column ? [[column, rows]] : [];
    });
    return all.length > 0 ? describe(all, seen, classes) : undefined;
  };
  const inputs = Object.values(raw)[0].inputs.map(
    (_, index) => columnAt((split) => split.inputs[index]) as Column,
  );
  const targets = columnAt((split) => split.targets);
  if (unique(inputs.map(portOf)).length < inputs.length) {
    throw new UserError(
      'Two inputs have the same form. Images are [samples, height, width, channels], and frames [samples, time, features].',
      ['splits'],
    );
  }

  return mapValues(picked, ({ source, rows }) => {
    const split = raw[source];
    const encoded = inputs.map((column, index) => encode(portOf(column), split.inputs[index], column, rows));
    if (split.targets && targets) encoded.push(encode('targets', split.targets, targets, rows));
    return {
      count: rows.length,
      inputs: Object.fromEntries(inputs.map((column) => [portOf(column), column])),
      targets: split.targets && targets,
      arrays: Object.assign({}, ...encoded),
    };
  });
}
