import { groupBy, remember, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import type { Direction } from '../common/schema.ts';
import { withSpan } from '../common/source.ts';
import type { Ending } from '../expressions/axes.ts';
import { evaluate, nodesRead, type Scope } from '../expressions/evaluate.ts';
import type { Expression, MetricReference } from '../expressions/parse.ts';
import { hasEnded, type Pipeline, type Plan, type Step } from './node-type.ts';

export interface Verdict {
  says: string;
  /** Null if it could not be evaluated. */
  holds: boolean | null;
  values: Record<string, number>;
  /** Set if it could not be evaluated although all of its steps have results. */
  problem?: string;
  /** The ids of the copies that it reads, and that have no value for that reason. */
  diverged?: string[];
  stopped?: string[];
  /** There if it reads the last epochs of a node's copies, and those differ. */
  epochs?: number[];
}

function noSuchMetric(node: string, metric: string, known: readonly string[]): string {
  return `${node} has no metric "${metric}". ${suggestion(metric, known)}`;
}

/** The metric's better direction, if it is known. Throws a UserError if the node is known not to report it. */
export async function directionOf(plan: Plan, id: string, metric: string): Promise<Direction | undefined> {
  const metrics = (await plan.outline(id))?.metrics;
  if (!metrics || Object.hasOwn(metrics, metric)) return metrics?.[metric];
  throw new UserError(noSuchMetric(plan.node(id).name, metric, Object.keys(metrics)));
}

export async function checkMetrics(
  plan: Plan,
  expression: Expression,
  isCheckable = (_: string): boolean => true,
): Promise<void> {
  for (const { copy, reference } of nodesRead(expression, plan.pipeline.copies)) {
    if (reference.epoch !== undefined && !copy.series)
      throw new UserError(`"${copy.name}" has no epochs. Remove @${reference.epoch}.`);
    if (isCheckable(copy.id)) await directionOf(plan, copy.id, reference.member);
  }
}

export async function checkClaims(plan: Plan, isCheckable: (id: string) => boolean): Promise<void> {
  for (const { expression, span } of plan.pipeline.claims) {
    await checkMetrics(plan, expression, isCheckable).catch((error) =>
      Promise.reject(withSpan(error, () => span)),
    );
  }
}

export function stepsByNode(steps: readonly Step[]): Map<string, Step[]> {
  return groupBy(steps, ({ node }) => node.id);
}

/** Reads metrics from finished steps. `onAbsent` is called for one that is not there although its node finished. */
export function metricScope(
  pipeline: Pipeline,
  steps: ReadonlyMap<string, Step[]>,
  onAbsent: (problem: string) => void,
): Scope {
  function metric({ id }: { id: string }, { epoch, member }: MetricReference): number | Ending | undefined {
    const all = steps.get(id) ?? [];
    const step = typeof epoch === 'number' ? all.find((each) => each.epoch === epoch) : all.at(-1);
    const nearest = step ?? all.at(-1);
    if (nearest && hasEnded(nearest)) return nearest.status;
    if (!step && all.at(-1)?.record) onAbsent(`There is no ${id}@${epoch}. The last is ${all.at(-1)?.id}.`);
    const metrics = step?.record?.metrics;
    if (!metrics || Object.hasOwn(metrics, member)) return metrics?.[member];
    onAbsent(noSuchMetric(id, member, Object.keys(metrics)));
    return undefined;
  }
  return { copies: pipeline.copies, metric, onProblem: onAbsent };
}

/** Where sweep axes are left open, a claim must hold at every point of them that was not stopped. */
export function judgeClaims(pipeline: Pipeline, steps: readonly Step[]): Verdict[] {
  const byNode = stepsByNode(steps);
  return pipeline.claims.map(({ says, expression }) => {
    const verdict: Verdict = { says, holds: null, values: {} };
    const scope = metricScope(pipeline, byNode, (problem) => Object.assign(verdict, { problem }));
    scope.onValue = (name, value) => Object.assign(verdict.values, { [name]: value });
    const lastEpochs = new Map<string, Set<number>>();
    const metric: Scope['metric'] = (copy, reference) => {
      const value = scope.metric(copy, reference);
      if (typeof value === 'string') verdict[value] = unique([...(verdict[value] ?? []), copy.id]);
      const epoch = byNode.get(copy.id)?.at(-1)?.epoch;
      if (typeof value === 'number' && typeof reference.epoch !== 'number' && epoch !== undefined)
        remember(lastEpochs, reference.name, () => new Set()).add(epoch);
      return value;
    };
    const all = evaluate(expression, { ...scope, metric });
    const mixed = [...lastEpochs.values()].flatMap((epochs) => (epochs.size > 1 ? [...epochs] : []));
    if (mixed.length > 0) verdict.epochs = unique(mixed).sort((a, b) => a - b);
    const rows = all.filter(({ ending }) => ending !== 'stopped');
    if (all.length > 0 && rows.length === 0) verdict.problem = 'The trials that it reads were stopped.';
    else if (rows.length === 0)
      verdict.problem = 'Its metrics are swept over the same axis, but have no value of it in common.';
    else if (rows.every(({ value }) => value !== null))
      verdict.holds = rows.every(({ value }) => value === 1);
    return verdict;
  });
}
