// A step's key: its node type and that type's version, its options, and the content of all that it reads.
// docs/keys.md says what is in a key and what is not.
import { join } from 'node:path';
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { hashOf } from '../common/identity.ts';
import type { PathLink } from '../common/links.ts';
import { isWithin, type WalkOptions } from '../common/walk.ts';
import type { Context } from './context.ts';
import { isInPlace } from './delivery.ts';
import type { Input, Step, Task } from './node-type.ts';
import type { Snapshot } from './store/digests.ts';
import { fileIngredient, type Ingredients, type Output } from './store/records.ts';

export interface FileInput extends Snapshot {
  link: PathLink;
  view: WalkOptions;
}

/** A step whose key is known. */
export interface Work {
  step: Step;
  task: Task;
  key: string;
  ingredients: Ingredients;
  files: Record<string, FileInput>;
}

export function outputOf({ step, output }: Input): Output {
  const outputs = step.record?.outputs ?? {};
  if (Object.hasOwn(outputs, output)) return outputs[output];
  throw new UserError(
    `${step.id} has no output "${output}". It has: ${Object.keys(outputs).join(', ') || 'none'}.`,
  );
}

function overlaps(a: string, b: string): boolean {
  return isWithin(a, b) || isWithin(b, a);
}

/** Two runs with different params may write one path. Neither may take the other's file for its own. */
async function checkStillPlaced(context: Context, link: PathLink, needs: readonly Step[]): Promise<void> {
  for (const { id, placed = [] } of needs) {
    for (const [path, { output }] of placed) {
      if (!overlaps(path, link.absolute) || (await isInPlace(context, output, path))) continue;
      throw new UserError(
        `${link.text} was changed after ${id} wrote it, perhaps by another run with other params. Run again, or put the params in the path.`,
      );
    }
  }
}

/** In `pipe status`, an upstream output may not have been restored yet. Nothing if its content cannot be told. */
async function readInput(
  context: Context,
  link: PathLink,
  task: Task,
  needs: readonly Step[],
): Promise<FileInput | undefined> {
  const skip = [
    ...['store', 'rescued', 'runs', 'latest'].map((name) => join(context.store.folder, name)),
    ...(task.writes ?? []),
  ];
  const view = { glob: link.glob, skip: skip.filter((path) => isWithin(link.absolute, path)) };
  const pending = needs.flatMap(({ placed }) => [...(placed ?? [])].filter(([, { inPlace }]) => !inPlace));
  const [path, { output } = { output: undefined }] =
    pending.find(([each]) => overlaps(each, link.absolute)) ?? [];
  if (output) {
    return path === link.absolute && !output.folder
      ? { link, view, output, stamp: '', listing: async () => [] }
      : undefined;
  }
  const snapshot = await context.digests.snapshot(link.absolute, view);
  // A file that is just what a step placed there needs no second look.
  const isTheirs = needs.some(
    ({ placed }) => placed?.get(link.absolute)?.output.digest === snapshot?.output.digest,
  );
  if (!isTheirs) await checkStillPlaced(context, link, needs);
  if (snapshot && (link.glob === undefined || snapshot.output.size > '[]'.length))
    return { ...snapshot, link, view };
  const blame = link.awaited ? ` The node that writes its folder did not make it.` : '';
  throw new UserError(`There is no file ${link.text}.${blame}`);
}

export async function prepare(
  context: Context,
  step: Step,
  task: Task,
  needs: readonly Step[],
): Promise<Work | undefined> {
  const files: Work['files'] = {};
  for (const [name, link] of Object.entries(task.files ?? {})) {
    const file = await readInput(context, link, task, needs);
    if (!file) return undefined;
    files[name] = file;
  }
  const { type, version } = step.node.type;
  const ingredients: Ingredients = {
    type,
    version,
    options: task.options,
    inputs: mapValues(task.inputs ?? {}, (input) => outputOf(input).digest),
    files: mapValues(files, ({ output }) => fileIngredient(output)),
  };
  return { step, task, key: hashOf(ingredients), ingredients, files };
}

/** The inputs that were written to after the key was made, even if they were put back. */
export async function touchedSince({ digests }: Context, { files }: Work): Promise<string[]> {
  const touched: string[] = [];
  for (const { link, view, stamp, output } of Object.values(files)) {
    // The digest tells of a write that came too soon after another to move the file's times.
    const now = await digests.snapshot(link.absolute, view);
    if (now?.stamp !== stamp || now.output.digest !== output.digest) touched.push(link.text);
  }
  return touched;
}
