// How many steps a run plans. The graph unrolls as it runs, so its list of steps lacks those not yet reached, and those after an early stop.
import { groupBy, sum } from '../common/collections.ts';
import type { PipelineNode, Step } from '../engine/node-type.ts';
import type { EpochOptions } from '../nodes/shared/series.ts';

/** A node that evaluates a series runs on every so many epochs, and on the last. `first` is the first that it ran on. */
function evaluations({ options }: PipelineNode, epochs: number, first = 1): number {
  const { every = 1, untrained = false } = options as Partial<EpochOptions>;
  return Math.ceil(epochs / every) - Math.ceil(first / every) + 1 + (untrained ? 1 : 0);
}

/** `nodes` also has those with no step yet. */
export function plannedSteps(steps: readonly Step[], nodes: readonly PipelineNode[] = []): number {
  const byNode = groupBy(steps, ({ node }) => node.id);
  const all = new Map([...nodes, ...steps.map(({ node }) => node)].map((node) => [node.id, node]));

  function plannedFor(node: PipelineNode): number {
    const series = all.get(node.series ?? '');
    if (!series || series.recorded) return 1;
    const epochs = byNode.get(series.id)?.[0].lastEpoch ?? series.type.epochs?.(series.options) ?? 1;
    if (node === series) return epochs;
    const reached = (byNode.get(node.id) ?? []).flatMap(({ epoch }) => epoch || []);
    return evaluations(node, epochs, reached.length > 0 ? reached.reduce((a, b) => Math.min(a, b)) : 1);
  }

  return sum([...all.values()].map((node) => Math.max(plannedFor(node), byNode.get(node.id)?.length ?? 0)));
}
