// Which weights train in an epoch: a pure function of the rules and the epoch.
import * as z from 'zod';
import { unique } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { matching, patterns } from '../common/patterns.ts';
import { type Choice, createRegistry } from '../common/registry.ts';
import { complain, count, positive } from '../common/schema.ts';
import type { WeightSpec } from '../models/blueprint.ts';

export const ruleSchema = z
  .strictObject({
    freeze: patterns.optional(),
    unfreeze: patterns.optional(),
    fromEpoch: count.default(1),
    lrScale: positive.default(1),
  })
  .transform((rule, context) => {
    if (!rule.freeze === !rule.unfreeze)
      return complain(context, 'A rule has either `freeze` or `unfreeze`.');
    if (rule.freeze && rule.lrScale !== 1)
      return complain(context, 'goes with `unfreeze`: a frozen weight has no rate.', ['lrScale']);
    return rule;
  });

export interface Freezing {
  preset?: Choice;
  rules?: z.output<typeof ruleSchema>[];
  liveStatistics: boolean;
}

/** A rule with its patterns resolved. A scale of 0 freezes. */
export interface Setting {
  names: readonly string[];
  fromEpoch: number;
  lrScale: number;
}

/** Gives the weights that train, and when. All others are frozen. */
export type Preset = (weights: readonly WeightSpec[]) => Setting[];

export const presets = createRegistry<Preset>('preset');

function from(fromEpoch: number, weights: readonly WeightSpec[], lrScale = 1): Setting {
  return { names: weights.map(({ name }) => name), fromEpoch, lrScale };
}

const PRESETS: { type: string; description: string; wanted?: string; trains(weight: WeightSpec): boolean }[] =
  [
    { type: 'frozenTrunk', description: 'Trains only the output layer, or the heads.', trains: () => false },
    {
      type: 'bitfit',
      description: 'Trains only the biases and the head.',
      wanted: 'biases',
      trains: ({ name }) => name.endsWith('.bias'),
    },
    {
      type: 'projections',
      description:
        'Trains only the head, and the projections and positions of images, videos and audio frames.',
      wanted: 'input projections',
      trains: ({ part }) => part === 'projection',
    },
    {
      type: 'additions',
      description: "Trains only the head, and the model's `adapters`, `prompts` and `lora`.",
      wanted: 'adapters, prompts or LoRA',
      trains: ({ part }) => part === 'added',
    },
  ];

for (const { type, description, wanted, trains } of PRESETS) {
  presets.define({
    type,
    version: 1,
    description,
    options: {},
    create: () => (weights) => {
      if (wanted && !weights.some(trains)) throw new UserError(`The model has no ${wanted} to train.`);
      return [
        from(
          1,
          weights.filter((weight) => weight.part === 'head' || trains(weight)),
        ),
      ];
    },
  });
}

presets.define({
  type: 'gradual',
  version: 1,
  description: 'Trains the head first, and then unfreezes one block after another, from the top down.',
  options: {
    every: count.default(1).describe('The epochs between one block and the next.'),
    lrFactor: positive.default(1).describe("Each block's rate is this many times that of the block above."),
  },
  create:
    ({ every, lrFactor }) =>
    (weights) => {
      const depthOf = ({ part, block }: WeightSpec): number =>
        part === 'head' ? Number.MAX_SAFE_INTEGER : block;
      const blocks = unique(weights.map(depthOf)).sort((a, b) => b - a);
      return blocks.map((block, depth) =>
        from(
          1 + depth * every,
          weights.filter((weight) => depthOf(weight) === block),
          lrFactor ** depth,
        ),
      );
    },
});

/** Later settings win. Throws a UserError for a pattern that matches nothing. */
export function resolveRules({ preset, rules = [] }: Freezing, weights: readonly WeightSpec[]): Setting[] {
  const names = weights.map(({ name }) => name);
  const ready = preset
    ? [from(1, weights, 0), ...within(['preset'], () => presets.create(preset)(weights))]
    : [];
  const written = rules.map(({ freeze, unfreeze = [], fromEpoch, lrScale }, index) => ({
    names: within(['rules', index, freeze ? 'freeze' : 'unfreeze'], () =>
      matching(freeze ?? unfreeze, names),
    ),
    fromEpoch,
    lrScale: freeze ? 0 : lrScale,
  }));
  return [...ready, ...written];
}

export interface InForce {
  /** The parameters that train, each with its multiple of the rate. */
  trainable: Record<string, number>;
  /** The statistics that follow the data. */
  statistics: string[];
}

function layerOf(name: string): string {
  return name.slice(0, name.lastIndexOf('.'));
}

/** A batchNorm's statistics are frozen by a rule that names them, and also when all of its parameters are. */
export function inForce(
  settings: readonly Setting[],
  weights: readonly WeightSpec[],
  epoch: number,
  liveStatistics = false,
): InForce {
  const scales = new Map<string, number>();
  for (const { names, fromEpoch, lrScale } of settings)
    if (fromEpoch <= epoch) for (const name of names) scales.set(name, lrScale);
  const thawed = weights.filter(({ name }) => scales.get(name) !== 0);
  const trainable = thawed
    .filter(({ role }) => role === 'parameter')
    .map(({ name }) => [name, scales.get(name) ?? 1] as const);
  const trainingLayers = new Set(trainable.map(([name]) => layerOf(name)));
  const live = liveStatistics ? weights : thawed.filter(({ name }) => trainingLayers.has(layerOf(name)));
  return {
    trainable: Object.fromEntries(trainable),
    statistics: live.filter(({ role }) => role === 'statistic').map(({ name }) => name),
  };
}
