// The formats `text`, for language models, and `parallelText`, for one text as the answer to another.
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { count } from '../../common/schema.ts';
import type { Axes } from '../columns.ts';
import { axesVersion, inputsIn, sampleName } from './arrays.ts';
import { axesOption } from './axes.ts';
import { arrayFormatOf, openIdx, openNpy } from './binary.ts';
import { filesIn, unpacked } from './files.ts';
import { groupOf } from './folders.ts';
import { type Block, type Reading, readers, type SourceFile, type Tokens, type Value } from './reader.ts';
import { passagesOf, tokenBlocks } from './running-text.ts';
import { encodingOption, linesOf } from './text-files.ts';
import { ownColumnOf, tokensOption } from './tokens.ts';

export const TEXT_EXTENSIONS = ['txt', 'text', 'md'];

/** Each sample of a file, with its place. */
type Cutter = (
  file: SourceFile,
  reading: Reading,
) => AsyncIterable<[place: string, text: string, block?: Block]>;

async function* lines(file: SourceFile, reading: Reading): ReturnType<Cutter> {
  for await (const [text, line] of linesOf(file, reading)) if (text) yield [`line ${line}`, text];
}

function cutterFor(tokens: Tokens, length: number | undefined, block: number | undefined): Cutter {
  const own = block && ownColumnOf(tokens);
  if (own) return (file, reading) => tokenBlocks(file, reading, own, block);
  const size = block ?? length;
  if (!size) return lines;
  const unit = tokens.type === 'characters' ? /./gsu : /\s*\S+/g;
  return async function* (file, reading) {
    for await (const [text, line] of passagesOf(file, reading, unit, size, block ? 1 : 0))
      yield [`line ${line}`, text, block ? { length: block } : undefined];
  };
}

function checkBlock(tokens: Tokens, length: number | undefined): void {
  if (length) throw new UserError('`length` and `block` both say how the text is cut. Keep one.', ['block']);
  if (tokens.type === 'bpe')
    throw new UserError('BPE is learned from the samples, so it cannot cut them. Use `length`.', ['block']);
}

readers.define({
  type: 'text',
  version: 2,
  description: 'Text to be continued, for a language model. A split is a file, or a folder of .txt files.',
  options: {
    tokens: tokensOption('characters', 'the text'),
    length: count
      .optional()
      .describe(
        'Cuts each file into samples of this many characters, or for other `tokens` words, with all of its white space. Without it, each line is a sample, and is trimmed.',
      ),
    block: count
      .optional()
      .describe(
        'Cuts each file into blocks of this many `tokens`, and the model predicts the next token after each. No start or end token is added.',
      ),
    encoding: encodingOption,
  },
  create({ tokens, length, block: blockLength, encoding }) {
    if (blockLength) checkBlock(tokens, length);
    return {
      roles: ['text'],
      folder: { extensions: TEXT_EXTENSIONS },
      takes: ['groupBy'],
      async *read({ text: source }, reading) {
        const cut = cutterFor(tokens, length, blockLength);
        for (const file of filesIn(source, TEXT_EXTENSIONS, reading)) {
          const group = groupOf(file, reading);
          for await (const [place, text, block] of cut(file, { ...reading, encoding }))
            yield {
              name: `${file.name}, ${place}`,
              inputs: [],
              target: { kind: 'text', text, tokens, block },
              group,
            };
        }
      },
    };
  },
});

type Entry = { name: string; value(): Value };

/** A blank line in the middle is an empty sample, since leaving it out would pair the later lines wrongly. */
async function* textEntries(file: SourceFile, tokens: Tokens, reading: Reading): AsyncGenerator<Entry> {
  for await (const [text, line] of linesOf(file, reading))
    yield { name: `${file.name}, line ${line}`, value: () => ({ kind: 'text', text, tokens }) };
}

async function* arrayEntries(packed: SourceFile, reading: Reading, axes?: Axes): AsyncGenerator<Entry> {
  const plain = await unpacked(packed, reading);
  const file = (arrayFormatOf(plain.path) === 'idx' ? openIdx : openNpy)(plain);
  const { inputAt } = inputsIn(file, { axes }, reading);
  for (let row = 0; row < file.shape[0]; row++)
    yield { name: sampleName(file, row), value: () => inputAt(row) };
}

/** One entry of each file at a time. Throws a UserError if one ends before the others. */
export async function* inStep<Item>(
  parts: readonly [SourceFile, AsyncGenerator<Item>][],
): AsyncGenerator<Item[]> {
  try {
    for (let done = 0; ; done++) {
      const next: IteratorResult<Item>[] = [];
      for (const [, entries] of parts) next.push(await entries.next());
      const [ended, going] = [next.findIndex((each) => each.done), next.findIndex((each) => !each.done)];
      if (going < 0) return;
      if (ended >= 0) {
        let total = done + 1;
        for await (const _ of parts[going][1]) total++;
        throw new UserError(
          `${parts[going][0].name} has ${counted(total, 'sample')}, but ${parts[ended][0].name} has ${done}. They must pair up.`,
        );
      }
      yield next.map(({ value }) => value);
    }
  } finally {
    for (const [, entries] of parts) await entries.return(undefined);
  }
}

readers.define({
  type: 'parallelText',
  version: 2,
  description:
    'Files that pair up line by line. A split has `targets`, and any of `inputs` (text), `images` and `frames` (npy or IDX arrays).',
  options: {
    inputTokens: tokensOption('words', '`inputs`'),
    targetTokens: tokensOption('words', '`targets`'),
    axes: axesOption,
    encoding: encodingOption,
  },
  create: ({ inputTokens, targetTokens, axes, encoding }) => ({
    roles: ['inputs', 'targets', 'images', 'frames'],
    versionFor: axesVersion,
    async *read({ inputs, targets, images, frames }, given) {
      const reading = { ...given, encoding };
      const parts: [SourceFile, AsyncGenerator<Entry>][] = [];
      if (inputs) parts.push([inputs, textEntries(inputs, inputTokens, reading)]);
      if (axes && !images) throw new UserError('`axes` is for `images`, and this split has none.');
      if (images) parts.push([images, arrayEntries(images, reading, axes)]);
      if (frames) parts.push([frames, arrayEntries(frames, reading)]);
      const inputCount = parts.length;
      if (inputCount === 0) throw new UserError('This split needs `inputs`, `images` or `frames`.');
      if (targets) parts.push([targets, textEntries(targets, targetTokens, reading)]);
      for await (const entries of inStep(parts)) {
        yield {
          name: entries[0].name,
          inputs: () => entries.slice(0, inputCount).map(({ value }) => value()),
          target: entries.at(inputCount)?.value(),
        };
      }
    },
  }),
});
