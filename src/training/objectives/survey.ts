// Traces a turn without its gradients, to learn what its program will need and reach.
import { LRUCache } from 'lru-cache';
import { mapValues, remember } from '../../common/collections.ts';
import { hashOf } from '../../common/identity.ts';
import { inOrder } from '../../compute/ir/graph.ts';
import type { Program } from '../../compute/program.ts';
import { type Tensor, type Tensors, tf } from '../../compute/tf.ts';
import { withoutStopped } from '../../compute/trace/gradients.ts';
import { trace } from '../../compute/trace/tracer.ts';
import { networkName } from '../../models/programs.ts';
import { type NdArrays, type Shape, type Spec, scalar } from '../../tensors/arrays.ts';
import type { Draw } from './draws.ts';
import type { Call, Running } from './models.ts';
import type { Networks } from './task.ts';
import { computeTurn, type TurnSpec, turnInputs } from './turn.ts';

interface SurveyedCall extends Pick<Call, 'model' | 'output'> {
  inputs: Record<string, Spec>;
}

export interface Survey {
  /** The variables that the loss has a gradient for. As in PyTorch, other weights take no step and no decay. */
  reached: ReadonlySet<string>;
  draws: Draw[];
  calls: SurveyedCall[];
  /** Stands for `reached`. */
  name: string;
}

const surveys = new LRUCache<string, Survey>({ max: 1024 });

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
      onCall({ model, output, inputs: given, results }) {
        calls.push({ model, output, inputs: specsOf(given) });
        Object.assign(outputs, results);
      },
    };
    // A mask has no values yet, so nothing is computed from it here.
    const unknown = (shape: Shape, dtype: Tensor['dtype']): Tensor =>
      tf.cast(effects.mask(shape, 1, 1), dtype);
    function drawFor(draw: Draw): Tensor {
      draws.set(draw.name, draw);
      return unknown(draw.shape, draw.kind === 'integers' ? 'int32' : 'float32');
    }
    const { loss } = withoutStopped(
      ({ shape, dtype }) => unknown(shape, dtype),
      () => computeTurn(networks, spec, inputs, running, drawFor),
    );
    // A plain loss counts as reading the model's output, even if it reads only layers.
    return objective ? { loss } : outputs;
  };
  const numbers = { kept: scalar(1), ...turnInputs(spec.task, { size: 1, update: 0, epoch: 1 }) };
  const { graph } = trace(program, { ...batch, ...numbers }, (name) => variables[name]);
  const reached = inOrder(graph).flatMap(({ op, attributes }) => (op === 'Variable' ? attributes.name : []));
  return { reached: new Set(reached), draws: [...draws.values()], calls, name: hashOf(reached.toSorted()) };
}

function surveyOf(
  networks: Networks,
  spec: TurnSpec,
  batch: NdArrays,
  variables: Record<string, Spec>,
): Survey {
  const name = hashOf([mapValues(networks, networkName), spec, specsOf(batch)]);
  return remember<string, Survey>(surveys, name, () => surveyAnew(networks, spec, batch, variables));
}

/** Gives the survey of a turn on any batch. An objective may do something else for each shape, which a plain loss cannot. */
export function surveyor(
  networks: Networks,
  spec: TurnSpec,
  variables: Record<string, Spec>,
): (batch: NdArrays) => Survey {
  const byShapes = new Map<string, Survey>();
  return (batch) => {
    const shapes = spec.task.objective ? JSON.stringify(specsOf(batch)) : '';
    return remember(byShapes, shapes, () => surveyOf(networks, spec, batch, variables));
  };
}
