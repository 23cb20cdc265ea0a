// For formats with one file or one folder for each sample, whose class and group come from its path.
import * as z from 'zod';
import { errorMessage, UserError } from '../../common/errors.ts';
import { contentsOf, extensionOf, type FoundFile, filesIn } from './files.ts';
import {
  isMetadataFile,
  type MetadataFile,
  metadataOption,
  readMetadata,
  usualTarget,
} from './metadata-files.ts';
import type { Reader, Reading, Sample, Source, Value } from './reader.ts';

export function expression(text: string | undefined, option: string): RegExp | undefined {
  try {
    return text === undefined ? undefined : new RegExp(text);
  } catch (error) {
    throw new UserError(`\`${option}\` must be a regular expression. ${errorMessage(error)}.`);
  }
}

export const labelOptions = {
  classFrom: z
    .string()
    .min(1)
    .optional()
    .describe(
      "This regular expression, such as `^(\\d)_`, is matched in a sample's path below the split's folder. Its first group is the class. Default: the top folder.",
    ),
  metadata: metadataOption,
};

type LabelOptions = z.output<z.ZodObject<typeof labelOptions>>;

type SamplePath = Pick<FoundFile, 'name' | 'relative'>;

function matchIn({ name, relative }: SamplePath, pattern: RegExp, option: string): string {
  const match = pattern.exec(relative);
  if (match?.[1] ?? match?.[0]) return match[1] ?? match[0];
  throw new UserError(
    `\`${option}\` (${pattern.source}) finds nothing in "${relative}", the path of ${name} within its split.`,
  );
}

/** Only `train` has holdouts, so only its samples need a group. */
export function groupOf(path: SamplePath, { groupBy, split }: Reading): string | undefined {
  const pattern = split === 'train' ? expression(groupBy, 'groupBy') : undefined;
  return pattern && matchIn(path, pattern, 'groupBy');
}

/** A split's files of these kinds, and apart from them its metadata files. */
export function sampleFilesIn(
  source: Source,
  extensions: readonly string[],
  { metadata: options }: LabelOptions,
  reading: Reading,
): { files: FoundFile[]; metadata: MetadataFile[] } {
  const all = filesIn(source, extensions, reading, isMetadataFile);
  const tables = all.filter(({ relative }) => isMetadataFile(relative));
  if (options && tables.length === 0 && reading.split === 'train')
    throw new UserError(`${source.name} has no metadata file. Remove the format's \`metadata\`.`);
  return {
    files: all.filter(({ relative }) => !isMetadataFile(relative)),
    metadata: tables.map((file) => ({ ...file, options })),
  };
}

type Labeller = (path: SamplePath) => Omit<Sample, 'inputs'>;

async function metadataLabeller(
  metadata: MetadataFile[],
  source: Source,
  reading: Reading,
): Promise<Labeller> {
  if (metadata.length === 0 && reading.split === 'train')
    throw new UserError(
      `\`target\` names a column of a metadata.csv or metadata.jsonl, and ${source.name} has none. Without \`target\`, a file's class is its folder.`,
    );
  const described = await readMetadata(metadata, { ...reading, groupBy: undefined });
  return (path) => {
    const row = described.get(path.relative);
    if (!row && metadata.length > 0)
      throw new UserError(`${path.name} has no row in ${metadata[0].name}. Add one, or take the file out.`);
    return { ...row, name: path.name, group: groupOf(path, reading) };
  };
}

/** Gives each of a split's samples its name, class and group. */
export async function labeller(
  all: readonly SamplePath[],
  source: Source,
  { classFrom, metadata }: { classFrom?: RegExp; metadata: MetadataFile[] },
  reading: Reading,
): Promise<Labeller> {
  if (reading.forModel) return ({ name }) => ({ name });
  if (classFrom && reading.target)
    throw new UserError("`target` and the format's `classFrom` both say where the class is. Keep one.");
  if (classFrom && metadata[0]?.options)
    throw new UserError("With the format's `classFrom`, no metadata file is read. Remove `metadata`.");
  const target = reading.target ?? (classFrom ? undefined : await usualTarget(metadata, reading));
  if (target) return metadataLabeller(metadata, source, { ...reading, target });
  const topOf = ({ relative }: SamplePath): string | undefined => /^([^/]*)\//.exec(relative)?.[1].trim();
  const splitFolder = classFrom ? undefined : all.map(topOf).find((top) => top?.toLowerCase() === 'train');
  if (splitFolder && all.some((each) => /^(test|val|valid|validation)$/i.test(topOf(each) ?? ''))) {
    throw new UserError(
      `The folders in ${source.name} are splits, not classes. Give each as a split of its own: \`train: ${source.name.replace(/\/*$/, '/')}${splitFolder}\`.`,
    );
  }
  return (path) => ({
    name: path.name,
    target: classFrom ? matchIn(path, classFrom, 'classFrom') : topOf(path),
    group: groupOf(path, reading),
  });
}

/** A folder may hold each recording both as WAV and as MP3. In natural order, the two are neighbours. */
function warnOfCopies(files: readonly FoundFile[], { warn }: Reading): void {
  const stemOf = ({ name }: FoundFile): string => name.slice(0, name.lastIndexOf('.'));
  const at = files.findIndex((file, index) => index > 0 && stemOf(file) === stemOf(files[index - 1]));
  if (at < 0) return;
  warn(
    `${files[at - 1].name} and ${files[at].name} count as two samples. If they are one, choose a kind with a pattern, such as "**/*.${extensionOf(files[at].name)}".`,
  );
}

/** A reader for which each file is one sample. */
export function fileReader(
  extensions: readonly string[],
  options: LabelOptions,
  decode: (file: FoundFile, reading: Reading) => Promise<Value>,
): Reader {
  const pattern = expression(options.classFrom, 'classFrom');
  return {
    takes: ['target', 'groupBy'],
    folder: { extensions, hasClassFolders: true },
    async *read({ inputs }, reading) {
      const { files, metadata } = sampleFilesIn(inputs, extensions, options, reading);
      warnOfCopies(files, reading);
      const label = await labeller(files, inputs, { classFrom: pattern, metadata }, reading);
      for (const file of files)
        yield {
          ...label(file),
          identity: () => contentsOf([file]),
          inputs: async () => [await decode(file, reading)],
        };
    },
  };
}
