// An expression's value is a table: one row for each combination of the sweep axes that it leaves open.
import { filterEntries, mean, sampleDeviation } from '../common/collections.ts';
import { agree, type CopiesOf, type Copy, type Matrix, selectedCopies } from './axes.ts';
import type { Expression, MetricReference } from './parse.ts';

export interface Row {
  matrix: Matrix;
  /** 1 or 0 for a comparison, and null where a metric is not there. */
  value: number | null;
}

export interface Scope {
  copies: CopiesOf<Copy>;
  metric(copy: Copy, reference: MetricReference): number | undefined;
  /** Axes held at one value, also inside `mean` and the like. */
  fixed?: Matrix;
  /** Called for each metric and each reduction, with the text that names it. */
  onValue?(name: string, value: number): void;
}

const OPERATORS: Record<string, (values: readonly number[]) => number | boolean> = {
  '+': ([a, b]) => a + b,
  '-': ([a, b]) => a - b,
  '*': ([a, b]) => a * b,
  '/': ([a, b]) => a / b,
  '<': ([a, b]) => a < b,
  '<=': ([a, b]) => a <= b,
  '>': ([a, b]) => a > b,
  '>=': ([a, b]) => a >= b,
  '==': ([a, b]) => a === b,
  // No comparison holds for NaN, so that a broken metric cannot make a claim true.
  '!=': ([a, b]) => a < b || a > b,
  and: ([a, b]) => a && b,
  or: ([a, b]) => a || b,
  abs: ([a]) => Math.abs(a),
  min: (values) => values.reduce((a, b) => Math.min(a, b)),
  max: (values) => values.reduce((a, b) => Math.max(a, b)),
  mean,
  std: sampleDeviation,
};

function compute(operator: string, values: readonly (number | null)[]): number | null {
  return values.length === 0 || values.includes(null)
    ? null
    : Number(OPERATORS[operator](values as number[]));
}

function metricRows(reference: MetricReference, scope: Scope): Row[] {
  const { matches, fixedAxes } = selectedCopies(reference, scope.copies(reference.name));
  return matches.flatMap((copy) => {
    const matrix = filterEntries(copy.matrix, (_, axis) => !fixedAxes.includes(axis));
    if (!agree(matrix, scope.fixed ?? {})) return [];
    const value = scope.metric(copy, reference) ?? null;
    const epoch = reference.epoch === undefined ? '' : `@${reference.epoch}`;
    if (value !== null) scope.onValue?.(`${copy.id}${epoch}.${reference.member}`, value);
    return [{ matrix, value }];
  });
}

export function evaluate(expression: Expression, scope: Scope): Row[] {
  if (expression.kind === 'number') return [{ matrix: {}, value: expression.value }];
  if (expression.kind === 'metric') return metricRows(expression.reference, scope);
  const tables = expression.operands.map((operand) => evaluate(operand, scope));
  if (expression.kind === 'reduce') {
    const values = tables[0].map((row) => row.value);
    const value = compute(expression.operator, values);
    if (value !== null) scope.onValue?.(expression.text, value);
    return [{ matrix: {}, value }];
  }
  const joined = tables.reduce<{ matrix: Matrix; values: (number | null)[] }[]>(
    (rows, table) =>
      rows.flatMap(({ matrix, values }) =>
        table
          .filter((row) => agree(row.matrix, matrix))
          .map((row) => ({ matrix: { ...matrix, ...row.matrix }, values: [...values, row.value] })),
      ),
    [{ matrix: {}, values: [] }],
  );
  return joined.map(({ matrix, values }) => ({ matrix, value: compute(expression.operator, values) }));
}

export interface Read<Each> {
  copy: Each;
  reference: MetricReference;
  /** It is read inside `mean` or the like, or by a selector, and so whatever the reader's own place in the sweep. */
  reduced: boolean;
}

/** Every copy whose metrics the expression may read. Throws a UserError for an unknown node, axis or value. */
export function nodesRead<Each extends Copy>(
  expression: Expression,
  copies: CopiesOf<Each>,
  reduced = false,
): Read<Each>[] {
  if (expression.kind === 'number') return [];
  if (expression.kind !== 'metric') {
    return expression.operands.flatMap((operand) =>
      nodesRead(operand, copies, reduced || expression.kind === 'reduce'),
    );
  }
  const { reference } = expression;
  const { matches, fixedAxes } = selectedCopies(reference, copies(reference.name));
  return matches.map((copy) => ({ copy, reference, reduced: reduced || fixedAxes.length > 0 }));
}
