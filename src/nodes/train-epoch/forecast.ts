// What a stage's remaining epochs will store.

import { addUp } from '../../engine/forecast.ts';
import {
  type Bytes,
  type Forecast,
  isDone,
  type PipelineNode,
  type Plan,
  type Step,
} from '../../engine/node-type.ts';
import { LEAST_BYTES_IN_PARTS } from '../../engine/store/parts.ts';
import { encodeDefinition } from '../../models/definition.ts';
import { type Position, strideOf } from '../../training/epoch-spans.ts';
import { sizesOf } from '../../training/requirements.ts';
import { forecastFeatures, mostFeatures } from './feature-forecast.ts';
import { otherSteps } from './objectives.ts';
import type { TrainOptions } from './options.ts';
import { stageOf } from './stage.ts';

/** A loss, a size and a norm. */
const CURVE_ENTRY_BYTES = 12;

/** The last epoch that no score can prevent. */
function lastCertainEpoch({ earlyStopping, halving, minLr, schedule }: TrainOptions): number {
  if (minLr !== undefined && 'metric' in schedule) return 1;
  return Math.min(earlyStopping?.patience ?? Infinity, halving?.minEpochs ?? Infinity);
}

export async function forecastEpochs(
  node: PipelineNode<TrainOptions>,
  plan: Plan,
  pending: readonly Step[],
  isDetailed: boolean,
): Promise<Forecast | undefined> {
  const { options } = node;
  const model = await plan.result(options.model);
  const stage = await stageOf(node, plan, model, await otherSteps(options, plan));
  if (!stage) return undefined;
  const spans = stage.spans(options.carryOver ? (model.record?.facts as Position | undefined) : undefined);
  // Until the updates that it carries over are known, a stage with only `maxUpdates` is planned as one epoch.
  const isWaiting = options.carryOver && !isDone(model);
  const numbers = isWaiting
    ? spans.map((_, index) => index + 1)
    : pending.map(({ epoch = 1 }) => epoch).filter((epoch) => epoch <= spans.length);
  const specs = new Map(numbers.map((epoch) => [epoch, stage.spec(epoch, spans[epoch - 1])]));

  const epochs = [...specs.values()].map((spec): Bytes => {
    const sizes = sizesOf(stage.networks, spec);
    const isByTensor = sizes.passedOn >= LEAST_BYTES_IN_PARTS;
    return {
      weights: isByTensor ? sizes.changing : sizes.passedOn,
      optimizer: sizes.slots,
      // The average of a frozen weight may move in its last digits.
      averages: spec.ema && !isByTensor ? sizes.passedOn : sizes.averages,
      other: CURVE_ENTRY_BYTES * Math.ceil(spec.span.updates / strideOf(spec.span)),
    };
  });
  const definition = { other: numbers[0] === 1 ? encodeDefinition(stage.definition).length : 0 };
  const features = isDetailed ? await forecastFeatures(node, plan, stage, specs) : undefined;

  const lastCertain = isWaiting ? 1 : lastCertainEpoch(options);
  const certain = epochs
    .filter((_, at) => at === 0 || numbers[at] <= lastCertain)
    .map((bytes) => ({ ...bytes, averages: options.ema ? bytes.weights : 0 }));
  return {
    bytes: addUp([...epochs, definition, { features: features?.bytes ?? 0 }]),
    certain: addUp([...certain, { features: features?.byEpoch[certain.length - 1] ?? 0 }]),
    featuresAtOnce:
      features?.byEpoch.reduce((most, bytes) => Math.max(most, bytes), 0) ?? mostFeatures(stage),
    notes: features?.notes,
  };
}
