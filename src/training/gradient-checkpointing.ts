import { UserError } from '../common/errors.ts';
import type { EpochSpec } from './epoch-spec.ts';
import { objectiveOf } from './objectives/task.ts';

/** Where replicas exchange values, the program is cut, and all that the backward pass needs is kept across the cut. */
export function checkCheckpointing(spec: EpochSpec): void {
  if (!spec.gradientCheckpointing || !spec.replicas) return;
  const hasStatistics = spec.statistics.length > 0;
  if (!hasStatistics && spec.tasks.every((task) => objectiveOf(task, spec).isBySample)) return;
  const cause = hasStatistics ? "batchNorm's statistics" : 'the outputs that the loss compares';
  throw new UserError(
    `This would save no memory, since the replicas exchange ${cause} during the forward pass. Remove it, or \`replicas\`.`,
    ['gradientCheckpointing'],
  );
}
