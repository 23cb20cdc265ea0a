// The files that a model learned from, as far as reading new ones goes.
import { findLinks } from '../../common/links.ts';
import { isBuiltIn } from '../../common/registry.ts';
import type { DataFacts } from '../../data/columns.ts';
import { type Conventions, conventionsOf } from '../../data/loading/conventions.ts';
import type { PipelineGraph, PipelineNode } from '../../engine/node-type.ts';
import type { Options } from '../load-data/options.ts';

/** The data node of the model's last stage of training, or else the one that it was built on. */
function dataOf(graph: PipelineGraph, id: string): PipelineNode | undefined {
  const { options, type } = graph.node(id);
  const links = findLinks(options, 'node').flatMap(({ link }) => (link.role === 'feedback' ? [] : link));
  const data = links.find(({ expects }) => expects === 'data');
  if (data && ['trainEpoch', 'buildModel'].includes(type.type)) return graph.node(data.id);
  const model = links.find(({ expects }) => expects === 'model');
  return model && dataOf(graph, model.id);
}

export async function conventionsBehind(
  graph: PipelineGraph,
  model: string,
  factsOf: (data: PipelineNode) => Promise<DataFacts | undefined>,
): Promise<Conventions | undefined> {
  const data = dataOf(graph, model);
  if (data?.type.type !== 'loadData') return undefined;
  const [{ format, target }, facts] = [data.options as Options, await factsOf(data)];
  return facts && isBuiltIn(format) ? conventionsOf(format, target, facts) : undefined;
}
