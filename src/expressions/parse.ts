// The small language of claims and `select`: numbers, metrics, arithmetic, comparisons and a few functions.
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import { LIMITS } from '../common/limits.ts';
import { parseReference, REFERENCE_HEAD, type Reference } from '../common/links.ts';

export type MetricReference = Reference & { member: string };

export type Expression =
  | { kind: 'number'; value: number }
  | { kind: 'metric'; reference: MetricReference }
  | { kind: 'apply'; operator: string; operands: Expression[] }
  /** A function over the axes that its operand leaves open. */
  | { kind: 'reduce'; operator: string; operands: [Expression]; text: string };

type ValueType = 'number' | 'truth';

const COMPARISONS = ['<', '<=', '>', '>=', '==', '!='];
const LOGIC = ['and', 'or'];
/** From the loosest to the tightest. */
const PRECEDENCE = [['or'], ['and'], COMPARISONS, ['+', '-'], ['*', '/']];
const FUNCTIONS = ['abs', 'mean', 'std', 'min', 'max'];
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

  function call(name: string, depth: number): Expression {
    const start = matches[at - 2].index;
    if (!FUNCTIONS.includes(name))
      throw new UserError(`There is no function "${name}". ${suggestion(name, FUNCTIONS)}`);
    const operands = [binary(0, depth + 1)];
    while (['min', 'max'].includes(name) && take(',')) operands.push(binary(0, depth + 1));
    if (!take(')')) throw unexpected('")"');
    const applied = apply(name, operands);
    if (name === 'abs' || operands.length > 1) return applied;
    const source = text.slice(start, matches[at - 1].index + matches[at - 1][0].length).trim();
    return { kind: 'reduce', operator: name, operands: [operands[0]], text: source };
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
