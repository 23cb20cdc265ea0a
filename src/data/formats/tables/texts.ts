// The cells that hold free text, a list of words, a tag for each of those, or the number of a class.
import { UserError } from '../../../common/errors.ts';
import { counted } from '../../../common/format.ts';
import type { Texts, Value } from '../reader.ts';
import { tidyLine } from '../text-files.ts';

function wordFrom(value: unknown, name: string, isVerbatim: boolean): string {
  if (typeof value !== 'object' || value === null || value instanceof Date)
    return isVerbatim ? String(value ?? '') : tidyLine(String(value ?? ''));
  throw new UserError(`${name}: the text holds a list or a map where a word should be. Flatten it.`);
}

/** `name` is the sample's. */
export function textFrom(cell: unknown, name: string, isVerbatim = false): Texts {
  if (!Array.isArray(cell)) return { text: wordFrom(cell, name, isVerbatim) };
  const words = cell.map((word) => wordFrom(word, name, isVerbatim));
  return { text: words.join(' '), words };
}

/** The name of a class or a tag that the file gives by its number. */
export function labelFrom(number: string, labels: readonly string[], name: string): string {
  if (/^\d+$/.test(number) && Number(number) < labels.length) return labels[Number(number)];
  throw new UserError(
    `${name}: the target holds "${number}", but the format's \`labels\` names the numbers from 0 to ${labels.length - 1}.`,
  );
}

function tagFrom(value: unknown, labels: readonly string[] | undefined, name: string): string {
  const tag = typeof value === 'object' ? '' : tidyLine(String(value ?? ''));
  if (!tag) throw new UserError(`${name} has a word with no tag. Give it one.`);
  return labels ? labelFrom(tag, labels, name) : tag;
}

export function tagsFrom(
  words: unknown,
  tags: unknown[],
  labels: readonly string[] | undefined,
  name: string,
): Value {
  if (!Array.isArray(words))
    throw new UserError(`${name}: the target is a list of tags, so the text must be a list of words.`);
  if (words.length !== tags.length)
    throw new UserError(
      `${name} has ${counted(words.length, 'word')} and ${counted(tags.length, 'tag')}. Give each word one tag.`,
    );
  return { kind: 'tags', tags: tags.map((tag) => tagFrom(tag, labels, name)) };
}
