// Finds, in past runs, the models that a pipeline's links ask for.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed, suggestion } from '../../common/format.ts';
import type { Reference } from '../../common/links.ts';
import { hasEnded } from '../../engine/node-type.ts';
import type { Store } from '../../engine/store/store.ts';
import { type Ending, settingsOf } from '../../expressions/axes.ts';
import type { RecordedRun } from '../records/catalogue.ts';
import { lastResult, type ViewNode, type ViewStep, viewOfRun } from '../view.ts';
import { chooseEpochs, type EpochChoice } from './epochs.ts';
import { epochBehind, isTrained } from './lineage.ts';
import {
  type Condition,
  meets,
  type Place,
  parseCondition,
  type RunView,
  settingAt,
  settingNames,
} from './settings.ts';

/** What one of the pipeline's links asks of each run. */
export interface Request extends EpochChoice {
  /** A run gives those that it has. */
  nodes: readonly Reference[];
  /** A run that has none of them may give the one node that it trained. */
  takesOther: boolean;
  /** The state of a user's own trainer will do. */
  takesState: boolean;
}

/** For `select`, its `matrix` is the winner's. */
export interface PastModel extends Place {
  request: Request;
  node: ViewNode;
  /** The series that its steps are of, or were chosen from. */
  series?: ViewNode;
  steps: ViewStep[];
  /** The step at which its trial diverged or was stopped, unless the epoch that was asked for lies before. */
  end?: ViewStep & { status: Ending };
}

/** Why a run, or a model of it, is not evaluated. */
export interface Omission {
  run: string;
  reason: string;
}

export interface Found {
  models: PastModel[];
  leftOut: Omission[];
}

const isModel = (node: ViewNode): boolean => ['model', 'state'].includes(node.offers);
const namesOf = (nodes: readonly ViewNode[]): string[] => unique(nodes.map(({ name }) => name));

/** Each node with the reference that asks for it. */
function nodesFor({ nodes }: RunView, request: Request): [ViewNode, Reference][] {
  const models = nodes.filter(isModel);
  const named = request.nodes.flatMap((reference) =>
    models
      .filter(({ name }) => name === reference.name)
      .map((node): [ViewNode, Reference] => [node, reference]),
  );
  const trained = models.filter(isTrained);
  if (named.length > 0 || models.length === 0) return named;
  if (request.takesOther && namesOf(trained).length === 1)
    return trained.map((node) => [node, request.nodes[0]]);
  const wanted = request.nodes.map(({ name }) => name).join(' or ');
  throw new UserError(`It has no model ${wanted}. With --model, choose from: ${listed(namesOf(models))}.`);
}

function stepsOf(view: RunView, node: ViewNode, choice: EpochChoice): ViewStep[] {
  const [last, behind] = [lastResult(node), epochBehind(view, node)];
  if (!last) throw new UserError(`${node.id} has no result.`);
  if (!isTrained(node) && choice.epoch === undefined) return [{ ...last, epoch: behind?.step.epoch }];
  if (!behind) throw new UserError(`${node.id} is a single model, which has no epochs to choose from.`);
  return chooseEpochs(view, behind.series, node, choice);
}

/** As in the run itself, a trial that diverged has no last or best model, and one that was stopped has the epochs that it reached. */
function outcomeOf(view: RunView, node: ViewNode, choice: EpochChoice): Pick<PastModel, 'steps' | 'end'> {
  const [end, { epoch }] = [node.steps.find(hasEnded), choice];
  const reached = node.steps.filter(({ made }) => made).length;
  if (!end || (typeof epoch === 'number' && epoch <= reached)) return { steps: stepsOf(view, node, choice) };
  const hasModel =
    reached > 0 && (epoch === 'all' || (end.status === 'stopped' && typeof epoch !== 'number'));
  return { steps: hasModel ? stepsOf(view, node, choice) : [], end };
}

export function isUnfinished({ view: { run }, node }: PastModel): boolean {
  // A run that has no fingerprint was cut off, and lists only the steps that had started.
  return isTrained(node) && (!run.fingerprint || node.steps.some((step) => !step.made && !hasEnded(step)));
}

/** The models of one run. */
interface Group {
  models: PastModel[];
  name?: string;
  outputs: string;
  isFinished: boolean;
}

function groupOf(models: PastModel[]): Group {
  const outputs = models.map(({ steps, end }) =>
    JSON.stringify([steps.map((step) => step.outputs), end?.key]),
  );
  const { name } = models[0].view.run;
  return { models, name, outputs: outputs.sort().join(), isFinished: !models.some(isUnfinished) };
}

function continues({ node }: PastModel, earlier: PastModel): boolean {
  const at = node.steps.findIndex(({ key }) => key === lastResult(earlier.node)?.key);
  return at >= 0 && (!isUnfinished(earlier) || !!node.steps[at + 1]?.made);
}

/** Whether `other` has the same models, or went on from where `group` was stopped. A name of its own keeps a run in. */
function isCoveredBy(group: Group, other: Group, isOtherOlder: boolean): boolean {
  if (group.name !== undefined && group.name !== other.name) return false;
  if (group.outputs === other.outputs) {
    if (group.name !== other.name) return true;
    return group.isFinished === other.isFinished ? isOtherOlder : other.isFinished;
  }
  const isContinued = (model: PastModel): boolean => other.models.some((each) => continues(each, model));
  return !group.isFinished && group.models.every(isContinued);
}

/** The oldest run comes first. */
function withoutRepeats(byRun: readonly PastModel[][]): PastModel[] {
  const groups = byRun.map(groupOf);
  return groups
    .filter(
      (group, index) => !groups.some((other, at) => at !== index && isCoveredBy(group, other, at < index)),
    )
    .flatMap(({ models }) => models);
}

function checkKnown(conditions: readonly Condition[], places: readonly Place[]): void {
  for (const { name } of places.length > 0 ? conditions : []) {
    if (places.some((place) => settingAt(place, name) !== undefined)) continue;
    const advice = suggestion(name, unique(places.flatMap(settingNames)));
    throw new UserError(`No run has a param, an axis or a NODE.option called "${name}". ${advice}`);
  }
}

export function findModels(
  store: Store,
  runs: readonly RecordedRun[],
  requests: readonly Request[],
  where: readonly string[] = [],
): Found {
  const conditions = where.map(parseCondition);
  const places: Place[] = [];
  const leftOut: Omission[] = [];

  function attempt<Item>({ id }: RecordedRun, find: () => Item[]): Item[] {
    try {
      return find();
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      leftOut.push({ run: id, reason: error.message });
      return [];
    }
  }

  function modelOf(
    view: RunView,
    request: Request,
    node: ViewNode,
    { selector, epoch }: Reference,
  ): PastModel[] {
    const series = epochBehind(view, node)?.series;
    const place = { view, matrix: { ...(series && settingsOf(series)), ...settingsOf(node) } };
    places.push(place);
    const pins = Object.entries(selector).map(([axis, value]) => parseCondition(`${axis}=${value}`));
    const unknown = conditions.find(
      ({ name }) => !name.includes('.') && settingAt(place, name) === undefined,
    );
    if (unknown && !view.run.params)
      throw new UserError(
        `An older pipe recorded it, without its params. Name ${unknown.name} as NODE.option.`,
      );
    if (!meets(place, [...conditions, ...pins])) return [];
    if (node.offers === 'state' && !request.takesState)
      throw new UserError(`${node.name} is of your own trainer, which only a command node can evaluate.`);
    const outcome = outcomeOf(view, node, { ...request, epoch: request.epoch ?? epoch });
    return [{ ...place, request, node, series, ...outcome }];
  }

  function modelsOf(run: RecordedRun): PastModel[] {
    const view = viewOfRun(store, run) as RunView;
    // It is no news that a run which was not asked for lacks a model.
    const isRuledOut = conditions.some(({ name, holds }) => {
      const value = settingAt({ view, matrix: {} }, name);
      const isSwept = view.nodes.some(({ matrix }) => Object.keys(matrix).length > 0);
      return !isSwept && value !== undefined && !holds(value);
    });
    if (isRuledOut) places.push({ view, matrix: {} });
    return (isRuledOut ? [] : requests).flatMap((request) =>
      attempt(run, () => nodesFor(view, request)).flatMap(([node, reference]) =>
        attempt(run, () => modelOf(view, request, node, reference)),
      ),
    );
  }

  const byRun = runs.map((run) => attempt(run, () => modelsOf(run))).filter((models) => models.length > 0);
  checkKnown(conditions, places);
  const distinct = new Map(leftOut.map((each) => [`${each.run} ${each.reason}`, each]));
  return { models: withoutRepeats(byRun), leftOut: [...distinct.values()] };
}
