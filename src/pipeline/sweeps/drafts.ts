// A draft is a node as the user wrote it: before its params are filled in and its sweeps are copied out.

import type * as z from 'zod';
import { concealedIn } from '../../common/credentials.ts';
import { suggestion } from '../../common/format.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import { check, NAME, NAME_RULE, sentenceOf } from '../../common/schema.ts';
import { mapAll, problemAt, SourceError, type Span } from '../../common/source.ts';
import type { NodeType, NodeTypes } from '../../engine/node-type.ts';
import { labelOf } from '../../expressions/axes.ts';
import { misplacedText } from '../credentials.ts';
import { type Assignment, splitPath } from '../overrides.ts';
import { fillParams, type Params, paramsUsed } from '../params.ts';
import {
  child,
  type Entry,
  expectMap,
  isNull,
  nearest,
  spanOf,
  type Tree,
  type TreeMap,
  toPlain,
  without,
} from '../yaml/tree.ts';

export interface AxisValue {
  axis: string;
  kind: 'seed' | 'param' | 'option' | 'case';
  /** As `--json` shows it. For a case, its name. */
  value: unknown;
  key: Span;
  tree: Tree;
}

export interface Draft {
  name: string;
  key: Span;
  type: NodeType;
  options: TreeMap;
  seed?: Tree;
  axes: AxisValue[][];
  params: Set<string>;
}

/** Checks a tree against a schema, and points at what is wrong. */
export function checkTree<Value>(schema: z.ZodType<Value>, root: Entry): Value {
  const checked = check(schema, toPlain(root.value));
  if (!checked.complaints) return checked.value;
  // A misspelt option is usually also a missing one, and the first message is the one that helps.
  const unknown = checked.complaints.filter(({ atKey }) => atKey).map(({ path }) => path.slice(0, -1).join());
  const useful = checked.complaints.filter(
    ({ path, isMissing }) => !isMissing || !unknown.includes(path.slice(0, -1).join()),
  );
  throw new SourceError(
    useful.map((complaint) => {
      const entry = nearest(root, complaint.path);
      const credential = concealedIn(complaint.message);
      const message = credential ? misplacedText(credential) : sentenceOf(complaint);
      return { message, span: complaint.atKey ? entry.key : spanOf(entry) };
    }),
  );
}

export function readSeed(tree: Tree): number {
  const seed = toPlain(tree);
  if (typeof seed === 'number' && Number.isSafeInteger(seed) && seed >= 0) return seed;
  throw problemAt(tree.span, 'A seed is a whole number, 0 or more.');
}

function typeOf({ key, value }: Entry, types: NodeTypes, params: Params): NodeType {
  const given = child(value, 'type');
  const names = Object.keys(types);
  if (!given) throw problemAt(key, `This node needs a \`type\`. ${suggestion('', names)}`);
  const name = String(toPlain(fillParams(given, params)));
  if (!Object.hasOwn(types, name))
    throw problemAt(given.span, `Unknown node type "${name}". ${suggestion(name, names)}`);
  return types[name];
}

function axisKind(axis: string, key: Span, draft: Draft, params: Params): AxisValue['kind'] {
  if (axis === 'seed') return 'seed';
  const options = Object.keys(draft.type.options.shape);
  const isOption = options.includes(splitPath(axis)[0]);
  if (params.get(axis) && (draft.params.has(axis) || !isOption)) return 'param';
  if (isOption) return 'option';
  const advice = suggestion(axis, [...params.names(), ...options]);
  throw problemAt(
    key,
    `The axis "${axis}" is not seed, a param, or an option of ${draft.type.type}. ${advice}`,
  );
}

function readAxis(axis: string, { key, value }: Entry, draft: Draft, params: Params): AxisValue[] {
  // A case's own params are filled in later, with the values of each copy.
  const cases = value.kind === 'map' ? value : fillParams(value, params);
  if (cases.kind === 'map' && [...cases.entries.values()].some((entry) => !isNull(entry.value))) {
    return [...cases.entries]
      .filter(([, entry]) => !isNull(entry.value))
      .map(([name, entry]) => ({
        axis,
        kind: 'case',
        value: name,
        key: entry.key,
        tree: expectMap(entry.value, 'A case'),
      }));
  }
  if (cases.kind !== 'list' || cases.items.length === 0) {
    throw problemAt(value.span, `The axis "${axis}" needs a list of values, or a map of named cases.`);
  }
  const kind = axisKind(axis, key, draft, params);
  const labels = new Set<string>();
  return cases.items.map((tree) => {
    const plain = kind === 'seed' ? readSeed(tree) : toPlain(tree);
    if (labels.has(labelOf(plain)))
      throw problemAt(tree.span, `The axis "${axis}" has this value twice. Remove one.`);
    labels.add(labelOf(plain));
    return { axis, kind, value: plain, key, tree };
  });
}

/** The axes that `--sweep` adds to a node. */
function sweptAxes(draft: Draft, sweeps: readonly Assignment[], params: Params): [string, Entry][] {
  const seedUses =
    draft.seed ?? (draft.type.seeded || draft.params.has('seed') ? params.get('seed') : undefined);
  const seedParams = seedUses ? paramsUsed(seedUses, params) : new Set();
  return sweeps.flatMap(({ path: [section, name, ...option], key, value }): [string, Entry][] => {
    if (section === 'seed') return seedUses && !draft.seed ? [['seed', { key, value }]] : [];
    if (section === 'nodes') return name === draft.name ? [[option.join('.'), { key, value }]] : [];
    if (option.length > 0)
      throw problemAt(key, 'A part of a param cannot be swept. Make it a param of its own.');
    return draft.params.has(name) || seedParams.has(name) ? [[name, { key, value }]] : [];
  });
}

function readDraft(
  name: string,
  entry: Entry,
  types: NodeTypes,
  params: Params,
  sweeps: readonly Assignment[],
): Draft {
  if (!NAME.test(name)) throw problemAt(entry.key, `"${name}" cannot be a node's name. ${NAME_RULE}`);
  const body = expectMap(entry.value, `The node ${name}`);
  const given = (option: string): Tree | undefined => {
    const tree = child(body, option);
    return tree && !isNull(tree) ? tree : undefined;
  };
  const options = without(body, 'type', 'matrix', 'seed');
  const type = typeOf(entry, types, params);
  const draft: Draft = {
    name,
    key: entry.key,
    type,
    options,
    seed: given('seed'),
    axes: [],
    params: paramsUsed(body, params),
  };
  if (draft.seed && !type.seeded && !draft.params.has('seed')) {
    const instead = 'splitSeed' in type.options.shape ? 'Use `splitSeed`.' : 'Remove it.';
    throw problemAt(draft.seed.span, `A ${type.type} node would make no use of this seed. ${instead}`);
  }

  const matrix = given('matrix');
  const written = matrix
    ? [...expectMap(matrix, '`matrix`').entries].filter(([, { value }]) => !isNull(value))
    : [];
  const axes = new Map([...written, ...sweptAxes(draft, sweeps, params)]);
  draft.axes = [...axes].map(([axis, values]) => readAxis(axis, values, draft, params));
  if (draft.axes.reduce((copies, values) => copies * values.length, 1) > LIMITS.nodeCopies)
    throw tooManyCopies(draft);
  return draft;
}

export function tooManyCopies({ key }: Draft): SourceError {
  return problemAt(
    key,
    `With its sweeps, the pipeline has more than ${limitText('nodeCopies')} nodes, which is the limit.`,
  );
}

export function readDrafts(
  document: TreeMap,
  types: NodeTypes,
  params: Params,
  sweeps: readonly Assignment[],
): Draft[] {
  const section = child(document, 'nodes');
  const nodes = section
    ? [...expectMap(section, '`nodes`').entries].filter(([, { value }]) => !isNull(value))
    : [];
  if (nodes.length === 0)
    throw problemAt(document.span, 'This pipeline has no nodes. Add them under `nodes:`.');
  return mapAll(nodes, ([name, entry]) => readDraft(name, entry, types, params, sweeps));
}
