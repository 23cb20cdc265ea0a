// A tag for each word of a text. The words are stored with their tags, since a word may hold a space.
import { UserError } from '../../common/errors.ts';
import { counted, listed } from '../../common/format.ts';
import type { NdArray } from '../../tensors/arrays.ts';
import { sortedNames, warnOfNearDuplicates } from '../formats/names.ts';
import type { Tagged } from '../formats/reader.ts';
import { type ColumnEncoder, type EncoderContext, textFromArray, textToArray } from './modality.ts';

export function tagEncoder({ warn }: EncoderContext): ColumnEncoder<Tagged & { kind: 'tags' }> {
  const names = new Set<string>();
  return {
    fit({ tags }) {
      for (const tag of tags) names.add(tag);
    },
    encode({ words, tags }, { name }) {
      if (words.length !== tags.length)
        throw new UserError(
          `${name} has ${counted(words.length, 'word')} and ${counted(tags.length, 'tag')}. Give each word one tag.`,
        );
      const unseen = tags.find((tag) => !names.has(tag));
      if (unseen !== undefined)
        throw new UserError(
          `${name} has the tag "${unseen}", which train lacks: it has ${listed(sortedNames(names))}. Mend it, or move the sample to train.`,
        );
      return [textToArray(JSON.stringify({ words, tags }))];
    },
    column() {
      warnOfNearDuplicates([...names], 'The tags include', warn);
      return { kind: 'tags', names: sortedNames(names) };
    },
  };
}

/** From the arrays that are stored as a sample's targets. */
export function storedTags([json]: readonly NdArray[]): Tagged {
  return JSON.parse(textFromArray(json));
}
