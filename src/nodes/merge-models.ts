import * as z from 'zod';
import { mapValues } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { counted } from '../common/format.ts';
import { isPlainObject, sameValue } from '../common/identity.ts';
import { metricLink, nodeLink } from '../common/links.ts';
import { count } from '../common/schema.ts';
import type { Plan, Step } from '../engine/node-type.ts';
import { type Definition, withoutThresholds } from '../models/definition.ts';
import { networkOf } from '../models/network.ts';
import { countForKey, parameterCount } from '../models/weights.ts';
import { deferred, floats, sizeOf } from '../tensors/arrays.ts';
import { defineNode } from './define.ts';
import { checkRanking, epochsOf, modeOption } from './shared/ranking.ts';
import { type Problems, withRules } from './shared/rules.ts';
import { modelFiles, readNetwork, storedTensors } from './shared/running.ts';
import { checkHasEma, definitionOf, definitionToChange, modelOutline } from './shared/upstream.ts';

const shape = z.strictObject({
  models: z
    .array(nodeLink('model'))
    .min(2)
    .optional()
    .describe('Models of one structure. They are averaged.'),
  lambda: z.number().optional().describe('For two models: λA + (1 − λ)B.'),
  model: nodeLink('model').optional().describe('Instead, a trainEpoch node whose epochs are averaged.'),
  last: count.optional().describe('Its last so many epochs.'),
  best: count.optional().describe('Its best so many, by `metric`.'),
  metric: metricLink()
    .optional()
    .describe('The metric that `best` ranks the epochs by, such as `valid.accuracy`.'),
  mode: modeOption,
  useEma: z.boolean().default(false).describe('Merges the moving averages of the weights.'),
});

type Options = z.output<typeof shape>;

function checkForm(options: Options, { atValue, atKey }: Problems): void {
  const { models, lambda, model, last, best, metric, mode } = options;
  if (!models === !model) atValue([], 'Give either `models`, or `model` with `last` or `best`.');
  else if (lambda !== undefined && models?.length !== 2)
    atValue(['lambda'], 'goes with exactly two `models`.');
  else if (models && (last || best || metric || mode))
    atKey(['models'], '`last`, `best`, `metric` and `mode` go with `model`, not with `models`.');
  else if (model && !last === !best) atValue([], 'Give either `last` or `best`.');
  else if (!best !== !metric) atKey([best ? 'best' : 'metric'], '`best` and `metric` go together.');
}

/** Options of an architecture that do not change what a trained model computes. */
const TRAINING_ONLY = ['dropout', 'attentionDropout', 'rate', 'momentum', 'zeroInitResidual'];

function withoutTrainingOptions(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutTrainingOptions);
  // A plugin's version is a hash. What its options do is not known.
  if (!isPlainObject(value) || typeof value.version === 'string') return value;
  return mapValues(value, (item, name) =>
    TRAINING_ONLY.includes(name) ? undefined : withoutTrainingOptions(item),
  );
}

/** Blending is only meaningful where each weight means the same thing in every model. */
function checkAlike([first, ...others]: readonly Definition[]): void {
  const aspects: Record<string, (definition: Definition) => unknown> = {
    'other weights': (definition) =>
      Object.fromEntries(networkOf(definition).weights.map(({ name, shape: size }) => [name, size])),
    'other inputs, classes or tokens': ({ inputs, normalize, targets, outputScale, heads }) => [
      inputs,
      outputScale,
      normalize,
      targets,
      heads,
    ],
    'another architecture': ({ arch, lora }) => withoutTrainingOptions([arch, lora]),
  };
  if ([first, ...others].some(({ packed = {} }) => Object.keys(packed).length > 0))
    throw new UserError('Quantized models cannot be merged. Merge first, then quantize.');
  for (const [index, other] of others.entries()) {
    const problem = Object.keys(aspects).find(
      (name) => !sameValue(aspects[name](first), aspects[name](other)),
    );
    if (problem)
      throw new UserError(`This model has ${problem} than the first. Build all of them from one model.`, [
        index + 1,
      ]);
  }
}

const countOption = ({ best }: Options): string => (best ? 'best' : 'last');

/** The steps to wait for, their output that is merged, and which of them are merged, once all have results. */
async function sourcesOf(given: Options, plan: Plan) {
  if (!given.model) {
    const steps = await Promise.all((given.models ?? []).map((link) => plan.result(link)));
    return { needs: steps, output: 'weights', chosen: async () => steps };
  }
  const { needs, output, best } = await epochsOf({ ...given, model: given.model }, plan);
  async function chosen(): Promise<Step[]> {
    const [all, wanted] = [await best(), given.best ?? given.last ?? 0];
    if (all.length < wanted)
      throw new UserError(`There are only ${counted(all.length, 'epoch')} to average.`, [countOption(given)]);
    const inOrder = all.slice(0, wanted).sort((a, b) => a.epoch - b.epoch);
    return inOrder.map(({ step }) => step);
  }
  return { needs, output, chosen };
}

export const mergeModels = defineNode<Options, { shares: number[]; parameters?: number }>({
  type: 'mergeModels',
  description:
    "Blends several models' weights. The definition is the first one's. Reports `parameters` and `bytes`.",
  offers: 'model',
  runsIn: 'worker',
  options: withRules(shape, checkForm),

  async outline({ options: given }, plan) {
    const links = given.model ? [given.model] : (given.models ?? []);
    if (given.model) await checkRanking({ ...given, model: given.model }, plan);
    const series = plan.node(links[0].id);
    const epochs = series.type.epochs?.(series.options) ?? Number.POSITIVE_INFINITY;
    if ((given.best ?? given.last ?? 0) > epochs)
      throw new UserError(`${series.name} has only ${counted(epochs, 'epoch')}.`, [countOption(given)]);
    for (const link of given.useEma ? links : []) await checkHasEma(plan, link);
    const definitions = await Promise.all(links.map((link) => definitionToChange(plan, link)));
    if (definitions.every(Boolean))
      within([given.model ? 'model' : 'models'], () => checkAlike(definitions as Definition[]));
    return modelOutline(definitions[0], { parameters: 'min', bytes: 'min' });
  },

  async plan({ options: given }, planner) {
    const { needs, output, chosen } = await sourcesOf(given, planner);
    const { lambda, useEma } = given;
    return planner.step({
      needs,
      async action() {
        const steps = await chosen();
        const inputs = steps.flatMap((step, index) => [
          [`weights${index}`, { step, output: useEma ? 'ema' : output }],
          [`definition${index}`, { step, output: 'definition' }],
        ]);
        const definition = await definitionOf(planner, steps[0].node, steps[0]);
        const parameters = definition && countForKey(networkOf(definition).weights);
        const shares = lambda === undefined ? steps.map(() => 1 / steps.length) : [lambda, 1 - lambda];
        return {
          options: { parameters, shares },
          inputs: Object.fromEntries(inputs),
          explain: ({ inNode }) => inNode('lambda', 'models', 'last', 'best'),
        };
      },
    });
  },

  async run(step) {
    const { shares } = step.options;
    const networks = shares.map((_, index) => readNetwork(step, `definition${index}`));
    within(['models'], () => checkAlike(networks.map(({ definition }) => definition)));
    const models = shares.map((_, index) => storedTensors(step, `weights${index}`));
    const merged = mapValues(models[0], ({ shape: size }, name) =>
      deferred({ shape: size, dtype: 'float32' }, () => {
        // Summed in double precision, so that a weight on which all the models agree keeps its bytes.
        const total = new Float64Array(sizeOf(size));
        for (const [index, share] of shares.entries()) {
          const { values } = models[index][name].load();
          for (let at = 0; at < total.length; at++) total[at] += share * values[at];
        }
        return floats(size, total);
      }),
    );
    const [{ definition, weights: specs }] = networks;
    const outputs = await step.write(modelFiles(merged, withoutThresholds(definition)));
    return { outputs, metrics: { parameters: parameterCount(specs), bytes: outputs.weights.size } };
  },
});
