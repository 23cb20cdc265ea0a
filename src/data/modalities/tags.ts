// A tag for each word of a text. Their numbers are stored.
import { remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { ints } from '../../tensors/arrays.ts';
import { inGivenOrder, sortedNames, warnOfNearDuplicates } from '../formats/names.ts';
import type { Value } from '../formats/reader.ts';
import type { ColumnEncoder, EncoderContext } from './modality.ts';

type Tags = Extract<Value, { kind: 'tags' }>;

export function tagEncoder({ names }: Tags, { warn, hasTraining }: EncoderContext): ColumnEncoder<Tags> {
  // Data that is only scored should not ask a model for tags that it does not hold.
  const seen = new Set<string>(hasTraining ? names : []);
  const ordered = (): string[] => inGivenOrder(seen, names);
  let numbers: Map<string, number> | undefined;
  const counts = new Map<string, number[]>();
  return {
    fit({ tags }) {
      for (const tag of tags) seen.add(tag);
    },
    encode({ tags }, { name, split }) {
      numbers ??= new Map(ordered().map((tag, number) => [tag, number]));
      const unseen = tags.find((tag) => !seen.has(tag));
      if (unseen !== undefined)
        throw new UserError(
          `${name} has the tag "${unseen}", which train lacks: it has ${listed(sortedNames(seen))}. Mend it, or move the sample to train.`,
        );
      const ids = tags.map((tag) => numbers?.get(tag) as number);
      const own = remember(counts, split, () => Array<number>(seen.size).fill(0));
      for (const id of ids) own[id]++;
      return [ints([ids.length], ids)];
    },
    counts: (split) => counts.get(split),
    column() {
      warnOfNearDuplicates([...seen], 'The tags include', warn);
      return { kind: 'tags', names: ordered() };
    },
  };
}
