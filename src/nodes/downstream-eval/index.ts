import type { Direction } from '../../common/schema.ts';
import type { DataFacts } from '../../data/columns.ts';
import { evaluators } from '../../evaluation/evaluators/index.ts';
import { defineNode } from '../define.ts';
import { withModel } from '../shared/running.ts';
import { evaluateSeries, prefixedSplits, subjectOf } from '../shared/series.ts';
import { definitionOf, modelInputs } from '../shared/upstream.ts';
import { check, fitSplitOf, type Options, options } from './options.ts';
import { type EvaluationKey, evaluateAll } from './run.ts';

export const downstreamEval = defineNode<Options, EvaluationKey>({
  type: 'downstreamEval',
  version: 1,
  description:
    "Judges a model's features: by simple classifiers on other labels, or by how they align videos. Reports `EVALUATOR.NAME`, such as `knn.accuracy`, and gives the evaluators' pictures.",
  offers: 'metrics',
  runsIn: 'compute',
  seeded: true,
  options,

  async outline(node, plan) {
    const { definition, facts } = await subjectOf(node, plan);
    if (definition && facts) check(node.options, definition, facts);
    const metrics: Record<string, Direction | undefined> = {};
    const outputs: string[] = [];
    for (const [, prefix] of prefixedSplits(node.options)) {
      for (const choice of node.options.evaluators) {
        const { reports = {}, files = [] } = evaluators.create(choice);
        const start = `${prefix}${choice.name}.`;
        for (const [name, better] of Object.entries(reports)) metrics[start + name] = better ?? undefined;
        outputs.push(...files.map((file) => start + file.replace(/\.[^.]*$/, '')));
      }
    }
    return { metrics, outputs };
  },

  plan: (node, planner) =>
    evaluateSeries(node, planner, async (model, data, epoch) => {
      const { evaluators: chosen, layer, maxVideos, useEma } = node.options;
      const definition = await definitionOf(planner, node.options.model, model);
      if (!definition) return undefined;
      check(node.options, definition, data.record?.facts as DataFacts);
      const splits = prefixedSplits(node.options);
      const dataInputs = [fitSplitOf(node.options), ...splits.map(([name]) => name)].flatMap(
        (output, index) => (output === undefined ? [] : [[`data${index}`, { step: data, output }]]),
      );
      const prefixes = splits.map(([, prefix]) => prefix);
      return {
        options: { evaluators: chosen, layer, maxVideos, prefixes, seed: node.seed },
        inputs: {
          ...modelInputs(model, useEma && epoch !== 0 ? 'ema' : 'weights'),
          ...Object.fromEntries(dataInputs),
        },
        explain: ({ name, inNode }) => (name === 'prefixes' ? inNode('split') : undefined),
      };
    }),

  run: (step) => withModel(step, (session, network) => evaluateAll(step, session, network)),
});
