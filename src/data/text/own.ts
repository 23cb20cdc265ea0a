// A pretrained tokenizer, with its own ids, special tokens, post-processor and truncation.
import { remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { OwnColumn } from '../columns.ts';
import { huggingFace } from './hugging-face.ts';

/** A place in a post-processor's template: a special token, or the first or the second text. */
type Slot = { segment: number } & ({ id: number } | { text: 0 | 1 });

type TemplatePiece = Partial<Record<'SpecialToken' | 'Sequence', { id: string; type_id: number }>>;

type PostProcessor =
  | { type: 'ByteLevel' }
  | { type: 'Sequence'; processors: PostProcessor[] }
  | { type: 'BertProcessing' | 'RobertaProcessing'; cls: [string, number]; sep: [string, number] }
  | {
      type: 'TemplateProcessing';
      single: TemplatePiece[];
      pair: TemplatePiece[];
      special_tokens: Record<string, { ids: number[] }>;
    };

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
  /** Where the tokens of the first text start. */
  offset: number;
  /** How many tokens of each text there are. */
  kept: number[];
  isTruncated: boolean;
}

type SpecialRole = 'bos' | 'eos' | 'mask' | 'pad' | 'unk';

export interface OwnTokenizer {
  /** The ids of a text alone: no special token is added, and none of it is cut. */
  split(text: string): number[];
  /** Truncates the ids of a text or a pair to the column's `maxLength`, and adds the special tokens. */
  finish(texts: readonly (readonly number[])[]): Encoding;
  /** Special tokens are left out, unless they are to be kept. */
  decode(ids: ArrayLike<number>, keepsSpecial?: boolean): string;
  special(role: SpecialRole): number | undefined;
  isSpecial(id: number): boolean;
}

/** The names that the classes of transformers give their special tokens, where a file names none. */
const USUAL_NAMES: Record<SpecialRole, string[]> = {
  bos: ['<s>', '<|endoftext|>'],
  eos: ['</s>', '<|endoftext|>'],
  mask: ['[MASK]', '<mask>'],
  pad: ['[PAD]', '<pad>'],
  unk: ['[UNK]', '<unk>', '<|endoftext|>'],
};

function create({ tokenizer, own }: OwnColumn): OwnTokenizer {
  const theirs = huggingFace(tokenizer);
  const config = JSON.parse(own.config);
  const { post_processor } = JSON.parse(tokenizer);
  const templates = [false, true].map((isPair) => slotsOf(post_processor, isPair));
  const added = theirs.get_added_tokens_decoder();
  return {
    split: (text) => theirs.encode(text, { add_special_tokens: false }).ids,
    finish(texts) {
      const slots = templates[texts.length - 1];
      const room = (own.maxLength ?? Number.POSITIVE_INFINITY) - (slots.length - texts.length);
      if (room < texts.length)
        throw new UserError(
          `A maxLength of ${own.maxLength} leaves no room beside the special tokens. Raise it.`,
        );
      const lengths = texts.map(({ length }) => length);
      const kept = longestFirst(lengths, room);
      const parts = slots.map((slot) =>
        'id' in slot ? [slot.id] : texts[slot.text].slice(0, kept[slot.text]),
      );
      return {
        ids: parts.flat(),
        segments: parts.flatMap((part, at) => part.map(() => slots[at].segment)),
        offset: slots.findIndex((slot) => 'text' in slot),
        kept,
        isTruncated: lengths.some((length, at) => length > kept[at]),
      };
    },
    decode(ids, keepsSpecial = false) {
      const known = Array.from(ids).filter((id) => theirs.id_to_token(id) !== undefined);
      const options = {
        skip_special_tokens: !keepsSpecial,
        clean_up_tokenization_spaces: config.clean_up_tokenization_spaces ?? false,
      };
      return known.length > 0 ? theirs.decode(known, options) : '';
    },
    special(role) {
      const named = config[`${role}_token`];
      const names: string[] = named ? [named.content ?? named] : USUAL_NAMES[role];
      return names.map((name) => theirs.token_to_id(name)).find((id) => id !== undefined);
    },
    isSpecial: (id) => added.get(id)?.special ?? false,
  };
}

const made = new WeakMap<OwnColumn, OwnTokenizer>();

export function ownTokenizer(column: OwnColumn): OwnTokenizer {
  return remember(made, column, () => create(column));
}
