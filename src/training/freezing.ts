// Which weights train in an epoch: a pure function of the rules and the epoch.
import * as z from 'zod';
import { groupBy, unique } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { matching, patterns } from '../common/patterns.ts';
import { type Choice, createRegistry } from '../common/registry.ts';
import { complain, count, positive } from '../common/schema.ts';
import type { WeightSpec } from '../models/blueprint.ts';

export const ruleSchema = z
  .strictObject({
    freeze: patterns.optional().describe('The weights that stop training.'),
    unfreeze: patterns.optional().describe('The weights that train.'),
    fromEpoch: count.default(1).describe('The first epoch in which the rule holds.'),
    lrScale: positive.default(1).describe('With `unfreeze`: multiplies the learning rate of those weights.'),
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
export interface ResolvedRule {
  names: readonly string[];
  fromEpoch: number;
  lrScale: number;
}

/** Gives the weights that train, and when. All others are frozen. */
export type Preset = (weights: readonly WeightSpec[]) => ResolvedRule[];

export const presets = createRegistry<Preset>('preset');

function from(fromEpoch: number, weights: readonly WeightSpec[], lrScale = 1): ResolvedRule {
  return { names: weights.map(({ name }) => name), fromEpoch, lrScale };
}

type Filter = (weight: WeightSpec) => boolean;

/** The preset trains the head, and the weights that pass `trains`. The model must have some, if they are `wanted`. */
function definePreset(type: string, description: string, trains: Filter, wanted?: string): void {
  const preset: Preset = (weights) => {
    if (wanted && !weights.some(trains)) throw new UserError(`The model has no ${wanted} to train.`);
    const trained = weights.filter((weight) => weight.part === 'head' || trains(weight));
    return [from(1, trained)];
  };
  presets.define({ type, version: 1, description, options: {}, create: () => preset });
}

const isBias: Filter = ({ name }) => name.endsWith('.bias');

definePreset('frozenTrunk', 'Trains only the output layer, or the heads.', () => false);
definePreset('bitfit', 'Trains only the biases and the head.', isBias, 'biases');
definePreset(
  'projections',
  'Trains only the head, and the projections and positions of images, videos and audio frames.',
  ({ part }) => part === 'projection',
  'input projections',
);
definePreset(
  'additions',
  "Trains only the head, and the model's `adapters`, `prompts` and `lora`.",
  ({ part }) => part === 'added',
  'adapters, prompts or LoRA',
);

presets.define({
  type: 'gradual',
  version: 1,
  description: 'Trains the head first, and then unfreezes one block after another, from the top down.',
  options: {
    every: count.default(1).describe('The epochs between one block and the next.'),
    lrFactor: positive.default(1).describe("Each block's rate is this many times that of the block above."),
    stages: count
      .optional()
      .describe('The blocks below the head are unfrozen in this many even groups. Default: one by one.'),
    lrScale: positive.optional().describe('Multiplies the rate of all but the head. Default: 1.'),
  },
  create:
    ({ every, lrFactor, stages = Number.POSITIVE_INFINITY, lrScale = 1 }) =>
    (weights) => {
      const depthOf = ({ part, block }: WeightSpec): number =>
        part === 'head' ? Number.MAX_SAFE_INTEGER : block;
      const blocks = unique(weights.map(depthOf)).sort((a, b) => b - a);
      const below = Math.max(1, blocks.length - 1);
      return blocks.map((block, depth) => {
        const inBlock = weights.filter((weight) => depthOf(weight) === block);
        const stage = Math.ceil((depth * Math.min(stages, below)) / below);
        const scale = inBlock[0].part === 'head' ? 1 : lrScale;
        return from(1 + stage * every, inBlock, scale * lrFactor ** depth);
      });
    },
});

/** Later rules win. Throws a UserError for a pattern that matches nothing. */
export function resolveRules(freezing: Freezing, weights: readonly WeightSpec[]): ResolvedRule[] {
  const { preset, rules = [] } = freezing;
  const names = weights.map(({ name }) => name);
  const ofPreset = preset
    ? [from(1, weights, 0), ...within(['preset'], () => presets.create(preset)(weights))]
    : [];
  const written = rules.map(({ freeze, unfreeze = [], fromEpoch, lrScale }, index) => ({
    names: within(['rules', index, freeze ? 'freeze' : 'unfreeze'], () =>
      matching(freeze ?? unfreeze, names),
    ),
    fromEpoch,
    lrScale: freeze ? 0 : lrScale,
  }));
  return [...ofPreset, ...written];
}

export interface Unfrozen {
  /** The parameters that train, each with its multiple of the rate. */
  trainable: Record<string, number>;
  /** The statistics that follow the data. */
  statistics: string[];
}

/** The blocks in which no weight trains. */
export function frozenBlocks(weights: readonly WeightSpec[], trainable: Unfrozen['trainable']): number[] {
  const training = new Set(weights.filter(({ name }) => name in trainable).map(({ block }) => block));
  return unique(weights.map(({ block }) => block)).filter((block) => !training.has(block));
}

export function layerOf(name: string): string {
  return name.slice(0, name.lastIndexOf('.'));
}

/** Tells whether the parameters that a statistic goes with are all frozen. One that has none is never held by them. */
function heldBy(
  weights: readonly WeightSpec[],
  trainable: Unfrozen['trainable'],
): (statistic: WeightSpec) => boolean {
  const parameters = weights.filter(({ role, part }) => role === 'parameter' && part !== 'added');
  const [names, byBlock] = [
    new Set(parameters.map(({ name }) => name)),
    groupBy(parameters, ({ block }) => block),
  ];
  return ({ frozenWith = [], block }) => {
    const own = frozenWith.filter((name) => names.has(name));
    const partners = own.length > 0 ? own : (byBlock.get(block) ?? []).map(({ name }) => name);
    return partners.length > 0 && !partners.some((name) => Object.hasOwn(trainable, name));
  };
}

/** A statistic is frozen by a rule that names it, and also when all of its layer's parameters are. */
export function unfrozenIn(
  rules: readonly ResolvedRule[],
  weights: readonly WeightSpec[],
  epoch: number,
  liveStatistics = false,
): Unfrozen {
  const scales = new Map<string, number>();
  for (const { names, fromEpoch, lrScale } of rules)
    if (fromEpoch <= epoch) for (const name of names) scales.set(name, lrScale);
  const unfrozen = weights.filter(({ name }) => scales.get(name) !== 0);
  const trainable = Object.fromEntries(
    unfrozen.filter(({ role }) => role === 'parameter').map(({ name }) => [name, scales.get(name) ?? 1]),
  );
  const isHeld = heldBy(weights, trainable);
  const live = (liveStatistics ? weights : unfrozen).filter(
    (weight) => weight.role === 'statistic' && (liveStatistics || !isHeld(weight)),
  );
  return { trainable, statistics: live.map(({ name }) => name) };
}
