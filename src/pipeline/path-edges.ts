// The edges that paths give: a node waits for those that write what it reads, under whatever spelling.

import { join, relative, sep } from 'node:path';
import picomatch from 'picomatch';
import { remember, unique } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { type Found, findLinks, type PathLink } from '../common/links.ts';
import { spellingsOf, upwards } from '../common/paths.ts';
import { mapAll, positionOf, problemAt } from '../common/source.ts';
import { linksIn, matchesGlob } from '../common/walk.ts';
import type { InferredPath, PipelineNode } from '../engine/node-type.ts';
import { type Project, protection } from '../engine/user-files.ts';
import { forEachNode } from './edges.ts';
import { inDependencyOrder } from './graph.ts';
import { unreadable } from './paths.ts';

/** An output, under one of its spellings. */
interface Written extends Found<PathLink> {
  node: PipelineNode;
  spelling: string;
}

interface Outputs {
  /** The outputs that are a path, or hold it. */
  holding(path: string): Written[];
  inside(folder: string): Written[];
  writers: Set<PipelineNode>;
}

function pathsOf(node: PipelineNode, areWritten: boolean): Found<PathLink>[] {
  return findLinks(node.options, 'path').filter(({ link }) => (link.access === 'write') === areWritten);
}

function collision(first: Written, second: Written): UserError {
  const advice =
    first.node.name === second.node.name && first.node !== second.node
      ? 'Put the swept param in the path, so that each copy has its own.'
      : `The other is at ${positionOf(first.node.locate(first.path))}. Give each a path of its own.`;
  return new UserError(
    `${first.node.id} and ${second.node.id} would both write to ${second.link.text}. ${advice}`,
    second.path,
  );
}

function indexOutputs(project: Project, storeFolder: string): Outputs {
  const checkWritable = protection(project, storeFolder);
  const at = new Map<string, Written>();
  const below = new Map<string, Written[]>();
  const outputs: Outputs = {
    holding: (path) => [...upwards(path)].flatMap((folder) => at.get(folder) ?? []),
    inside: (folder) => below.get(folder) ?? [],
    writers: new Set(),
  };
  forEachNode(project.allNodes, (node) => {
    for (const found of pathsOf(node, true)) {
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

  function writing(path: string, isWanted: (below: string) => boolean): Written[] {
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

class Cycle extends Error {
  nodes: PipelineNode[] = [];
}

type InferredEdges = Map<PipelineNode, Map<InferredPath, string[]>>;

interface Suspect {
  node: PipelineNode;
  path: InferredPath;
}

/** Of the inferred edges in a cycle. Throws if only a guess could tell. */
function falseEdgesAmong(suspects: readonly Suspect[]): readonly Suspect[] {
  const quoted = suspects.filter(({ path }) => path.isQuoted);
  const weakest = quoted.length > 0 ? quoted : suspects;
  const unlisted = weakest.filter(({ node }) => node.inferred?.hasListed);
  const nodes = unique(weakest.map(({ node }) => node));
  if (unlisted.length > 0 || nodes.length === 1) return unlisted.length > 0 ? unlisted : weakest;
  const mentions = weakest.map(({ node, path }) => `${node.name} names ${path.text}`);
  throw problemAt(
    nodes[0].locate([]),
    `These commands name each other's outputs, so pipe cannot tell which reads which: ${listed(mentions, 4)}. List what each reads under \`inputs\`, or give it \`inputs: []\`.`,
  );
}

/** A node cannot read what is made from its own results. A path that it seems to read so is only mentioned. */
function dropCycles(nodes: readonly PipelineNode[], edges: InferredEdges): void {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const upstreamOf = (node: PipelineNode): PipelineNode[] =>
    [...node.upstream, ...[...(edges.get(node)?.values() ?? [])].flat()].map(
      (id) => byId.get(id) as PipelineNode,
    );
  while (edges.size > 0) {
    try {
      inDependencyOrder(nodes, upstreamOf, (cycle) => Object.assign(new Cycle(), { nodes: cycle }));
      return;
    } catch (error) {
      if (!(error instanceof Cycle)) throw error;
      const { nodes: cycle } = error;
      const suspects = cycle.flatMap((node, at) => {
        const next = cycle[(at + 1) % cycle.length];
        const paths = node.upstream.includes(next.id) ? [] : [...(edges.get(node) ?? [])];
        return paths.filter(([, ids]) => ids.includes(next.id)).map(([path]) => ({ node, path }));
      });
      // The user's own references form this one, and the caller reports it.
      if (suspects.length === 0) return;
      for (const { node, path } of falseEdgesAmong(suspects)) edges.get(node)?.delete(path);
    }
  }
}

export function linkPaths(project: Project, storeFolder: string): void {
  const { allNodes: nodes, folder } = project;
  const outputs = indexOutputs(project, storeFolder);
  const writersOf = writerFinder(outputs, storeFolder);
  const holding = (path: string): Written[] => spellingsOf(path).flatMap(outputs.holding);
  function waitFor(node: PipelineNode, link: PathLink, writers: readonly string[]): void {
    link.awaited = writers.length > 0;
    if (!link.awaited) return;
    node.writers = unique([...node.writers, ...writers]);
    node.upstream = [...node.upstream, ...writers];
  }

  const edges: InferredEdges = new Map();
  const names = new Map(nodes.map(({ id, name }) => [id, name]));
  const isWritten = (path: string): boolean => holding(path).length + outputs.inside(path).length > 0;
  forEachNode(nodes, (node) => {
    for (const { link, path } of pathsOf(node, false)) {
      const own = holding(link.absolute).find((written) => written.node === node);
      if (own) {
        const alias = link.absolute.startsWith(own.link.absolute) ? '' : `, as ${own.link.text}`;
        throw new UserError(
          `${link.text} is both read and written by this node${alias}. Write the result to another path.`,
          path,
        );
      }
      waitFor(node, link, writersOf(link, node));
    }
    node.inferred = node.type.infer?.(node, folder, isWritten);
    const paths = node.inferred?.paths ?? [];
    // A module that holds all of a project's paths says nothing of this node, once it lists whom it reads from.
    const isMeant = ([link, writers]: readonly [InferredPath, string[]]): boolean =>
      !writers.some(
        (id) =>
          names.get(id) === node.name ||
          (link.isQuoted && node.writers.length > 0 && !node.writers.includes(id)),
      );
    if (paths.length > 0)
      edges.set(
        node,
        new Map(
          paths.map((link) => [link, writersOf(link, node)] as [InferredPath, string[]]).filter(isMeant),
        ),
      );
  });

  dropCycles(nodes, edges);
  for (const node of nodes) {
    const kept = edges.get(node);
    if (kept && node.inferred) {
      node.inferred.excluded = node.inferred.paths.flatMap((link) => (kept.has(link) ? [] : link.relative));
      node.inferred.paths = [...kept.keys()];
      for (const [link, writers] of kept) waitFor(node, link, writers);
    }
    node.upstream = unique(node.upstream);
  }
}

/** Every path that is read must exist, unless another node is going to write it. */
export function checkFiles(nodes: readonly PipelineNode[]): void {
  const reads = nodes.flatMap((node) => pathsOf(node, false).map((found) => ({ ...found, node })));
  mapAll(reads, ({ link, path, node }) => {
    const problem = link.awaited || link.download ? undefined : unreadable(link);
    if (problem) throw problemAt(node.locate(path), problem);
  });
}
