import type { DataFacts } from '../../data/columns.ts';
import type { Outline } from '../../engine/node-type.ts';
import { evaluators } from '../../evaluation/evaluators/index.ts';
import { defineNode } from '../define.ts';
import { withModel } from '../shared/running.ts';
import {
  checkEvaluation,
  evaluateSeries,
  evaluationAction,
  joinOutlines,
  prefixedSplits,
} from '../shared/series.ts';
import { declaredOutline, definitionOf } from '../shared/upstream.ts';
import { check, fitSplitOf, type Options, options } from './options.ts';
import { type EvaluationKey, evaluateAll } from './run.ts';

export const downstreamEval = defineNode<Options, EvaluationKey>({
  type: 'downstreamEval',
  description:
    "Judges a model's features: by simple classifiers on other labels, or by how they align videos. Reports `EVALUATOR.NAME`, such as `knn.accuracy`, and gives the evaluators' pictures.",
  seeded: true,
  options,

  async outline(node, plan) {
    const known = await checkEvaluation(node, plan);
    if (known) check(node.options, ...known);
    return joinOutlines(
      prefixedSplits(node.options).flatMap(([, prefix]) =>
        node.options.evaluators.map((choice): [string, Outline] => {
          const { reports, files } = evaluators.create(choice);
          return [`${prefix}${choice.name}.`, declaredOutline(reports, files)];
        }),
      ),
    );
  },

  plan: (node, planner) =>
    evaluateSeries(node, planner, async (model, data, epoch) => {
      const { evaluators: chosen, layer, maxVideos } = node.options;
      const definition = await definitionOf(planner, node.options.model, model);
      if (!definition) return undefined;
      check(node.options, definition, data.record?.facts as DataFacts);
      const splits = [fitSplitOf(node.options), ...prefixedSplits(node.options).map(([name]) => name)];
      const keyed = { evaluators: chosen, layer, maxVideos, seed: node.seed };
      return evaluationAction(node.options, { model, data, epoch }, splits, keyed);
    }),

  run: (step) => withModel(step, (session, network) => evaluateAll(step, session, network)),
});
