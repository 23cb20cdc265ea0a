// The formats `text`, for language models, and `parallelText`, for one text as the answer to another.
import * as z from 'zod';
import { chunks } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { count } from '../../common/schema.ts';
import { decodeText } from '../../common/text.ts';
import { inputColumn } from './arrays.ts';
import { isNpy, parseIdx, parseNpy } from './binary.ts';
import { type RawColumn, readBytes, readers, type SourceFile } from './reader.ts';

const unit = z.enum(['characters', 'words']);

type Unit = z.output<typeof unit>;

function tokenise(text: string, by: Unit): string[] {
  return by === 'words' ? text.split(/\s+/).filter(Boolean) : [...text];
}

function textOf(file: SourceFile): string {
  return decodeText(readBytes(file)).normalize('NFC');
}

function textColumn(rows: string[][], by: Unit, { name }: SourceFile): RawColumn {
  return { kind: 'text', rows, separator: by === 'words' ? ' ' : '', file: name };
}

/** A blank line in the middle is an empty sample, since leaving it out would pair the later lines wrongly. */
function linesColumn(file: SourceFile, by: Unit): RawColumn {
  const text = textOf(file).trimEnd();
  const rows = text === '' ? [] : text.split('\n').map((line) => tokenise(line.trim(), by));
  return textColumn(rows, by, file);
}

function arrayColumn(file: SourceFile): RawColumn {
  const bytes = readBytes(file);
  return inputColumn((isNpy(bytes) ? parseNpy : parseIdx)(bytes, file.name), file.name);
}

readers.define({
  type: 'text',
  version: 1,
  description: 'A text to be continued, for a language model. A split is the path of one file.',
  options: {
    tokens: unit.default('characters').describe('What one token is.'),
    length: count
      .optional()
      .describe('Cuts the text into samples of this many tokens. Without it, each line is a sample.'),
  },
  create: ({ tokens, length }) => ({
    roles: ['text'],
    read({ text }) {
      if (length)
        return {
          inputs: [],
          targets: textColumn(chunks(tokenise(textOf(text).trim(), tokens), length), tokens, text),
        };
      const rows = textOf(text)
        .split('\n')
        .map((line) => tokenise(line.trim(), tokens));
      return {
        inputs: [],
        targets: textColumn(
          rows.filter((row) => row.length > 0),
          tokens,
          text,
        ),
      };
    },
  }),
});

readers.define({
  type: 'parallelText',
  version: 1,
  description:
    'Files that pair up line by line. A split has `targets`, and any of `inputs` (text), `images` and `frames` (npy or IDX arrays).',
  options: {
    inputTokens: unit.default('words').describe('What one token of `inputs` is.'),
    targetTokens: unit.default('words').describe('What one token of `targets` is.'),
  },
  create: ({ inputTokens, targetTokens }) => ({
    roles: ['inputs', 'targets', 'images', 'frames'],
    read({ inputs, targets, images, frames }) {
      const arrays = [images, frames].filter(Boolean).map(arrayColumn);
      const columns = inputs ? [linesColumn(inputs, inputTokens), ...arrays] : arrays;
      if (columns.length === 0) throw new UserError('This split needs `inputs`, `images` or `frames`.');
      return { inputs: columns, targets: targets && linesColumn(targets, targetTokens) };
    },
  }),
});
