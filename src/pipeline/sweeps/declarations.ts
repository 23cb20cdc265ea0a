// A declaration is a node as the user wrote it: before its params are filled in and its sweeps are copied out.

import type * as z from 'zod';
import { range } from '../../common/collections.ts';
import { concealedIn } from '../../common/credentials.ts';
import { suggestion } from '../../common/format.ts';
import { LIMITS, limitText } from '../../common/limits.ts';
import type { NodeLink } from '../../common/links.ts';
import { type Complaint, check, NAME, NAME_RULE, sentenceOf } from '../../common/schema.ts';
import { mapAll, problemAt, SourceError, type Span } from '../../common/source.ts';
import type { NodeType, NodeTypes } from '../../engine/node-type.ts';
import { labelOf } from '../../expressions/axes.ts';
import { misplacedText } from '../credentials.ts';
import { type Assignment, splitPath } from '../overrides.ts';
import { fillParams, type Params, paramsUsed } from '../params.ts';
import { asNumber, reread } from '../spelling.ts';
import {
  child,
  type Entry,
  expectMap,
  givenChild,
  givenEntries,
  mapChildren,
  nearest,
  spanOf,
  type Tree,
  type TreeMap,
  toPlain,
  without,
} from '../yaml/tree.ts';
import { distributionSchema, draw, isDistribution, type Search } from './draws.ts';

export interface AxisValue {
  axis: string;
  kind: 'seed' | 'param' | 'option' | 'case' | 'trial';
  /** As `--json` shows it. For a case, its name. */
  value: unknown;
  key: Span;
  tree: Tree;
  /** It follows from the axis `trial`, and so is no part of a copy's id. */
  isDrawn?: boolean;
  /** It counts a node's folds or places, and is no setting that could win. */
  isNumbered?: boolean;
}

export interface Declaration {
  name: string;
  key: Span;
  type: NodeType;
  options: TreeMap;
  seed?: Tree;
  axes: AxisValue[][];
  /** For each axis that is drawn at random: its value in each trial. */
  draws: AxisValue[][];
  /** How many copies the type's `numbered` axis gives it. */
  count?: number;
  optionsFrom?: Tree;
  params: Set<string>;
  /** Its copies, where they are not all the combinations of its axes. */
  points?: ReadonlyMap<string, AxisValue>[];
  /** Makes its links lead to other nodes than they name. */
  relink?(link: NodeLink): NodeLink;
}

/** The tree with the other reading of each typed value whose first was refused. Nothing if there is none. */
function withOtherReadings(root: Entry, complaints: readonly Complaint[]): Tree | undefined {
  const refused = new Set<Tree>();
  for (const { path, expected } of complaints) {
    const { value } = nearest(root, path);
    if (value.kind !== 'scalar' || !value.isTyped) continue;
    if (typeof value.value === 'string' || expected === 'string') refused.add(value);
  }
  const changed = (tree: Tree): Tree => {
    if (tree.kind !== 'scalar') return mapChildren(tree, changed);
    return refused.has(tree) ? { ...(reread(tree) as typeof tree), isTyped: false } : tree;
  };
  return refused.size > 0 ? changed(root.value) : undefined;
}

/** Checks a tree against a schema, and points at what is wrong. */
export function checkTree<Value>(schema: z.ZodType<Value>, root: Entry): Value {
  const checked = check(schema, toPlain(root.value));
  if (!checked.complaints) return checked.value;
  const other = withOtherReadings(root, checked.complaints);
  if (other) return checkTree(schema, { ...root, value: other });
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
  const seed = toPlain(asNumber(tree));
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

function axisKind(axis: string, key: Span, node: Declaration, params: Params): AxisValue['kind'] {
  if (axis === 'seed') return 'seed';
  const options = Object.keys(node.type.options.shape);
  const isOption = options.includes(splitPath(axis)[0]);
  if (params.get(axis) && (node.params.has(axis) || !isOption)) return 'param';
  if (isOption) return 'option';
  const advice = suggestion(axis, [...params.names(), ...options]);
  throw problemAt(
    key,
    `The axis "${axis}" is not seed, a param, or an option of ${node.type.type}. ${advice}`,
  );
}

function readAxis(axis: string, { key, value }: Entry, node: Declaration, params: Params): AxisValue[] {
  // A case's own params are filled in later, with the values of each copy.
  const cases = value.kind === 'map' ? value : fillParams(value, params);
  const named = cases.kind === 'map' ? givenEntries(cases) : [];
  if (named.length > 0) {
    return named.map(([name, entry]) => {
      const tree = expectMap(entry.value, 'A case');
      return { axis, kind: 'case', value: name, key: entry.key, tree };
    });
  }
  if (cases.kind !== 'list' || cases.items.length === 0) {
    throw problemAt(
      value.span,
      `The axis "${axis}" needs a list of values, a map of named cases, or a distribution such as {uniform: [0, 1]}.`,
    );
  }
  const kind = axisKind(axis, key, node, params);
  const isNumbered = kind === 'option' && axis === node.type.numbered?.axis;
  const labels = new Set<string>();
  return cases.items.map((tree) => {
    const plain = kind === 'seed' ? readSeed(tree) : toPlain(tree);
    if (labels.has(labelOf(plain)))
      throw problemAt(tree.span, `The axis "${axis}" has this value twice. Remove one.`);
    labels.add(labelOf(plain));
    return { axis, kind, value: plain, key, tree, isNumbered };
  });
}

/** `--sweep` makes a list of whatever it is given. */
function distributionIn(axis: Tree, params: Params): Tree | undefined {
  const filled = axis.kind === 'map' && !isDistribution(axis) ? undefined : fillParams(axis, params);
  const isFlag = filled?.kind === 'list' && filled.items.length === 1 && axis.span.source.name === '--sweep';
  const [first] = isFlag && filled.items[0].kind === 'map' ? filled.items[0].entries.keys() : [];
  const given = isFlag && first && first in distributionSchema.shape ? filled.items[0] : filled;
  return given && isDistribution(given) ? given : undefined;
}

function readDraws(
  axis: string,
  written: Entry,
  node: Declaration,
  params: Params,
  search?: Search,
): AxisValue[] {
  const { key } = written;
  const distribution = checkTree(distributionSchema, written);
  if (!search)
    throw problemAt(
      key,
      'This axis is drawn at random. Say how often, with `search: { trials: 20 }` at the top level.',
    );
  const kind = axisKind(axis, key, node, params);
  return range(search.trials).map((index) => {
    const tree = draw(axis, distribution, written.value, search.seed, index + 1);
    return { axis, kind, value: toPlain(tree), key, tree, isDrawn: true };
  });
}

function countedAxis(axis: string, kind: AxisValue['kind'], count: number, key: Span): AxisValue[] {
  return range(count).map((index) => {
    const value = index + 1;
    return {
      axis,
      kind,
      value,
      key,
      tree: { kind: 'scalar', span: key, value },
      isNumbered: kind === 'option',
    };
  });
}

function readAxes(
  node: Declaration,
  axes: ReadonlyMap<string, Entry>,
  params: Params,
  search?: Search,
): void {
  for (const [axis, { key, value }] of axes) {
    const distribution = distributionIn(value, params);
    if (distribution) node.draws.push(readDraws(axis, { key, value: distribution }, node, params, search));
    else node.axes.push(readAxis(axis, { key, value }, node, params));
  }
  const [trials] = node.draws;
  const clash = trials && axes.get('trial');
  if (clash)
    throw problemAt(clash.key, 'The axis `trial` numbers the random draws. Give this one another name.');
  if (trials) node.axes.push(countedAxis('trial', 'trial', trials.length, trials[0].key));

  const { numbered } = node.type;
  const given = numbered && givenChild(node.options, numbered.count);
  if (!given || axes.has(numbered.axis) || givenChild(node.options, numbered.axis)) return;
  // What is no count is left for the node's schema to refuse.
  const count = toPlain(asNumber(fillParams(given, params)));
  if (typeof count !== 'number' || !Number.isInteger(count) || count < 1) return;
  if (count > LIMITS.nodeCopies) throw tooManyCopies(node);
  node.count = count;
  node.axes.push(countedAxis(numbered.axis, 'option', count, given.span));
}

/** The axes that `--sweep` adds to a node. */
function sweptAxes(node: Declaration, sweeps: readonly Assignment[], params: Params): [string, Entry][] {
  const seedUses =
    node.seed ?? (node.type.seeded || node.params.has('seed') ? params.get('seed') : undefined);
  const seedParams = seedUses ? paramsUsed(seedUses, params) : new Set();
  return sweeps.flatMap(({ path: [section, name, ...option], key, value }): [string, Entry][] => {
    if (section === 'seed') return seedUses && !node.seed ? [['seed', { key, value }]] : [];
    if (section === 'nodes') return name === node.name ? [[option.join('.'), { key, value }]] : [];
    if (section === 'search') throw problemAt(key, '`search` cannot be swept. Change it with --set.');
    if (option.length > 0)
      throw problemAt(key, 'A part of a param cannot be swept. Make it a param of its own.');
    return node.params.has(name) || seedParams.has(name) ? [[name, { key, value }]] : [];
  });
}

function readDeclaration(
  name: string,
  entry: Entry,
  types: NodeTypes,
  params: Params,
  sweeps: readonly Assignment[],
  search?: Search,
): Declaration {
  if (!NAME.test(name)) throw problemAt(entry.key, `"${name}" cannot be a node's name. ${NAME_RULE}`);
  const body = expectMap(entry.value, `The node ${name}`);
  const type = typeOf(entry, types, params);
  const options = without(body, 'type', 'matrix', 'seed', 'optionsFrom');
  const node: Declaration = {
    name,
    key: entry.key,
    type,
    options,
    seed: givenChild(body, 'seed'),
    axes: [],
    draws: [],
    optionsFrom: givenChild(body, 'optionsFrom'),
    params: paramsUsed(body, params),
  };
  if (node.seed && !type.seeded && !node.params.has('seed')) {
    const instead = 'splitSeed' in type.options.shape ? 'Use `splitSeed`.' : 'Remove it.';
    throw problemAt(node.seed.span, `A ${type.type} node would make no use of this seed. ${instead}`);
  }

  const matrix = givenChild(body, 'matrix');
  const written = matrix ? givenEntries(expectMap(matrix, '`matrix`')) : [];
  const axes = new Map([...written, ...sweptAxes(node, sweeps, params)]);
  readAxes(node, axes, params, search);
  if (node.axes.reduce((copies, values) => copies * values.length, 1) > LIMITS.nodeCopies)
    throw tooManyCopies(node);
  return node;
}

export function tooManyCopies({ key }: Declaration): SourceError {
  return problemAt(
    key,
    `With its sweeps, the pipeline has more than ${limitText('nodeCopies')} nodes, which is the limit.`,
  );
}

export function readDeclarations(
  document: TreeMap,
  types: NodeTypes,
  params: Params,
  sweeps: readonly Assignment[],
  search?: Search,
): Declaration[] {
  const section = child(document, 'nodes');
  const nodes = section ? givenEntries(expectMap(section, '`nodes`')) : [];
  if (nodes.length === 0)
    throw problemAt(document.span, 'This pipeline has no nodes. Add them under `nodes:`.');
  return mapAll(nodes, ([name, entry]) => readDeclaration(name, entry, types, params, sweeps, search));
}
