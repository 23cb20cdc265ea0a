import * as z from 'zod';
import { sum, unique } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { randomStream } from '../common/random.ts';
import type { Choice } from '../common/registry.ts';
import { oneOrMany } from '../common/schema.ts';
import { suggestion } from '../common/wording.ts';
import { type DataFacts, describeColumn, outputCount } from '../data/columns.ts';
import { labelsOf } from '../data/splits.ts';
import { defineNode } from '../engine/node-type.ts';
import { evaluators, type Labelled } from '../evaluation/evaluators.ts';
import { featureBatches, featureReader } from '../evaluation/features.ts';
import { type Definition, MAIN_OUTPUT } from '../models/definition.ts';
import { FEATURES, layerNames, networkOf } from '../models/network.ts';
import { batchReporter, runtimeFor, withModel } from './jobs.ts';
import { readSplit } from './load-data-splits.ts';
import { checkSeriesOptions, evaluateSeries, prefixed, prefixedSplits, seriesOptions } from './series.ts';
import { checkFits, checkHasEma, dataFacts, definitionOf, modelInputs, splitNamed } from './upstream.ts';

type Named = Choice & { name: string };

const options = z.strictObject({
  ...seriesOptions,
  evaluators: oneOrMany(
    evaluators.schema.transform((choice): Named => ({ ...choice, name: choice.name ?? choice.type })),
  )
    .refine(
      (all) => unique(all.map(({ name }) => name)).length === all.length,
      'Two evaluators have the same name. Give each its own `name`.',
    )
    .meta({ kind: 'evaluator' }),
  fitSplit: z.string().default('train').describe('The split that the evaluators learn from.'),
  layer: z
    .string()
    .optional()
    .describe("A layer's name, or `output`. Default: what the last layer with weights reads."),
  useEma: z.boolean().default(false).describe('Evaluates the moving average of the weights.'),
});

type Options = z.output<typeof options>;

function check(given: Options, definition: Definition, facts: DataFacts): void {
  const network = networkOf(definition);
  const known = [
    ...layerNames(network.layers),
    ...(Object.keys(network.outputs).length === 1 ? [MAIN_OUTPUT] : []),
  ];
  if (given.layer === undefined ? !network.layers.has(FEATURES) : !known.includes(given.layer)) {
    throw new UserError(
      `The model has no layer "${given.layer ?? 'with weights'}". ${suggestion(given.layer ?? '', known)}`,
      ['layer'],
    );
  }
  if (facts.targets?.kind !== 'classes')
    throw new UserError(
      `These evaluators need classes, and the targets are ${describeColumn(facts.targets)}.`,
      ['data'],
    );
  if (network.body.writer && !(given.layer ?? 'encoder').startsWith('encoder')) {
    throw new UserError(
      'A decoder needs a text to read, so only the layers of the encoder can be evaluated.',
      ['layer'],
    );
  }
  const splits = [
    [given.fitSplit, ['fitSplit']] as const,
    ...prefixedSplits(given).map(([name], index) => [name, ['split', index]] as const),
  ];
  for (const [name, option] of splits) {
    const split = within(option, () => splitNamed(facts, given.data, name));
    if (!split.hasTargets) throw new UserError(`The split ${name} has no targets.`, option);
    within(['data'], () => checkFits(network, { inputs: definition.inputs }, facts, split));
  }
}

interface Evaluating {
  evaluators: Named[];
  layer?: string;
  prefixes: string[];
  seed: number;
}

export const downstreamEval = defineNode<Options, Evaluating>({
  type: 'downstreamEval',
  version: 1,
  description:
    "Judges a model's features by simple classifiers on other labels. Reports `EVALUATOR.accuracy`.",
  offers: 'metrics',
  runsIn: 'compute',
  seeded: true,
  options,

  async outline(node, plan) {
    checkSeriesOptions(node);
    if (node.options.useEma) await checkHasEma(plan, node.options.model);
    const [definition, facts] = [
      await definitionOf(plan, node.options.model),
      await dataFacts(plan, node.options.data),
    ];
    if (definition && facts) check(node.options, definition, facts);
    const reported = prefixedSplits(node.options).flatMap(([, prefix]) =>
      node.options.evaluators.map((choice) =>
        prefixed(`${prefix}${choice.name}.`, evaluators.create(choice).reports),
      ),
    );
    return { metrics: Object.assign({}, ...reported), outputs: [] };
  },

  plan: (node, planner) =>
    evaluateSeries(node, planner, async (model, data, epoch) => {
      const { evaluators: chosen, layer, fitSplit, useEma } = node.options;
      const definition = await definitionOf(planner, node.options.model, model);
      if (!definition) return undefined;
      check(node.options, definition, data.record?.facts as DataFacts);
      const splits = prefixedSplits(node.options);
      const dataInputs = [fitSplit, ...splits.map(([name]) => name)].map((output, index) => [
        `data${index}`,
        { step: data, output },
      ]);
      return {
        options: { evaluators: chosen, layer, prefixes: splits.map(([, prefix]) => prefix), seed: node.seed },
        inputs: {
          ...modelInputs(model, useEma && epoch !== 0 ? 'ema' : 'weights'),
          ...Object.fromEntries(dataInputs),
        },
        explain: ({ name, inNode }) => (name === 'prefixes' ? inNode('split') : undefined),
      };
    }),

  run: (job) =>
    withModel(job, async (session, network) => {
      const { layer = FEATURES, prefixes, seed } = job.options;
      const splits = ['fit', ...prefixes].map((_, index) => readSplit(job, `data${index}`));
      const [read, report, total] = [
        featureReader(session, network, layer),
        batchReporter(job),
        sum(splits.map(featureBatches)),
      ];
      const labelled: Labelled[] = [];
      let done = 0;
      for (const split of splits)
        labelled.push({
          features: await read(split, () => report(++done, total)),
          labels: labelsOf(split),
        });

      const [fit, ...tests] = labelled;
      const trial = {
        fit,
        tests,
        classes: splits[0].targets ? outputCount(splits[0].targets) : 0,
        runtime: await runtimeFor(job),
      };
      const metrics: Record<string, number> = {};
      for (const choice of job.options.evaluators) {
        const results = await evaluators
          .create(choice)
          .evaluate({ ...trial, random: randomStream(seed, 'evaluator', choice.type) });
        for (const [index, result] of results.entries())
          Object.assign(metrics, prefixed(`${prefixes[index]}${choice.name}.`, result));
      }
      return { metrics };
    }),
});
