// Gives a task's batches the features of its models: of the frozen layers of the stage's own, and of those that are all frozen.
import { filterEntries } from '../../common/collections.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import { featureInput } from '../../models/network.ts';
import type { EpochSpec, TrainingTask } from '../../training/epoch-spec.ts';
import { modelsWithFeatures, planTrainingFeatures } from '../../training/features/plan.ts';
import type { AddFeatures } from '../../training/features/shards.ts';
import { MAIN_MODEL } from '../../training/objectives/objective.ts';
import { batchOf, columnsOf, type Networks, qualifiedAll } from '../../training/objectives/task.ts';
import { type Features, mayUseFeatures } from '../shared/features.ts';
import { weightsName } from './objectives.ts';

/** `input` names the task's split among the step's inputs. */
export async function taskFeatures(
  { inputs }: Pick<RunningStep, 'inputs'>,
  features: Features,
  networks: Networks,
  spec: EpochSpec,
  task: TrainingTask,
  input: string,
): Promise<AddFeatures | undefined> {
  const { others } = columnsOf(networks, task);
  const adders: AddFeatures[] = [];
  for (const name of modelsWithFeatures(networks, task)) {
    if (name === MAIN_MODEL && !mayUseFeatures(inputs.weights.inParts, spec)) continue;
    const model = { network: networks[name], weights: name === MAIN_MODEL ? 'weights' : weightsName(name) };
    const add = await features.of(
      input,
      (split) => planTrainingFeatures(networks, spec, task, split, name),
      model,
    );
    if (!add) continue;
    adders.push((batch, samples) => {
      const all = add(batchOf(name, batch, others), samples);
      return qualifiedAll(
        name,
        filterEntries(all, (_, entry) => entry.startsWith(featureInput(''))),
      );
    });
  }
  if (adders.length === 0) return undefined;
  return (batch, samples) => Object.assign({}, batch, ...adders.map((add) => add(batch, samples)));
}
