// A step's key: its node type and that type's version, its options, and the content of all that it reads.
// docs/keys.md says what is in a key and what is not.

import { mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { hashOf } from '../../common/identity.ts';
import type { Context } from '../context.ts';
import type { Action, Input, Step } from '../node-type.ts';
import { fileIngredient, type Ingredients, type Output } from '../store/records.ts';
import type { FileInput, Work } from '../work.ts';
import { noteChanges, readInferredInputs } from './inferred.ts';
import { readInput, wasTouched } from './inputs.ts';
import { asRecorded, inferredFiles } from './pinned.ts';

export function outputOf({ step, output }: Input): Output {
  const outputs = step.record?.outputs ?? {};
  if (Object.hasOwn(outputs, output)) return outputs[output];
  throw new UserError(
    `${step.id} has no output "${output}". It has: ${Object.keys(outputs).join(', ') || 'none'}.`,
  );
}

/** Nothing if `pipe status` cannot tell the content of a file that it reads. */
export async function prepare(
  context: Context,
  step: Step,
  action: Action,
  needs: readonly Step[],
): Promise<Work | undefined> {
  const outdated: string[] = [];
  const declared: Work['files'] = {};
  for (const [name, link] of Object.entries(action.files ?? {})) {
    const found = await readInput(context, link, action, needs);
    if (found === 'unknown') return undefined;
    const recorded = asRecorded(step, link, found, needs);
    if (recorded) outdated.push(link.text);
    const file = recorded ?? found;
    if (file === 'absent') {
      const hint = link.awaited ? ` The node that writes its folder did not make it.` : '';
      throw new UserError(`There is no file ${link.text}.${hint}`);
    }
    declared[name] = file;
  }
  const inferredInputs = await readInferredInputs(context, step, action, needs);
  if (!inferredInputs) return undefined;
  const inferred = inferredFiles(context, step, inferredInputs, needs);
  outdated.push(...inferred.outdated);
  const files = { ...inferred.files, ...declared };
  const { type, version } = step.node.type;
  const ingredients: Ingredients = {
    type,
    version,
    options: action.options,
    inputs: mapValues(action.inputs ?? {}, (input) => outputOf(input).digest),
    files: mapValues(files, ({ output }) => fileIngredient(output)),
  };
  step.inferred = Object.keys(inferred.files);
  return { step, action, key: hashOf(ingredients), ingredients, files, inferredInputs, outdated };
}

/** The inputs that somebody else wrote to while the step ran. */
export async function touchedSince(context: Context, work: Work, startedAt: number): Promise<FileInput[]> {
  const { step, action, files } = work;
  const touched = await noteChanges(context, work, startedAt, step.node.type.runsIn === 'program');
  for (const name of Object.keys(action.files ?? {}))
    if (await wasTouched(context, files[name])) touched.push(files[name]);
  return touched;
}
