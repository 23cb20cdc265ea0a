// A table's column of pictures, recordings or videos, which is then the only input.
import * as z from 'zod';
import { filterEntries, mapValues } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import { listed } from '../../../common/format.ts';
import type { Encoded } from '../files.ts';
import { pictureOptions, pictureSettings } from '../images.ts';
import { decodeFrames } from '../picture-files.ts';
import type { Reading, Sample, Survey, Value } from '../reader.ts';
import { decodeVideo, framesOption } from '../videos.ts';
import { decodeSound, soundOptions, soundSettings } from '../wav.ts';
import { columnName } from './cells.ts';
import type { Medium } from './declared.ts';
import type { TableOptions } from './options.ts';
import type { Embedded, ParquetColumn } from './parquet.ts';

const ALL_OPTIONS = { ...pictureOptions, frames: framesOption, ...soundOptions };

type Settled = z.output<z.ZodObject<typeof ALL_OPTIONS>>;
export type MediaOptions = Partial<Settled>;

const NOUNS: Record<Medium, string> = { picture: 'pictures', sound: 'recordings', video: 'videos' };

/** Those of `images`, `videos` and `wav`. Their defaults are filled in later, so that it shows which the user gave. */
export const mediaOptions = mapValues(ALL_OPTIONS as Record<string, z.ZodType>, (schema, name) => {
  const hasDefault = schema instanceof z.ZodDefault;
  const purpose = `For a column of ${name in soundOptions ? 'recordings' : name === 'frames' ? 'videos' : 'pictures or videos'}.`;
  const usual = hasDefault ? ` Default: ${schema.def.defaultValue}.` : '';
  const bare = hasDefault ? z.optional(schema.unwrap()) : schema;
  return bare.describe(`${purpose} ${schema.description}${usual}`);
}) as { [Name in keyof Settled]-?: z.ZodOptional<z.ZodType<Settled[Name]>> };

function givenIn(options: MediaOptions): MediaOptions {
  return filterEntries(options, (value, name) => name in ALL_OPTIONS && value !== undefined);
}

function settled(options: MediaOptions): Settled {
  return { ...z.object(ALL_OPTIONS).parse({}), ...givenIn(options) };
}

/** Throws a UserError for options that do not go together. */
export function checkMediaOptions(options: MediaOptions): void {
  pictureSettings(settled(options));
  soundSettings(settled(options));
}

/** Throws a UserError for an option that has no such column to apply to. */
export function checkMediaOptionsApply(options: MediaOptions, column: ParquetColumn | undefined): void {
  const applies = (name: string): boolean => !!column && name in soundOptions === (column.medium === 'sound');
  const idle = Object.keys(givenIn(options)).find((name) => !applies(name));
  if (idle)
    throw new UserError(
      `The format's \`${idle}\` is for a column of ${idle in soundOptions ? 'recordings' : 'pictures or videos'}, and none is read. Remove it.`,
    );
}

/** The column that is the input. Nothing if the table's other columns are. */
export function chooseEmbedded(
  columns: readonly ParquetColumn[],
  file: string,
  { text, features, ignore }: TableOptions,
  { target, forModel }: Reading,
): ParquetColumn | undefined {
  const media = columns.filter(({ medium }) => medium);
  const asTarget = media.find(({ name }) => columnName(name) === columnName(target ?? ''));
  if (asTarget?.medium)
    throw new UserError(
      `The column "${asTarget.name}" of ${file} holds ${NOUNS[asTarget.medium]}, which cannot be a \`target\`.`,
    );
  const model = forModel?.input;
  if (forModel && (model?.kind !== 'values' || model.table)) return undefined;
  const isWanted = ({ name, medium }: ParquetColumn): boolean =>
    (features ? features.includes(columnName(name)) : !text && !ignore?.includes(columnName(name))) &&
    (model?.kind !== 'values' || (medium === 'sound') === !!model.sound);
  const wanted = media.filter(isWanted);
  const trained = model?.kind === 'values' && wanted.find(({ name }) => columnName(name) === model.cell);
  if (trained) return trained;
  const [only, other] = wanted;
  if (other)
    throw new UserError(
      `${file} has several columns of pictures, recordings or videos: ${listed(wanted.map(({ name }) => name))}. A model reads one. Name it under the format's \`features\`.`,
    );
  if (only?.medium && (text || (features?.length ?? 1) > 1))
    throw new UserError(
      `The column "${only.name}" of ${file} holds ${NOUNS[only.medium]}, which must be the only input. Keep only it under \`features\`, or take it out.`,
    );
  if (!only && forModel)
    throw new UserError(
      `${file} has no column of ${model?.kind === 'values' && model.sound ? 'recordings' : 'pictures or videos'}, which the model reads.`,
    );
  return only;
}

/** The survey of a table whose `column` was read as its text. */
export function embeddedSurvey(
  survey: Survey,
  column: ParquetColumn,
  { features }: TableOptions,
  reading: Reading,
): Survey {
  const medium = column.medium as Medium;
  const reason = `is beside the ${NOUNS[medium]}, which are the only input`;
  const roles = survey.roles.map((each) => {
    if (each.role === 'text') return { name: each.name, role: medium };
    return each.role === 'leftOut' ? { ...each, reason } : each;
  });
  const others = roles.filter(({ role }) => role === 'leftOut').map(({ name }) => name);
  if (others.length > 0 && !features && !reading.isForScoring)
    reading.warn(
      `The column "${column.name}" holds ${NOUNS[medium]}, which are the only input, so these are left out: ${listed(others)}. To settle it, give the format \`features\`.`,
    );
  return { ...survey, roles };
}

/** Gives a row's sample the content of its cell as its input. `isOneOfSeveral`: a model must remember which column that is. */
export function embeddedSampler(
  column: ParquetColumn,
  isOneOfSeveral: boolean,
  options: MediaOptions,
  reading: Reading,
): (sample: Sample) => Sample {
  const all = settled(options);
  const [pictures, sounds] = [pictureSettings(all), soundSettings(all)];
  const cell = isOneOfSeveral ? columnName(column.name) : undefined;
  async function decode(file: Encoded): Promise<Value> {
    if (column.medium === 'sound') return decodeSound(file, sounds, reading);
    if (column.medium === 'video') return decodeVideo(file, pictures, all.frames, reading);
    // With `frames`, a column of animated pictures is one of videos.
    const frames = await decodeFrames(file, options.frames ? 'all' : 'first', pictures, reading);
    return { kind: 'picture', frames, settings: pictures, framesKept: options.frames };
  }

  return (sample) => {
    async function bytes(): Promise<Buffer> {
      const embedded = sample.row?.()[column.name] as Embedded;
      const content = await embedded.load();
      if (content) return content;
      throw new UserError(
        embedded.path
          ? `${sample.name} has only the path ${embedded.path} in "${column.name}", and not the file's bytes. Write the table with the bytes, as \`push_to_hub\` does, or read the files as a folder.`
          : `${sample.name} has nothing in "${column.name}". Fill it in, or take the row out.`,
      );
    }
    return {
      ...sample,
      identity: async () => [await bytes()],
      inputs: async () => [{ ...(await decode({ name: sample.name, bytes: await bytes() })), cell } as Value],
    };
  };
}
