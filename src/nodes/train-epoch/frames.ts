// Works out which frames a task on videos draws, and checks that its loss can work with them.
import { UserError, within } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import type { Choice } from '../../common/registry.ts';
import { check, sentenceOf } from '../../common/schema.ts';
import {
  frameCount,
  frameDraws,
  frameSamplers,
  hasFrameTargets,
  requireVideos,
} from '../../data/batching/frames.ts';
import type { Output } from '../../models/network.ts';
import { isContrastive, losses } from '../../training/losses/index.ts';

/** Read as if the pipeline had named it, so that it may be a plugin's. */
function samplerOf(loss: Choice, name: string): Choice {
  const checked = check(frameSamplers.schema, name);
  if (!checked.complaints) return checked.value;
  throw new UserError(`${loss.type} asks for ${name}. ${sentenceOf(checked.complaints[0])}`, ['loss']);
}

export function frameSamplerFor(
  given: Choice | undefined,
  loss: Choice | undefined,
  output: Output,
): Choice | undefined {
  const needs = loss && losses.create(loss).videos;
  const sampler = given ?? (needs && samplerOf(loss, needs.sampler));
  if (!sampler) return undefined;
  return within([given ? 'frames' : 'loss'], () => {
    const [usual] = requireVideos(output.columns).shape;
    const count = frameCount(sampler, output.columns);
    if (count !== usual && !output.eachFrame)
      throw new UserError(`The model takes ${usual} frames. Remove \`count\`, or use \`eachFrame\`.`);
    // Only the built-in `even` picks the frames that the targets are for. A plugin's version is a hash.
    const isAsStored = sampler.type === 'even' && typeof sampler.version === 'number' && count === usual;
    if (!(loss && isContrastive(loss)) && hasFrameTargets(output.columns) && !isAsStored)
      throw new UserError('Each frame has a target, which would not follow the frames drawn. Remove this.');
    if (needs?.needsItsSampler && sampler.type !== needs.sampler)
      throw new UserError(`${loss?.type} needs the frames that ${needs.sampler} gives.`);
    if (count < (needs?.leastFrames ?? 1))
      throw new UserError(
        `${loss?.type} needs at least ${needs?.leastFrames} frames of each video, and gets ${count}. Raise \`count\` under \`frames\`.`,
      );
    // A sampler that cannot give this many says so now, before anything is trained.
    frameDraws(sampler, output.columns, ['trial'])(Math.max(count, usual), 0);
    return { ...sampler, count };
  });
}

/** `sizes` are those of the batches of a pass. */
export function checkBatchSizes(loss: Choice, sizes: readonly number[]): void {
  const { leastVideos = 1 } = losses.create(loss).videos ?? {};
  const [smallest, largest] = [Math.min(...new Set(sizes)), Math.max(...new Set(sizes))];
  if (smallest >= leastVideos) return;
  const advice = largest < leastVideos ? 'Raise `batchSize`, or add videos.' : 'Add `dropLast: true`.';
  throw new UserError(
    `${loss.type} compares at least ${leastVideos} videos, and a batch would hold ${counted(smallest, 'video')}. ${advice}`,
    ['batchSize'],
  );
}
