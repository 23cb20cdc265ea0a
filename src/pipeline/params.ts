// Fills `${name}` in.

import { unique } from '../common/collections.ts';
import { withoutPlaceholders } from '../common/credentials.ts';
import { suppress } from '../common/errors.ts';
import { inline, suggestion } from '../common/format.ts';
import { LIMITS, limitText } from '../common/limits.ts';
import { parseReference, type Template } from '../common/links.ts';
import { problemAt, type Span } from '../common/source.ts';
import { type Copy, settingsOf } from '../expressions/axes.ts';
import { keepsSpelling, spellingOf } from './spelling.ts';
import { child, childrenOf, mapChildren, type Scalar, type Tree, toPlain } from './yaml/tree.ts';

/** A param's tree, by name. */
export interface Params {
  get(name: string): Tree | undefined;
  names(): string[];
  /** Within a copy: its value on the axis with this name. A param of that name comes first. */
  axis?(name: string): Tree | undefined;
  /** Shared by a whole pipeline: how many more values may be written out. */
  budget: { values: number };
}

export const PLACEHOLDER = /\$\$\{|\$\{([^{}]*)\}|\$\{/g;
export const MUST_BE_GIVEN = '???';

/** The params that a tree mentions, directly or through other params. */
export function paramsUsed(root: Tree | undefined, params: Params, used = new Set<string>()): Set<string> {
  // A set visits what is added to it, and an aliased tree only once.
  const trees = new Set(root ? [root] : []);
  for (const tree of trees) {
    if (tree.kind !== 'scalar') for (const each of childrenOf(tree)) trees.add(each);
    if (tree.kind !== 'scalar' || typeof tree.value !== 'string' || !tree.value.includes('${')) continue;
    for (const [, path = ''] of tree.value.matchAll(PLACEHOLDER)) {
      const [name] = path.trim().split('.');
      const value = params.get(name);
      if (!value) continue;
      used.add(name);
      trees.add(value);
    }
  }
  return used;
}

interface Scope {
  params: Params;
  /** The params being filled in, outermost first. */
  open: readonly string[];
  /** Gives templates instead of text. */
  asTemplate: boolean;
  /** The params filled in so far, each with its number of values. */
  filled: Map<string, { tree: Tree; values: number }>;
}

function spend(values: number, span: Span, { params }: Scope): void {
  params.budget.values -= values;
  if (params.budget.values >= 0) return;
  throw problemAt(
    span,
    `Params and sweeps expand the pipeline to more than ${limitText('values')} values, which is the limit.`,
  );
}

function lookUp(path: string, span: Span, scope: Scope, asTemplate = false): Tree {
  const [first, ...parts] = path.split('.');
  const axis = scope.params.get(first) ? undefined : scope.params.axis?.(path);
  const [name, rest] = axis ? [path, []] : [first, parts];
  const param = axis ?? scope.params.get(name);
  if (!param) {
    const literal = scope.asTemplate ? ` For the shell's own variable, write $${name} or $\${${path}}.` : '';
    const advice =
      name === 'nodes'
        ? '${nodes.…} works only in the `run` and `env` of a command.'
        : suggestion(name, unique(scope.params.names()));
    throw problemAt(span, `There is no param "${name}". ${advice}${literal}`);
  }
  if (scope.open.length > LIMITS.nesting)
    throw problemAt(span, `Params refer to each other more than ${LIMITS.nesting} deep, which is the limit.`);
  if (scope.open.includes(name)) {
    throw problemAt(span, `These params never come to a value: ${[...scope.open, name].join(' → ')}.`);
  }
  const value = rest.reduce<Tree | undefined>(child, param);
  if (!value) throw problemAt(span, `The param ${name} has no "${rest.join('.')}".`);
  if (value.kind === 'scalar' && value.value === MUST_BE_GIVEN) {
    throw problemAt(value.span, `The param ${path} must be given: add --set ${path}=VALUE.`);
  }
  // A second use shares the first one's tree, so a runaway expansion is counted and never built.
  const known = scope.filled.get(`${asTemplate} ${path}`);
  if (known) {
    spend(known.values, span, scope);
    return known.tree;
  }
  const before = scope.params.budget.values;
  const tree = fill(value, { ...scope, open: [...scope.open, name], asTemplate });
  scope.filled.set(`${asTemplate} ${path}`, { tree, values: before - scope.params.budget.values });
  return tree;
}

/** `64_32` for `[64, 32]`, so that it can stand in a path. */
function asFileName(value: Tree): string {
  return (
    inline(toPlain(value))
      .match(/[\p{L}\p{N}.+-]+/gu)
      ?.join('_') ?? 'none'
  );
}

function wordsOf(path: string, span: Span, scope: Scope): string[] {
  const value = lookUp(path, span, scope);
  const isWord = (item: Tree): boolean => item.kind === 'scalar' && item.value !== null;
  const isList = value.kind === 'list' && value.items.every(isWord) && scope.params.get(path.split('.')[0]);
  if (!isWord(value) && !isList && scope.params.axis?.(path)) return [asFileName(value)];
  return (value.kind === 'list' ? value.items : [value]).map((item) => {
    if (item.kind === 'scalar' && item.value !== null)
      return keepsSpelling(item) ? spellingOf(item) : String(item.value);
    const kind = item.kind === 'scalar' ? 'null' : `a ${item.kind}`;
    throw problemAt(span, `The param ${path} cannot go into text, since it is ${kind}.`);
  });
}

function partsOf(text: string, span: Span, scope: Scope): Template['parts'] {
  const parts: Template['parts'] = [];
  let end = 0;
  for (const match of text.matchAll(PLACEHOLDER)) {
    parts.push(text.slice(end, match.index));
    end = match.index + match[0].length;
    const path = match[1]?.trim();
    if (match[0] === '$${') parts.push('${');
    else if (path === undefined)
      throw problemAt(span, 'This `${` is never closed. For a literal one, write `$${`.');
    else if (scope.asTemplate && path.startsWith('nodes.')) {
      const reference = parseReference(path.slice('nodes.'.length));
      if (!reference?.member)
        throw problemAt(span, `Write an upstream output as \${nodes.NAME.OUTPUT}, not \${${path}}.`);
      parts.push({ $link: 'node', ...reference, id: '' });
    } else parts.push({ param: wordsOf(path, span, scope) });
  }
  return [...parts, text.slice(end)].filter((part) => part !== '');
}

function fillText(scalar: Scalar, text: string, scope: Scope): Tree {
  if (text === MUST_BE_GIVEN)
    throw problemAt(scalar.span, 'This value must be given: add --set NODE.OPTION=VALUE.');
  if (!text.includes('${')) return scalar;
  const alone = /^\$\{([^{}]*)\}$/.exec(text)?.[1].trim();
  if (alone !== undefined && !(scope.asTemplate && alone.startsWith('nodes.'))) {
    // If a whole command is one param, that param's own text becomes the template.
    const value = lookUp(alone, scalar.span, scope, scope.asTemplate);
    return value.kind === 'scalar' ? { ...value, raw: text } : value;
  }
  const parts = partsOf(text, scalar.span, scope);
  const pieces = parts.map((part) => {
    if (typeof part === 'string') return part;
    return 'param' in part ? part.param.join(' ') : `\${nodes.${part.text}}`;
  });
  if (pieces.reduce((length, piece) => length + piece.length, 0) > LIMITS.textLength) {
    throw problemAt(
      scalar.span,
      `Params expand this to more than ${limitText('textLength')} characters, which is the limit.`,
    );
  }
  const filled = pieces.join('');
  return {
    ...scalar,
    raw: text,
    value: scope.asTemplate ? { $link: 'template', text: filled, parts } : filled,
  };
}

function fill(tree: Tree, scope: Scope, templates: readonly string[] = []): Tree {
  spend(1, tree.span, scope);
  if (tree.kind === 'scalar') {
    if (typeof tree.value === 'string') return fillText(tree, tree.value, scope);
    // An argument such as 1.10 or 007 reaches a program as it was typed.
    const isWord =
      scope.asTemplate && tree.value !== null && (scope.open.length === 0 || keepsSpelling(tree));
    return isWord ? { ...tree, value: tree.text ?? spellingOf(tree) } : tree;
  }
  return mapChildren(tree, (value, name) =>
    fill(value, templates.includes(name) ? { ...scope, asTemplate: true } : scope),
  );
}

/** Under the options named in `templates`, text with params becomes a Template. */
export function fillParams(tree: Tree, params: Params, templates: readonly string[] = []): Tree {
  return fill(tree, { params, open: [], asTemplate: false, filled: new Map() }, templates);
}

/** For a run's record: the values of the params that no axis changes. One that nothing uses may have none. */
export function fixedParams(params: Params, copies: readonly Copy[]): Record<string, unknown> {
  const axes = new Set(copies.flatMap((copy) => Object.keys(settingsOf(copy))));
  const entries = params.names().flatMap((name) => {
    const tree = params.get(name) as Tree;
    const isSwept = [name, ...paramsUsed(tree, params)].some((each) => axes.has(each));
    const filled = name === 'seed' || isSwept ? undefined : suppress(() => fillParams(tree, params));
    return filled ? [[name, withoutPlaceholders(toPlain(filled))]] : [];
  });
  return Object.fromEntries(entries);
}
