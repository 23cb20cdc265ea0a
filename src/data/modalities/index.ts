import { UserError } from '../../common/errors.ts';
import type { Value } from '../formats/reader.ts';
import { arrayEncoder } from './arrays.ts';
import { maskEncoder } from './masks.ts';
import type { ColumnEncoder, EncoderContext } from './modality.ts';
import { pictureEncoder } from './pictures.ts';
import { rowEncoder } from './rows.ts';
import { soundEncoder } from './sounds.ts';
import { tagEncoder } from './tags.ts';
import { textEncoder } from './texts.ts';

function encoderOfKind(first: Value, name: string, context: EncoderContext): ColumnEncoder<Value> {
  switch (first.kind) {
    case 'picture':
      return pictureEncoder(first, context);
    case 'mask':
      return maskEncoder(first, context);
    case 'sound':
      return soundEncoder(first, context);
    case 'text':
      return textEncoder(first);
    case 'tags':
      return tagEncoder(first, context);
    case 'row':
      return rowEncoder(first, context);
    default:
      return arrayEncoder(first, name);
  }
}

/** The encoder for one input, or for the targets. Its kind is that of the first value, which is from the sample `name`. */
export function encoderFor(first: Value, name: string, context: EncoderContext): ColumnEncoder<Value> {
  const encoder = encoderOfKind(first, name, context);
  const kindOf = ({ kind }: Value): string => (kind === 'tags' ? kind : kind ? `a ${kind}` : 'an array');
  return {
    ...encoder,
    encode(value, origin) {
      if (value.kind === first.kind) return encoder.encode(value, origin);
      throw new UserError(`${origin.name} has ${kindOf(value)} where ${name} has ${kindOf(first)}.`);
    },
  };
}
