// Checks what a stage's objectives declare, and finds the models that they name.
import { filterEntries } from '../../common/collections.ts';
import { UserError, withinAsync } from '../../common/errors.ts';
import { listed, suggestion } from '../../common/format.ts';
import type { NodeLink } from '../../common/links.ts';
import type { Choice } from '../../common/registry.ts';
import { NAME, NAME_RULE } from '../../common/schema.ts';
import { isDone, type Outline, type PipelineNode, type Plan, type Step } from '../../engine/node-type.ts';
import { type Definition, decodeDefinition } from '../../models/definition.ts';
import type { OtherModel } from '../../training/epoch-spec.ts';
import {
  MAIN_MODEL,
  type ModelUse,
  type Objective,
  objectives,
  reportedBy,
  turnsOf,
  usesOf,
} from '../../training/objectives/objective.ts';
import { checkHasEma, definitionOf } from '../shared/upstream.ts';
import type { TrainOptions } from './options.ts';

const STAGE_METRICS: NonNullable<Outline['metrics']> = {
  loss: 'min',
  lr: undefined,
  updates: undefined,
  gradNorm: undefined,
  trainable: undefined,
};

/** The names of a model's weights and definition, among an epoch's inputs and outputs. */
export const weightsName = (model: string): string => `weights.${model}`;
export const definitionName = (model: string): string => `definition.${model}`;

function objectivesOf(options: TrainOptions): Choice[] {
  return options.data.flatMap(({ objective = options.objective }) => objective ?? []);
}

function problemWithModels(objective: Objective): string | undefined {
  const uses = usesOf(objective);
  for (const [name, use] of Object.entries(uses)) {
    if (!NAME.test(name)) return `calls a model "${name}". ${NAME_RULE}`;
    if (!['trained', 'frozen', 'average'].includes(use?.role))
      return `needs a \`role\` for its ${name}: 'trained', 'frozen' or 'average'.`;
    if (use.role === 'average' && uses[use.of ?? MAIN_MODEL]?.role !== 'trained')
      return `makes ${name} the average of "${use.of}", which is none of its trained models.`;
    if (use.role === 'average' && use.decay === undefined) return `needs a \`decay\` for its ${name}.`;
  }
  if (uses[MAIN_MODEL].role !== 'trained')
    return `must train its \`${MAIN_MODEL}\`, which is what the stage passes on.`;
  const readsData = Object.values(uses).some((use) => use.role !== 'average' && use.readsData !== false);
  return readsData ? undefined : 'has no model that reads the data.';
}

function problemWithTurns(objective: Objective): string | undefined {
  const turns = turnsOf(objective);
  if ('turns' in objective && 'compute' in objective) return 'has both `turns` and `compute`. Keep one.';
  if (turns.length === 0 || turns.some(({ compute }) => typeof compute !== 'function'))
    return 'needs a function `compute`, or `turns` that each have one.';
  if (turns.some(({ every = 1 }) => !Number.isInteger(every) || every < 1))
    return 'has a turn whose `every` is no whole number above 0.';
  if (turns.every(({ every = 1 }) => every > 1)) return 'needs a turn that is taken in every update.';
  const trained = Object.keys(filterEntries(usesOf(objective), ({ role }) => role === 'trained'));
  const named = turns.flatMap(({ trains = trained }) => trains);
  const stray = named.find((name) => !trained.includes(name));
  if (stray)
    return `has a turn that trains "${stray}", which is none of its trained models. ${suggestion(stray, trained)}`;
  const idle = trained.find((name) => !named.includes(name));
  return idle && `has no turn that trains its ${idle}.`;
}

function problemWithReports({ reports = {} }: Objective): string | undefined {
  const bad = Object.keys(reports).find((name) => name in STAGE_METRICS || !NAME.test(name));
  if (bad === undefined) return undefined;
  return `cannot report "${bad}". ${bad in STAGE_METRICS ? 'Every stage reports that itself.' : NAME_RULE}`;
}

export const metricsOf = (options: TrainOptions): Outline['metrics'] => ({
  ...STAGE_METRICS,
  ...reportedBy(objectivesOf(options)),
});

function checkGiven({ models = {} }: TrainOptions, wanted: Record<string, OtherModel>): void {
  const linked = Object.keys(filterEntries(wanted, ({ role }) => role !== 'average'));
  for (const [name, given] of Object.entries(models)) {
    if (!linked.includes(name)) {
      const hint = linked.length > 0 ? suggestion(name, linked) : 'It takes none.';
      const why = name in wanted ? `The objective makes its ${name} itself, as an average.` : hint;
      throw new UserError(`The objective takes no model "${name}". ${why}`, ['models', name]);
    }
    const option = (['optimizer', 'freeze'] as const).find((each) => given[each]);
    if (option && wanted[name].role === 'frozen')
      throw new UserError(`The ${name} is not trained, so this would do nothing. Remove it.`, [
        'models',
        name,
        option,
      ]);
  }
  const missing = linked.filter((name) => !(name in models));
  if (missing.length === 0) return;
  const example = missing.map((name) => `${name}: NODE`).join(', ');
  throw new UserError(
    `This objective needs its ${listed(missing)}. Add \`models: {${example}}\` to the node.`,
    ['objective'],
  );
}

/** Decays that are functions are told apart by their values after so many updates. Their text lacks the options that they read. */
const COMPARED_UPDATES = [0, 1, 10, 100, 1e3, 1e4, 1e5, 1e6];

function descriptionOf(use: ModelUse): string {
  if (use.role !== 'average') return use.role;
  const { of = MAIN_MODEL, decay } = use;
  return `${of} ${COMPARED_UPDATES.map((update) => (typeof decay === 'function' ? decay(update) : decay))}`;
}

/** The roles of the models besides the stage's own. Tasks share a model of the same name. */
export function rolesOf(options: TrainOptions): Record<string, OtherModel> {
  const roles: Record<string, OtherModel> = {};
  const descriptions = new Map<string, string>();
  for (const choice of objectivesOf(options)) {
    const objective = objectives.create(choice);
    const problem =
      problemWithModels(objective) ?? problemWithTurns(objective) ?? problemWithReports(objective);
    if (problem) throw new UserError(`The objective ${choice.type} ${problem}`, ['objective']);
    for (const [name, use] of Object.entries(usesOf(objective))) {
      if (name === MAIN_MODEL) continue;
      const described = descriptionOf(use);
      if ((descriptions.get(name) ?? described) !== described)
        throw new UserError(`The tasks' objectives use the ${name} in different ways.`, ['data']);
      descriptions.set(name, described);
      roles[name] = { role: use.role, of: use.role === 'average' ? (use.of ?? MAIN_MODEL) : undefined };
    }
  }
  checkGiven(options, roles);
  return roles;
}

/** Of the models under `models`. Nothing while one of them is unknown. */
export async function otherDefinitions(
  { models = {} }: TrainOptions,
  plan: Plan,
  steps: Record<string, Step> = {},
): Promise<Record<string, Definition> | undefined> {
  const definitions: Record<string, Definition> = {};
  for (const [name, { model, useEma }] of Object.entries(models)) {
    if (useEma) await withinAsync(['models', name], checkHasEma(plan, model));
    const definition = await definitionOf(plan, model, steps[name]);
    if (!definition) return undefined;
    definitions[name] = definition;
  }
  return definitions;
}

/** Whether epochs change the model, and so have its weights as an output. */
export function isPassedOn(model?: OtherModel): boolean {
  return !!model && model.role !== 'frozen';
}

/** Under `pipe eval`, the stage's options are not at hand, so the definition is read from its result. */
async function pastDefinition(plan: Plan, stage: NodeLink, name: string): Promise<Definition | undefined> {
  const [step, output] = [await plan.result(stage), definitionName(name)];
  if (!isDone(step)) return undefined;
  if (!step.record.outputs[output]) throw new UserError(`${step.id} has no model "${name}".`);
  const bytes = await plan.read({ step, output });
  return bytes && decodeDefinition(bytes);
}

/** Of one of the models that a stage passes on besides its own. */
export async function otherDefinition(
  plan: Plan,
  stage: NodeLink,
  name: string,
): Promise<Definition | undefined> {
  const { type, options, recorded } = plan.node(stage.id) as PipelineNode<TrainOptions>;
  if (recorded) return pastDefinition(plan, stage, name);
  if (type.type !== 'trainEpoch')
    throw new UserError(`Only a trainEpoch node has other models, and "${stage.name}" is a ${type.type}.`);
  const roles = filterEntries<OtherModel>(rolesOf(options), isPassedOn);
  if (!Object.hasOwn(roles, name))
    throw new UserError(
      `"${stage.name}" trains and averages no model "${name}". ${suggestion(name, Object.keys(roles))}`,
    );
  // An average of the stage's own model has learned what that has, and so is scored by the same loss.
  const model = options.models?.[roles[name].of ?? name]?.model ?? stage;
  // Checks come before any training, so only a planner waits for a result.
  const isPlanner = 'step' in plan;
  return definitionOf(plan, model, isPlanner ? await plan.result(model) : undefined);
}

/** The results of the nodes under `models`. */
export async function otherSteps({ models = {} }: TrainOptions, plan: Plan): Promise<Record<string, Step>> {
  const results = Object.entries(models).map(async ([name, { model }]) => [name, await plan.result(model)]);
  return Object.fromEntries(await Promise.all(results));
}
