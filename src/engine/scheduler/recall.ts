// Gives a step the result that a past run recorded for it. Such a step never runs.
import { UserError } from '../../common/errors.ts';
import { sameValue } from '../../common/identity.ts';
import type { Context } from '../context.ts';
import type { Revision, Step } from '../node-type.ts';
import type { RecordedModel, RecordedStep } from '../recorded.ts';
import { type LostBlob, writeBlob } from '../store/blobs.ts';
import { readRecord, recordPath, type StepRecord } from '../store/records.ts';
import { touch } from '../store/store.ts';
import { fetchRecord, outputWith } from './fetching.ts';

export async function findRecord(context: Context, key: string): Promise<StepRecord | undefined> {
  return readRecord(context.store, key) ?? fetchRecord(context, key);
}

export async function recall(
  context: Context,
  step: Step,
  { key, outputs, metrics, made }: RecordedStep,
  revise: Revision,
): Promise<void> {
  const { store } = context;
  const stored = await findRecord(context, key);
  // Its blobs may outlive its record, as when a checkpoint keeps them.
  const { type, version } = step.node.type;
  const ingredients = { type, version, options: {}, inputs: {}, files: {} };
  const record =
    stored && sameValue(stored.outputs, outputs)
      ? stored
      : { outputs: { ...outputs }, metrics, ingredients, provenance: made };
  Object.assign(step, { key, record });
  context.use([key, ...Object.values(outputs).map(({ digest }) => digest)]);
  touch(recordPath(store, key));

  for (const [name, text] of Object.entries(await revise(step))) {
    await context.locks();
    const blob = await writeBlob(store, text);
    context.use([blob.digest]);
    record.outputs[name] = { ...outputs[name], ...blob };
  }
}

export function lostFromRun(context: Context, step: Step, model: RecordedModel, loss: LostBlob): UserError {
  const [output] = outputWith(context, step.record as StepRecord, loss);
  const { id } = model.steps.find(({ epoch }) => epoch === step.epoch) as RecordedStep;
  const state = loss.how === 'damaged' ? 'damaged' : 'no longer in the store';
  const remote = context.remote
    ? ', and the remote did not give it. '
    : '. If a remote has it, add --remote. ';
  return new UserError(
    `The output ${output} of ${id} in the run ${model.run} is ${state}${remote}\`pipe rerun ${model.run} --force ${model.name}\` makes it again.`,
  );
}
