// The edges that references alone do not give (paths, feedback, expressions), and the checks on all of them.
import { join, relative, sep } from 'node:path';
import picomatch from 'picomatch';
import { remember, unique } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { type Found, findLinks, type NodeLink, type Offer, type PathLink } from '../common/links.ts';
import { mapAll, placed, positionOf, problemAt } from '../common/source.ts';
import { isWithin } from '../common/walk.ts';
import { listed } from '../common/wording.ts';
import { agree, pinnedCopies } from '../engine/axes.ts';
import { nodesRead } from '../engine/expressions/evaluate.ts';
import { parseExpression } from '../engine/expressions/parse.ts';
import type { Copies, PipelineNode } from '../engine/node-type.ts';
import { unreadable, upwards } from './paths.ts';

const OFFERS: Record<Offer, string> = {
  data: 'data',
  model: 'a model',
  freeze: 'freezing rules',
  metrics: 'metrics',
  files: 'files',
};

/** Runs a check for every node, and points each UserError at that node's option. */
function forEachNode(nodes: readonly PipelineNode[], action: (node: PipelineNode) => void): void {
  mapAll(nodes, (node) => {
    try {
      action(node);
    } catch (error) {
      throw placed(error, node.locate);
    }
  });
}

function checkOffer(link: NodeLink, target: PipelineNode, nodes: readonly PipelineNode[]): void {
  if (!link.expects || target.type.offers === link.expects) return;
  const fitting = unique(nodes.filter(({ type }) => type.offers === link.expects).map(({ name }) => name));
  const advice = fitting.length > 0 ? `These do: ${listed(fitting)}.` : 'No node does, so add one.';
  throw new UserError(
    `"${link.name}" is a ${target.type.type} node, which does not give ${OFFERS[link.expects]}. ${advice}`,
  );
}

function evaluatorOf(link: NodeLink, series: PipelineNode, copies: Copies): PipelineNode {
  const { matches } = pinnedCopies(link, copies(link.name));
  const evaluators = matches.filter((copy) => copy.series === series.id);
  if (evaluators.length === 1) return evaluators[0];
  throw new UserError(
    evaluators.length === 0
      ? `"${link.name}" does not evaluate the epochs of ${series.name}. Name a validate or downstreamEval node with \`model: ${series.name}\`.`
      : `"${link.name}" is swept, so say which copy is meant, such as ${evaluators[0].id}.${link.member}.`,
  );
}

export function linkNodes(nodes: readonly PipelineNode[], copies: Copies): void {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const linksOf = (node: PipelineNode): Found<NodeLink>[] => findLinks(node.options, 'node');
  for (const node of nodes) {
    const followed = linksOf(node).find(({ link }) => link.role === 'perEpoch' && link.epoch === undefined)
      ?.link.id;
    if (node.type.epochs) node.series = node.id;
    else if (followed && byId.get(followed)?.type.epochs) node.series = followed;
  }
  forEachNode(nodes, (node) => {
    for (const { link, path } of linksOf(node)) {
      within(path, () => {
        if (link.role === 'feedback') {
          link.id = evaluatorOf(link, node, copies).id;
          node.feedback.push(link.id);
        }
        const target = byId.get(link.id) as PipelineNode;
        checkOffer(link, target, nodes);
        checkEpoch(link, target, byId.get(target.series ?? ''));
      });
    }
    for (const { link, path } of findLinks(node.options, 'expression')) {
      const read = within(path, () => nodesRead(parseExpression(link.text), copies));
      const needed = read.filter(({ copy, reduced }) => reduced || agree(copy.matrix, node.matrix));
      node.upstream.push(...needed.map(({ copy }) => copy.id));
    }
  });
}

function checkEpoch({ epoch, name }: NodeLink, target: PipelineNode, series: PipelineNode | undefined): void {
  if (epoch === undefined) return;
  if (!series) throw new UserError(`"${name}" has no epochs. Remove @${epoch}.`);
  const most = series.type.epochs?.(series.options) ?? Number.POSITIVE_INFINITY;
  if (epoch === 'last' || (epoch <= most && (epoch > 0 || target !== series))) return;
  throw new UserError(
    `${name} has no epoch ${epoch}. Epochs count from 1${most < Number.POSITIVE_INFINITY ? ` to ${most}` : ''}.`,
  );
}

interface Written extends Found<PathLink> {
  node: PipelineNode;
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

function mayMatch({ absolute, glob }: PathLink, written: PathLink): boolean {
  if (glob === undefined) return true;
  const parts = relative(absolute, written.absolute).split(sep);
  const pattern = glob.split('/');
  if (parts.some((_, last) => picomatch.isMatch(parts.slice(0, last + 1).join('/'), glob))) return true;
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

/** What no output may replace. */
export interface Precious {
  pipelineFiles: readonly string[];
  storeFolder: string;
}

function checkWritable({ node, path, link }: Written, { pipelineFiles, storeFolder }: Precious): void {
  const replaces = (other: string): boolean => !node.type.sharesFolder && isWithin(link.absolute, other);
  const held = pipelineFiles.some(replaces) ? 'the pipeline itself' : replaces(storeFolder) && 'the store';
  if (held)
    throw new UserError(
      `${link.text} holds ${held}, and an output is replaced whole. Name what the command writes in it.`,
      path,
    );
  if (['store', 'rescued'].some((name) => isWithin(join(storeFolder, name), link.absolute)))
    throw new UserError(`${link.text} is part of the store, where only pipe writes. Use another path.`, path);
}

/** Makes each node that reads a path wait for the nodes that write it, or write inside it. */
export function linkPaths(nodes: readonly PipelineNode[], precious: Precious): void {
  const at = new Map<string, Written>();
  const below = new Map<string, Written[]>();
  const overlapping = (path: string): Written[] => [
    ...[...upwards(path)].flatMap((folder) => at.get(folder) ?? []),
    ...(below.get(path) ?? []),
  ];

  forEachNode(nodes, (node) => {
    for (const found of findLinks(node.options, 'path').filter(({ link }) => link.access === 'write')) {
      const written = { ...found, node };
      const { absolute } = found.link;
      checkWritable(written, precious);
      const [other] = overlapping(absolute);
      if (other) throw collision(other, written);
      at.set(absolute, written);
      for (const folder of [...upwards(absolute)].slice(1)) remember(below, folder, () => []).push(written);
    }
  });

  forEachNode(nodes, (node) => {
    for (const { link, path } of findLinks(node.options, 'path').filter(
      (found) => found.link.access !== 'write',
    )) {
      const holders = [...upwards(link.absolute)].flatMap((folder) => at.get(folder) ?? []);
      if (holders.some((written) => written.node === node)) {
        throw new UserError(
          `${link.text} is both read and written by this node. Write the result to another path.`,
          path,
        );
      }
      const inside = (below.get(link.absolute) ?? []).filter(
        (each) => each.node !== node && mayMatch(link, each.link),
      );
      const writers = [...holders, ...inside].map((written) => written.node.id);
      link.awaited = writers.length > 0;
      node.writers = node.writers.concat(writers);
    }
    node.writers = unique(node.writers);
    node.upstream = unique([...node.upstream, ...node.writers]);
  });
}

/** Every path that is read must exist, unless another node is going to write it. */
export function checkFiles(nodes: readonly PipelineNode[]): void {
  const reads = nodes.flatMap((node) => findLinks(node.options, 'path').map((found) => ({ ...found, node })));
  mapAll(reads, ({ link, path, node }) => {
    const problem = link.access === 'write' || link.awaited || link.download ? undefined : unreadable(link);
    if (problem) throw problemAt(node.locate(path), problem);
  });
}
