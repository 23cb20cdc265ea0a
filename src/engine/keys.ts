// A step's key: its node type and that type's version, its options, and the content of all that it reads.
// docs/keys.md says what is in a key and what is not.
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { hashOf } from '../common/identity.ts';
import type { Context } from './context.ts';
import { type Candidate, readCandidates, reviewCandidates } from './inferred.ts';
import { type FileInput, readInput, wasTouched } from './inputs.ts';
import type { Input, Step, Task } from './node-type.ts';
import { fileIngredient, type Ingredients, type Output } from './store/records.ts';

/** A step whose key is known. */
export interface Work {
  step: Step;
  task: Task;
  key: string;
  ingredients: Ingredients;
  /** The declared ones, and the inferred ones. */
  files: Record<string, FileInput>;
  candidates: Candidate[];
}

export function outputOf({ step, output }: Input): Output {
  const outputs = step.record?.outputs ?? {};
  if (Object.hasOwn(outputs, output)) return outputs[output];
  throw new UserError(
    `${step.id} has no output "${output}". It has: ${Object.keys(outputs).join(', ') || 'none'}.`,
  );
}

function keyed(
  step: Step,
  task: Task,
  declared: Work['files'],
  inferred: readonly FileInput[],
): Pick<Work, 'key' | 'ingredients' | 'files'> {
  const { type, version } = step.node.type;
  const files = { ...Object.fromEntries(inferred.map((file) => [file.link.relative, file])), ...declared };
  const ingredients: Ingredients = {
    type,
    version,
    options: task.options,
    inputs: mapValues(task.inputs ?? {}, (input) => outputOf(input).digest),
    files: mapValues(files, ({ output }) => fileIngredient(output)),
  };
  step.key = hashOf(ingredients);
  step.inferred = inferred.map(({ link }) => link.relative);
  return { key: step.key, ingredients, files };
}

/** Nothing if `pipe status` cannot tell the content of a file that it reads. */
export async function prepare(
  context: Context,
  step: Step,
  task: Task,
  needs: readonly Step[],
): Promise<Work | undefined> {
  const declared: Work['files'] = {};
  for (const [name, link] of Object.entries(task.files ?? {})) {
    const file = await readInput(context, link, task, needs);
    if (file === 'unknown') return undefined;
    if (file === 'absent') {
      const blame = link.awaited ? ` The node that writes its folder did not make it.` : '';
      throw new UserError(`There is no file ${link.text}.${blame}`);
    }
    declared[name] = file;
  }
  const candidates = await readCandidates(context, step, task, needs);
  if (!candidates) return undefined;
  const inferred = candidates.flatMap(({ file }) => file ?? []);
  return { step, task, candidates, ...keyed(step, task, declared, inferred) };
}

/**
 * After a step has run, gives the inputs that were written to meanwhile. If there are none, its key is corrected
 * for the inferred inputs that it turned out to write, or not to.
 */
export async function reviewInputs(context: Context, work: Work, startedAt: number): Promise<FileInput[]> {
  const { step, task, files, candidates } = work;
  const declared = mapValues(task.files ?? {}, (_, name) => files[name]);
  const { files: inferred, touched } = await reviewCandidates(context, step, task, candidates, startedAt);
  for (const file of Object.values(declared)) if (await wasTouched(context, file)) touched.push(file);
  if (touched.length === 0 && step.node.inferred) Object.assign(work, keyed(step, task, declared, inferred));
  return touched;
}
