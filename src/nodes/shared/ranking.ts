// Orders the epochs of a series by a metric, for the nodes that choose among them.
import { UserError, withinAsync } from '../../common/errors.ts';
import type { MetricLink, NodeLink } from '../../common/links.ts';
import { type Direction, direction } from '../../common/schema.ts';
import { offerOf, type Plan, type Step } from '../../engine/node-type.ts';
import { ranked } from '../../training/schedules/scores.ts';
import { directionFor, metricOf } from './upstream.ts';

export const modeOption = direction
  .optional()
  .describe('Whether a higher or a lower `metric` is better. pipe knows this for its own metrics.');

interface Ranking {
  model: NodeLink;
  metric?: MetricLink;
  mode?: Direction;
}

export interface Candidate {
  epoch: number;
  step: Step;
  evaluation?: Step;
}

export async function checkRanking({ model, metric, mode }: Ranking, plan: Plan): Promise<void> {
  if (!plan.node(model.id).type.epochs || model.epoch !== undefined) {
    throw new UserError(
      `This chooses among epochs, and ${model.text} is a single model. Name a trainEpoch or trainCommand node.`,
      ['model'],
    );
  }
  if (mode && !metric) throw new UserError('`mode` needs a `metric`.', ['mode']);
  if (!metric) return;
  if (plan.node(metric.id).series !== model.id) {
    throw new UserError(
      `"${metric.name}" does not evaluate the epochs of ${model.name}. Name a validate, downstreamEval or command node with \`model: ${model.name}\`.`,
      ['metric'],
    );
  }
  await withinAsync(['metric'], directionFor(plan, metric, mode));
}

interface Epochs {
  needs: Step[];
  /** In order. */
  all: Candidate[];
  /** The output that the metric was measured on. */
  output: 'weights' | 'ema' | 'state';
  /** The best first, of equal ones the earlier. With no metric, the latest first. Call it once all needs have results. */
  best(): Promise<Candidate[]>;
}

export async function epochsOf({ model, metric, mode }: Ranking, plan: Plan): Promise<Epochs> {
  const [steps, evaluations] = [await plan.steps(model.id), metric ? await plan.steps(metric.id) : []];
  const byEpoch = new Map(evaluations.map((step) => [step.epoch, step]));
  const all = steps.map((step) => ({
    epoch: step.epoch as number,
    step,
    evaluation: byEpoch.get(step.epoch),
  }));
  const usesEma = metric && (plan.node(metric.id).options as { useEma?: boolean }).useEma;
  return {
    needs: [...steps.toReversed(), ...evaluations],
    all,
    output: offerOf(plan.node(model.id)) === 'state' ? 'state' : usesEma ? 'ema' : 'weights',
    async best() {
      if (!metric) return all.toReversed();
      const scored = all.flatMap((each) =>
        each.evaluation ? [{ ...each, value: metricOf(each.evaluation, metric.member) }] : [],
      );
      const order = ranked(scored, await directionFor(plan, metric, mode));
      if (order.length === 0)
        throw new UserError(`${metric.text} was NaN at every epoch, so none is the best.`, ['metric']);
      return order;
    },
  };
}
