// Copies each declaration out: once for each combination of its own axes and of those that reach it from upstream.
import { filterEntries, remember, unique } from '../../common/collections.ts';
import type { OptionPath } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { graphOf, inDependencyOrder } from '../../common/graph.ts';
import { sameValue } from '../../common/identity.ts';
import { LIMITS } from '../../common/limits.ts';
import { type Found, findLinks, findPaths, mapLinks, type NodeLink } from '../../common/links.ts';
import { upwards } from '../../common/paths.ts';
import { mapAll, pointingAt, problemAt, type Span } from '../../common/source.ts';
import type { PipelineGraph } from '../../engine/node-type.ts';
import { agree, axisNamed, copiesByName, idOf, type Matrix, selectedCopies } from '../../expressions/axes.ts';
import { cycleMessage } from '../edges.ts';
import type { Params } from '../params.ts';
import type { Folders } from '../paths.ts';
import { type AxisValue, type Declaration, tooManyCopies } from './declarations.ts';
import { type Instance, instantiate, matrixOf, type Point } from './instance.ts';
import {
  appliedAxes,
  averagedAxes,
  type Candidate,
  type Copy,
  candidatesOf,
  checkTaken,
  selectLink,
  variantsOf,
  withoutChosenSweeps,
} from './winners.ts';

/** For `optionsFrom`: one copy of the `select` node, and what it chooses among. */
interface Choice {
  select: Copy;
  candidates: Candidate[];
}

/** A declaration at one combination of its own axes, with what it reads. */
interface Combination {
  own: Point;
  /** Also has the axes of its `select` node. */
  point: Point;
  choice?: Choice;
  instance: Instance;
  links: Found<NodeLink>[];
}

/** What a link means at one point of the upstream sweep: the axes that it brings along, and the copies there. */
interface Target {
  point: Point;
  matrix: Matrix;
  ids: string[];
}

export function pointsOf({ axes, draws, points: given }: Declaration): Point[] {
  if (given) return given;
  const grid = axes.reduce<Point[]>(
    (points, values) =>
      points.flatMap((point) => values.map((value) => new Map(point).set(value.axis, value))),
    [new Map()],
  );
  return grid.map((point) => {
    const drawn = draws.map((values) => values[(point.get('trial')?.value as number) - 1]);
    return new Map([...point, ...drawn.map((value) => [value.axis, value] as const)]);
  });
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
        if (
          !name ||
          name === node.name ||
          combination.links.some(({ link }) => link.text === name && !link.role)
        )
          continue;
        combination.links.push({ path, link: { $link: 'node', text: name, name, selector: {}, id: '' } });
      }
    }
  }
}

function targetsOf(link: NodeLink, copies: readonly Copy[]): Target[] {
  const { matches, fixedAxes } = selectedCopies(link, copies);
  const axes = unique(matches.flatMap(({ matrix }) => Object.keys(matrix)));
  // Nobody wants the best fold's model, which was only scored on the easiest samples.
  const keepsFolds = link.expects === 'model' && matches[0]?.point.get('fold')?.isNumbered;
  const usual = axes.filter((axis) => axis !== 'fold' || !keepsFolds);
  const gathered =
    link.role === 'gather' ? (link.over?.map((name) => axisNamed(name, link.name, axes)) ?? usual) : [];
  const closed = [...fixedAxes, ...gathered];
  const targets = new Map<string, Target>();
  for (const copy of matches) {
    const point = new Map(
      [...copy.point].filter(([axis, { isDrawn }]) => !closed.includes(isDrawn ? 'trial' : axis)),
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

/** Trials join by their number, so an axis that is drawn cannot also be matched by its value. */
function checkDraws(ours: Point, theirs: Point): void {
  for (const [axis, value] of ours) {
    const other = theirs.get(axis);
    if (!other || !(value.isDrawn || other.isDrawn)) continue;
    if (value.isDrawn === other.isDrawn && sameValue(value.value, other.value)) continue;
    throw problemAt(
      value.key,
      `Axes of the same name are one axis, and another node gives ${axis} other values. Give it the same distribution, or sweep a param with a name of its own.`,
    );
  }
}

/** Axes of the same name join, and others cross. */
function joinLinks(
  node: Declaration,
  { point: start, instance, links }: Combination,
  targets: (link: NodeLink) => Target[],
): Joined[] {
  let joined: Joined[] = [{ point: start, matrix: matrixOf(start), chosen: new Map() }];
  for (const { link, path } of links) {
    const locate = (): Span => instance.locate(path);
    const options = pointingAt(locate, () => targets(link));
    joined = joined.flatMap((row, index) => {
      const fitting = options.filter(({ matrix }) => agree(matrix, row.matrix));
      if (fitting.length * (index + 1) > LIMITS.nodeCopies) throw tooManyCopies(node);
      return fitting.map((target) => {
        checkDraws(row.point, target.point);
        const point = new Map([...target.point, ...row.point]);
        const chosen = new Map(row.chosen).set(linkName(link), target.ids);
        return { point, matrix: matrixOf(point), chosen };
      });
    });
  }
  return joined;
}

function copyAt(node: Declaration, instance: Instance, own: Point, { point, matrix, chosen }: Joined): Copy {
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
  const { rawText: _, isGuess: __, ...fields } = instance;
  const id = idOf(name, matrix);
  const draws = matrixOf(point, true);
  const drawn = Object.keys(draws).length > 0 ? draws : undefined;
  return {
    ...fields,
    id,
    name,
    type,
    matrix,
    drawn,
    own,
    point,
    options,
    upstream,
    writers: [],
    feedback: [],
  };
}

/** All of the pipeline's axes, at their first values. */
export function firstValues(declarations: readonly Declaration[]): Point {
  const firsts = declarations.flatMap(({ axes, draws }) => [...axes, ...draws].map(([first]) => first));
  const given = declarations.flatMap(({ points = [] }) => points.flatMap((point) => [...point.values()]));
  return new Map([...given, ...firsts].map((first) => [first.axis, first]));
}

export interface CopiedOut {
  graph: PipelineGraph;
  /** By node: the axes that its `optionsFrom` sets. */
  taken: Map<string, AxisValue[][]>;
}

export function copyOut(declarations: readonly Declaration[], params: Params, folders: Folders): CopiedOut {
  const expectNode = copiesByName(declarations);
  const guessed = firstValues(declarations);
  const combinations = new Map<Declaration, Combination[]>();
  const copies = new Map<string, Copy[]>();
  const byId = new Map<string, Copy>();
  const taken: CopiedOut['taken'] = new Map();
  const targets = new Map<string, Target[]>();
  const targetsFor = (link: NodeLink): Target[] =>
    remember(targets, linkName(link), () => targetsOf(link, copies.get(link.name) ?? []));
  let [combinationCount, copyCount] = [0, 0];

  function combinationAt(node: Declaration, own: Point, point: Point, choice?: Choice): Combination {
    if (++combinationCount > LIMITS.nodeCopies) throw tooManyCopies(node);
    const instance = instantiate(
      node,
      { own, point, guessed, winner: choice?.candidates[0] },
      params,
      folders,
    );
    mapAll(findLinks(instance.options, 'node'), ({ link: { name }, path }) => {
      const locate = (): Span => instance.locate(path);
      pointingAt(locate, () => expectNode(name));
    });
    return { own, point, instance, choice, links: forwardLinks(instance) };
  }

  /** Runs a check of a node's `optionsFrom`. */
  const atSelectLink = <T>({ optionsFrom, key }: Declaration, action: () => T): T =>
    pointingAt(() => optionsFrom?.span ?? key, action);

  /** A node follows the sweep of its `select`, but for the seeds and folds that share one winner. */
  function combinationsAfter(node: Declaration, link: NodeLink): Combination[] {
    const selects = copies.get(link.name) ?? [];
    const averaged = averagedAxes(selects[0]).filter((axis) => axis in selects[0].matrix);
    return targetsOf({ ...link, role: 'gather', over: averaged }, selects).flatMap(
      ({ point, matrix, ids }) => {
        const copyOf = (id: string): Copy => byId.get(id) as Copy;
        const select = copyOf(ids[0]);
        const candidates = candidatesOf(select, node, link, copyOf);
        taken.set(node.name, appliedAxes(candidates));
        return pointsOf(withoutChosenSweeps(node, candidates))
          .filter((own) => agree(matrixOf(own), matrix))
          .map((own) => combinationAt(node, own, new Map([...point, ...own]), { select, candidates }));
      },
    );
  }

  const selectLinks = new Map(
    declarations.flatMap((node) => (node.optionsFrom ? [[node, selectLink(node.optionsFrom, params)]] : [])),
  );
  const linksOf = (node: Declaration): Found<NodeLink>[] => [
    ...(combinations.get(node) ?? []).flatMap(({ links }) => links),
    ...[selectLinks.get(node) ?? []].flat().map((link) => ({ link, path: [] })),
  ];

  function inOrder(): Declaration[] {
    followSweptPaths(combinations);
    const sorted = inDependencyOrder(
      graphOf(declarations.map((node) => [node.name, node, linksOf(node).map(({ link }) => link.name)])),
    );
    if (!sorted.cycle) return sorted.order;
    const [first, next = first] = sorted.cycle;
    const { path = [] } = linksOf(first).find(({ link }) => link.name === next.name) ?? {};
    const span = combinations.get(first)?.[0]?.instance.locate(path) ?? first.key;
    throw problemAt(span, cycleMessage(sorted.cycle.map(({ name }) => name)));
  }

  function copyOf(node: Declaration, combination: Combination, joined: Joined): Copy {
    if (++copyCount > LIMITS.nodeCopies) throw tooManyCopies(node);
    const { own, choice } = combination;
    const make = (winner?: Candidate): Instance =>
      instantiate(node, { own, point: joined.point, winner }, params, folders);
    const isKnown = joined.point.size === combination.point.size && !combination.instance.isGuess;
    const copy = copyAt(node, isKnown ? combination.instance : make(choice?.candidates[0]), own, joined);
    if (!choice) return copy;
    const variants = variantsOf(choice.candidates, make);
    atSelectLink(node, () => checkTaken(copy, variants, choice.select));
    const { id } = choice.select;
    return { ...copy, upstream: [...copy.upstream, id], optionsFrom: { id, variants } };
  }

  function copyAll(nodes: readonly Declaration[]): void {
    for (const node of nodes.filter(({ name }) => !copies.has(name))) {
      const made = (combinations.get(node) ?? []).flatMap((combination) =>
        joinLinks(node, combination, targetsFor).map((joined) => copyOf(node, combination, joined)),
      );
      if (made.length === 0) {
        const names = listed(unique(linksOf(node).map(({ link }) => link.text)));
        throw problemAt(
          node.key,
          `Axes of the same name join, but this node and ${names} have no value in common.`,
        );
      }
      copies.set(node.name, made);
      for (const copy of made) byId.set(copy.id, copy);
    }
  }

  mapAll(declarations, (node) => {
    const link = selectLinks.get(node);
    if (link) atSelectLink(node, () => expectNode(link.name));
    else
      combinations.set(
        node,
        pointsOf(node).map((own) => combinationAt(node, own, own)),
      );
  });
  // What a node with `optionsFrom` links to is known only once its candidates are.
  for (let order = inOrder(); ; order = inOrder()) {
    const node = order.find((each) => !combinations.has(each));
    if (!node) {
      copyAll(order);
      break;
    }
    const link = selectLinks.get(node) as NodeLink;
    const needed = new Set([link.name]);
    for (const name of needed) for (const each of linksOf(expectNode(name)[0])) needed.add(each.link.name);
    copyAll(order.filter(({ name }) => needed.has(name)));
    combinations.set(
      node,
      atSelectLink(node, () => combinationsAfter(node, link)),
    );
  }
  const all = declarations.flatMap(({ name }) => copies.get(name) ?? []);
  return {
    graph: graphOf(all.map(({ own: _, point: __, upstream, ...copy }) => [copy.id, copy, upstream])),
    taken,
  };
}
