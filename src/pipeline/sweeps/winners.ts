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
import { isOpen } from '../../expressions/evaluate.ts';
import { parseExpression } from '../../expressions/parse.ts';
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

/** The seeds and folds that a `select` averages over. Its winner is the same at all of them. */
export function averagedAxes({ name, type, options }: Copy): string[] {
  if (type.type !== 'select')
    throw new UserError(`\`optionsFrom\` must name a \`select\` node, and "${name}" is a ${type.type}.`);
  const [{ link }] = findLinks(options, 'expression');
  return REPEATS.filter((axis) => !isOpen(parseExpression(link.text), axis));
}

const setsOptions = ({ kind, isNumbered }: AxisValue): boolean =>
  ['option', 'case'].includes(kind) && !isNumbered;

/** A candidate and the nodes that it is made from, back to any `select`. */
function lineageOf(candidate: Copy, copyOf: (id: string) => Copy): Copy[] {
  const lineage = new Set([candidate]);
  for (const { type, upstream } of lineage)
    for (const id of type.type === 'select' ? [] : upstream) lineage.add(copyOf(id));
  return [...lineage];
}

/** The one node of this type, in a candidate's lineage, whose `matrix` sets options. */
function counterpartOf(lineage: readonly Copy[], node: Declaration, link: NodeLink): Copy | undefined {
  const swept = lineage.filter(({ type, own }) => type === node.type && [...own.values()].some(setsOptions));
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

/** Only one winner's values are handed on, so what an earlier `select` chose for the same training would be lost. */
function checkOneChoice(lineage: readonly Copy[], counterpart: Copy | undefined, link: NodeLink): void {
  const isTrainedSince = lineage.some(({ type }) => type.epochs);
  const earlier = lineage.find(({ id, type }) =>
    isTrainedSince ? id === counterpart?.optionsFrom?.id : type.type === 'select',
  );
  if (earlier)
    throw new UserError(
      `The winner of ${link.name} also has options that ${earlier.name} chose, and this node would not get those. Choose along all the axes in one \`select\`.`,
    );
}

export function candidatesOf(
  select: Copy,
  node: Declaration,
  link: NodeLink,
  copyOf: (id: string) => Copy,
): Candidate[] {
  const [{ link: model }] = findLinks(select.options, 'node');
  return (model.ids ?? []).map(copyOf).map((copy) => {
    const lineage = lineageOf(copy, copyOf);
    const counterpart = counterpartOf(lineage, node, link);
    checkOneChoice(lineage, counterpart, link);
    return {
      settings: settingsOf(copy),
      // A seed or a fold is no option: the node has its own.
      point: new Map([...copy.point].filter(([, { kind, isNumbered }]) => kind !== 'seed' && !isNumbered)),
      applied: [...(counterpart?.own.values() ?? [])].filter(setsOptions),
    };
  });
}

/** `--sweep` gives a param to each node that uses it. A node that takes it from a winner is not swept along it. */
export function withoutChosenSweeps(node: Declaration, [{ settings }]: readonly Candidate[]): Declaration {
  const isOwn = ([{ kind, axis, key }]: AxisValue[]): boolean =>
    !(kind === 'param' && key.source.name === '--sweep' && axis in settings);
  const draws = node.draws.filter(isOwn);
  const axes = node.axes.filter((values) => (values[0].kind === 'trial' ? draws.length > 0 : isOwn(values)));
  return { ...node, axes, draws };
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
export function checkTaken({ matrix, own }: Copy, variants: readonly Variant[], select: Copy): void {
  const isDecided = (axis: string): boolean =>
    !REPEATS.includes(axis) && !(axis in select.matrix) && axis in variants[0].winner;
  const axis = Object.keys(matrix).find((each) => isDecided(each) && !own.has(each));
  if (axis)
    throw new UserError(
      `${select.name} chooses along ${axis}, but a node that this one uses is swept along it. Use a node that has \`optionsFrom: ${select.name}\` in its place.`,
    );
  const plain = ({ winner: _, ...variant }: Variant): unknown => variant;
  const hasChoice = Object.keys(variants[0].winner).some(isDecided) && variants.length > 1;
  if (!hasChoice || !variants.every((each) => sameValue(plain(each), plain(variants[0])))) return;
  throw new UserError(
    [...own.keys()].some(isDecided)
      ? `This node's own \`matrix\` sets what ${select.name} chooses. Remove it, or write \`matrix: null\`.`
      : `This node is the same whichever copy ${select.name} chooses. Remove \`optionsFrom\`.`,
  );
}
