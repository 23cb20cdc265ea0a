import { withScratch } from '../../engine/store/store.ts';
import { evaluators } from '../../evaluation/evaluators/index.ts';
import { defineNode } from '../define.ts';
import { withModel } from '../shared/running.ts';
import { evaluating, joinOutlines, type SeriesKey } from '../shared/series.ts';
import { declaredOutline } from '../shared/upstream.ts';
import { blockSizeOf, check, fitSplitOf, type Options, options } from './options.ts';
import { type EvaluationKey, evaluateAll } from './run.ts';

export const downstreamEval = defineNode<Options, EvaluationKey>({
  type: 'downstreamEval',
  description:
    "Judges a model: its features by simple classifiers on other labels or by how they align videos, or as a plugin's evaluator likes. Reports `EVALUATOR.NAME`, such as `knn.accuracy`, and gives the evaluators' pictures and texts.",
  seeded: true,
  options,

  ...evaluating<Options, Omit<EvaluationKey, keyof SeriesKey>>({
    keyed({ options: given, seed }, definition, facts) {
      check(given, definition, facts);
      const blockSize = blockSizeOf(given, definition, facts);
      return {
        evaluators: given.evaluators,
        layer: given.layer,
        maxVideos: given.maxVideos,
        blockSize,
        seed,
      };
    },
    outline: (given) =>
      joinOutlines(
        given.evaluators.map((choice) => [`${choice.name}.`, declaredOutline(evaluators.create(choice))]),
      ),
    splits: (given, scored) => [fitSplitOf(given), ...scored],
  }),

  run: (step) =>
    withModel(step, (session, network) =>
      withScratch(step.store, (scratch) => evaluateAll(step, session, network, scratch)),
    ),
});
