// An expression's value is a table: one row for each combination of the sweep axes that it leaves open.
import { filterEntries, groupBy, mean, sampleDeviation, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import {
  agree,
  axisNamed,
  type CopiesOf,
  type Copy,
  type Ending,
  idOf,
  type Matrix,
  selectedCopies,
} from './axes.ts';
import { type Expression, INFERENCES, type MetricReference, type Reduction } from './parse.ts';
import { marginOfError, pValue, standardError } from './statistics.ts';

export interface Row {
  matrix: Matrix;
  /** 1 or 0 for a comparison, and null where a metric is not there. */
  value: number | null;
  /** A copy that it reads ended without that metric, which counts as NaN. */
  ending?: Ending;
}

export interface Scope {
  copies: CopiesOf<Copy>;
  metric(copy: Copy, reference: MetricReference): number | Ending | undefined;
  /** A reduction over a copy that diverged or was stopped is NaN. Otherwise it leaves that copy out. */
  needsAll?: boolean;
  /** Axes held at one value, also inside `mean` and the like. */
  fixed?: Matrix;
  /** Called for each metric and each reduction, with the text that names it. */
  onValue?(name: string, value: number): void;
  /** Called for a value that cannot be computed, although its metrics are there. */
  onProblem?(problem: string): void;
}

const DEFAULT_LEVEL = 0.95;

const OPERATORS: Record<string, (values: readonly number[], how: Partial<Reduction>) => number | boolean> = {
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
  std: (values) => sampleDeviation(values),
  count: (values) => values.length,
  sem: standardError,
  ciLow: (values, { level = DEFAULT_LEVEL }) => mean(values) - marginOfError(values, level),
  ciHigh: (values, { level = DEFAULT_LEVEL }) => mean(values) + marginOfError(values, level),
  pValue: (values, { alternative = 'twoSided' }) => pValue(values, alternative),
};

function compute(
  operator: string,
  values: readonly (number | null)[],
  how: Partial<Reduction> = {},
): number | null {
  return values.includes(null) ? null : Number(OPERATORS[operator](values as number[], how));
}

function endingOf(rows: readonly Row[]): Ending | undefined {
  return (rows.find(({ ending }) => ending === 'diverged') ?? rows.find(({ ending }) => ending))?.ending;
}

function metricRows(reference: MetricReference, scope: Scope): Row[] {
  const { matches, fixedAxes } = selectedCopies(reference, scope.copies(reference.name));
  return matches.flatMap((copy): Row[] => {
    const matrix = filterEntries(copy.matrix, (_, axis) => !fixedAxes.includes(axis));
    if (!agree(matrix, scope.fixed ?? {})) return [];
    const value = scope.metric(copy, reference) ?? null;
    if (typeof value === 'string') return [{ matrix, value: Number.NaN, ending: value }];
    const epoch = reference.epoch === undefined ? '' : `@${reference.epoch}`;
    if (value !== null) scope.onValue?.(`${copy.id}${epoch}.${reference.member}`, value);
    return [{ matrix, value }];
  });
}

function reducedAxes({ over, operator, text }: Reduction, rows: readonly Row[]): string[] {
  const axes = unique(rows.flatMap(({ matrix }) => Object.keys(matrix)));
  if (INFERENCES.includes(operator) && over?.includes('seed') && !axes.includes('seed')) {
    const instead = axes.length > 0 ? `, or name another axis, as in: over=${axes[0]}` : '';
    throw new UserError(
      `${text} needs several seeds. Add \`matrix: { seed: [1, 2, 3] }\` to a node${instead}.`,
    );
  }
  return over?.map((name) => axisNamed(name, `What ${text} reads`, axes)) ?? axes;
}

/** One row for each combination of the axes that it does not run over. */
function reduce(reduction: Reduction, rows: readonly Row[], scope: Scope): Row[] {
  if (rows.length === 0) return [];
  const { operator, text } = reduction;
  const axes = reducedAxes(reduction, rows);
  const rest = ({ matrix }: Row): Matrix => filterEntries(matrix, (_, axis) => !axes.includes(axis));
  return [...groupBy(rows, (row) => idOf(text, rest(row)))].map(([name, group]): Row => {
    const values = group.filter(({ ending }) => !ending).map((row) => row.value);
    const ending = endingOf(group);
    if (ending && (scope.needsAll || (values.length === 0 && operator !== 'count')))
      return { matrix: rest(group[0]), value: Number.NaN, ending };
    const isTooFew = INFERENCES.includes(operator) && values.length < 2;
    if (isTooFew)
      scope.onProblem?.(`${name} needs at least two values of ${listed(axes)}, and has ${values.length}.`);
    const value = isTooFew ? null : compute(operator, values, reduction);
    if (value !== null) scope.onValue?.(name, value);
    return { matrix: rest(group[0]), value };
  });
}

export function evaluate(expression: Expression, scope: Scope): Row[] {
  if (expression.kind === 'number') return [{ matrix: {}, value: expression.value }];
  if (expression.kind === 'metric') return metricRows(expression.reference, scope);
  const tables = expression.operands.map((operand) => evaluate(operand, scope));
  if (expression.kind === 'reduce') return reduce(expression, tables[0], scope);
  const joined = tables.reduce<{ matrix: Matrix; parts: Row[] }[]>(
    (rows, table) =>
      rows.flatMap(({ matrix, parts }) =>
        table
          .filter((row) => agree(row.matrix, matrix))
          .map((row) => ({ matrix: { ...matrix, ...row.matrix }, parts: [...parts, row] })),
      ),
    [{ matrix: {}, parts: [] }],
  );
  return joined.map(({ matrix, parts }) => ({
    matrix,
    value: compute(
      expression.operator,
      parts.map(({ value }) => value),
    ),
    ending: endingOf(parts),
  }));
}

/** False if the expression reduces or fixes the axis wherever it reads a metric. */
export function isOpen(expression: Expression, axis: string): boolean {
  if (expression.kind === 'number') return false;
  if (expression.kind === 'metric') return !(axis in expression.reference.selector);
  if (expression.kind === 'reduce' && (expression.over?.includes(axis) ?? true)) return false;
  return expression.operands.some((operand) => isOpen(operand, axis));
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
