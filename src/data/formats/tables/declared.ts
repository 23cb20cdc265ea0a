// What a Parquet file's metadata says that its columns are, in the words of Hugging Face's `datasets`, of pandas or of Arrow.
import type { KeyValue } from 'hyparquet';
import * as z from 'zod';
import { suppress } from '../../../common/errors.ts';
import { dictionaryColumns } from './arrow-schema.ts';

export type Medium = 'picture' | 'sound' | 'video';

export interface Declared {
  medium?: Medium;
  isCategorical?: boolean;
  /** The names of the numbers that it holds, or that its lists hold. */
  classes?: string[];
}

const MEDIA: Record<string, Medium | undefined> = { Image: 'picture', Audio: 'sound', Video: 'video' };

/** In the footer of a file whose columns may need ffmpeg. */
export const COMPRESSED_FEATURE = /"_type": ?"(Audio|Video)"/;

const classLabel = z.object({ _type: z.literal('ClassLabel'), names: z.array(z.coerce.string()).min(1) });
const listOfLabels = z.union([
  z.object({ feature: classLabel }).transform(({ feature }) => feature),
  z.tuple([classLabel]).transform(([feature]) => feature),
]);
const huggingFace = z.object({ info: z.object({ features: z.record(z.string(), z.unknown()) }) });
const pandas = z.object({ columns: z.array(z.object({ field_name: z.unknown(), pandas_type: z.string() })) });

/** Two classes of one name, as ImageNet's two cranes, must not become one. */
function distinctNames(names: readonly string[]): string[] {
  const firsts = new Map(names.map((name, number): [string, number] => [name, number]).reverse());
  return names.map((name, number) => (firsts.get(name) === number ? name : `${name} (${number})`));
}

function fromFeature(feature: unknown): Declared {
  const label = classLabel.safeParse(feature).data;
  if (label) return { isCategorical: true, classes: distinctNames(label.names) };
  const tags = listOfLabels.safeParse(feature).data;
  if (tags) return { classes: distinctNames(tags.names) };
  return { medium: MEDIA[String((feature as { _type?: unknown } | null)?._type)] };
}

/** By the columns' names, as the file spells them. */
export function declaredIn(metadata: readonly KeyValue[] = []): Map<string, Declared> {
  const textOf = (wanted: string): string => metadata.find(({ key }) => key === wanted)?.value ?? '';
  const jsonOf = (key: string): unknown => suppress(() => JSON.parse(textOf(key)));
  const declared = new Map<string, Declared>();
  const { features = {} } = huggingFace.safeParse(jsonOf('huggingface')).data?.info ?? {};
  for (const [name, feature] of Object.entries(features)) declared.set(name, fromFeature(feature));
  const ofPandas = (pandas.safeParse(jsonOf('pandas')).data?.columns ?? [])
    .filter(({ pandas_type }) => pandas_type === 'categorical')
    .map(({ field_name }) => String(field_name));
  for (const name of [...ofPandas, ...dictionaryColumns(textOf('ARROW:schema'))])
    declared.set(name, { ...declared.get(name), isCategorical: true });
  return declared;
}

const STARTS: [RegExp, Medium][] = [
  [/^(\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftypavif)/s, 'picture'],
  [/^(RIFF....WAVE|fLaC\0|OggS\0|ID3.\0)/s, 'sound'],
];

/** For a column of bytes that the file says nothing of. */
export function mediumOf(bytes: Buffer): Medium | undefined {
  const start = bytes.toString('latin1', 0, 12);
  return STARTS.find(([pattern]) => pattern.test(start))?.[1];
}
