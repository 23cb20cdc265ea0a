// For formats with one file or one folder for each sample, whose class and group come from its path.
import * as z from 'zod';
import { errorMessage, UserError } from '../../common/errors.ts';
import { contentsOf, type FoundFile, filesIn } from './files.ts';
import type { Reader, Reading, Sample, Source, Value } from './reader.ts';

export function expression(text: string | undefined, option: string): RegExp | undefined {
  try {
    return text === undefined ? undefined : new RegExp(text);
  } catch (error) {
    throw new UserError(`\`${option}\` must be a regular expression. ${errorMessage(error)}.`);
  }
}

export const classFromOption = z
  .string()
  .min(1)
  .optional()
  .describe(
    "This regular expression, such as `^(\\d)_`, is matched in a sample's path below the split's folder. Its first group is the class. Default: the top folder.",
  );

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

/** Gives each of a split's samples its name, class and group. */
export function labeller(
  all: readonly SamplePath[],
  source: Source,
  classFrom: RegExp | undefined,
  reading: Reading,
): (path: SamplePath) => Omit<Sample, 'inputs'> {
  if (reading.forModel) return ({ name }) => ({ name });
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

/** A reader for which each file is one sample. */
export function fileReader(
  extensions: readonly string[],
  classFrom: string | undefined,
  decode: (file: FoundFile) => Promise<Value>,
): Reader {
  const pattern = expression(classFrom, 'classFrom');
  return {
    takes: ['groupBy'],
    *read({ inputs }, reading) {
      const files = filesIn(inputs, extensions, reading);
      const label = labeller(files, inputs, pattern, reading);
      for (const file of files)
        yield {
          ...label(file),
          identity: () => contentsOf([file]),
          inputs: async () => [await decode(file)],
        };
    },
  };
}
