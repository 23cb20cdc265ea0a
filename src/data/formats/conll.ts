// The format `conll`: a word and its tag on each line, and a blank line after each sentence.
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { count } from '../../common/schema.ts';
import { filesIn } from './files.ts';
import { groupOf } from './folders.ts';
import { type Reading, readers, type SourceFile } from './reader.ts';
import { encodingOption, linesOf } from './text-files.ts';

export const CONLL_EXTENSIONS = ['conll', 'conllu', 'iob', 'iob2', 'bio'];
const EXTENSIONS = [...CONLL_EXTENSIONS, 'tsv', 'txt'];

type Line = [text: string, line: number];

/** What the lines of one file share. Columns count from 1. */
interface Layout {
  delimiter: RegExp;
  width: number;
  word: number;
  tag: number;
  /** CoNLL-U, whose first column numbers the words. */
  isUniversal: boolean;
}

async function* sentencesIn(file: SourceFile, reading: Reading): AsyncGenerator<Line[]> {
  let lines: Line[] = [];
  for await (const line of linesOf(file, reading)) {
    if (line[0] && !line[0].startsWith('-DOCSTART-')) lines.push(line);
    else if (lines.length > 0) {
      yield lines;
      lines = [];
    }
  }
  if (lines.length > 0) yield lines;
}

/** By the first line that cannot be a comment. */
async function layoutOf(file: SourceFile, reading: Reading): Promise<Layout | undefined> {
  for await (const lines of sentencesIn(file, reading)) {
    const [text] = lines.find(([each]) => !each.startsWith('#')) ?? [];
    if (text === undefined) continue;
    const delimiter = text.includes('\t') ? / *\t */ : / +/;
    const { length: width, 0: first } = text.split(delimiter);
    const isUniversal = width === 10 && /^1(-\d+)?$/.test(first);
    return {
      delimiter,
      width,
      isUniversal,
      ...(isUniversal ? { word: 2, tag: 4 } : { word: 1, tag: width }),
    };
  }
  return undefined;
}

/** A word may be `#` or start with it, so a comment is told by its form, and only above a sentence. */
function isComment(text: string, { delimiter, width }: Layout): boolean {
  return text.startsWith('#') && (text.split(delimiter).length !== width || /^# (id |\S+ = )/.test(text));
}

/** `above` is the line before it in its sentence. */
function checkNumber(number: string, above: string | false, place: string): void {
  if (!/^\d+([-.]\d+)?$/.test(number))
    throw new UserError(`${place}, starts with "${number}", where CoNLL-U numbers the word. Mend it.`);
  if (number === '1' && above && !/^(1-|0\.)/.test(above))
    throw new UserError(`${place}, starts a new sentence. Put a blank line above it.`);
}

function rowsOf(lines: readonly Line[], layout: Layout, { name }: SourceFile, { warn }: Reading): string[][] {
  const start = lines.findIndex(([text]) => !isComment(text, layout));
  const comments = start < 0 ? lines : lines.slice(0, start);
  if (comments.some(([text]) => /^#[^\s#]/.test(text)))
    warn(
      `${name} has lines above a sentence that start with # and have other columns than a word. They are skipped as comments.`,
    );
  const rows = lines.slice(comments.length).map(([text, line], at) => {
    const cells = text.split(layout.delimiter);
    if (layout.isUniversal)
      checkNumber(cells[0], at > 0 && lines[start + at - 1][0], `${name}, line ${line}`);
    if (cells.length === layout.width) return cells;
    throw new UserError(
      `${name}, line ${line}, has ${counted(cells.length, 'column')}, but the first word has ${layout.width}. Mend it, or take it out.`,
    );
  });
  // 3-4 is a contraction, whose words follow it, and 5.1 a word that the sentence leaves out.
  return layout.isUniversal ? rows.filter(([number]) => /^\d+$/.test(number)) : rows;
}

function checkColumns({ width, word, tag }: Layout, { name }: SourceFile): void {
  if (Math.max(word, tag) > width)
    throw new UserError(
      `${name} has ${counted(width, 'column')}, so there is no column ${Math.max(word, tag)}.`,
    );
  if (word === tag)
    throw new UserError(
      `In ${name}, column ${word} would hold both the words and their tags. Put a space or a tab between them, or set the format's \`word\` and \`tag\`.`,
    );
}

readers.define({
  type: 'conll',
  version: 2,
  description:
    'Tagged words, one on each line, with a blank line after each sentence. A split is a file, or a folder of them.',
  options: {
    word: count
      .optional()
      .describe('The column of the words, counting from 1. Default: the first, or 2 in CoNLL-U.'),
    tag: count.optional().describe('The column of the tags. Default: the last, or 4 in CoNLL-U.'),
    encoding: encodingOption,
  },
  create: ({ word, tag, encoding }) => ({
    takes: ['groupBy'],
    folder: { extensions: EXTENSIONS },
    async *read({ inputs }, given) {
      const reading = { ...given, encoding };
      for (const file of filesIn(inputs, EXTENSIONS, reading)) {
        const usual = await layoutOf(file, reading);
        if (!usual) continue;
        const layout = { ...usual, word: word ?? usual.word, tag: tag ?? usual.tag };
        if (!reading.forModel) checkColumns(layout, file);
        for await (const lines of sentencesIn(file, reading)) {
          const rows = rowsOf(lines, layout, file, reading);
          if (rows.length === 0) continue;
          const [words, tags] = [layout.word, layout.tag].map((column) => rows.map((row) => row[column - 1]));
          yield {
            name: `${file.name}, line ${lines[0][1]}`,
            inputs: [{ kind: 'text', text: words.join(' '), words, tokens: { type: 'words' } }],
            target: { kind: 'tags', tags },
            group: groupOf(file, reading),
          };
        }
      }
    },
  }),
});
