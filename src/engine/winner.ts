// `optionsFrom`: a node whose options are settled only once a `select` node has chosen.
import { sameValue } from '../common/identity.ts';
import { findLinks, type Link, mapLinks } from '../common/links.ts';
import type { Matrix } from '../expressions/axes.ts';
import type { PipelineNode, Plan, Step, Variant } from './node-type.ts';

/** The links to nodes and files among some options, by their place and text. All of a node's variants have the same. */
export function linksByPlace(
  options: unknown,
): Map<string, { link: Link; path: readonly (string | number)[] }> {
  const all = [...findLinks(options, 'node'), ...findLinks(options, 'path')];
  return new Map(all.map((found) => [`${found.path} ${found.link.text}`, found]));
}

/** It keeps the node's own links, which have been resolved. */
export function optionsIn({ options }: PipelineNode, variant: Variant): unknown {
  const own = linksByPlace(options);
  return mapLinks(variant.options, (link, path) => {
    const resolved = own.get(`${path} ${link.text}`)?.link;
    return resolved?.$link === link.$link ? resolved : link;
  });
}

/** Gives the step that chooses. Until that has a result, the node keeps the options of the first candidate. */
export async function takeWinner(node: PipelineNode, plan: Plan): Promise<Step[]> {
  if (!node.optionsFrom) return [];
  const step = await plan.result(node.optionsFrom);
  const { winner } = (step.record?.facts ?? {}) as { winner?: Matrix };
  if (!winner) return [step];
  // As in a key, the order of a map's entries does not count: the record may be from before they were moved.
  const variant = node.optionsFrom.variants.find((each) => sameValue(each.winner, winner));
  if (!variant) throw new Error(`The winner of ${step.id} is none of its candidates.`);
  const { seed, resources } = variant;
  Object.assign(node, { options: optionsIn(node, variant), seed, resources });
  return [step];
}
