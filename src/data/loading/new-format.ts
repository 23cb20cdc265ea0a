// The format in which a new file is read for a model.

import { UserError } from '../../common/errors.ts';
import { LIMITS } from '../../common/limits.ts';
import type { Choice } from '../../common/registry.ts';
import { statIfPresent } from '../../common/walk.ts';
import { type Column, type Columns, describeColumn, type TextColumn, type ValuesColumn } from '../columns.ts';
import { arrayFormatOf } from '../formats/binary.ts';
import { CONLL_EXTENSIONS } from '../formats/conll.ts';
import { extensionOf, namesIn, unpacked } from '../formats/files.ts';
import { readers } from '../formats/index.ts';
import type { Format, Reading, SourceFile } from '../formats/reader.ts';
import { TABLE_EXTENSIONS, tableFormatOf } from '../formats/tables/index.ts';
import { VIDEO_EXTENSIONS } from '../formats/videos.ts';
import { SOUND_EXTENSIONS } from '../formats/wav.ts';
import { canReshape } from '../modalities/pictures.ts';
import { asInTraining, type Conventions } from './conventions.ts';
import { textTableFormat } from './text-tables.ts';

async function textFormatFor(
  file: SourceFile,
  column: TextColumn,
  reading: Reading,
  isKnown: boolean,
): Promise<Format> {
  const names = namesIn(file.path);
  if (names.some((name) => CONLL_EXTENSIONS.includes(extensionOf(name)))) return { type: 'conll' };
  const type = tableFormatOf(names);
  const isLines = names.every(
    (name) => extensionOf(name) === 'txt' || !TABLE_EXTENSIONS[type].includes(extensionOf(name)),
  );
  if (column.cell && (isKnown || !column.own)) return { type, text: column.cell, verbatim: column.verbatim };
  if (!column.own || isLines)
    return { type: statIfPresent(file.path)?.isDirectory() ? 'text' : 'parallelText' };
  return textTableFormat(file, type, column, reading);
}

export type Trained = Columns & { conventions?: Conventions };

async function formatFor(
  file: SourceFile,
  column: Column,
  reading: Reading,
  { targets, conventions }: Trained,
): Promise<Format> {
  if (column.kind === 'text') return textFormatFor(file, column, reading, conventions !== undefined);
  const { table, sound, divisor, shape = [], picture, missing } = column as Partial<ValuesColumn>;
  if (table) return { type: tableFormatOf(namesIn(file.path)), missing };
  // A table beside pictures or recordings is only about them.
  const endings = new Set(namesIn(file.path).map(extensionOf));
  const hasAny = (some: readonly string[]): boolean => some.some((ending) => endings.has(ending));
  const isParquet = hasAny(TABLE_EXTENSIONS.parquet) && !hasAny(sound ? SOUND_EXTENSIONS : VIDEO_EXTENSIONS);
  if (sound) return { type: isParquet ? 'parquet' : 'wav' };
  const type = statIfPresent(file.path)?.isFile() && arrayFormatOf((await unpacked(file, reading)).path);
  if (type) return { type, inputs: column.kind === 'ids' ? 'ids' : divisor ? undefined : 'values' };
  if (!divisor || !canReshape(shape, shape))
    throw new UserError(
      `The model reads ${describeColumn(column)}, so ${file.name} must be an npy, npz or IDX file.`,
    );
  if (targets?.kind === 'masks')
    return { type: 'segmentation', size: shape.slice(0, 2), channels: shape[2], levels: picture?.levels };
  const frames = shape.length === 4 ? shape[0] : undefined;
  const kind = { type: isParquet ? 'parquet' : frames ? 'videos' : 'images', ...(frames && { frames }) };
  // A pretrained model resizes the whole picture itself, once, as its own library does.
  if (picture?.own)
    return { ...kind, shrinkTo: Math.ceil(Math.sqrt(LIMITS.picturePixels)), levels: picture.levels };
  return {
    ...kind,
    size: shape.slice(-3, -1),
    channels: shape.at(-1),
    ...picture,
  };
}

/** `column` is the input that the file is for. */
export async function chooseFormat(
  file: SourceFile,
  column: Column,
  reading: Reading,
  model: Trained,
): Promise<Choice> {
  const usual = await formatFor(file, column, reading, model);
  return readers.choose(
    await asInTraining(usual, { file, reading, model, conventions: model.conventions ?? {} }),
  );
}
