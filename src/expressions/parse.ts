// The small language of claims and `select`: numbers, metrics, arithmetic, comparisons and a few functions.
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import { LIMITS } from '../common/limits.ts';
import { parseReference, REFERENCE_HEAD, type Reference } from '../common/links.ts';
import type { Alternative } from './statistics.ts';

export type MetricReference = Reference & { member: string };

/** A function over the copies of a sweep. */
export interface Reduction {
  kind: 'reduce';
  operator: string;
  operands: [Expression];
  text: string;
  /** The axes that it runs over. Default: all that its operand leaves open. */
  over?: string[];
  /** Of a confidence interval. */
  level?: number;
  /** Of a test, whose operand is the difference of the two sides. */
  alternative?: Alternative;
}

export type Expression =
  | { kind: 'number'; value: number }
  | { kind: 'metric'; reference: MetricReference }
  | { kind: 'apply'; operator: string; operands: Expression[] }
  | Reduction;

type ValueType = 'number' | 'truth';

const COMPARISONS = ['<', '<=', '>', '>=', '==', '!='];
const LOGIC = ['and', 'or'];
/** From the loosest to the tightest. */
const PRECEDENCE = [['or'], ['and'], COMPARISONS, ['+', '-'], ['*', '/']];
const INTERVALS = ['ciLow', 'ciHigh'];
/** These take their values for independent draws, so they run over the seeds unless they are told otherwise. */
export const INFERENCES: readonly string[] = ['sem', ...INTERVALS, 'pValue'];
const FUNCTIONS = ['abs', 'mean', 'std', 'min', 'max', 'count', ...INFERENCES];
const ALTERNATIVES: Record<string, Alternative> = {
  '>': 'greater',
  '>=': 'greater',
  '<': 'less',
  '<=': 'less',
  '!=': 'twoSided',
};
const MOST_TOKENS = 2000;

const NUMBER = String.raw`(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?`;
// Within a metric's name, a hyphen before a letter is part of it unless a node's name and a dot or bracket follow.
const WORD = String.raw`[\p{L}\p{N}_]+`;
const MEMBER = String.raw`(?:\.${WORD}(?:-\p{L}[\p{L}\p{N}_]*(?![\p{L}\p{N}_.[(@]))*)+`;
const TOKEN = String.raw`\s*(${REFERENCE_HEAD}${MEMBER}|${NUMBER}|${WORD}|[<>=!]=|\S)`;

function typeOf(expression: Expression): ValueType {
  return expression.kind === 'apply' && [...COMPARISONS, ...LOGIC].includes(expression.operator)
    ? 'truth'
    : 'number';
}

function apply(operator: string, operands: Expression[]): Expression {
  const wanted = LOGIC.includes(operator) ? 'truth' : 'number';
  if (operands.every((operand) => typeOf(operand) === wanted)) return { kind: 'apply', operator, operands };
  throw new UserError(
    wanted === 'truth'
      ? `\`${operator}\` joins two comparisons, as in: a.loss < 1 ${operator} b.loss < 1.`
      : `\`${operator}\` takes numbers, not a comparison. Join comparisons with \`and\`.`,
  );
}

function testOf(comparison: Expression): Pick<Reduction, 'operands' | 'alternative'> {
  if (comparison.kind !== 'apply' || !Object.hasOwn(ALTERNATIVES, comparison.operator))
    throw new UserError(
      '`pValue` takes one comparison with <, > or !=, as in: pValue(a.loss < b.loss) < 0.05.',
    );
  return { operands: [apply('-', comparison.operands)], alternative: ALTERNATIVES[comparison.operator] };
}

export function parseExpression(text: string, wanted: ValueType = 'number'): Expression {
  const matches = [...text.matchAll(new RegExp(TOKEN, 'guy'))];
  const tokens = matches.map((match) => match[1]);
  if (tokens.length > MOST_TOKENS)
    throw new UserError(`An expression can have at most ${MOST_TOKENS} parts.`);
  let at = 0;

  function unexpected(expected: string): UserError {
    const found = at < tokens.length ? `found "${tokens[at]}"` : 'it ends';
    const hint =
      { '=': ' To compare, write ==.', '&': ' Write `and`.', '|': ' Write `or`.' }[tokens[at]] ?? '';
    return new UserError(`This expression needs ${expected}, but ${found}.${hint}`);
  }

  function take(token: string): boolean {
    if (tokens[at] !== token) return false;
    at++;
    return true;
  }

  function axis(): string {
    if (!/^[\p{L}_]/u.test(tokens[at] ?? '')) throw unexpected("an axis's name");
    return tokens[at++];
  }

  function axes(): string[] {
    if (!take('[')) return [axis()];
    const names = [axis()];
    while (take(',')) names.push(axis());
    if (!take(']')) throw unexpected('"]"');
    return names;
  }

  function level(): number {
    const value = Number(tokens[at]);
    if (!(value > 0 && value < 1)) throw unexpected('a level between 0 and 1, such as 0.99');
    at++;
    return value;
  }

  /** The arguments after the first. */
  function moreArguments(
    name: string,
    depth: number,
  ): Pick<Reduction, 'over' | 'level'> & { more: Expression[] } {
    const given: ReturnType<typeof moreArguments> = { more: [] };
    const names = ['over', ...(INTERVALS.includes(name) ? ['level'] : [])];
    while (name !== 'abs' && take(',')) {
      const isNamed = tokens[at + 1] === '=';
      if (!isNamed && ['min', 'max'].includes(name)) given.more.push(binary(0, depth + 1));
      else if (isNamed && names.includes(tokens[at]) && !(tokens[at] in given)) {
        at += 2;
        Object.assign(given, tokens[at - 2] === 'over' ? { over: axes() } : { level: level() });
      } else throw unexpected(names.map((each) => `${each}=…`).join(' or '));
    }
    return given;
  }

  function call(name: string, depth: number): Expression {
    const start = matches[at - 2].index;
    if (!FUNCTIONS.includes(name))
      throw new UserError(`There is no function "${name}". ${suggestion(name, FUNCTIONS)}`);
    const first = binary(0, depth + 1);
    const { more, ...named } = moreArguments(name, depth);
    if (!take(')')) throw unexpected('")"');
    if (more.length > 0 && named.over) throw new UserError(`With \`over\`, ${name} takes one value.`);
    const applied = name === 'pValue' ? first : apply(name, [first, ...more]);
    if (name === 'abs' || more.length > 0) return applied;
    const source = text.slice(start, matches[at - 1].index + matches[at - 1][0].length).trim();
    const over = INFERENCES.includes(name) ? ['seed'] : undefined;
    const test = name === 'pValue' ? testOf(first) : {};
    return { kind: 'reduce', operator: name, operands: [first], text: source, over, ...named, ...test };
  }

  function primary(depth: number): Expression {
    if (depth > LIMITS.nesting)
      throw new UserError(`An expression can nest at most ${LIMITS.nesting} levels deep.`);
    if (take('-')) return apply('-', [{ kind: 'number', value: 0 }, primary(depth + 1)]);
    if (take('(')) {
      const inner = binary(0, depth + 1);
      if (!take(')')) throw unexpected('")"');
      return inner;
    }
    const token = tokens[at] ?? '';
    const reference = parseReference(token);
    if (!reference && !/^\.?\d/.test(token)) throw unexpected('a number or a metric');
    at++;
    if (!reference) return { kind: 'number', value: Number(token) };
    if (reference.member !== undefined)
      return { kind: 'metric', reference: { ...reference, member: reference.member } };
    if (take('(')) return call(token, depth);
    throw new UserError(`"${token}" is not a metric. Write NODE.METRIC, such as valid.accuracy.`);
  }

  function binary(level: number, depth: number): Expression {
    if (level === PRECEDENCE.length) return primary(depth);
    let left = binary(level + 1, depth);
    while (PRECEDENCE[level].includes(tokens[at]))
      left = apply(tokens[at++], [left, binary(level + 1, depth)]);
    return left;
  }

  const expression = binary(0, 0);
  if (at < tokens.length) throw unexpected('an operator');
  if (typeOf(expression) === wanted) return expression;
  throw new UserError(
    wanted === 'truth'
      ? 'A check must compare something, as in: best.accuracy > 0.9.'
      : 'This must give a number, not a comparison.',
  );
}
