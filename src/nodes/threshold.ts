import * as z from 'zod';
import { mapValues, mean } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { listed } from '../common/format.ts';
import { nodeLink } from '../common/links.ts';
import { count, positive } from '../common/schema.ts';
import type { Session } from '../compute/program.ts';
import { type Column, type DataFacts, describeColumn, outputCount } from '../data/columns.ts';
import { className } from '../data/formats/names.ts';
import type { Plan, Step } from '../engine/node-type.ts';
import type { RunningStep } from '../engine/running-step.ts';
import type { Result } from '../engine/store/records.ts';
import { defaultBatchSize } from '../evaluation/inference/batch-size.ts';
import { decisions } from '../evaluation/metrics/decisions.ts';
import type { Predictions } from '../evaluation/metrics/index.ts';
import { positiveClass } from '../evaluation/metrics/ranking.ts';
import { classNumber } from '../evaluation/metrics/scores.ts';
import { addTo, emptySeries, logOdds, type Series } from '../evaluation/metrics/series.ts';
import { FROM_TALLY } from '../evaluation/metrics/tallies.ts';
import { validate } from '../evaluation/metrics/validation.ts';
import { chooseThreshold, OBJECTIVES, type ThresholdRule } from '../evaluation/thresholds.ts';
import { type Definition, encodeDefinition, isSigmoidLoss, type Threshold } from '../models/definition.ts';
import { checkGivesLogits, type Network, networkOf, type Output, outputNamed } from '../models/network.ts';
import { probabilityOf } from '../models/thresholds.ts';
import { losses } from '../training/losses/index.ts';
import { defineNode } from './define.ts';
import { readSplit } from './load-data/splits.ts';
import { leakOf } from './shared/leaks.ts';
import { type Problems, withRules } from './shared/rules.ts';
import { batchReporter, withModel } from './shared/running.ts';
import {
  checkFits,
  checkHasEma,
  dataRecord,
  definitionOf,
  modelInputs,
  modelOutline,
  splitNamed,
} from './shared/upstream.ts';

const shape = z.strictObject({
  model: nodeLink('model').describe('A classifier, or a model of multi-label targets.'),
  data: nodeLink('data').describe('The node whose data it is chosen on.'),
  split: z.string().default('valid').describe('The split that it is chosen on.'),
  head: z.string().optional().describe("Which of the model's `heads` gets it."),
  class: className
    .optional()
    .describe('The class that is predicted from the threshold on. Default: 1 or true, of two such classes.'),
  maximize: z
    .enum(Object.keys(OBJECTIVES) as (keyof typeof OBJECTIVES)[])
    .optional()
    .describe('The score of that class against the rest that is made highest. Default: `f1`.'),
  precision: positive
    .max(1)
    .optional()
    .describe('Gives the highest recall that has at least this precision.'),
  recall: positive.max(1).optional().describe('Gives the highest precision that has at least this recall.'),
  useEma: z.boolean().default(false).describe('Takes the moving average of the weights.'),
  batchSize: count
    .optional()
    .describe('The most samples that are scored at a time. Default: as for `validate`.'),
});

type Options = z.output<typeof shape>;

function checkOneRule(given: Options, { atKey }: Problems): void {
  const [first, second] = (['maximize', 'precision', 'recall'] as const).filter((name) => given[name]);
  if (second) atKey([second], `and \`${first}\` are two ways to choose the threshold. Remove one.`);
}

interface Choosing extends Omit<Threshold, 'logOdds'> {
  output: string;
  rule: ThresholdRule;
  batchSize: number;
}

function kindOf(given: Options, output: Output, isSigmoid: boolean): Pick<Threshold, 'class' | 'activation'> {
  const { targets } = output.columns;
  within(['model'], () => checkGivesLogits(output, 'A threshold'));
  if (targets?.kind === 'values' && targets.shape.length === 1 && isSigmoid) {
    if (given.class === undefined) return { activation: 'sigmoid' };
    throw new UserError('Each label of multi-label targets gets its own threshold. Remove `class`.', [
      'class',
    ]);
  }
  if (targets?.kind !== 'classes')
    throw new UserError(
      `A threshold is for classes, or for a vector of labels that were learned with binaryCrossEntropy or binaryFocal. This model predicts ${describeColumn(targets)}.`,
      ['model'],
    );
  const name = given.class ?? positiveClass(targets.names);
  if (name === undefined)
    throw new UserError(`Say which \`class\` the threshold is for. The model has: ${listed(targets.names)}.`);
  classNumber(targets, name);
  return { class: name, activation: isSigmoid && output.shape[0] > 1 ? 'sigmoid' : 'softmax' };
}

/** Nothing while the model or the data is unknown. */
async function choosingOf(
  given: Options,
  plan: Plan,
  model?: Step,
): Promise<[Definition, Choosing] | undefined> {
  const leak = await leakOf(plan, given.model, given.data, given.split);
  if (leak) throw new UserError(leak, ['data']);
  const [definition, data] = [
    await definitionOf(plan, given.model, model),
    await dataRecord(plan, given.data.id),
  ];
  if (!definition || !data) return undefined;
  const [network, facts] = [networkOf(definition), data.facts as DataFacts];
  const output = outputNamed(network, given.head);
  const kind = kindOf(given, network.outputs[output], isSigmoidLoss(definition.objectives?.[output]?.loss));
  const split = within(['split'], () => splitNamed(facts, given.data, given.split));
  within(['data'], () => checkFits(network, network.outputs[output].columns, facts, split));
  const { precision, recall, maximize = precision || recall ? undefined : 'f1' } = given;
  const { batchSize = defaultBatchSize(definition) } = given;
  const chosenOn = data.outputs[given.split].digest;
  return [definition, { ...kind, chosenOn, output, rule: { maximize, precision, recall }, batchSize }];
}

function withThreshold(definition: Definition, choosing: Choosing, logOdds: number[]): Definition {
  const { output, class: name, activation, chosenOn } = choosing;
  const threshold = { class: name, activation, logOdds, chosenOn };
  return { ...definition, thresholds: { ...definition.thresholds, [output]: threshold } };
}

/** The scores of the class, or of each label. */
async function scoresOf(step: RunningStep<Choosing>, session: Session, network: Network): Promise<Series[]> {
  const { output, class: name, batchSize } = step.options;
  const column = network.outputs[output].columns.targets as Column;
  const all = emptySeries(name === undefined ? outputCount(column) : 1);
  const addLabels = (predictions: Predictions): void => addTo(all, predictions, column);
  function addClass(predictions: Predictions): void {
    const own = classNumber(column, name as string);
    for (const { scores, label } of decisions(predictions, column)) {
      all[0].given.push(logOdds(scores, predictions)[own]);
      all[0].wanted.push(+(label === own));
    }
  }
  const observe = name === undefined ? addLabels : addClass;
  // Its loss is not reported. This one fits every such model, and needs no plugin.
  const scoring = { output, loss: losses.choose('binaryCrossEntropy'), metrics: [], batchSize };
  await validate(session, network, readSplit(step, 'data'), scoring, {
    onBatch: batchReporter(step),
    observe,
  });
  return all;
}

async function choose(step: RunningStep<Choosing>, session: Session, network: Network): Promise<Result> {
  const { class: name, rule } = step.options;
  const chosen = (await scoresOf(step, session, network)).map((series, label) =>
    chooseThreshold(series, rule, name === undefined ? `the label ${label}` : `the class "${name}"`),
  );
  const thresholds = chosen.map(({ threshold }) => threshold);
  const definition = encodeDefinition(withThreshold(network.definition, step.options, thresholds));
  const scores = mapValues(FROM_TALLY, (score) => mean(chosen.map(({ tally }) => score(tally))));
  return {
    outputs: { weights: step.inputs.weights, ...(await step.write({ 'definition.json': definition })) },
    metrics: { threshold: mean(thresholds.map(probabilityOf)), ...scores },
  };
}

export const threshold = defineNode<Options, Choosing>({
  type: 'threshold',
  description:
    'Gives a model that predicts a class from a chosen probability on. Reports that `threshold`, and the `precision`, `recall` and `f1` on the split that it was chosen on.',
  offers: 'model',
  options: withRules(shape, checkOneRule),

  async outline({ options }, plan) {
    if (options.useEma) await checkHasEma(plan, options.model);
    const known = await choosingOf(options, plan);
    const reported = { threshold: undefined, precision: 'max', recall: 'max', f1: 'max' } as const;
    return modelOutline(known && withThreshold(...known, []), reported);
  },

  async action({ options }, stepOf, plan) {
    const model = stepOf(options.model);
    const [, choosing] = (await choosingOf(options, plan, model)) ?? [];
    const data = { step: stepOf(options.data), output: options.split };
    return (
      choosing && {
        options: choosing,
        inputs: { ...modelInputs(model, options.useEma ? 'ema' : 'weights'), data },
        explain({ name, inNode }) {
          if (name === 'chosenOn') return [];
          return name === 'rule' ? inNode('maximize', 'precision', 'recall') : undefined;
        },
      }
    );
  },

  run: (step) => withModel(step, (session, network) => choose(step, session, network)),
});
