// The edges that paths give: a node waits for those that write what it reads, under whatever spelling.

import { join, relative, sep } from 'node:path';
import picomatch from 'picomatch';
import { remember, unique } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { inDependencyOrder, itemsOf } from '../common/graph.ts';
import { sameValue } from '../common/identity.ts';
import { type Found, findPaths, type PathLink } from '../common/links.ts';
import { spellingsOf, upwards } from '../common/paths.ts';
import { mapAll, positionOf, problemAt } from '../common/source.ts';
import { linksIn, matchesGlob } from '../common/walk.ts';
import type { Inferred, InferredPath, PipelineGraph, PipelineNode } from '../engine/node-type.ts';
import { type Project, protection } from '../engine/user-files.ts';
import { optionsIn } from '../engine/winner.ts';
import { cycleMessage, forEachNode } from './edges.ts';
import { unreadable } from './paths.ts';

/** An output, under one of its spellings. */
interface Output extends Found<PathLink> {
  node: PipelineNode;
  spelling: string;
}

interface Outputs {
  /** The outputs that are a path, or hold it. */
  holding(path: string): Output[];
  inside(folder: string): Output[];
  writers: Set<PipelineNode>;
}

function collision(first: Output, second: Output): UserError {
  const advice =
    first.node.name === second.node.name && first.node !== second.node
      ? 'Put the axis in the path, as in out/${lr}.csv, so that each copy has its own.'
      : `The other is at ${positionOf(first.node.locate(first.path))}. Give each a path of its own.`;
  return new UserError(
    `${first.node.id} and ${second.node.id} would both write to ${second.link.text}. ${advice}`,
    second.path,
  );
}

function indexOutputs(project: Project, storeFolder: string): Outputs {
  const checkWritable = protection(project, storeFolder);
  const at = new Map<string, Output>();
  const below = new Map<string, Output[]>();
  const outputs: Outputs = {
    holding: (path) => [...upwards(path)].flatMap((folder) => at.get(folder) ?? []),
    inside: (folder) => below.get(folder) ?? [],
    writers: new Set(),
  };
  forEachNode(itemsOf(project.graph), (node) => {
    for (const found of findPaths(node.options, 'write')) {
      const { absolute, text } = found.link;
      within(found.path, () => checkWritable(absolute, text, node.type));
      const spelled = spellingsOf(absolute).map((spelling) => ({ ...found, node, spelling }));
      for (const written of spelled) {
        const [other] = [...outputs.holding(written.spelling), ...outputs.inside(written.spelling)];
        if (other) throw collision(other, written);
      }
      for (const written of spelled) {
        const [own, ...above] = upwards(written.spelling);
        at.set(own, written);
        for (const folder of above) remember(below, folder, () => []).push(written);
      }
      outputs.writers.add(node);
    }
  });
  return outputs;
}

/** True if the glob may match what is written at `name`, below the glob's folder. */
function mayMatch(glob: string | undefined, name: string): boolean {
  if (glob === undefined || matchesGlob(glob, name)) return true;
  const [parts, pattern] = [name.split(sep), glob.split('/')];
  // What is written may be a folder with matches inside. A name with an extension is taken to be a file.
  if (/\.[a-z]\w*$/i.test(parts[parts.length - 1])) return false;
  const anyDepth = pattern.indexOf('**');
  const leading = pattern.slice(0, anyDepth < 0 ? -1 : anyDepth);
  const deepEnough = anyDepth >= 0 || parts.length <= leading.length;
  return (
    deepEnough &&
    parts.slice(0, leading.length).every((part, index) => picomatch.isMatch(part, leading[index]))
  );
}

/** Gives the other nodes that write a path, write inside it, or write what a link inside it leads to. */
function writerFinder(
  outputs: Outputs,
  storeFolder: string,
): (link: PathLink, reader: PipelineNode) => string[] {
  const links = new Map<string, string[]>();

  function writing(path: string, isWanted: (below: string) => boolean): Output[] {
    return spellingsOf(path).flatMap((spelling) => [
      ...outputs.holding(spelling),
      ...outputs.inside(spelling).filter((each) => isWanted(relative(spelling, each.spelling))),
    ]);
  }

  return ({ absolute, glob, download }, reader) => {
    if (download || outputs.writers.size === (outputs.writers.has(reader) ? 1 : 0)) return [];
    const names = remember(links, `${absolute}\0${glob}`, () => linksIn(absolute, glob, storeFolder));
    const throughLinks = names
      .filter((name) => mayMatch(glob, name))
      .flatMap((name) => writing(join(absolute, name), (below) => mayMatch(glob, join(name, below))));
    return [...writing(absolute, (below) => mayMatch(glob, below)), ...throughLinks]
      .filter(({ node }) => node !== reader)
      .map(({ node }) => node.id);
  };
}

/** An inferred edge of a cycle: its reader, its writer, and the paths that make it. */
interface InferredEdge {
  node: PipelineNode;
  writer: PipelineNode;
  paths: InferredPath[];
}

/** In a cycle, some command only names a path and does not read it. Throws if it is not clear which. */
function edgesToDrop(edges: readonly InferredEdge[]): readonly InferredEdge[] {
  const quoted = edges.filter(({ paths }) => paths.every(({ isQuoted }) => isQuoted));
  const weakest = quoted.length > 0 ? quoted : edges;
  const unlisted = weakest.filter(({ node }) => node.inferred?.hasListed);
  if (unlisted.length > 0 || weakest.length === 1) return unlisted.length > 0 ? unlisted : weakest;
  const mentions = weakest.map(({ node, paths }) => `${node.name} names ${paths[0].text}`);
  throw problemAt(
    weakest[0].node.locate([]),
    `These commands name each other's outputs, so pipe cannot tell which reads which: ${listed(mentions, 4)}. List what each reads under \`inputs\`, or give it \`inputs: []\`.`,
  );
}

function exclude({ inferred }: PipelineNode, paths: readonly InferredPath[]): void {
  if (!inferred) return;
  inferred.excluded.push(...paths.map((link) => link.relative));
  inferred.paths = inferred.paths.filter((link) => !paths.includes(link));
}

/** Drops the inferred edges that close a cycle, and refuses any other cycle. */
function sortedNodes(graph: PipelineGraph): PipelineNode[] {
  for (;;) {
    const sorted = inDependencyOrder(graph);
    if (!sorted.cycle) return sorted.order;
    const { cycle } = sorted;
    const edges = cycle.flatMap((node, at) => {
      const writer = cycle[(at + 1) % cycle.length];
      const paths = graph.edge(writer.id, node.id);
      return paths ? [{ node, writer, paths }] : [];
    });
    if (edges.length === 0) throw problemAt(cycle[0].locate([]), cycleMessage(cycle.map(({ id }) => id)));
    for (const { node, writer, paths } of edgesToDrop(edges)) {
      graph.removeEdge(writer.id, node.id);
      node.writers = node.writers.filter((id) => id !== writer.id);
      exclude(node, paths);
    }
  }
}

/** Adds the edges to the graph, and gives its nodes, each after those that it needs. */
export function linkPaths(project: Project, storeFolder: string): PipelineNode[] {
  const { graph, folder } = project;
  const outputs = indexOutputs(project, storeFolder);
  const writersOf = writerFinder(outputs, storeFolder);
  const holding = (path: string): Output[] => spellingsOf(path).flatMap(outputs.holding);
  const isWritten = (path: string): boolean => holding(path).length + outputs.inside(path).length > 0;

  function linkListed(node: PipelineNode, { link, path }: Found<PathLink>): string[] {
    const own = holding(link.absolute).find((written) => written.node === node);
    if (own) {
      const alias = link.absolute.startsWith(own.link.absolute) ? '' : `, as ${own.link.text}`;
      throw new UserError(
        `${link.text} is both read and written by this node${alias}. Write the result to another path.`,
        path,
      );
    }
    const writers = writersOf(link, node);
    link.awaited = writers.length > 0;
    for (const id of writers) graph.setEdge(id, node.id);
    return writers;
  }

  function linkInferred(node: PipelineNode, link: InferredPath, listedWriters: readonly string[]): string[] {
    const writers = writersOf(link, node);
    // A shared module may quote every path of a project. If the node lists its upstream files, that list wins.
    const isMention =
      link.isQuoted && listedWriters.length > 0 && writers.some((id) => !listedWriters.includes(id));
    if (isMention || writers.some((id) => graph.node(id).name === node.name)) {
      exclude(node, [link]);
      return [];
    }
    for (const id of writers) {
      if (graph.hasEdge(id, node.id)) graph.edge(id, node.id)?.push(link);
      else graph.setEdge(id, node.id, [link]);
    }
    return writers;
  }

  function checkSameReads(node: PipelineNode): void {
    const readsOf = (inferred?: Inferred): unknown => [
      inferred?.paths.map((each) => each.relative),
      inferred?.variables,
    ];
    for (const variant of node.inferred ? (node.optionsFrom?.variants ?? []) : []) {
      const inferred = node.type.infer?.({ ...node, options: optionsIn(node, variant) }, folder, isWritten);
      if (!sameValue(readsOf(inferred), readsOf(node.inferred)))
        throw new UserError(
          'With `optionsFrom`, the files that a command names cannot depend on the winner.',
          ['run'],
        );
    }
  }

  forEachNode(itemsOf(graph), (node) => {
    const listedWriters = findPaths(node.options, 'read').flatMap((found) => linkListed(node, found));
    node.inferred = node.type.infer?.(node, folder, isWritten);
    checkSameReads(node);
    const others = (node.inferred?.paths ?? []).flatMap((link) => linkInferred(node, link, listedWriters));
    node.writers = unique([...listedWriters, ...others]);
  });
  return sortedNodes(graph);
}

/** Every path that is read must exist, unless another node is going to write it. */
export function checkFiles(nodes: readonly PipelineNode[]): void {
  const reads = nodes.flatMap((node) => findPaths(node.options, 'read').map((found) => ({ ...found, node })));
  mapAll(reads, ({ link, path, node }) => {
    const problem = link.awaited || link.download || link.hub ? undefined : unreadable(link);
    if (problem) throw problemAt(node.locate(path), problem);
  });
}
