import * as z from 'zod';
import { filterEntries } from '../common/collections.ts';
import { UserError, withinAsync } from '../common/errors.ts';
import { counted } from '../common/format.ts';
import { upstreamOf } from '../common/graph.ts';
import { sameValue } from '../common/identity.ts';
import { expressionLink, modelOrStateLink, type NodeLink } from '../common/links.ts';
import { count, type Direction, direction, oneOrMany } from '../common/schema.ts';
import { checkMetrics, metricScope, stepsByNode } from '../engine/claims.ts';
import { hasEnded, offerOf, type PipelineNode, type Plan, type Step } from '../engine/node-type.ts';
import { note } from '../engine/reasons.ts';
import { agree, REPEATS, settingsOf } from '../expressions/axes.ts';
import { evaluate, isOpen, nodesRead, type Row } from '../expressions/evaluate.ts';
import { type Expression, parseExpression } from '../expressions/parse.ts';
import { ranked } from '../training/schedules/scores.ts';
import { defineNode } from './define.ts';
import { definitionOf, directionFor, modelInputs, modelOutline } from './shared/upstream.ts';

const options = z
  .strictObject({
    model: modelOrStateLink('gather').describe('A swept node.'),
    metric: expressionLink.describe(
      'An expression over metrics, such as `valid.accuracy` or `mean(valid.accuracy)`.',
    ),
    mode: direction
      .optional()
      .describe(
        'Whether a higher or a lower `metric` is better. pipe knows this if it is just one of its own metrics.',
      ),
    over: oneOrMany(z.string()).optional().describe('The axes to choose along. Default: all but `fold`.'),
    top: count.optional().describe('Keeps the best so many, as copies along the axis `place`.'),
    place: count.optional().describe('Takes the copy in this place. 1 is the best, and the default.'),
  })
  .overwrite((given) => ({ ...given, model: { ...given.model, over: given.over } }));

type Node = PipelineNode<z.output<typeof options>>;

/** Of these reductions of a metric, the same direction is better as of the metric. */
const KEEPS_DIRECTION = ['mean', 'min', 'max', 'ciLow', 'ciHigh'];

const expressionOf = ({ options }: Node): Expression => parseExpression(options.metric.text);

async function directionOf(node: Node, plan: Plan): Promise<Direction> {
  const [expression, { mode }] = [expressionOf(node), node.options];
  const inner =
    expression.kind === 'reduce' && KEEPS_DIRECTION.includes(expression.operator)
      ? expression.operands[0]
      : expression;
  if (inner.kind === 'metric') {
    const [{ copy }] = nodesRead(inner, plan.pipeline.copies).filter((read) => plan.node(read.copy.id));
    return directionFor(plan, { $link: 'node', ...inner.reference, id: copy.id }, mode);
  }
  if (mode) return mode;
  throw new UserError(
    'pipe does not know whether a higher value of this is better. Add `mode: max` or `mode: min`.',
  );
}

/** Inside `mean` and the like, only the axes that are being chosen along stay fixed. */
function scoreOf(candidate: PipelineNode, node: Node, plan: Plan, steps = new Map<string, Step[]>()): Row {
  const fixed = filterEntries(candidate.matrix, (_, axis) => !(axis in node.matrix));
  const problems: string[] = [];
  const scope = metricScope(plan.pipeline, steps, (problem) => problems.push(problem));
  const rows = evaluate(expressionOf(node), { ...scope, fixed, needsAll: true }).filter(({ matrix }) =>
    agree(matrix, candidate.matrix),
  );
  if (problems.length > 0) throw new UserError(problems[0], ['metric']);
  if (rows.length === 1) return rows[0];
  const advice =
    rows.length > 1 ? 'Reduce the other axes with mean(…), or pin them with NODE[axis=value].' : '';
  throw new UserError(`This gives ${rows.length} values for ${candidate.id}, and one is needed. ${advice}`, [
    'metric',
  ]);
}

function candidatesOf({ options: { model } }: Node, plan: Plan): PipelineNode[] {
  return (model.ids ?? []).map(plan.node);
}

/** The node that `metric` reads first, at the winner's place in the sweep, if there is exactly one. */
function scorerOf(winner: PipelineNode, expression: Expression, plan: Plan): PipelineNode | undefined {
  const reads = nodesRead(expression, plan.pipeline.copies);
  const matching = reads.filter(
    ({ copy, reference }) => reference === reads[0].reference && agree(copy.matrix, winner.matrix),
  );
  return matching.length === 1 ? matching[0].copy : undefined;
}

/** As with `checkpoint`, the model that is passed on is the one that was scored. */
function scoredOutputOf(winner: PipelineNode, scorer?: PipelineNode): string {
  const { useEma, model } = (scorer?.options ?? {}) as { useEma?: boolean; model?: NodeLink };
  return useEma && model?.id === winner.id ? 'ema' : 'weights';
}

function numericAxes(copy: PipelineNode, node: Node): Record<string, number> {
  const numeric = filterEntries(
    settingsOf(copy),
    (value, axis) => typeof value === 'number' && !(axis in node.matrix),
  );
  return numeric as Record<string, number>;
}

function checkPlace({ options: { model, top, place } }: Node, candidates: readonly PipelineNode[]): void {
  if (place === undefined) return;
  if (top && place > top)
    throw new UserError(`\`place\` must be at most \`top\`, which is ${top}.`, ['place']);
  if (top && 'place' in candidates[0].matrix)
    throw new UserError(
      `\`top\` makes the axis \`place\`, which ${model.name} has already. Remove \`top\`.`,
      ['top'],
    );
  if (place > candidates.length)
    throw new UserError(`There is no place ${place} among ${counted(candidates.length, 'copy', 'copies')}.`, [
      top ? 'top' : 'place',
    ]);
}

/** A mean over an axis that is being chosen along is the mean of one value. */
function warnOfLuck(node: Node, candidates: readonly PipelineNode[], plan: Plan): void {
  if (node.options.over) return;
  const [{ matrix }] = candidates;
  const chosen = Object.keys(matrix).filter(
    (axis) => !candidates.every((copy) => sameValue(copy.matrix[axis], matrix[axis])),
  );
  const repeat = chosen.find((axis) => REPEATS.includes(axis) && !isOpen(expressionOf(node), axis));
  const settings = chosen.filter((axis) => !REPEATS.includes(axis));
  if (repeat && settings.length > 0)
    plan.warn(
      `${node.name} also chooses along ${repeat}, so its metric reads one ${repeat} at a time, and the luckiest wins. To average over them, write \`over: [${settings.join(', ')}]\`.`,
    );
}

type Winner = { metrics: Record<string, number>; winner: Record<string, unknown> };

export const select = defineNode<Node['options'], Winner>({
  type: 'select',
  description:
    "Picks the best copy of a swept model. Reports the winner's metrics, its `score`, and its value on each numeric axis.",
  offers: 'model',
  runsIn: 'engine',
  isLight: true,
  numbered: { count: 'top', axis: 'place' },
  options,

  async outline(node, plan) {
    const expression = expressionOf(node);
    const isRun = (id: string): boolean => !!plan.node(id);
    await withinAsync(['metric'], checkMetrics(plan, expression, isRun));
    await withinAsync(['metric'], directionOf(node, plan));
    const candidates = candidatesOf(node, plan);
    checkPlace(node, candidates);
    warnOfLuck(node, candidates, plan);
    for (const candidate of candidates) scoreOf(candidate, node, plan);
    const [first, ...others] = await Promise.all(
      candidates.map((candidate) => definitionOf(plan, candidate)),
    );
    const scorer = scorerOf(candidates[0], expression, plan);
    const outlines = await Promise.all(
      [...(scorer ? [scorer] : []), ...candidates].map(({ id }) => plan.outline(id)),
    );
    const axes = Object.keys(numericAxes(candidates[0], node)).map((axis) => ({ [axis]: undefined }));
    const metrics = outlines.every((each) => each?.metrics)
      ? Object.assign({ score: undefined }, ...axes, ...outlines.map((each) => each?.metrics))
      : undefined;
    if (offerOf(node) === 'state') return { metrics, outputs: ['state'] };
    return modelOutline(others.every((other) => sameValue(other, first)) ? first : undefined, metrics);
  },

  async plan(node, planner) {
    const expression = expressionOf(node);
    const candidates = candidatesOf(node, planner);
    const models = await Promise.all(
      candidates.map(({ id }) => planner.result({ id, epoch: node.options.model.epoch })),
    );
    const upstream = upstreamOf(planner.pipeline.graph, node.id);
    const read = (await Promise.all(upstream.map(planner.steps))).flat();
    const steps = stepsByNode(read);
    const { place = 1 } = node.options;
    // Trials that diverged or were stopped are passed over. If too few others are left, this step ends as they did.
    const scored = candidates.flatMap((copy, index) => {
      const { value, ending } = scoreOf(copy, node, planner, steps);
      return ending || hasEnded(models[index])
        ? []
        : { copy, model: models[index], value: value ?? Number.NaN };
    });
    return planner.step({
      needs: scored.length < place ? read : read.filter((step) => !hasEnded(step)),
      async action() {
        const order = ranked(scored, await directionOf(node, planner));
        const winner = order[place - 1];
        if (order.length === 0)
          throw new UserError('This is NaN for every copy, so none is the best.', ['metric']);
        if (!winner)
          throw new UserError(`This is NaN for so many copies that none is in place ${place}.`, ['metric']);
        const scorings = steps.get(scorerOf(winner.copy, expression, planner)?.id ?? '') ?? [];
        const [first] = nodesRead(expression, planner.pipeline.copies);
        const scorer =
          scorings.find(({ epoch }) => epoch !== undefined && epoch === first.reference.epoch) ??
          scorings.at(-1);
        const metrics = {
          ...numericAxes(winner.copy, node),
          ...winner.model.record?.metrics,
          ...scorer?.record?.metrics,
          score: winner.value,
        };
        return {
          options: { metrics, winner: settingsOf(winner.copy) },
          inputs: modelInputs(winner.model, scoredOutputOf(winner.copy, scorer?.node)),
          kept: true,
          explain: ({ name }) => [
            note(name === 'winner' ? `the winner is now ${winner.copy.id}` : "the winner's metrics changed"),
          ],
        };
      },
    });
  },

  run: async ({ options: { metrics, winner }, inputs }) => ({ outputs: inputs, metrics, facts: { winner } }),
});
