// Traces a turn without its gradients, to learn what its program will need and reach.
import { LRUCache } from 'lru-cache';
import { mapValues } from '../../common/collections.ts';
import { hashOf } from '../../common/identity.ts';
import { inOrder } from '../../compute/ir/graph.ts';
import type { Program } from '../../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { trace } from '../../compute/trace/tracer.ts';
import { networkName } from '../../models/programs.ts';
import { type NdArrays, type Spec, scalar } from '../../tensors/arrays.ts';
import type { Draw } from './draws.ts';
import type { Call, Running } from './models.ts';
import type { Networks } from './task.ts';
import { computeTurn, type TurnSpec, turnInputs } from './turn.ts';

export interface SurveyedCall extends Pick<Call, 'model' | 'output' | 'training'> {
  inputs: Record<string, Spec>;
}

export interface Survey {
  /** The variables that the loss depends on. As in PyTorch, other weights take no step and no decay. */
  reached: ReadonlySet<string>;
  draws: Draw[];
  calls: SurveyedCall[];
}

const surveys = new LRUCache<string, Survey>({ max: 64 });

const specsOf = (arrays: NdArrays | Tensors): Record<string, Spec> =>
  mapValues<Spec | Tensor, Spec>(arrays, ({ shape, dtype }) => ({ shape, dtype }) as Spec);

function surveyAnew(
  networks: Networks,
  spec: TurnSpec,
  batch: NdArrays,
  variables: Record<string, Spec>,
): Survey {
  const { objective } = spec.task;
  let [draws, calls] = [new Map<string, Draw>(), [] as SurveyedCall[]];
  const program: Program = (inputs, effects) => {
    [draws, calls] = [new Map(), []];
    const outputs: Tensors = {};
    const running: Running = {
      effects: () => effects,
      trainingMode: objective && (() => ({ training: true })),
      onCall({ results, inputs: given, ...call }) {
        calls.push({ ...call, inputs: specsOf(given) });
        Object.assign(outputs, results);
      },
    };
    const { loss } = computeTurn(networks, spec, inputs, running, (draw) => {
      draws.set(draw.name, draw);
      // A mask has no values yet, so nothing is computed from it here.
      const unknown = effects.mask(draw.shape, 1, 1);
      return draw.kind === 'integers' ? tf.cast(unknown, 'int32') : unknown;
    });
    // A plain loss counts as reading the model's output, even if it reads only layers.
    return objective ? { loss } : outputs;
  };
  const numbers = { kept: scalar(1), ...turnInputs(spec.task, { size: 1, update: 0, epoch: 1 }) };
  const { graph } = trace(program, { ...batch, ...numbers }, (name) => variables[name]);
  const reached = inOrder(graph).flatMap(({ op, attributes }) => (op === 'Variable' ? attributes.name : []));
  return { reached: new Set(reached), draws: [...draws.values()], calls };
}

export function surveyOf(
  networks: Networks,
  spec: TurnSpec,
  batch: NdArrays,
  variables: Record<string, Spec>,
): Survey {
  const name = hashOf([mapValues(networks, networkName), spec, specsOf(batch)]);
  const survey = surveys.get(name) ?? surveyAnew(networks, spec, batch, variables);
  surveys.set(name, survey);
  return survey;
}

/** Gives the survey of a turn on any batch. Only the draws depend on a batch's shape, so a turn with none is traced once. */
export function surveyor(
  networks: Networks,
  spec: TurnSpec,
  variables: Record<string, Spec>,
): (batch: NdArrays) => Survey {
  let latest: { shapes: string; survey: Survey } | undefined;
  return (batch) => {
    if (latest?.survey.draws.length === 0) return latest.survey;
    const shapes = JSON.stringify(specsOf(batch));
    if (latest?.shapes !== shapes) latest = { shapes, survey: surveyOf(networks, spec, batch, variables) };
    return latest.survey;
  };
}
