// Copies each declaration out: once for each combination of its own axes and of those that reach it from upstream.
import { filterEntries, remember, unique } from '../../common/collections.ts';
import type { OptionPath } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { graphOf, inDependencyOrder } from '../../common/graph.ts';
import { LIMITS } from '../../common/limits.ts';
import { type Found, findLinks, findPaths, mapLinks, type NodeLink } from '../../common/links.ts';
import { upwards } from '../../common/paths.ts';
import { mapAll, pointingAt, problemAt, type Span } from '../../common/source.ts';
import type { PipelineGraph, PipelineNode } from '../../engine/node-type.ts';
import { agree, axisNamed, copiesByName, idOf, type Matrix, selectedCopies } from '../../expressions/axes.ts';
import { cycleMessage } from '../edges.ts';
import type { Params } from '../params.ts';
import type { Folders } from '../paths.ts';
import { type Declaration, tooManyCopies } from './declarations.ts';
import { type Instance, instantiate, type Point } from './instance.ts';

interface Copy extends PipelineNode {
  point: Point;
  upstream: string[];
}

/** A declaration at one combination of its own axes, with what it reads. */
interface Combination {
  own: Point;
  instance: Instance;
  links: Found<NodeLink>[];
}

/** What a link means at one point of the upstream sweep: the axes that it brings along, and the copies there. */
interface Target {
  point: Point;
  matrix: Matrix;
  ids: string[];
}

export function matrixOf(point: Point): Matrix {
  return Object.fromEntries([...point.keys()].sort().map((axis) => [axis, point.get(axis)?.value]));
}

export function pointsOf({ axes, points: given }: Declaration): Point[] {
  if (given) return given;
  return axes.reduce<Point[]>(
    (points, values) =>
      points.flatMap((point) => values.map((value) => new Map(point).set(value.axis, value))),
    [new Map()],
  );
}

function forwardLinks({ options }: Instance): Found<NodeLink>[] {
  return findLinks(options, 'node').filter(({ link }) => link.role !== 'feedback');
}

/** A node that reads `out/${lr}.txt` follows the sweep of the node that writes `out/${lr}.txt`. */
function followSweptPaths(combinations: ReadonlyMap<Declaration, Combination[]>): void {
  const templatedPaths = (
    { instance }: Combination,
    use: 'read' | 'write',
  ): { raw: string; path: OptionPath }[] =>
    findPaths(instance.options, use).flatMap(({ path }) => {
      const raw = instance.rawText(path);
      return raw === undefined ? [] : { raw, path };
    });

  const writers = new Map<string, string>();
  for (const [{ name }, list] of combinations) {
    for (const { raw } of list.flatMap((combination) => templatedPaths(combination, 'write')))
      writers.set(raw, name);
  }
  if (writers.size === 0) return;
  for (const [node, list] of combinations) {
    for (const combination of list) {
      for (const { raw, path } of templatedPaths(combination, 'read')) {
        const name = [...upwards(raw)].map((folder) => writers.get(folder)).find(Boolean);
        if (!name || name === node.name) continue;
        combination.links.push({ path, link: { $link: 'node', text: name, name, selector: {}, id: '' } });
      }
    }
  }
}

function targetsOf(link: NodeLink, copies: readonly Copy[]): Target[] {
  const { matches, fixedAxes } = selectedCopies(link, copies);
  const axes = unique(matches.flatMap(({ point }) => [...point.keys()]));
  const gathered =
    link.role === 'gather' ? (link.over?.map((name) => axisNamed(name, link.name, axes)) ?? axes) : [];
  const targets = new Map<string, Target>();
  for (const copy of matches) {
    const point = new Map(
      [...copy.point].filter(([axis]) => !fixedAxes.includes(axis) && !gathered.includes(axis)),
    );
    const matrix = filterEntries(copy.matrix, (_, axis) => point.has(axis));
    remember(targets, idOf('', matrix), () => ({ point, matrix, ids: [] })).ids.push(copy.id);
  }
  return [...targets.values()];
}

function linkName({ text, role, over }: NodeLink): string {
  return `${text} ${role} ${over}`;
}

interface Joined extends Omit<Target, 'ids'> {
  chosen: ReadonlyMap<string, string[]>;
}

/** Axes of the same name join, and others cross. */
function joinLinks(
  node: Declaration,
  { own, instance, links }: Combination,
  targets: (link: NodeLink) => Target[],
): Joined[] {
  let joined: Joined[] = [{ point: own, matrix: matrixOf(own), chosen: new Map() }];
  for (const { link, path } of links) {
    const locate = (): Span => instance.locate(path);
    const options = pointingAt(locate, () => targets(link));
    joined = joined.flatMap((row, index) => {
      const fitting = options.filter(({ matrix }) => agree(matrix, row.matrix));
      if (fitting.length * (index + 1) > LIMITS.nodeCopies) throw tooManyCopies(node);
      return fitting.map((target) => {
        const point = new Map([...target.point, ...row.point]);
        const chosen = new Map(row.chosen).set(linkName(link), target.ids);
        return { point, matrix: matrixOf(point), chosen };
      });
    });
  }
  return joined;
}

function copyAt(node: Declaration, instance: Instance, { point, matrix, chosen }: Joined): Copy {
  const upstream: string[] = [];
  const options = mapLinks(instance.options, (link, path) => {
    if (link.$link !== 'node' || link.role === 'feedback') return link;
    const ids = chosen.get(linkName(link));
    if (!ids)
      throw problemAt(
        instance.locate(path),
        "A swept param can choose a node only as an axis of this node's own `matrix`.",
      );
    upstream.push(...ids);
    return { ...link, id: ids[0], ids: link.role === 'gather' ? ids : undefined };
  });
  const { name, type } = node;
  const { rawText: _, ...fields } = instance;
  const id = idOf(name, matrix);
  return { ...fields, id, name, type, matrix, point, options, upstream, writers: [], feedback: [] };
}

export function copyOut(
  declarations: readonly Declaration[],
  params: Params,
  folders: Folders,
): PipelineGraph {
  const expectNode = copiesByName(declarations);
  let combinationCount = 0;
  const combinationsOf = (node: Declaration): Combination[] =>
    pointsOf(node).map((own) => {
      if (++combinationCount > LIMITS.nodeCopies) throw tooManyCopies(node);
      const instance = instantiate(node, own, own, params, folders);
      mapAll(findLinks(instance.options, 'node'), ({ link: { name }, path }) => {
        const locate = (): Span => instance.locate(path);
        pointingAt(locate, () => expectNode(name));
      });
      return { own, instance, links: forwardLinks(instance) };
    });
  const combinations = new Map(mapAll(declarations, (node) => [node, combinationsOf(node)] as const));
  followSweptPaths(combinations);

  const linksOf = (node: Declaration): Found<NodeLink>[] =>
    (combinations.get(node) ?? []).flatMap(({ links }) => links);
  const sorted = inDependencyOrder(
    graphOf(declarations.map((node) => [node.name, node, linksOf(node).map(({ link }) => link.name)])),
  );
  if (sorted.cycle) {
    const [first, next = first] = sorted.cycle;
    const { path = [] } = linksOf(first).find(({ link }) => link.name === next.name) ?? {};
    const span = combinations.get(first)?.[0].instance.locate(path) ?? first.key;
    throw problemAt(span, cycleMessage(sorted.cycle.map(({ name }) => name)));
  }

  const copies = new Map<string, Copy[]>();
  const targets = new Map<string, Target[]>();
  const targetsFor = (link: NodeLink): Target[] =>
    remember(targets, linkName(link), () => targetsOf(link, copies.get(link.name) ?? []));
  let copyCount = 0;
  for (const node of sorted.order) {
    const made = (combinations.get(node) ?? []).flatMap((combination) =>
      joinLinks(node, combination, targetsFor).map((joined) => {
        if (++copyCount > LIMITS.nodeCopies) throw tooManyCopies(node);
        const inherits = joined.point.size > combination.own.size;
        const instance = inherits
          ? instantiate(node, combination.own, joined.point, params, folders)
          : combination.instance;
        return copyAt(node, instance, joined);
      }),
    );
    if (made.length === 0) {
      const names = listed(unique(linksOf(node).map(({ link }) => link.text)));
      throw problemAt(
        node.key,
        `Axes of the same name join, but this node and ${names} have no value in common.`,
      );
    }
    copies.set(node.name, made);
  }
  const all = declarations.flatMap(({ name }) => copies.get(name) ?? []);
  return graphOf(all.map(({ point: _, upstream, ...copy }) => [copy.id, copy, upstream]));
}
