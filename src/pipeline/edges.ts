// The edges that references alone do not give (feedback, expressions), and the checks on references.

import { filterEntries, unique } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { itemsOf } from '../common/graph.ts';
import { type Found, findLinks, type NodeLink, type Offer } from '../common/links.ts';
import { mapAll, pointingAt } from '../common/source.ts';
import { type Copies, offerOf, type PipelineGraph, type PipelineNode } from '../engine/node-type.ts';
import { agree, idOf, REPEATS, rankedAxes, selectedCopies } from '../expressions/axes.ts';
import { nodesRead } from '../expressions/evaluate.ts';
import { parseExpression } from '../expressions/parse.ts';

const OFFERS: Record<Offer, string> = {
  data: 'data',
  model: 'a model',
  state: "a trainer's state",
  freeze: 'freezing rules',
  metrics: 'metrics',
  files: 'files',
};

/** Runs a check for every node, and points each UserError at that node's option. */
export function forEachNode(nodes: readonly PipelineNode[], action: (node: PipelineNode) => void): void {
  mapAll(nodes, (node) => pointingAt(node.locate, () => action(node)));
}

export function givesOnlyState(name: string): UserError {
  return new UserError(
    `"${name}" gives the state of your own trainer, and pipe cannot compute with that. Use a command node with \`model: ${name}\`.`,
  );
}

function checkOffer(link: NodeLink, target: PipelineNode, nodes: readonly PipelineNode[]): void {
  if (!link.expects || offerOf(target) === link.expects) return;
  if (link.expects === 'model' && offerOf(target) === 'state') {
    if (link.takesState) return;
    throw givesOnlyState(link.name);
  }
  const fitting = unique(nodes.filter((node) => offerOf(node) === link.expects).map(({ name }) => name));
  const advice = fitting.length > 0 ? `These do: ${listed(fitting)}.` : 'No node does, so add one.';
  throw new UserError(
    `"${link.name}" is a ${target.type.type} node, which does not give ${OFFERS[link.expects]}. ${advice}`,
  );
}

/** `seen` ends a cycle, which is reported later. */
function givesState(node: PipelineNode, graph: PipelineGraph, seen = new Set<PipelineNode>()): boolean {
  if (node.type.offers !== 'model' || seen.has(node)) return node.type.offers === 'state';
  const source = findLinks(node.options, 'node').find(({ link }) => link.takesState);
  return !!source && givesState(graph.node(source.link.id), graph, seen.add(node));
}

function evaluatorOf(link: NodeLink, series: PipelineNode, copies: Copies): PipelineNode {
  const { matches } = selectedCopies(link, copies(link.name));
  const evaluators = matches.filter((copy) => copy.series === series.id);
  if (evaluators.length === 1) return evaluators[0];
  throw new UserError(
    evaluators.length === 0
      ? `"${link.name}" does not evaluate the epochs of ${series.name}. Name a validate, downstreamEval or command node with \`model: ${series.name}\`.`
      : `"${link.name}" is swept, so say which copy is meant, such as ${evaluators[0].id}.${link.member}.`,
  );
}

/** Each combination of the axes that are neither ranked along nor averaged over is a search of its own. */
function searchOf(node: PipelineNode, { over }: NodeLink): string {
  const inner = [...rankedAxes(node, over), ...REPEATS];
  return idOf(
    node.name,
    filterEntries(node.matrix, (_, axis) => !inner.includes(axis)),
  );
}

export function linkNodes(graph: PipelineGraph, copies: Copies): void {
  const nodes = itemsOf(graph);
  const linksOf = (node: PipelineNode): Found<NodeLink>[] => findLinks(node.options, 'node');
  for (const node of nodes) {
    const followed = linksOf(node).find(({ link }) => link.role === 'perEpoch' && link.epoch === undefined)
      ?.link.id;
    if (node.type.epochs) node.series = node.id;
    else if (followed && graph.node(followed).type.epochs) node.series = followed;
    if (node.type.offers === 'model' && givesState(node, graph)) node.offers = 'state';
  }
  forEachNode(nodes, (node) => {
    for (const { link, path } of linksOf(node)) {
      within(path, () => {
        if (link.role === 'feedback') {
          link.id = evaluatorOf(link, node, copies).id;
          node.feedback.push(link.id);
          if (link.ranksCopies) node.search = searchOf(node, link);
        }
        const target = graph.node(link.id);
        checkOffer(link, target, nodes);
        checkEpoch(link, target, target.series ? graph.node(target.series) : undefined);
      });
    }
    for (const { link, path } of findLinks(node.options, 'expression')) {
      const read = within(path, () => nodesRead(parseExpression(link.text), copies));
      const needed = read.filter(({ copy, reduced }) => reduced || agree(copy.matrix, node.matrix));
      for (const { copy } of needed) graph.setEdge(copy.id, node.id);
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

export function cycleMessage(names: readonly string[]): string {
  const shown = names.length > 12 ? [...names.slice(0, 6), '…', ...names.slice(-3)] : names;
  return `These nodes form a cycle, each needing the next: ${[...shown, names[0]].join(' → ')}. Remove one of the references.`;
}
