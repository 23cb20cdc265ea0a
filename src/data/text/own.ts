// A pretrained tokenizer, with its own ids, special tokens, post-processor and truncation.
import { remember, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { NO_TOKEN, type OwnColumn } from '../columns.ts';
import { nativeTokenizer } from './native.ts';
import {
  type PostProcessor,
  type SpecialRole,
  specialToken,
  type TokenizerConfig,
  type TokenizerJson,
} from './tokenizer-json.ts';

/** A place in a post-processor's template: a special token, or the first or the second text. */
type Slot = { segment: number } & ({ id: number } | { text: 0 | 1 });

function slotsOf(processor: PostProcessor | null | undefined, isPair: boolean): Slot[] {
  const [first, second]: Slot[] = [
    { text: 0, segment: 0 },
    { text: 1, segment: 1 },
  ];
  if (!processor || processor.type === 'ByteLevel') return isPair ? [first, second] : [first];
  if (processor.type === 'Sequence') {
    const adding = processor.processors.find(({ type }) => type !== 'ByteLevel');
    return slotsOf(adding, isPair);
  }
  if (processor.type === 'TemplateProcessing') {
    return processor[isPair ? 'pair' : 'single'].flatMap(
      ({ SpecialToken: special, Sequence: text }): Slot[] => {
        if (text) return [{ text: text.id === 'A' ? 0 : 1, segment: text.type_id }];
        return special
          ? processor.special_tokens[special.id].ids.map((id) => ({ id, segment: special.type_id }))
          : [];
      },
    );
  }
  const [cls, sep] = [processor.cls, processor.sep].map(([, id]) => ({ id, segment: 0 }));
  if (!isPair) return [cls, first, sep];
  return processor.type === 'BertProcessing'
    ? [cls, first, sep, second, { ...sep, segment: 1 }]
    : [cls, first, sep, sep, { ...second, segment: 0 }, sep];
}

/** How many tokens of each text stay. The longer one loses first, and gets the odd token if both must lose. */
function longestFirst([first, second = 0]: readonly number[], room: number): number[] {
  if (first + second <= room) return [first, second];
  const shorter = Math.min(first, second, Math.floor(room / 2));
  return first > second ? [room - shorter, shorter] : [shorter, room - shorter];
}

export interface Encoding {
  ids: number[];
  /** The type ids, which tell the texts of a pair apart. */
  segments: number[];
  /** For each id, its place in the first text's ids, or -1. */
  places: number[];
  isTruncated: boolean;
}

export interface OwnTokenizer {
  /** The ids of a text alone: no special token is added, and none of it is cut. */
  split(text: string): number[];
  splitEach(texts: readonly string[]): number[][];
  /** The same for each word of a text that came in words. Every word has a token. */
  splitWords(words: readonly string[]): number[][];
  /** Truncates the ids of a text or a pair to the column's `maxLength`, and adds the special tokens. */
  finish(texts: readonly (readonly number[])[]): Encoding;
  /** The special tokens that come before a text. */
  opening: number[];
  /** Special tokens are left out, unless they are to be kept. */
  decode(ids: ArrayLike<number>, keepsSpecial?: boolean): string;
  special(role: SpecialRole): number | undefined;
  isSpecial(id: number): boolean;
}

/** What `clean_up_tokenization_spaces` joins to the word before, in this order. */
const JOINED = ['.', '?', '!', ',', "' ", "n't", "'m", "'s", "'ve", "'re"];

function cleanedUp(text: string): string {
  return JOINED.reduce((sofar, end) => sofar.replaceAll(` ${end}`, () => end.trimEnd()), text);
}

function create({ tokenizer, own }: OwnColumn): OwnTokenizer {
  const native = nativeTokenizer(tokenizer);
  const config: TokenizerConfig = JSON.parse(own.config);
  const { post_processor, pre_tokenizer, added_tokens }: TokenizerJson = JSON.parse(tokenizer);
  const templates = [false, true].map((isPair) => slotsOf(post_processor, isPair));
  const specialIds = new Set(added_tokens.filter(({ special }) => special).map(({ id }) => id));
  const special = (role: SpecialRole): number | undefined =>
    added_tokens.find(({ content }) => content === specialToken(config, role))?.id;
  // A tokenizer of bytes knows a word's start only by the space before it.
  const space = JSON.stringify(pre_tokenizer ?? {}).includes('"ByteLevel"') ? ' ' : '';
  const textStart = templates[0].findIndex((slot) => 'text' in slot);
  return {
    split: (text) => native.split([text])[0],
    splitEach: native.split,
    splitWords: (words) =>
      native
        .split(words.map((word) => space + word))
        .map((ids) => (ids.length > 0 ? ids : [special('unk') ?? 0])),
    finish(texts) {
      const slots = templates[texts.length - 1];
      const room = (own.maxLength ?? Number.POSITIVE_INFINITY) - (slots.length - texts.length);
      if (room < texts.length)
        throw new UserError(
          `A maxLength of ${own.maxLength} leaves no room beside the special tokens. Raise it.`,
        );
      const lengths = texts.map(({ length }) => length);
      const kept = longestFirst(lengths, room);
      const encoding: Encoding = { ids: [], segments: [], places: [], isTruncated: sum(lengths) > room };
      const add = (id: number, segment: number, place: number): void => {
        encoding.ids.push(id);
        encoding.segments.push(segment);
        encoding.places.push(place);
      };
      for (const slot of slots) {
        if ('id' in slot) {
          add(slot.id, slot.segment, -1);
          continue;
        }
        const from = config.truncation_side === 'left' ? lengths[slot.text] - kept[slot.text] : 0;
        for (let at = from; at < from + kept[slot.text]; at++)
          add(texts[slot.text][at], slot.segment, slot.text === 0 ? at : -1);
      }
      return encoding;
    },
    opening: templates[0].slice(0, textStart).flatMap((slot) => ('id' in slot ? slot.id : [])),
    decode(ids, keepsSpecial = false) {
      const tokens = Array.from(ids).filter((id) => id !== NO_TOKEN);
      const text = native.decode(tokens, !keepsSpecial);
      return config.clean_up_tokenization_spaces ? cleanedUp(text) : text;
    },
    special,
    isSpecial: (id) => specialIds.has(id),
  };
}

const made = new WeakMap<OwnColumn, OwnTokenizer>();

export function ownTokenizer(column: OwnColumn): OwnTokenizer {
  return remember(made, column, () => create(column));
}
