// `pipe predict --masks`: each predicted mask as a PNG file.

import { writeFile } from 'node:fs/promises';
import { basename, join, parse, relative, resolve } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { isWithin } from '../../common/paths.ts';
import { statIfPresent } from '../../common/walk.ts';
import { checkDestination, type WriteContext, writeUserFile } from '../../engine/user-files.ts';
import type { Prediction } from '../../evaluation/inference/predictions.ts';
import { log } from '../terminal/log.ts';

/** The path below `folder`, if it lies there. */
function pathBelow(folder: string, path: string): string | undefined {
  return isWithin(resolve(folder), resolve(path)) ? relative(folder, path) : undefined;
}

/** Throws a UserError if masks in `folder` could be read as pictures, or replace some. */
export function checkMaskFolder(folder: string, inputs: readonly string[]): void {
  if (statIfPresent(folder)?.isDirectory() === false)
    throw new UserError(`--masks takes a folder, and ${folder} is a file.`);
  const holder = inputs.find((input) => pathBelow(input, folder) !== undefined);
  if (holder !== undefined)
    throw new UserError(
      `The masks would lie among the pictures of ${holder}. Give --masks a folder outside it.`,
    );
}

/** A mask is named as its picture is, below the folder that was given. */
function maskName(sample: string, inputs: readonly string[]): string {
  const below = inputs.map((input) => pathBelow(input, sample)).find(Boolean) ?? basename(sample);
  const { dir, name } = parse(below);
  // A sample that is no file is named by its file and its place there.
  return join(dir, `${statIfPresent(sample) ? name : basename(below)}.png`);
}

/** Passes the predictions on, each with its file's path as the column `mask`. */
export async function* withMaskFiles(
  predictions: AsyncIterable<Prediction>,
  folder: string,
  inputs: readonly string[],
  context: WriteContext,
): AsyncGenerator<Prediction> {
  const sources = new Map<string, string>();
  const read = inputs.map((input) => resolve(input));
  for await (const prediction of predictions) {
    const { sample, maskFile, row = { sample } } = prediction;
    if (!maskFile)
      throw new UserError('--masks is for a model that segments pictures, and this one does not.');
    const path = join(folder, maskName(sample, inputs));
    if (sources.has(path))
      throw new UserError(
        `The masks of ${sources.get(path)} and ${sample} would both be ${path}. Predict for them apart, with two folders.`,
      );
    sources.set(path, sample);
    await checkDestination(context, resolve(path), path, read);
    await writeUserFile(context, resolve(path), (staged) => writeFile(staged, maskFile()));
    yield { ...prediction, row: { ...row, mask: path } };
  }
  log('info', `Wrote ${counted(sources.size, 'mask')} to ${folder}`);
}

export async function* withMaskHint(predictions: AsyncIterable<Prediction>): AsyncGenerator<Prediction> {
  let hasMasks = false;
  for await (const prediction of predictions) {
    hasMasks ||= !!prediction.mask;
    yield prediction;
  }
  if (hasMasks)
    log(
      'info',
      'These are the shares of each picture that the classes cover. For the masks, add --masks FOLDER.',
    );
}
