// Which of a table's rows are shown, and in what order.
import type { Cell, Row, Table } from '../../src/report/content/sweeps.ts';

const COMPARISON = /^(<=|>=|<|>|!=|=)\s*(.*)$/;
const ORDERS: Record<string, (a: number, b: number) => boolean> = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
};

const numberIn = (text: string): number => (text.trim() ? Number(text) : Number.NaN);

/** A filter is a comparison such as `>0.9`, a range such as `2..8`, an exact `=text`, or a piece of the text. Nothing if it makes no sense. */
export function testOf(filter: string): ((cell: Cell) => boolean) | undefined {
  const [, operator, operand] = COMPARISON.exec(filter.trim()) ?? [];
  if (operator in ORDERS) {
    const bound = numberIn(operand);
    return Number.isNaN(bound) ? undefined : ({ value = Number.NaN }) => ORDERS[operator](value, bound);
  }
  if (operator)
    return ({ text, value }) => (text === operand || value === numberIn(operand)) === (operator === '=');
  const [low, high] = filter.split('..').map(numberIn);
  if (low <= high) return ({ value = Number.NaN }) => value >= low && value <= high;
  const piece = filter.trim().toLowerCase();
  // A number is matched from its start, so that 0.1 does not find 10.1.
  return ({ text, value }) =>
    value === undefined
      ? text.toLowerCase().includes(piece)
      : value === numberIn(piece) || text.startsWith(piece);
}

/** `filters` are by the names of columns. */
export function filtered({ columns, rows }: Table, filters: ReadonlyMap<string, string>): Row[] {
  const tests = columns.map(({ name }) => (filters.get(name) ? testOf(filters.get(name) ?? '') : undefined));
  return rows.filter(({ cells }) => tests.every((test, at) => test?.(cells[at]) ?? true));
}

/** Rows with no value come last, whichever way it goes. */
export function sorted(rows: readonly Row[], column: number, isDescending: boolean): Row[] {
  const isEmpty = ({ text, value }: Cell): number => Number(text === '' || Number.isNaN(value));
  return rows.toSorted(({ cells: { [column]: a } }, { cells: { [column]: b } }) => {
    const areNumbers = a.value !== undefined && b.value !== undefined;
    const order = areNumbers
      ? Number(a.value) - Number(b.value)
      : a.text.localeCompare(b.text, 'en', { numeric: true });
    return isEmpty(a) - isEmpty(b) || (isDescending ? -order : order) || 0;
  });
}

/** Whether its score can stand beside the others'. One that was stopped is from an earlier epoch. */
export function hasFinished({ state }: Row): boolean {
  return state === 'done' || state === 'stopped early';
}
