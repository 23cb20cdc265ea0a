// Fills `${name}` in.
import { LIMITS, limitText } from '../common/limits.ts';
import { parseReference, type Template } from '../common/links.ts';
import { problemAt, type Span } from '../common/source.ts';
import { suggestion } from '../common/wording.ts';
import { child, type Scalar, type Tree } from './tree.ts';

/** A param's tree, by name. */
export interface Params {
  get(name: string): Tree | undefined;
  names(): string[];
  /** Shared by a whole pipeline: how many more values may be written out. */
  budget: { values: number };
}

const PLACEHOLDER = /\$\$\{|\$\{([^{}]*)\}|\$\{/g;
const MUST_BE_GIVEN = '???';

/** The params that a tree mentions, directly or through other params. */
export function paramsUsed(tree: Tree, params: Pick<Params, 'get'>, used = new Set<string>()): Set<string> {
  if (tree.kind === 'list') for (const item of tree.items) paramsUsed(item, params, used);
  if (tree.kind === 'map') for (const { value } of tree.entries.values()) paramsUsed(value, params, used);
  if (tree.kind !== 'scalar' || typeof tree.value !== 'string') return used;
  for (const [, path] of tree.value.matchAll(PLACEHOLDER)) {
    const name = path?.trim().split('.')[0];
    const value = name && !used.has(name) ? params.get(name) : undefined;
    if (value) paramsUsed(value, params, used.add(name));
  }
  return used;
}

interface Scope {
  params: Params;
  /** The params being filled in, outermost first. */
  open: readonly string[];
  /** Gives templates instead of text. */
  keepApart: boolean;
}

function lookUp(path: string, span: Span, scope: Scope): Tree {
  const [name, ...rest] = path.split('.');
  const param = scope.params.get(name);
  if (!param) {
    const literal = scope.keepApart ? ` For the shell's own variable, write $${name} or $\${${path}}.` : '';
    const upstream = name === 'nodes' ? ' ${nodes.…} works only in the `run` and `env` of a command.' : '';
    throw problemAt(
      span,
      `There is no param "${name}". ${upstream.trim() || suggestion(name, scope.params.names())}${literal}`,
    );
  }
  if (scope.open.includes(name) || scope.open.length > LIMITS.nesting) {
    throw problemAt(span, `These params never come to a value: ${[...scope.open, name].join(' → ')}.`);
  }
  const value = rest.reduce<Tree | undefined>(child, param);
  if (!value) throw problemAt(span, `The param ${name} has no "${rest.join('.')}".`);
  if (value.kind === 'scalar' && value.value === MUST_BE_GIVEN) {
    throw problemAt(value.span, `The param ${path} must be given: add --set ${path}=VALUE.`);
  }
  return fill(value, { ...scope, open: [...scope.open, name], keepApart: false });
}

function wordsOf(value: Tree, path: string, span: Span): string[] {
  return (value.kind === 'list' ? value.items : [value]).map((item) => {
    if (item.kind === 'scalar' && item.value !== null) return String(item.value);
    throw problemAt(
      span,
      `The param ${path} cannot go into text, since it is ${item.kind === 'scalar' ? 'null' : `a ${item.kind}`}.`,
    );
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
    else if (scope.keepApart && path.startsWith('nodes.')) {
      const reference = parseReference(path.slice('nodes.'.length));
      if (!reference?.member)
        throw problemAt(span, `Write an upstream output as \${nodes.NAME.OUTPUT}, not \${${path}}.`);
      parts.push({ $link: 'node', ...reference, id: '' });
    } else parts.push({ param: wordsOf(lookUp(path, span, scope), path, span) });
  }
  return [...parts, text.slice(end)].filter((part) => part !== '');
}

function fillText(scalar: Scalar, text: string, scope: Scope): Tree {
  if (text === MUST_BE_GIVEN)
    throw problemAt(scalar.span, 'This value must be given: add --set NODE.OPTION=VALUE.');
  if (!text.includes('${')) return scalar;
  const alone = /^\$\{([^{}]*)\}$/.exec(text)?.[1].trim();
  if (alone !== undefined && !(scope.keepApart && alone.startsWith('nodes.'))) {
    const value = lookUp(alone, scalar.span, scope);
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
    value: scope.keepApart ? { $link: 'template', text: filled, parts } : filled,
  };
}

function fill(tree: Tree, scope: Scope, templates: readonly string[] = []): Tree {
  if (--scope.params.budget.values < 0) {
    throw problemAt(
      tree.span,
      `Params and sweeps expand the pipeline to more than ${limitText('values')} values, which is the limit.`,
    );
  }
  if (tree.kind === 'scalar')
    return typeof tree.value === 'string' ? fillText(tree, tree.value, scope) : tree;
  if (tree.kind === 'list') return { ...tree, items: tree.items.map((item) => fill(item, scope)) };
  const entries = [...tree.entries].map(([name, { key, value }]) => {
    const inner = templates.includes(name) ? { ...scope, keepApart: true } : scope;
    return [name, { key, value: fill(value, inner) }] as const;
  });
  return { ...tree, entries: new Map(entries) };
}

/** Under the options named in `templates`, text with params becomes a Template. */
export function fillParams(tree: Tree, params: Params, templates: readonly string[] = []): Tree {
  return fill(tree, { params, open: [], keepApart: false }, templates);
}
