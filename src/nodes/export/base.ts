// The checkpoint that an adapter is for.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { findLinks, type PathLink } from '../../common/links.ts';
import type { PipelineNode, Plan } from '../../engine/node-type.ts';
import type { Base } from '../../models/pretrained/adapter.ts';
import type { Options } from '../build-model/options.ts';
import { sourceOf } from '../build-model/source.ts';

/** The nodes that a model goes back to, and that start from no other node's model. */
function originsOf(plan: Plan, id: string): PipelineNode[] {
  const node = plan.node(id);
  const models = findLinks(node.options, 'node').filter(({ link }) => link.expects === 'model');
  const ids = models.flatMap(({ link }) => link.ids ?? link.id);
  return ids.length > 0 ? ids.flatMap((each) => originsOf(plan, each)) : [node];
}

/** Nothing while the checkpoint has yet to be written. */
export async function baseOf(
  plan: Plan,
  model: string,
): Promise<{ base: Base; files: Record<string, PathLink> } | undefined> {
  const origins = originsOf(plan, model) as PipelineNode<Options>[];
  const names = unique(origins.map(({ id, options }) => options.weights?.text ?? id));
  if (names.length > 1) {
    throw new UserError(`An adapter is for one checkpoint, and this model may come from ${listed(names)}.`, [
      'model',
    ]);
  }
  const source = await sourceOf(origins[0], plan);
  if (!source?.files) return undefined;
  if (source.files.weights) {
    throw new UserError(
      `An adapter is for a pretrained model's folder, and this model started from the file ${names[0]}.`,
      ['model'],
    );
  }
  if (origins[0].options.rename)
    throw new UserError(
      `PEFT would not find the weights of ${names[0]}, whose names this model changes with \`rename\`.`,
      ['model'],
    );
  const hub = origins[0].options.weights?.hub;
  return { base: { name: hub?.repo ?? names[0], revision: hub?.commit }, files: source.files };
}
