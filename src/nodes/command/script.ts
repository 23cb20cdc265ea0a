// Turns a command with params in it into what is handed to the shell.
// A param's text travels in a variable, so the shell cannot read any of it as syntax.
import { forEachChild, type HereDoc, parse, type SyntaxNode } from 'unbash';
import { UserError } from '../../common/errors.ts';

/** The user's own text, the words of a param, or the name of an input whose path goes here. */
export type Piece = string | { param: string[] } | { input: string };

function wordsOf(piece: Exclude<Piece, string>, paths: Record<string, string>): string[] {
  return 'param' in piece ? piece.param : [paths[piece.input]];
}

export function plainText(pieces: readonly Piece[], paths: Record<string, string>): string {
  return pieces
    .map((piece) => (typeof piece === 'string' ? piece : wordsOf(piece, paths).join(' ')))
    .join('');
}

const WORD_VARIABLE = 'PIPE_WORD_';
const MARK = /\$\{PIPE_PARAM_(\d+)\}/g;

/** By the number of each param: the single quotes or the quoted here-document in which the shell expands nothing. */
function literalPlaces(marked: string): Map<number, SyntaxNode> {
  const places = new Map<number, SyntaxNode>();
  function visit(node: SyntaxNode): void {
    const isQuotedDocument = node.type === 'HereDoc' && node.delimiter?.quoted;
    const isText = node.type === 'SingleQuoted' || node.type === 'AnsiCQuoted';
    const text = isQuotedDocument ? node.body.text : isText ? node.text : '';
    for (const [, number] of text.matchAll(MARK)) places.set(Number(number), node);
    forEachChild(node, visit);
  }
  visit(parse(marked));
  return places;
}

/** Such a document is plain text to the shell, so the param goes into it as it is. */
function checkFitsDocument(text: string, { delimiter, operator }: HereDoc): void {
  const stripsTabs = operator === '<<-' && /(^|\n)\t/.test(text);
  if (!stripsTabs && !text.split('\n').includes(delimiter?.value ?? '')) return;
  const problem = stripsTabs
    ? 'starts with a tab, which <<- would remove. Use <<'
    : `is the here-document's end word, ${delimiter?.value}. Choose another`;
  throw new UserError(`A line of a param ${problem}, or hand the param over under \`env\`.`, ['run']);
}

/** Gives the script's text, and the variables that hold its params. */
export function shellScript(pieces: readonly Piece[], paths: Record<string, string>) {
  const variables: Record<string, string> = {};
  /** This form gives one unchanged word outside quotes, inside double quotes, and in a here-document. */
  function expansionOf(value: string): string {
    const name = WORD_VARIABLE + Object.keys(variables).length;
    variables[name] = value;
    return `\${${name}+"$${name}"}`;
  }
  const marked = pieces
    .map((piece, at) => (typeof piece === 'string' ? piece : `\${PIPE_PARAM_${at}}`))
    .join('');
  const places = /'|<</.test(marked) ? literalPlaces(marked) : undefined;

  const texts = pieces.map((piece, at) => {
    if (typeof piece === 'string') return piece;
    const [words, place, before] = [wordsOf(piece, paths), places?.get(at), pieces[at - 1]];
    if (place?.type === 'HereDoc') {
      checkFitsDocument(words.join(' '), place);
      return words.join(' ');
    }
    if (place) return `'${expansionOf(words.join(' '))}${place.type === 'AnsiCQuoted' ? '$' : ''}'`;
    if (typeof before === 'string' && /(?<!\\)(\\\\)*\\$/.test(before))
      throw new UserError(
        'A backslash would hide the param after it from the shell. Write \\\\ for a backslash.',
        ['run'],
      );
    return words.map(expansionOf).join(' ');
  });
  return { text: texts.join(''), variables };
}
