import { UserError } from '../../common/errors.ts';
import type { Value } from '../formats/reader.ts';
import { arrayKeeper } from './arrays.ts';
import type { Keeper, Keeping } from './modality.ts';
import { pictureKeeper } from './pictures.ts';
import { rowKeeper } from './rows.ts';
import { soundKeeper } from './sounds.ts';
import { textKeeper } from './texts.ts';

function keeperOfKind(first: Value, name: string, keeping: Keeping): Keeper<Value> {
  switch (first.kind) {
    case 'picture':
      return pictureKeeper(first, keeping);
    case 'sound':
      return soundKeeper(first, keeping);
    case 'text':
      return textKeeper(first);
    case 'row':
      return rowKeeper(first, keeping);
    default:
      return arrayKeeper(first, name);
  }
}

/** For the values in one place of every sample. The first of them, from the sample `name`, sets their kind. */
export function keeperFor(first: Value, name: string, keeping: Keeping): Keeper<Value> {
  const keeper = keeperOfKind(first, name, keeping);
  const kindOf = ({ kind }: Value): string => (kind ? `a ${kind}` : 'an array');
  return {
    ...keeper,
    store(value, origin) {
      if (value.kind === first.kind) return keeper.store(value, origin);
      throw new UserError(`${origin.name} has ${kindOf(value)} where ${name} has ${kindOf(first)}.`);
    },
  };
}
