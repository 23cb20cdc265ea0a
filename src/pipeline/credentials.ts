// Replaces the credentials in a pipeline by placeholders, before anything else is made of it.
import {
  conceal,
  concealedIn,
  credentialsInAssignments,
  credentialsInUrls,
  hasCredentials,
  isCredentialName,
  maskSource,
  type Range,
  redact,
  replaceRanges,
} from '../common/credentials.ts';
import type { OptionPath } from '../common/errors.ts';
import { isPlainObject } from '../common/identity.ts';
import { isLink } from '../common/links.ts';
import { type Assignment, splitPath } from './overrides.ts';
import { MUST_BE_GIVEN, PLACEHOLDER } from './params.ts';
import { child, childrenOf, mapChildren, type Scalar, type Tree, type TreeMap } from './yaml/tree.ts';

/** A shorter one is more likely a token of a text, by its number, or a choice, as in `token: word`. */
const SHORTEST_TOKEN = 8;
const SWITCH = /^(none|null|true|false|yes|no|on|off|)$/i;

/** The name of the credential that is, or holds, the value at this path. `passedOn` has the params that go into one. */
function credentialAt(path: readonly string[], passedOn: ReadonlySet<string>): string | undefined {
  const [section, ...names] = path;
  if (section === 'params')
    return names.find((name, at) => isCredentialName(name) || passedOn.has(names.slice(0, at + 1).join('.')));
  // The first name is the node's. An axis may be named as a path, or after a param.
  const name = splitPath(names.slice(1).findLast((each) => !/^\d+$/.test(each)) ?? '').at(-1) as string;
  const isAxisOfParam = names[1] === 'matrix' && passedOn.has(names[2]);
  return section === 'nodes' && (isAxisOfParam || isCredentialName(name)) ? name : undefined;
}

/** Params keep their place within a credential, and are concealed where they are given. */
function concealAround(text: string, name: string, passedOn: Set<string>): string {
  if (/^\$(?!\{)/.test(text) && /^\$+\{?\w+\}?$/.test(text)) return text;
  const literals: Range[] = [];
  let start = 0;
  for (const { 0: whole, 1: param, index } of text.matchAll(PLACEHOLDER)) {
    if (param !== undefined && param.trim() !== 'seed') passedOn.add(param.trim());
    literals.push([start, index]);
    start = index + whole.length;
  }
  literals.push([start, text.length]);
  return replaceRanges(text, literals, (part) => part && conceal(name, part));
}

/** `flag` is the argument before it, in a command that is a list. */
function concealScalar(scalar: Scalar, path: readonly string[], passedOn: Set<string>, flag = ''): Scalar {
  const { value, span } = scalar;
  if ((typeof value !== 'string' && typeof value !== 'number') || value === MUST_BE_GIVEN) return scalar;
  const text = typeof value === 'string' ? value : span.source.text.slice(span.start, span.end);
  const isAfterFlag = /^--[\w-]+$/.test(flag) && isCredentialName(flag) && !/^-|\$/.test(text);
  const name = isAfterFlag ? flag.slice('--'.length) : credentialAt(path, passedOn);
  const isOption = path[0] === 'nodes' && !['env', 'matrix'].includes(path[2]);
  const isShort = text.length < SHORTEST_TOKEN;
  const isTextToken = /token$/i.test(name ?? '') && isShort && (typeof value === 'number' || isOption);
  if (name !== undefined && !isTextToken && !SWITCH.test(text))
    return { ...scalar, value: concealAround(text, name, passedOn) };
  if (typeof value === 'number') return scalar;

  const reachesCommand = path[0] === 'params' || path.includes('run', 2) || path.includes('env', 2);
  const assigned = (reachesCommand ? credentialsInAssignments(text) : []).filter(([start, end]) => {
    const [lead, part] = [text.slice(0, start), text.slice(start, end)];
    const isLongEnough = part.length >= SHORTEST_TOKEN || /pass\w*=["']?$/i.test(lead);
    return isLongEnough && !/[$(]/.test(part) && !SWITCH.test(part);
  });
  const ranges = [...credentialsInUrls(text), ...assigned];
  if (ranges.length === 0) return scalar;
  return {
    ...scalar,
    value: replaceRanges(text, ranges, (part) => concealAround(part, 'password', passedOn)),
  };
}

function concealTree(tree: Tree, path: readonly string[], passedOn: Set<string>, before?: Tree): Tree {
  if (tree.kind === 'scalar')
    return concealScalar(tree, path, passedOn, before?.kind === 'scalar' ? String(before.value) : '');
  return mapChildren(tree, (value, name) => {
    const itemBefore = tree.kind === 'list' ? tree.items[Number(name) - 1] : undefined;
    return concealTree(value, [...path, name], passedOn, itemBefore);
  });
}

/** Whether one file may hold a credential. Any param with a text counts, since another file may use it as one. */
export function holdsCredential(tree: Tree): boolean {
  const hasText = (part?: Tree): boolean =>
    part?.kind === 'scalar' ? typeof part.value === 'string' : !!part && childrenOf(part).some(hasText);
  const { text } = tree.span.source;
  return hasText(child(tree, 'params')) || maskSource(text) !== text;
}

interface Given {
  document: TreeMap;
  sweeps: readonly Assignment[];
}

/** A param that goes into a credential, as in `HF_TOKEN: ${t}`, is one too, whatever its name. */
export function concealCredentials({ document, sweeps }: Given): Given {
  const passedOn = new Set<string>();
  for (;;) {
    const known = passedOn.size;
    const concealed = {
      document: concealTree(document, [], passedOn) as TreeMap,
      sweeps: sweeps.map((sweep) => ({ ...sweep, value: concealTree(sweep.value, sweep.path, passedOn) })),
    };
    if (passedOn.size === known) return concealed;
  }
}

/** Each `--set` and `--sweep` as a run's record shows it. */
export function shownOverrides(flags: { set?: readonly string[]; sweep?: readonly string[] }): string[] {
  return (['set', 'sweep'] as const).flatMap((flag) =>
    (flags[flag] ?? []).map((text) => {
      const [path] = text.split('=', 1);
      const isCredential = isCredentialName(splitPath(path).at(-1) as string) && !/=(true|false)$/.test(text);
      return `--${flag} ${isCredential ? `${path}=***` : redact(text)}`;
    }),
  );
}

export function misplacedText(name: string): string {
  return `${name} is named as a credential, so it can go only into a command, a URL or a plugin's option. If it is none, rename it.`;
}

/** A credential among options that pipe itself would have to store, such as a path. A plugin has a text for its version. */
export function misplacedCredential(
  value: unknown,
  isPlugins: boolean,
  path: OptionPath = [],
): { name: string; path: OptionPath } | undefined {
  if (!hasCredentials()) return undefined;
  const text = isLink(value) ? (value.$link === 'template' ? '' : value.text) : isPlugins ? '' : value;
  const name = typeof text === 'string' ? concealedIn(text) : undefined;
  if (name !== undefined) return { name, path };
  if (isLink(value) || !(isPlainObject(value) || Array.isArray(value))) return undefined;
  const holdsPlugins = isPlugins || ('version' in value && typeof value.version === 'string');
  return Object.entries(value)
    .map(([key, item]) => misplacedCredential(item, holdsPlugins, [...path, key]))
    .find(Boolean);
}
