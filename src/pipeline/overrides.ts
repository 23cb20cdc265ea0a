// `--set PATH=VALUE` and `--sweep PATH=A,B`: their texts become trees, so that errors point into them too.
import { isCredentialName } from '../common/credentials.ts';
import { suggestion } from '../common/format.ts';
import { problemAt, type Span } from '../common/source.ts';
import { asTyped, asTypedAxis } from './spelling.ts';
import { parseYaml } from './yaml/parse.ts';
import { asComponent, child, emptyMap, type Tree, type TreeMap, withEntry } from './yaml/tree.ts';

export interface Assignment {
  /** From the top of the pipeline: `['nodes', 'train', 'epochs']`. */
  path: string[];
  key: Span;
  value: Tree;
}

export function splitPath(text: string): string[] {
  return text.replaceAll(/\[(\d+)\]/g, '.$1').split('.');
}

function namesIn(tree: Tree | undefined): string[] {
  return tree?.kind === 'map' ? [...tree.entries.keys()] : [];
}

function fullPath(document: TreeMap, path: string[], key: Span): string[] {
  const [params, nodes] = [namesIn(child(document, 'params')), namesIn(child(document, 'nodes'))];
  const [first, ...rest] = path;
  const isNode = nodes.includes(first);
  if (params.includes(first) && !(isNode && rest.length > 0)) return ['params', ...path];
  if (isNode && rest.length > 0) return ['nodes', ...path];
  if (first === 'seed' && rest.length === 0) return path;
  if (first === 'search' && !isNode) return path;
  if (isNode) throw problemAt(key, `"${first}" is a node. Say which of its options: ${first}.OPTION=VALUE.`);
  if (['params', 'nodes'].includes(first) && rest.length > 0) return fullPath(document, rest, key);
  const [what, known] = rest.length > 0 ? ['node', nodes] : ['param', ['seed', ...params]];
  const asOption = rest.length > 0 ? '' : " A node's option is set as NODE.OPTION=VALUE.";
  // The value is not shown, since it may be a credential under a misspelt name.
  const bare = { ...key, source: { ...key.source, text: key.source.text.slice(0, key.end) } };
  throw problemAt(bare, `There is no ${what} "${first}". ${suggestion(first, known)}${asOption}`);
}

export function parseAssignment(
  document: TreeMap,
  flag: '--set' | '--sweep',
  text: string,
  folder: string,
): Assignment {
  const source = { name: flag, text, folder };
  const equals = text.indexOf('=');
  const key = { source, start: 0, end: equals };
  const [path, given] = [splitPath(text.slice(0, equals).trim()), text.slice(equals + 1)];
  // Passwords are full of what YAML would read as syntax.
  const looksLikeSyntax = /^(?!["'{[]).*[!#&*:%@|>`]/.test(given);
  if (flag === '--set' && equals > 0 && isCredentialName(path[path.length - 1]) && looksLikeSyntax) {
    const span = { source, start: equals + 1, end: text.length };
    return { path: fullPath(document, path, key), key, value: { kind: 'scalar', span, value: given } };
  }
  const asList = flag === '--sweep' ? (values: string): string => `[${values}]` : undefined;
  const value = equals > 0 && given.trim() ? parseYaml(source, equals + 1, asList) : undefined;
  if (!value) {
    const form = flag === '--set' ? 'PATH=VALUE, such as train.epochs=3' : 'PATH=A,B, such as seed=1,2,3';
    throw problemAt({ source, start: 0, end: text.length }, `${flag} takes ${form}.`);
  }
  if (flag === '--set' && text.slice(value.span.end).trim()) {
    const rest = { source, start: value.span.end + 1, end: text.length };
    throw problemAt(rest, `YAML takes this for a comment. Put the value in quotes: --set 'NAME="a #1"'.`);
  }
  const full = fullPath(document, path, key);
  const old = full[0] === 'params' ? full.reduce<Tree | undefined>(child, document) : undefined;
  return { path: full, key, value: (flag === '--sweep' ? asTypedAxis : asTyped)(value, old) };
}

/** An item is named by its position, from 0, or by its `name`. */
function itemIndex(items: readonly Tree[], segment: string, key: Span): number {
  const names = items.map((item) => {
    const name = child(item, 'name');
    return name?.kind === 'scalar' ? String(name.value) : '';
  });
  const index = /^\d+$/.test(segment) ? Number(segment) : names.indexOf(segment);
  if (index >= 0 && index < items.length) return index;
  const known = [...names.filter(Boolean), ...items.map((_, position) => String(position))];
  throw problemAt(key, `The list has no item "${segment}". ${suggestion(segment, known)}`);
}

/** A copy of `tree` in which `change` has made the part at `path`. */
export function changeAt(
  tree: Tree | undefined,
  path: readonly string[],
  key: Span,
  change: (old: Tree | undefined) => Tree,
): Tree {
  if (path.length === 0) return change(tree);
  const [segment, ...rest] = path;
  if (tree?.kind === 'list') {
    const index = itemIndex(tree.items, segment, key);
    return { ...tree, items: tree.items.with(index, changeAt(tree.items[index], rest, key, change)) };
  }
  let map = tree?.kind === 'map' ? tree : emptyMap(key);
  if (tree?.kind === 'scalar' && tree.value !== null) {
    const param = /^\$\{(.*)\}$/.exec(String(tree.value))?.[1];
    if (param)
      throw problemAt(key, `That option is the param \${${param}}. Set ${param}.${path.join('.')} instead.`);
    if (typeof tree.value !== 'string')
      throw problemAt(key, `There is no "${segment}" in the value ${tree.value}.`);
    map = asComponent(tree);
  }
  const old = map.entries.get(segment);
  return withEntry(map, segment, { key: old?.key ?? key, value: changeAt(old?.value, rest, key, change) });
}

export function assign(document: TreeMap, { path, key, value }: Assignment): TreeMap {
  const replace = (old: Tree | undefined): Tree => {
    // A node's schema catches a misspelt option, but nothing would catch a misspelt part of a param.
    if (!old && path[0] === 'params')
      throw problemAt(key, `The param ${path[1]} has no "${path.slice(2).join('.')}".`);
    return value;
  };
  return changeAt(document, path, key, replace) as TreeMap;
}
