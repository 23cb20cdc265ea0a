// YAML text → a tree, with aliases and `<<` merges written out.
import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  type ParsedNode,
  parseDocument,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { LIMITS, limitText } from '../../common/limits.ts';
import { lineOf, positionOf, problemAt, type Source, type Span } from '../../common/source.ts';
import type { Entry, Scalar, Tree, TreeMap } from './tree.ts';

const TOO_DEEP = `This is nested more than ${LIMITS.nesting} levels deep, which is the limit.`;

function syntaxAdvice(error: YAMLError, span: Span): string {
  const line = lineOf(span);
  if (error.code === 'RESOURCE_EXHAUSTION') return TOO_DEEP;
  if (error.code === 'MULTIPLE_DOCS') return 'A pipeline is one YAML document. Remove this `---`.';
  const bareParam = /[[{,].*?(?<!["'])(\$\{[^}]*\})/.exec(line);
  if (bareParam)
    return `Inside {} or [], YAML needs a param in quotes: "${bareParam[1]}". It keeps its type.`;
  if (line.startsWith('```')) return 'This is a Markdown fence. Remove it, and the one that closes it.';
  if (/^ *\t/.test(line)) return 'YAML cannot be indented with tabs. Use spaces.';
  if (/\w\[.*\]/.test(line) && /[[{].*\w\[/.test(line))
    return 'Inside {} or [], put a reference with [] in quotes.';
  const isSecondColon = error.code === 'BLOCK_AS_IMPLICIT_KEY';
  const advice = isSecondColon
    ? 'Check the indentation, and quote any text that holds ": ".'
    : 'Check this line and the one before.';
  return `This is not valid YAML: ${error.message}. ${advice}`;
}

function isBlank(node: ParsedNode): boolean {
  return isScalar(node) && node.value === null && node.source === '';
}

function noValueAdvice(name: string, { source, start }: Span): string {
  if (/^\d,\d$/.test(source.text.slice(start - 2, start + 1)))
    return 'Write a number with a decimal point, and no comma.';
  return `\`${name}\` has no value. ${name.includes(':') ? 'Put a space after the colon.' : 'Give it one, or remove it.'}`;
}

/** Refuses deep brackets before the parser, which recurses, gets to them. */
function checkBrackets(source: Source): void {
  const start = source.text.search(new RegExp(`(?:[[{]\\s*){${LIMITS.nesting + 1}}`));
  if (start >= 0) throw problemAt({ source, start, end: start + 1 }, TOO_DEEP);
}

/** Text copied from a web page has these where YAML needs spaces, and no editor shows the difference. */
function checkSpaces(source: Source): void {
  const found = /^(?: *| *-| *(?:- )?[\w.-]+:)\u00a0/m.exec(source.text);
  if (!found) return;
  const end = found.index + found[0].length;
  throw problemAt(
    { source, start: end - 1, end },
    'This is a no-break space. Replace it, and any others, with a plain one.',
  );
}

interface Sized {
  tree: Tree;
  values: number;
  height: number;
}

/** `from` is where the YAML starts within the source's text. Empty text gives nothing. */
export function parseYaml(source: Source, from = 0, wrap = (text: string): string => text): Tree | undefined {
  checkBrackets(source);
  if (source.text.includes('\u00a0')) checkSpaces(source);
  const text = wrap(source.text.slice(from));
  const shift = from - wrap('\0').indexOf('\0');
  const spanAt = ([start, end]: readonly number[]): Span => ({
    source,
    start: Math.max(from, start + shift),
    end: end + shift,
  });

  // The library's own check for repeated keys takes quadratic time, and names only one of the two places.
  const document = parseDocument(text, {
    uniqueKeys: false,
    prettyErrors: false,
    schema: 'core',
    resolveKnownTags: false,
  });
  const error = document.errors[0] ?? document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
  if (error) throw problemAt(spanAt(error.pos), syntaxAdvice(error, spanAt(error.pos)));

  const anchors = new Map<string, Sized>();
  let values = 0;
  let deepest = 0;

  function convertMap(node: YAMLMap.Parsed, depth: number): TreeMap {
    const own = new Map<string, Entry>();
    const merged = new Map<string, Entry>();
    for (const pair of node.items) {
      const key = spanAt((pair.key ?? node).range);
      if (!isScalar(pair.key)) throw problemAt(key, "An option's name must be plain text.");
      const name = String(pair.key.value);
      if (pair.value === null || isBlank(pair.value)) throw problemAt(key, noValueAdvice(name, key));
      if (name === '$link' || name === '$number')
        throw problemAt(key, `pipe keeps the name ${name} for itself.`);
      const value = convert(pair.value, depth + 1);
      const earlier = own.get(name);
      if (earlier)
        throw problemAt(
          key,
          `\`${name}\` is given twice: here and at ${positionOf(earlier.key)}. Remove one.`,
        );
      if (name !== '<<') own.set(name, { key, value });
      else mergeInto(merged, value);
    }
    return { kind: 'map', span: spanAt(node.range), entries: new Map([...merged, ...own]) };
  }

  function resolveAlias(name: string, span: Span, depth: number): Tree {
    const anchor = anchors.get(name);
    if (!anchor)
      throw problemAt(span, `There is no anchor &${name} before this. If it is a pattern, put it in quotes.`);
    values += anchor.values;
    deepest = Math.max(deepest, depth + anchor.height);
    if (deepest > LIMITS.nesting) throw problemAt(span, TOO_DEEP);
    if (values > LIMITS.values) {
      throw problemAt(
        span,
        `Aliases expand this file to more than ${limitText('values')} values, which is the limit.`,
      );
    }
    return anchor.tree;
  }

  function convert(node: ParsedNode, depth: number): Tree {
    const span = spanAt(node.range);
    if (depth > LIMITS.nesting) throw problemAt(span, TOO_DEEP);
    if (isAlias(node)) return resolveAlias(node.source, span, depth);
    const [valuesBefore, deepestBefore] = [values++, deepest];
    deepest = depth;
    let tree: Tree;
    if (isMap(node)) tree = convertMap(node, depth);
    else if (isSeq(node))
      tree = { kind: 'list', span, items: node.items.map((item) => convert(item, depth + 1)) };
    else tree = { kind: 'scalar', span, value: node.value as Scalar['value'] };
    if (node.anchor)
      anchors.set(node.anchor, { tree, values: values - valuesBefore, height: deepest - depth });
    deepest = Math.max(deepest, deepestBefore);
    return tree;
  }

  return document.contents ? convert(document.contents, 0) : undefined;
}

/** As YAML defines `<<`: of several maps, the first to have a name wins. */
function mergeInto(merged: Map<string, Entry>, value: Tree): void {
  for (const map of value.kind === 'list' ? value.items : [value]) {
    if (map.kind !== 'map') throw problemAt(map.span, '`<<` takes a map, or a list of maps.');
    for (const [name, entry] of map.entries) if (!merged.has(name)) merged.set(name, entry);
  }
}
