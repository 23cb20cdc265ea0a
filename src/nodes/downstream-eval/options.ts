// downstreamEval's options, and whether its evaluators can work with a model and its data.

import * as z from 'zod';
import { range, unique } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import type { Choice } from '../../common/registry.ts';
import { count, oneOrMany } from '../../common/schema.ts';
import { type DataFacts, describeColumn, outputCount, type SplitFacts } from '../../data/columns.ts';
import { blockSizeFor } from '../../evaluation/evaluators/features.ts';
import {
  type Evaluator,
  evaluators,
  readsFeatures,
  type VideoPreview,
} from '../../evaluation/evaluators/index.ts';
import { type Definition, MAIN_OUTPUT } from '../../models/definition.ts';
import { FEATURES, layerNames, type Network, networkOf } from '../../models/network.ts';
import { sizeOf } from '../../tensors/arrays.ts';
import { type Problems, withRules } from '../shared/rules.ts';
import { seriesOptions } from '../shared/series.ts';
import { checkFits, splitNamed } from '../shared/upstream.ts';

export type Named = Choice & { name: string };

const shape = z.strictObject({
  ...seriesOptions,
  evaluators: oneOrMany(
    evaluators.schema.transform((choice): Named => ({ ...choice, name: choice.name ?? choice.type })),
  )
    .refine(
      (all) => unique(all.map(({ name }) => name)).length === all.length,
      'Two evaluators have the same name. Give each its own `name`.',
    )
    .describe('The evaluators. Those that read features all read the same ones.')
    .meta({ kind: 'evaluator' }),
  fitSplit: z.string().optional().describe('The split that the evaluators learn from. Default: `train`.'),
  layer: z
    .string()
    .optional()
    .describe(
      'The layer whose output is judged, or `output`. Default: `output` for evaluators of videos, and otherwise the input of the last layer with weights.',
    ),
  maxVideos: count
    .optional()
    .describe(
      'Evaluators of videos get at most this many of each class and split: the same ones every time.',
    ),
  useEma: z.boolean().default(false).describe('Evaluates the moving average of the weights.'),
});

export type Options = z.output<typeof shape>;

const readsVideos = (choice: Choice): boolean => evaluators.create(choice).reads === 'videos';

const runsModel = (choice: Choice): boolean => evaluators.create(choice).reads === 'model';

export const fits = (evaluator: Evaluator): boolean =>
  readsFeatures(evaluator) || (evaluator.reads === 'videos' && !!evaluator.fits);

/** Nothing if no evaluator learns. */
export function fitSplitOf({ evaluators: chosen, fitSplit = 'train' }: Options): string | undefined {
  return chosen.map(evaluators.create).some(fits) ? fitSplit : undefined;
}

/** Nothing if no evaluator has to take the split that it learns from in several blocks. */
export function blockSizeOf(given: Options, definition: Definition, facts: DataFacts): number | undefined {
  const usesBlocks = (evaluator: Evaluator): boolean => readsFeatures(evaluator) && !!evaluator.usesBlocks;
  if (!facts.targets || !given.evaluators.map(evaluators.create).some(usesBlocks)) return undefined;
  const size = blockSizeFor(networkOf(definition), outputCount(facts.targets), given.layer);
  return facts.splits[fitSplitOf(given) as string].count > size ? size : undefined;
}

function checkAllUsed(given: Options, { atKey }: Problems): void {
  if (given.fitSplit !== undefined && !fitSplitOf(given))
    atKey(['fitSplit'], 'is unused, since none of these evaluators learns. Remove it.');
  if (given.layer !== undefined && given.evaluators.every(runsModel))
    atKey(['layer'], 'is unused, since these evaluators run the model themselves. Remove it.');
  if (given.maxVideos && !given.evaluators.some(readsVideos))
    atKey(['maxVideos'], 'is for evaluators of videos, and there are none. Remove it.');
}

export const options = withRules(shape, checkAllUsed);

function checkProbing({ layer }: Options, network: Network, facts: DataFacts): void {
  if (layer === undefined && !network.layers.has(FEATURES))
    throw new UserError('The model has no layer with weights. Name a `layer`.', ['layer']);
  if (facts.targets?.kind !== 'classes')
    throw new UserError(
      `These evaluators need classes, and the targets are ${describeColumn(facts.targets)}.`,
      ['data'],
    );
  if (network.body.generator && !(layer ?? 'encoder').startsWith('encoder'))
    throw new UserError(
      'A decoder needs a text to read, so only the layers of the encoder can be evaluated.',
      ['layer'],
    );
}

function previewOf(given: Options, network: Network, facts: DataFacts, split: SplitFacts): VideoPreview {
  const frames = network.layers.get(given.layer ?? MAIN_OUTPUT) ?? network.body.shape;
  if (!network.body.eachFrame)
    throw new UserError('This needs a vector for each frame of a video. Use a model of `arch: eachFrame`.');
  if (frames[0] !== -1)
    throw new UserError(
      `This needs a vector for each frame, and ${given.layer} has one for the whole video.`,
    );
  const names = split.classCounts && facts.targets?.kind === 'classes' ? facts.targets.names : [];
  const videos = (split.classCounts ?? [split.count]).flatMap((all, label) =>
    range(Math.min(all, given.maxVideos ?? all)).map(() => ({ class: names[label] })),
  );
  return { videos, width: sizeOf(frames.slice(1)), layers: layerNames(network.layers) };
}

export function check(given: Options, definition: Definition, facts: DataFacts): void {
  const network = networkOf(definition);
  const known = [
    ...layerNames(network.layers),
    ...(Object.keys(network.outputs).length === 1 ? [MAIN_OUTPUT] : []),
  ];
  if (given.layer !== undefined && !known.includes(given.layer))
    throw new UserError(`The model has no layer "${given.layer}". ${suggestion(given.layer, known)}`, [
      'layer',
    ]);
  const probes = given.evaluators.map(evaluators.create).some(readsFeatures);
  if (probes) checkProbing(given, network, facts);

  function usable(name: string, option: readonly (string | number)[]): SplitFacts {
    const split = within(option, () => splitNamed(facts, given.data, name));
    if (probes && !split.hasTargets) throw new UserError(`The split ${name} has no targets.`, option);
    // A generator reads noise, and not the data.
    if (given.evaluators.every(runsModel)) return split;
    within(['data'], () => checkFits(network, { inputs: definition.inputs }, facts, split));
    return split;
  }
  const fitSplit = fitSplitOf(given);
  if (fitSplit !== undefined) usable(fitSplit, ['fitSplit']);
  const tests = [given.split].flat().map((name, index) => usable(name, ['split', index]));
  for (const [index, evaluator] of given.evaluators.map(evaluators.create).entries()) {
    if (evaluator.reads !== 'videos') continue;
    within(['evaluators', index], () => {
      const previews = tests.map((split) => previewOf(given, network, facts, split));
      for (const preview of previews) evaluator.check?.(preview);
    });
  }
}
