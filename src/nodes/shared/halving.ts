// Successive halving. At each rung every trial waits for the scores of all, so a decision follows from the metrics alone.
// Nothing of it is stored or in a key: each run decides again, from epochs that are mostly cached.
import * as z from 'zod';
import { compareText, filterEntries, groupBy, mean } from '../../common/collections.ts';
import { UserError, withinAsync } from '../../common/errors.ts';
import { sameValue } from '../../common/identity.ts';
import { metricLink } from '../../common/links.ts';
import { count, oneOrMany, withShorthand } from '../../common/schema.ts';
import { hasEnded, isDone, type PipelineNode, type Plan, type Step } from '../../engine/node-type.ts';
import type { Stop } from '../../engine/reasons.ts';
import { idOf, labelOf, type Matrix, rankedAxes } from '../../expressions/axes.ts';
import { ranked } from '../../training/schedules/scores.ts';
import { modeOption } from './ranking.ts';
import { directionFor, metricOf } from './upstream.ts';

const settings = z
  .strictObject({
    metric: metricLink('feedback').describe('The metric that ranks the trials, such as `valid.loss`.'),
    mode: modeOption,
    minEpochs: count.default(1).describe('Every trial trains this many epochs before the first is stopped.'),
    factor: z
      .int()
      .min(2)
      .default(3)
      .describe('At each rung, one trial in this many goes on, to this many times the epochs.'),
    keep: count.default(1).describe('At least this many trials go on to the end.'),
    over: oneOrMany(z.string())
      .optional()
      .describe(
        'The axes along which trials compete. Default: all but `seed` and `fold`, which are averaged over.',
      ),
  })
  .overwrite((given) => ({ ...given, metric: { ...given.metric, ranksCopies: true, over: given.over } }));

export const halvingOption = withShorthand('metric', settings)
  .optional()
  .describe("Successive halving: stops a sweep's worst trials early.");

type Halving = z.output<typeof settings>;
type Node = PipelineNode<{ halving?: Halving }>;

/** The copies that differ only in their seed or fold. */
interface Trial {
  matrix: Matrix;
  copies: Node[];
}

/** What one rung decided, or the step that it lacks for that. */
type Rung = { blocker: Step } | { blocker?: undefined; ranks: Map<Node, number>; trials: number };

const halvingOf = ({ options }: Node): Halving => options.halving as Halving;

/** Ties go by this order, which does not depend on how a run lists its nodes. */
function compareTrials(a: Trial, b: Trial): number {
  const differences = Object.entries(a.matrix).map(([axis, value]) => {
    const other = b.matrix[axis];
    const areNumbers = typeof value === 'number' && typeof other === 'number';
    return areNumbers ? value - other : compareText(labelOf(value), labelOf(other));
  });
  return differences.find(Boolean) ?? 0;
}

function trialsOf(node: Node, plan: Plan): Trial[] {
  return plan.once(`trials ${node.search}`, () => {
    const axes = rankedAxes(node, halvingOf(node).over);
    const placeOf = ({ matrix }: Node): Matrix => filterEntries(matrix, (_, axis) => axes.includes(axis));
    const rivals = (plan.pipeline.copies(node.name) as Node[]).filter(({ search }) => search === node.search);
    const trials = [...groupBy(rivals, (rival) => idOf('', placeOf(rival))).values()];
    return trials.map((copies) => ({ matrix: placeOf(copies[0]), copies })).sort(compareTrials);
  });
}

function notEvaluated({ metric }: Halving, epoch: number): UserError {
  return new UserError(
    `The trials are ranked after epoch ${epoch}, and ${metric.name} leaves that epoch out. Change \`minEpochs\`, or its \`every\` or \`fromUpdate\`.`,
    ['halving'],
  );
}

export async function checkHalving(node: Node, plan: Plan): Promise<void> {
  const { halving } = node.options;
  if (!halving) return;
  const { metric, mode, minEpochs, over } = halving;
  await withinAsync(['halving', 'metric'], directionFor(plan, metric, mode));
  if (rankedAxes(node, over).length === 0)
    throw new UserError(
      `Halving ranks the trials of a sweep, and ${node.name} has none. Give it a \`matrix\`, or to rank its seeds, write \`over: seed\`.`,
      ['halving'],
    );
  const { every = 1 } = plan.node(metric.id).options as { every?: number };
  if (minEpochs % every !== 0) throw notEvaluated(halving, minEpochs);

  const trials = trialsOf(node, plan);
  const rule = (each: Node): unknown => ({ ...halvingOf(each), metric: halvingOf(each).metric.text });
  if (!sameValue(rule(node), rule(trials[0].copies[0])))
    throw new UserError(
      'Trials that compete need the same `halving`. Leave the axis that changes it out of `over`.',
      ['halving'],
    );
  const isShort = ({ type, options }: Node): boolean => (type.epochs?.(options) ?? Infinity) <= minEpochs;
  if (trials.every(({ copies }) => copies.every(isShort)))
    throw new UserError(
      `No trial trains beyond epoch ${minEpochs}, so none would be stopped. Raise \`epochs\`, or lower \`minEpochs\`.`,
      ['halving'],
    );
}

/** The step that has a copy's score after an epoch. A copy that has ended by then has the score of its last. */
async function scoring(copy: Node, plan: Plan, epoch: number): Promise<Step> {
  const halving = halvingOf(copy);
  if (!(await plan.epoch(copy.id, epoch))) return plan.result({ id: halving.metric.id });
  const step = await plan.epoch(halving.metric.id, epoch);
  if (step) return step;
  const trained = await plan.result({ id: copy.id, epoch });
  if (isDone(trained)) throw notEvaluated(halving, epoch);
  return trained;
}

async function rungAt(node: Node, plan: Plan, epoch: number): Promise<Rung> {
  const { metric, mode } = halvingOf(node);
  const trials = await Promise.all(
    trialsOf(node, plan).map(async ({ copies }) => ({
      copies,
      steps: await Promise.all(copies.map((copy) => scoring(copy, plan, epoch))),
    })),
  );
  const blocker = trials.flatMap(({ steps }) => steps).find((step) => !isDone(step) && !hasEnded(step));
  if (blocker) return { blocker };
  const scored = trials
    .filter(({ steps }) => steps.every(isDone))
    .map(({ copies, steps }) => ({
      copies,
      value: mean(steps.map((step) => metricOf(step, metric.member))),
    }));
  const order = ranked(scored, await directionFor(plan, metric, mode));
  const ranks = new Map(order.flatMap(({ copies }, index) => copies.map((copy) => [copy, index + 1])));
  return { ranks, trials: order.length };
}

/** How many trials go on after an epoch. Nothing unless that is fewer than before. */
function keptAfter({ minEpochs, factor, keep }: Halving, trials: number, epoch: number): number | undefined {
  for (let [rung, left] = [minEpochs, trials]; rung <= epoch && left > keep; rung *= factor) {
    left = Math.max(keep, Math.ceil(left / factor));
    if (rung === epoch) return left;
  }
  return undefined;
}

/** Whether a copy may go on after an epoch: it is stopped, or that depends on a step with no result, or neither. */
export async function halvingAfter(
  node: Node,
  plan: Plan,
  epoch: number,
): Promise<{ stop?: Stop; blocker?: Step }> {
  const { halving } = node.options;
  const kept = halving && keptAfter(halving, trialsOf(node, plan).length, epoch);
  if (!kept) return {};
  const rung = await plan.once(`rung ${epoch} ${node.search}`, () => rungAt(node, plan, epoch));
  if (rung.blocker) return { blocker: rung.blocker };
  const rank = rung.ranks.get(node);
  if (rank !== undefined && rank <= kept) return {};
  return { stop: { kind: 'stopped', epoch, metric: halving.metric.text, rank, trials: rung.trials, kept } };
}
