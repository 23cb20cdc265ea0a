// Copies each draft out: once for each combination of its own axes and of those that reach it from upstream.
import { filterEntries, remember, unique } from '../../common/collections.ts';
import type { OptionPath } from '../../common/errors.ts';
import { listed, suggestion } from '../../common/format.ts';
import { graphOf, inDependencyOrder } from '../../common/graph.ts';
import { LIMITS } from '../../common/limits.ts';
import { type Found, findLinks, mapLinks, type NodeLink } from '../../common/links.ts';
import { upwards } from '../../common/paths.ts';
import { mapAll, problemAt, withSpan } from '../../common/source.ts';
import type { PipelineGraph, PipelineNode } from '../../engine/node-type.ts';
import { agree, axisNamed, idOf, type Matrix, pinnedCopies } from '../../expressions/axes.ts';
import { cycleMessage } from '../edges.ts';
import type { Params } from '../params.ts';
import type { Folders } from '../paths.ts';
import { type Draft, tooManyCopies } from './drafts.ts';
import { type Instance, instantiate, type Point } from './instance.ts';

interface Copy extends PipelineNode {
  point: Point;
  upstream: string[];
}

/** A draft at one combination of its own axes, with what it reads. */
interface Combination {
  own: Point;
  instance: Instance;
  links: Found<NodeLink>[];
}

/** One way to read a link: the axes that it brings along, and the copies that it then means. */
interface Reading {
  point: Point;
  matrix: Matrix;
  ids: string[];
}

function matrixOf(point: Point): Matrix {
  return Object.fromEntries([...point.keys()].sort().map((axis) => [axis, point.get(axis)?.value]));
}

function pointsOf({ axes }: Draft): Point[] {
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
function followSweptPaths(combinations: ReadonlyMap<Draft, Combination[]>): void {
  const templatedPaths = ({ instance }: Combination, written: boolean): { raw: string; path: OptionPath }[] =>
    findLinks(instance.options, 'path')
      .filter(({ link }) => (link.access === 'write') === written)
      .flatMap(({ path }) => [instance.rawText(path) ?? []].flat().map((raw) => ({ raw, path })));

  const writers = new Map<string, string>();
  for (const [{ name }, list] of combinations) {
    for (const { raw } of list.flatMap((combination) => templatedPaths(combination, true)))
      writers.set(raw, name);
  }
  if (writers.size === 0) return;
  for (const [draft, list] of combinations) {
    for (const combination of list) {
      for (const { raw, path } of templatedPaths(combination, false)) {
        const name = [...upwards(raw)].map((folder) => writers.get(folder)).find(Boolean);
        if (!name || name === draft.name) continue;
        combination.links.push({ path, link: { $link: 'node', text: name, name, selector: {}, id: '' } });
      }
    }
  }
}

function readingsOf(link: NodeLink, copies: readonly Copy[]): Reading[] {
  const { matches, pinned } = pinnedCopies(link, copies);
  const axes = unique(matches.flatMap(({ point }) => [...point.keys()]));
  const gathered =
    link.role === 'gather' ? (link.over?.map((name) => axisNamed(name, link.name, axes)) ?? axes) : [];
  const readings = new Map<string, Reading>();
  for (const copy of matches) {
    const point = new Map(
      [...copy.point].filter(([axis]) => !pinned.includes(axis) && !gathered.includes(axis)),
    );
    const matrix = filterEntries(copy.matrix, (_, axis) => point.has(axis));
    remember(readings, idOf('', matrix), () => ({ point, matrix, ids: [] })).ids.push(copy.id);
  }
  return [...readings.values()];
}

function linkName({ text, role, over }: NodeLink): string {
  return `${text} ${role} ${over}`;
}

interface Joined extends Omit<Reading, 'ids'> {
  chosen: ReadonlyMap<string, string[]>;
}

/** Axes of the same name join, and others cross. */
function joinLinks(
  draft: Draft,
  { own, instance, links }: Combination,
  readings: (link: NodeLink) => Reading[],
): Joined[] {
  let joined: Joined[] = [{ point: own, matrix: matrixOf(own), chosen: new Map() }];
  for (const { link, path } of links) {
    let options: Reading[];
    try {
      options = readings(link);
    } catch (error) {
      throw withSpan(error, () => instance.locate(path));
    }
    joined = joined.flatMap((row, index) => {
      const fitting = options.filter(({ matrix }) => agree(matrix, row.matrix));
      if (fitting.length * (index + 1) > LIMITS.nodeCopies) throw tooManyCopies(draft);
      return fitting.map((reading) => {
        const point = new Map([...reading.point, ...row.point]);
        return {
          point,
          matrix: matrixOf(point),
          chosen: new Map(row.chosen).set(linkName(link), reading.ids),
        };
      });
    });
  }
  return joined;
}

function copyAt(draft: Draft, instance: Instance, { point, matrix, chosen }: Joined): Copy {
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
  const { name, type } = draft;
  const { seed, resources, locate } = instance;
  return {
    id: idOf(name, matrix),
    name,
    type,
    matrix,
    point,
    options,
    seed,
    resources,
    locate,
    upstream,
    writers: [],
    feedback: [],
  };
}

export function copyOut(drafts: readonly Draft[], params: Params, folders: Folders): PipelineGraph {
  const byName = new Map(drafts.map((draft) => [draft.name, draft]));
  let combinationCount = 0;
  const combinationsOf = (draft: Draft): Combination[] =>
    pointsOf(draft).map((own) => {
      if (++combinationCount > LIMITS.nodeCopies) throw tooManyCopies(draft);
      const instance = instantiate(draft, own, own, params, folders);
      mapAll(findLinks(instance.options, 'node'), ({ link: { name }, path }) => {
        if (byName.has(name)) return;
        throw problemAt(
          instance.locate(path),
          `There is no node "${name}". ${suggestion(name, [...byName.keys()])}`,
        );
      });
      return { own, instance, links: forwardLinks(instance) };
    });
  const combinations = new Map(mapAll(drafts, (draft) => [draft, combinationsOf(draft)] as const));
  followSweptPaths(combinations);

  const linksOf = (draft: Draft): Found<NodeLink>[] =>
    (combinations.get(draft) ?? []).flatMap(({ links }) => links);
  const sorted = inDependencyOrder(
    graphOf(drafts.map((draft) => [draft.name, draft, linksOf(draft).map(({ link }) => link.name)])),
  );
  if (sorted.cycle) {
    const [first, next = first] = sorted.cycle;
    const { path = [] } = linksOf(first).find(({ link }) => link.name === next.name) ?? {};
    const span = combinations.get(first)?.[0].instance.locate(path) ?? first.key;
    throw problemAt(span, cycleMessage(sorted.cycle.map(({ name }) => name)));
  }

  const copies = new Map<string, Copy[]>();
  const readings = new Map<string, Reading[]>();
  const readingsFor = (link: NodeLink): Reading[] =>
    remember(readings, linkName(link), () => readingsOf(link, copies.get(link.name) ?? []));
  let copyCount = 0;
  for (const draft of sorted.order) {
    const made = (combinations.get(draft) ?? []).flatMap((combination) =>
      joinLinks(draft, combination, readingsFor).map((joined) => {
        if (++copyCount > LIMITS.nodeCopies) throw tooManyCopies(draft);
        const inherits = joined.point.size > combination.own.size;
        const instance = inherits
          ? instantiate(draft, combination.own, joined.point, params, folders)
          : combination.instance;
        return copyAt(draft, instance, joined);
      }),
    );
    if (made.length === 0) {
      const names = listed(unique(linksOf(draft).map(({ link }) => link.text)));
      throw problemAt(
        draft.key,
        `Axes of the same name join, but this node and ${names} have no value in common.`,
      );
    }
    copies.set(draft.name, made);
  }
  const all = drafts.flatMap(({ name }) => copies.get(name) ?? []);
  return graphOf(all.map(({ point: _, upstream, ...node }) => [node.id, node, upstream]));
}
