// Text files, whose endings say little: tagged words, two files whose lines pair up, or running text.

import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { splitNamedBy, wordsIn } from '../../data/folders/split-names.ts';
import { CONLL_EXTENSIONS } from '../../data/formats/conll.ts';
import { readers } from '../../data/formats/index.ts';
import { TEXT_EXTENSIONS } from '../../data/formats/text.ts';
import { type DataSource, endsIn, type Layout, onlyFile, pathOf, splitsByRole, splitsOf } from './layout.ts';
import { lookAt, type Start, unlessRefused } from './reading.ts';

export const isText = endsIn(TEXT_EXTENSIONS);
export const isConll = endsIn(CONLL_EXTENSIONS);

const SOURCE_WORD = /^(sources?|src|inputs?|in|questions?|prompts?|x)$/;
const TARGET_WORD = /^(targets?|tgt|trg|outputs?|out|answers?|responses?|y)$/;
const LEAST_PAIRS = 10;
const MOST_TAGS = 200;

/** The files with these endings, or else all of them. */
function preferring({ files }: DataSource, isOwn: (name: string) => boolean): string[] {
  return files.some(isOwn) ? files.filter(isOwn) : files;
}

export function textLayout(source: DataSource): Layout {
  return {
    ...splitsOf(source, 'text', preferring(source, isText), isText),
    format: { type: 'text', length: 64 },
    holdoutFrom: 'end',
    comment: 'By characters. For longer texts, add `tokens: { type: bpe, size: 2000 }`.',
  };
}

export function tagsLayout(source: DataSource): Layout {
  const isRead = (name: string): boolean => isConll(name) || isText(name) || endsIn(['tsv'])(name);
  return { ...splitsOf(source, 'conll', preferring(source, isConll), isRead), format: { type: 'conll' } };
}

/** The reader finds several sentences in the first file, with a few tags that come again and again. */
export async function areTagged(source: DataSource): Promise<boolean> {
  const layout = { format: { type: 'conll' }, splits: { train: pathOf(source, source.files[0]) } };
  const tagsOf = ({ samples }: Start): string[][] =>
    samples.map(({ target }) => (typeof target === 'object' && target.kind === 'tags' ? target.tags : []));
  const sentences = (await unlessRefused(lookAt(layout, 'train', tagsOf))) ?? [];
  const tags = sentences.flat();
  const { length: kinds } = unique(tags);
  return (
    sentences.length >= 3 &&
    tags.length >= 2 * sentences.length &&
    kinds <= Math.min(MOST_TAGS, tags.length / 3)
  );
}

/** What tells a file from its counterpart: the words of its name that not all have, and that name no split. */
function sideOf(files: readonly string[]): (file: string) => string {
  const partsOf = (file: string): string[] => file.replace(/\.gz$/, '').split(/[/._]/);
  const isShared = (part: string): boolean => files.every((file) => partsOf(file).includes(part));
  const unsplit = (part: string): string =>
    part
      .split('-')
      .filter((word) => !splitNamedBy(word))
      .join('-');
  return (file) =>
    partsOf(file)
      .filter((part) => !isShared(part))
      .map(unsplit)
      .filter(Boolean)
      .join('.');
}

/** The inputs' side and then the targets'. */
function inDirection(sides: string[], { files, target }: DataSource): string[] {
  const says = (side: string, word: RegExp): boolean => wordsIn(side).some((each) => word.test(each));
  const isTarget = [
    (side: string): boolean => side === target,
    (side: string): boolean => says(side, TARGET_WORD),
    (side: string): boolean => sides.some((other) => other !== side && says(other, SOURCE_WORD)),
    (side: string): boolean => sides.some((other) => files[0].includes(`${other}-${side}`)),
  ].find((test) => sides.some(test));
  return isTarget?.(sides[0]) ? sides.toReversed() : sides;
}

export function parallelLayout(source: DataSource): Layout {
  const side = sideOf(source.files);
  const sides = unique(source.files.map(side));
  if (sides.length !== 2)
    throw new UserError(
      `Parallel text is a folder with two files for each split, such as train.de and train.en, and ${source.path} is not.`,
    );
  if (source.target !== undefined && !sides.includes(source.target))
    throw new UserError(`For parallel text, --target names the side to write: ${sides.join(' or ')}.`);
  const [from, to] = inDirection(sides, source);
  const found = splitsByRole(
    source,
    source.files,
    (file) => (side(file) === to ? 'targets' : 'inputs'),
    onlyFile(source),
  );
  const note = `The lines of "${from}" and "${to}" pair up, and the model learns to write "${to}". For the other way, give --target ${from}.`;
  return {
    splits: found.splits,
    notes: source.target === undefined ? [note] : [],
    format: { type: 'parallelText' },
  };
}

/** The reader goes through both files of `train`, and refuses them unless they are equally long. */
export async function areParallel(source: DataSource): Promise<boolean> {
  async function countPairs({ sources, reading }: Start): Promise<number> {
    let count = 0;
    for await (const { target } of readers.create(readers.choose('parallelText')).read(sources, reading))
      count += +!!target;
    return count;
  }
  const counting = async (): Promise<number> => lookAt(parallelLayout(source), 'train', countPairs);
  return source.files.length <= 6 && ((await unlessRefused(counting())) ?? 0) >= LEAST_PAIRS;
}
