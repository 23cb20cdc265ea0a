// A task's objective, and the models and the columns that it works with. A plain loss is the simplest objective.
import { filterEntries, mapValues } from '../../common/collections.ts';
import { sameValue } from '../../common/identity.ts';
import type { Choice } from '../../common/registry.ts';
import { type Column, type Columns, shapesOf } from '../../data/columns.ts';
import { layerNames, type Network, type Output } from '../../models/network.ts';
import type { TrainingTask } from '../epoch-spec.ts';
import { isContrastive, losses } from '../losses/index.ts';
import type { Regularisers } from '../losses/regularisers.ts';
import {
  MAIN_MODEL,
  type ModelFacts,
  type ModelUse,
  type Objective,
  objectives,
  usesOf,
} from './objective.ts';

/** The part of a task that its programs are made from. */
export type TaskObjective = Pick<TrainingTask, 'output' | 'otherOutputs' | 'objective' | 'loss' | 'views'>;

/** A stage's networks, by the names that its objectives have for them. An average has the network that it follows. */
export type Networks = Record<string, Network>;

function ofLoss(choice: Choice, { rDrop, dropWorst }: Regularisers): Objective {
  const { layers: names = [], isBySample } = losses.create(choice);
  return {
    usesLoss: true,
    isSummed: true,
    isBySample: isBySample && !rDrop && !dropWorst,
    compute({ models, loss }) {
      const { output, layers } = models[MAIN_MODEL].withLayers(names);
      return { loss: loss(output, layers) };
    },
  };
}

export function objectiveOf(
  { objective, loss }: Pick<TaskObjective, 'objective' | 'loss'>,
  regularisers: Regularisers = {},
): Objective {
  return objective ? objectives.create(objective) : ofLoss(loss as Choice, regularisers);
}

export interface TaskModel {
  network: Network;
  /** The name of the output that a call gives, unless it names a head. */
  outputName: string;
  output: Output;
  role: ModelUse['role'];
  readsData: boolean;
}

export function modelsOf(networks: Networks, task: Omit<TaskObjective, 'views'>): Record<string, TaskModel> {
  const uses = usesOf(objectiveOf(task));
  return mapValues(uses, (use, name) => {
    const source = use.role === 'average' ? (use.of ?? MAIN_MODEL) : name;
    const outputName = task.otherOutputs?.[source] ?? task.output;
    const { readsData = true } = uses[source] as { readsData?: boolean };
    const network = networks[source];
    return { network, outputName, output: network.outputs[outputName], role: use.role, readsData };
  });
}

export function factsOf({ network, output }: TaskModel): ModelFacts {
  const layers = layerNames(network.layers).map((name) => [name, network.layers.get(name)]);
  const { shape, columns, finalActivation } = output;
  return { inputs: shapesOf(columns), shape, layers: Object.fromEntries(layers), columns, finalActivation };
}

export interface TaskColumns {
  /** What the batch holds. It is prepared for the first model that reads the data. */
  columns: Columns;
  /** For the models that read the data otherwise. Each gets its own copy of the batch. */
  others: Record<string, Columns>;
}

/** A text that is predicted is also what a decoder reads, and tags decide how a text is cut into words. */
function shapesInputs(targets: Column | undefined): boolean {
  return targets?.kind === 'text' || targets?.kind === 'tags';
}

export function columnsOf(networks: Networks, task: Omit<TaskObjective, 'views'>): TaskColumns {
  const models = modelsOf(networks, task);
  const readers = filterEntries(models, ({ readsData }) => readsData);
  const first = Object.values(readers)[0].output.columns;
  const { inputs } = first;
  // The stage's own model comes first, so the classes have its numbers even if another model reads the data.
  const known = Object.values(models).map(({ output }) => output.columns.targets);
  const targets = shapesInputs(first.targets)
    ? first.targets
    : known.find((each) => each && !shapesInputs(each));
  const hasTargets = task.loss
    ? !isContrastive(task.loss)
    : objectiveOf(task).usesTargets || shapesInputs(targets);
  const columns = hasTargets ? { inputs, targets } : { inputs };

  const readsOtherwise = (own: Columns): boolean =>
    own !== first &&
    (!sameValue(own.inputs, inputs) || (shapesInputs(own.targets) && !sameValue(own.targets, targets)));
  const others = filterEntries(
    mapValues(readers, ({ output }) => output.columns),
    readsOtherwise,
  );
  return {
    columns,
    others: mapValues(others, (own) => (shapesInputs(own.targets) ? own : { inputs: own.inputs })),
  };
}

/** The name that one of a model's weights or inputs has among those of all models. */
export function qualified(model: string, name: string): string {
  return model === MAIN_MODEL ? name : `${model}/${name}`;
}

export function qualifiedAll<Value>(model: string, named: Record<string, Value>): Record<string, Value> {
  return Object.fromEntries(Object.entries(named).map(([name, value]) => [qualified(model, name), value]));
}

/** The entries that `qualifiedAll` made for a model, under their own names. */
export function entriesOf<Value>(model: string, named: Record<string, Value>): Record<string, Value> {
  const start = qualified(model, '');
  const own = Object.entries(named).filter(([name]) => name.startsWith(start));
  return Object.fromEntries(own.map(([name, value]) => [name.slice(start.length), value]));
}

/** What one model reads of a batch, which also holds the copies for the `others`. */
export function batchOf<Value>(model: string, batch: Record<string, Value>, others: TaskColumns['others']) {
  return model in others ? entriesOf(model, batch) : filterEntries(batch, (_, name) => !name.includes('/'));
}
