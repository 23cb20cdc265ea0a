// What a stage's remaining epochs will store.

import { addUp } from '../../engine/forecast.ts';
import type { Bytes, Forecast, PipelineNode, Plan, Step } from '../../engine/node-type.ts';
import { LEAST_BYTES_IN_PARTS } from '../../engine/store/parts.ts';
import { encodeDefinition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import { type Position, strideOf } from '../../training/epoch-spans.ts';
import { sizesOf } from '../../training/requirements.ts';
import { forecastFeatures } from './feature-forecast.ts';
import type { TrainOptions } from './options.ts';
import { stageOf } from './stage.ts';

/** A loss, a size and a norm. */
const CURVE_ENTRY_BYTES = 12;

/** The last epoch that no score can prevent. */
function lastCertainEpoch({ earlyStopping, minLr, schedule }: TrainOptions): number {
  if (minLr !== undefined && 'metric' in schedule) return 1;
  return earlyStopping?.patience ?? Number.POSITIVE_INFINITY;
}

export async function forecastEpochs(
  node: PipelineNode<TrainOptions>,
  plan: Plan,
  pending: readonly Step[],
  isShown: boolean,
): Promise<Forecast | undefined> {
  const { options } = node;
  const model = await plan.result(options.model);
  const stage = await stageOf(node, plan, model);
  if (!stage) return undefined;
  const network = networkOf(stage.definition);
  const spans = stage.spans(options.carryOver ? (model.record?.facts as Position | undefined) : undefined);
  const numbers = pending.map(({ epoch = 1 }) => epoch).filter((epoch) => epoch <= spans.length);

  const epochs = numbers.map((epoch): Bytes => {
    const span = spans[epoch - 1];
    const sizes = sizesOf(network, stage.spec(epoch, span));
    const weights = sizes.weights >= LEAST_BYTES_IN_PARTS ? sizes.changing : sizes.weights;
    const other = CURVE_ENTRY_BYTES * Math.ceil(span.updates / strideOf(span));
    return { weights, optimizer: sizes.slots, averages: options.ema ? weights : 0, other };
  });
  const definition = { other: numbers[0] === 1 ? encodeDefinition(stage.definition).length : 0 };
  const certain = epochs.filter((_, at) => at === 0 || numbers[at] <= lastCertainEpoch(options));
  const specs = new Map(numbers.map((epoch) => [epoch, stage.spec(epoch, spans[epoch - 1])]));
  const { bytes: features, notes } = isShown
    ? await forecastFeatures(plan, options, stage, specs)
    : { bytes: 0, notes: [] };
  return { bytes: addUp([...epochs, definition, { features }]), certain: addUp(certain), notes };
}
