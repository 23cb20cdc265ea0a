// Makes a pipeline evaluate past runs. Each model that it would train gives way to a node with one copy for each past
// model, so the nodes after it follow as they follow any sweep.
import { groupBy, mapValues, remember, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed, suggestion } from '../../common/format.ts';
import { findLinks, type NodeLink, REFERENCE_HEAD, type Reference } from '../../common/links.ts';
import type { Span } from '../../common/source.ts';
import type { RecordedModel, RecordedStep } from '../../engine/recorded.ts';
import { idOf, type Matrix } from '../../expressions/axes.ts';
import { pastModel } from '../../nodes/past-model.ts';
import type { OptionsOf, Rewritten } from '../../pipeline/load.ts';
import type { AxisValue, Declaration } from '../../pipeline/sweeps/declarations.ts';
import { matrixOf } from '../../pipeline/sweeps/instance.ts';
import { parseYaml } from '../../pipeline/yaml/parse.ts';
import { emptyMap, type Tree } from '../../pipeline/yaml/tree.ts';
import { lastResult, type ViewStep } from '../view.ts';
import type { EpochChoice } from './epochs.ts';
import { linkedNode, trainingOf } from './lineage.ts';
import type { PastModel, Request } from './models.ts';

/** These choose among epochs, trials or thresholds, and what they chose is in the record. */
const CHOOSING = ['checkpoint', 'select', 'mergeModels', 'threshold'];
/** The axes that this adds. A past axis of the same name gets `params.` before it. */
export const OWN_AXES = ['run', 'pastNode', 'epoch'];

/** Ends the name of a node that has a copy for each epoch. */
const EACH = '@each';

export interface ModelChoice extends EpochChoice {
  /** The nodes of the past runs, in place of those that the pipeline names. */
  models?: readonly Reference[];
}

export interface StandIn {
  model: PastModel;
  recorded: RecordedModel;
  /** What the table calls its run. */
  label: string;
}

export interface Graft extends Rewritten {
  /** By id. */
  standIns: Map<string, StandIn>;
}

/** A plugin's node type may have such a name too. Its version is the hash of its code. */
const chooses = ({ type }: Declaration): boolean =>
  CHOOSING.includes(type.type) && typeof type.version === 'number';

const trains = ({ type }: Declaration): boolean => !!type.epochs;

/** The pipeline's nodes, and which of them are taken from the past. */
function survey(declarations: readonly Declaration[], optionsOf: OptionsOf) {
  const byName = new Map(declarations.map((node) => [node.name, node]));
  const replaced = new Set(
    declarations.filter((node) => trains(node) || chooses(node)).map(({ name }) => name),
  );
  const options = new Map<Declaration, unknown[]>();
  const optionsIn = (node: Declaration): unknown[] =>
    remember(options, node, () => optionsOf(node, pointAt({ run: 'run', epoch: 1 }, node.key)));
  const linksOf = (node: Declaration): NodeLink[] =>
    findLinks(optionsIn(node), 'node').map(({ link }) => link);
  const isPast = ({ name, expects = 'model' }: NodeLink): boolean =>
    replaced.has(name) || (expects === 'model' && !byName.has(name));

  /** The nodes, and all that they need on this side of the past models. */
  function needed(nodes: readonly Declaration[]): Declaration[] {
    const found = new Set(nodes);
    for (const node of found)
      for (const link of linksOf(node))
        if (!isPast(link) && byName.has(link.name)) found.add(byName.get(link.name) as Declaration);
    return [...found];
  }
  const readsPast = (node: Declaration): boolean => needed([node]).flatMap(linksOf).some(isPast);
  return { byName, replaced, optionsIn, linksOf, isPast, needed, readsPast };
}

type Survey = ReturnType<typeof survey>;

/** A command that merely uses a model may deploy it, so it runs only if it is named. */
function isEvaluation(node: Declaration, { linksOf }: Survey): boolean {
  return node.type.offers === 'metrics' || linksOf(node).some(({ role }) => role === 'perEpoch');
}

/** Where they read no trained model, as in a zero-shot evaluation, the models that they do read are taken from the past. */
function targetsOf(names: readonly string[], nodes: Survey): Declaration[] {
  const { byName, replaced, linksOf, readsPast } = nodes;
  const remaining = [...byName.values()].filter(({ name }) => !replaced.has(name));
  const evaluations = remaining.filter((node) => isEvaluation(node, nodes));
  const named = names.map((text) => {
    const name = text.replace(/\[.*/, '');
    const node = byName.get(name);
    if (!node) throw new UserError(`There is no node "${name}". ${suggestion(name, [...byName.keys()])}`);
    if (!replaced.has(name)) return node;
    throw new UserError(
      `${name} is taken from the past runs. Name a node that evaluates it, or give --model ${name}.`,
    );
  });
  const asked = named.length > 0 ? named : evaluations;
  if (!asked.some(readsPast))
    for (const link of asked.flatMap(linksOf)) if (link.expects === 'model') replaced.add(link.name);
  const targets = asked.filter((node) => !replaced.has(node.name) && readsPast(node));
  if (targets.length > 0) return named.length > 0 ? named : targets;
  throw new UserError(
    named.length > 0
      ? `${listed(names)} evaluates no model. Name a node such as a validate node.`
      : 'This pipeline evaluates no model. Add a node such as `test: {type: validate, model: train, data: NODE}`.',
  );
}

/** One node stands in for all the links that ask for the same. */
function standInName({ name, selector, epoch, role }: NodeLink, choice: ModelChoice): string {
  const at = choice.epoch === undefined && typeof epoch === 'number' ? `@${epoch}` : '';
  // A node that cannot follow a series gets a copy for each epoch instead.
  return idOf(name, selector) + (choice.epoch === 'all' && role !== 'perEpoch' ? EACH : at);
}

function recordedStep({ id, epoch, key, outputs, metrics, made }: ViewStep): RecordedStep {
  return { id, epoch, key, outputs, metrics, made } as RecordedStep;
}

/** The model before its series trained it, as epoch 0. */
function untrainedStep({ view, series }: PastModel): ViewStep[] {
  const text = series?.options.model;
  const start = series && linkedNode(view, series, text);
  const epoch = /@(\d+)$/.exec(String(text))?.[1];
  const step =
    start && (epoch ? start.steps.find((each) => each.epoch === Number(epoch)) : lastResult(start));
  return step ? [{ ...step, epoch: 0 }] : [];
}

function pointAt(matrix: Matrix, key: Span, drawn: Matrix = {}): ReadonlyMap<string, AxisValue> {
  const values = mapValues({ ...drawn, ...matrix }, (value, axis): AxisValue => {
    // These are final values, so a `${` in one, as in a run's name, is no param.
    const text = JSON.stringify(value).replaceAll('${', () => '$${');
    const tree = parseYaml({ ...key.source, text }) as Tree;
    // As in the run itself, the nodes after it get the seed and the params of its place in the sweep.
    return { axis, kind: axis === 'seed' ? 'seed' : 'param', value, key, tree, isDrawn: !(axis in matrix) };
  });
  return new Map(Object.entries(values));
}

/** The nodes whose metrics a claim reads. */
function namesIn(check: string): string[] {
  return [...check.matchAll(new RegExp(`${REFERENCE_HEAD}\\.[\\w.]+`, 'gu'))].map(([, name]) => name);
}

/** A run is called by its name, unless another has that too. */
function labelsOf(models: readonly PastModel[]): Map<string, string> {
  const runs = unique(models.map(({ view }) => view.run));
  const byName = groupBy(runs, ({ name }) => name);
  return new Map(
    runs.map(({ id, name }) => [id, name !== undefined && byName.get(name)?.length === 1 ? name : id]),
  );
}

/** A node that is added in the place of a model. */
interface Wanted {
  name: string;
  request: Request;
  key: Span;
  /** A node that reads it has `untrained: true`. */
  scoresStart: boolean;
}

function wantedBy(kept: readonly Declaration[], nodes: Survey, choice: ModelChoice): Wanted[] {
  const uses = kept.flatMap((node) =>
    nodes.linksOf(node).flatMap((link) => (nodes.isPast(link) ? { node, link } : [])),
  );
  return [...groupBy(uses, ({ link }) => standInName(link, choice))].map(([name, own]) => {
    const [{ link, node }] = own;
    const declared = nodes.byName.get(link.name);
    const takesOther = !choice.models && (!declared || trains(declared));
    const takesState = own.every((use) => use.link.takesState || !use.link.expects);
    const options = own.flatMap((use) => nodes.optionsIn(use.node) as { untrained?: boolean }[]);
    return {
      name,
      request: { ...choice, nodes: choice.models ?? [link], takesOther, takesState },
      key: node.key,
      scoresStart: options.some(({ untrained }) => untrained),
    };
  });
}

/** The copies of a wanted node that one past model gives. */
function copiesFor(
  { name, request, scoresStart }: Wanted,
  model: PastModel,
  label: string,
): [Matrix, StandIn][] {
  const { view, node } = model;
  const past = Object.entries(node.matrix).map(([axis, value]) => [
    OWN_AXES.includes(axis) ? `params.${axis}` : axis,
    value,
  ]);
  const pastNode = request.nodes.length > 1 ? { pastNode: node.name } : {};
  const place: Matrix = { ...Object.fromEntries(past), ...pastNode, run: label };
  const training = trainingOf(view, node);
  const standIn = (steps: ViewStep[], last?: PastModel['end']): StandIn => {
    const end = last && { id: last.id, epoch: last.epoch, status: last.status };
    const recorded = { run: view.run.id, name: node.name, steps: steps.map(recordedStep), end, ...training };
    return { model, label, recorded };
  };
  if (model.steps.length === 0) return [[place, standIn([], model.end)]];
  if (name.endsWith(EACH))
    return model.steps.map((step) => [{ ...place, epoch: step.epoch }, standIn([step])]);
  if (request.epoch !== 'all') return [[place, standIn(model.steps)]];
  return [[place, standIn([...(scoresStart ? untrainedStep(model) : []), ...model.steps], model.end)]];
}

/** `find` gives the models of the past runs. */
export function graft(
  declarations: readonly Declaration[],
  optionsOf: OptionsOf,
  choice: ModelChoice & { targets?: readonly string[] },
  find: (requests: Request[]) => PastModel[],
): Graft {
  const nodes = survey(declarations, optionsOf);
  const targets = targetsOf(choice.targets ?? [], nodes);
  // Only the paths will tell whether one of these writes the data.
  const writers = declarations.filter(
    (node) =>
      node.type.offers === 'files' &&
      !node.optionsFrom &&
      !nodes.replaced.has(node.name) &&
      !nodes.readsPast(node),
  );
  const kept = nodes.needed([...targets, ...writers]);
  const late = nodes.needed(targets).find(({ optionsFrom }) => optionsFrom);
  if (late)
    throw new UserError(
      `${late.name} takes its options from a search, which \`pipe eval\` does not run. Write them out, and remove its \`optionsFrom\`.`,
    );
  const wanted = wantedBy(kept, nodes, choice);
  const models = find(wanted.map(({ request }) => request));
  const labels = labelsOf(models);

  const standIns = new Map<string, StandIn>();
  const added = wanted.map((each): Declaration => {
    const { name, request, key } = each;
    const copies = models
      .filter((model) => model.request === request)
      .flatMap((model) => copiesFor(each, model, labels.get(model.view.run.id) as string));
    if (copies.length === 0)
      throw new UserError(
        `None of these runs has the model ${name}. Name the nodes that evaluate what they have.`,
      );
    const points = copies.map(([matrix, standIn]) => {
      const point = pointAt(matrix, key, standIn.model.node.drawn);
      standIns.set(idOf(name, matrixOf(point)), standIn);
      return point;
    });
    return {
      name,
      key,
      type: pastModel,
      options: emptyMap(key),
      axes: [],
      draws: [],
      params: new Set(),
      points,
    };
  });

  const relink = (link: NodeLink): NodeLink =>
    nodes.isPast(link) ? { ...link, name: standInName(link, choice), selector: {}, epoch: undefined } : link;
  const remaining = declarations.filter((node) => kept.includes(node)).map((node) => ({ ...node, relink }));
  const isDropped = (name: string): boolean =>
    nodes.byName.has(name) && !kept.some((node) => node.name === name);
  return {
    declarations: [...added, ...remaining],
    targets: choice.targets?.length ? choice.targets : targets.map(({ name }) => name),
    // The claims of a pipeline that trains are about that training.
    keepsClaim: (check) => !declarations.some(trains) && !namesIn(check).some(isDropped),
    standIns,
  };
}
