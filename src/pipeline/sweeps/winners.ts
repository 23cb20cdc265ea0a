// `optionsFrom`: how a node is set for each copy that a `select` node may choose.
import { groupBy, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import { findLinks, type NodeLink, parseReference } from '../../common/links.ts';
import { problemAt } from '../../common/source.ts';
import type { PipelineNode, Variant } from '../../engine/node-type.ts';
import { linksByPlace } from '../../engine/winner.ts';
import { type Matrix, REPEATS, settingsOf } from '../../expressions/axes.ts';
import { type Expression, parseExpression } from '../../expressions/parse.ts';
import { fillParams, type Params } from '../params.ts';
import { type Tree, toPlain } from '../yaml/tree.ts';
import type { AxisValue, Declaration } from './declarations.ts';
import type { Instance, Place, Point } from './instance.ts';

export interface Copy extends PipelineNode {
  own: Point;
  point: Point;
  upstream: string[];
}

export interface Candidate extends NonNullable<Place['winner']> {
  settings: Matrix;
}

export function selectLink(written: Tree, params: Params): NodeLink {
  const text = toPlain(fillParams(written, params));
  const reference = typeof text === 'string' ? parseReference(text) : undefined;
  if (reference && reference.epoch === undefined) return { $link: 'node', ...reference, id: '' };
  throw problemAt(written.span, '`optionsFrom` must name a `select` node.');
}

function isOpen(expression: Expression, axis: string): boolean {
  if (expression.kind === 'number') return false;
  if (expression.kind === 'metric') return !(axis in expression.reference.selector);
  if (expression.kind === 'reduce' && (expression.over?.includes(axis) ?? true)) return false;
  return expression.operands.some((operand) => isOpen(operand, axis));
}

/** The seeds and folds that a `select` averages over. Its winner is the same at all of them. */
export function averagedAxes({ name, type, options }: Copy): string[] {
  if (type.type !== 'select')
    throw new UserError(`\`optionsFrom\` must name a \`select\` node, and "${name}" is a ${type.type}.`);
  const [{ link }] = findLinks(options, 'expression');
  return REPEATS.filter((axis) => !isOpen(parseExpression(link.text), axis));
}

const setsOptions = ({ kind, isNumbered }: AxisValue): boolean =>
  ['option', 'case'].includes(kind) && !isNumbered;

/** The one node of this type, among a candidate and those that it is made from, whose `matrix` sets options. */
function counterpartOf(
  candidate: Copy,
  node: Declaration,
  link: NodeLink,
  copyOf: (id: string) => Copy,
): Copy | undefined {
  const lineage = new Set([candidate]);
  for (const { type, upstream } of lineage)
    for (const id of type.type === 'select' ? [] : upstream) lineage.add(copyOf(id));
  const swept = [...lineage].filter(
    ({ type, own }) => type === node.type && [...own.values()].some(setsOptions),
  );
  const names = unique(swept.map(({ name }) => name));
  if (link.member === undefined ? names.length < 2 : names.includes(link.member))
    return swept.find(({ name }) => name === (link.member ?? name));
  const choices = names.map((name) => `${link.name}.${name}`);
  throw new UserError(
    names.length > 0
      ? `Say which swept ${node.type.type} node's options are meant: ${listed(choices)}.`
      : `The winner of ${link.name} is made from no swept ${node.type.type} node. Write just ${link.name}.`,
  );
}

export function candidatesOf(
  select: Copy,
  node: Declaration,
  link: NodeLink,
  copyOf: (id: string) => Copy,
): Candidate[] {
  const [{ link: model }] = findLinks(select.options, 'node');
  return (model.ids ?? []).map(copyOf).map((copy) => ({
    settings: settingsOf(copy),
    // A seed or a fold is no option: the node has its own.
    point: new Map([...copy.point].filter(([, { kind, isNumbered }]) => kind !== 'seed' && !isNumbered)),
    applied: [...(counterpartOf(copy, node, link, copyOf)?.own.values() ?? [])].filter(setsOptions),
  }));
}

/** For each axis that sets an option: its value in every candidate. */
export function appliedAxes(candidates: readonly Candidate[]): AxisValue[][] {
  return [
    ...groupBy(
      candidates.flatMap(({ applied }) => applied),
      ({ axis }) => axis,
    ).values(),
  ];
}

/** The graph is fixed before anything runs, so the variants may differ in all but their links. */
export function variantsOf(
  candidates: readonly Candidate[],
  make: (winner: Candidate) => Instance,
): Variant[] {
  const instances = candidates.map(make);
  const first = linksByPlace(instances[0].options);
  for (const instance of instances) {
    const links = linksByPlace(instance.options);
    const [, odd] = [...first, ...links].find(([place]) => !first.has(place) || !links.has(place)) ?? [];
    if (odd)
      throw problemAt(
        instance.locate(odd.path),
        'With `optionsFrom`, which nodes and files a node uses cannot depend on the winner, and this does.',
      );
  }
  return instances.map(({ options, seed, resources }, index) => ({
    options,
    seed,
    resources,
    winner: candidates[index].settings,
  }));
}

/** Throws a UserError if a node would ignore its winner, or be copied along an axis that the winner is to decide. */
export function checkTaken(variants: readonly Variant[], select: Copy, inherited: Matrix): void {
  const isDecided = (axis: string): boolean =>
    !REPEATS.includes(axis) && !(axis in select.matrix) && axis in variants[0].winner;
  const axis = Object.keys(inherited).find(isDecided);
  if (axis)
    throw new UserError(
      `${select.name} chooses along ${axis}, but a node that this one uses is swept along it. Use a node that has \`optionsFrom: ${select.name}\` in its place.`,
    );
  const plain = ({ winner: _, ...variant }: Variant): unknown => variant;
  const hasChoice = Object.keys(variants[0].winner).some(isDecided) && variants.length > 1;
  if (hasChoice && variants.every((each) => sameValue(plain(each), plain(variants[0]))))
    throw new UserError(
      `This node is the same whichever copy ${select.name} chooses. Remove \`optionsFrom\`.`,
    );
}
