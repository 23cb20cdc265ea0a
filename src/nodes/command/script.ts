// Turns a command with params in it into what is handed to the shell.
// A param's text never becomes part of the script. It travels as a variable, so the shell cannot read any of it as syntax.
import { UserError } from '../../common/errors.ts';

/** The user's own text, the words of a param, or the name of an input whose path goes here. */
export type Piece = string | { param: string[] } | { input: string };

export function wordsOf(piece: Exclude<Piece, string>, paths: Record<string, string>): string[] {
  return 'param' in piece ? piece.param : [paths[piece.input]];
}

export function plainText(pieces: readonly Piece[], paths: Record<string, string>): string {
  return pieces
    .map((piece) => (typeof piece === 'string' ? piece : wordsOf(piece, paths).join(' ')))
    .join('');
}

/** The pieces of shell syntax that open or close something, and escapes, comments and here-documents, which hide them. */
const SYNTAX = /\\[\s\S]|\$\(\(|\$\(|\)\)|[()'"`]|(?<!\S)#|<<-?[ \t]*(['"]?)(\w+)\1/g;

type Place = 'bare' | 'singleQuotes' | 'expanding' | 'literal';

/** How the shell would read a word that came at the end of `script`. */
function placeAfter(script: string): Place {
  // What closes each thing that is open, innermost last.
  const open: string[] = [];
  const syntax = new RegExp(SYNTAX);
  const skipTo = (end: RegExp): boolean => {
    const found = end.exec(script.slice(syntax.lastIndex));
    if (found) syntax.lastIndex += found.index + found[0].length;
    return found !== null;
  };

  for (let match = syntax.exec(script); match; match = syntax.exec(script)) {
    const [token, quote, endWord] = match;
    if (token === open.at(-1)) open.pop();
    else if (token === '$((') open.push('))');
    else if (token === '$(') open.push(')');
    else if (token === '"' || token === '`') open.push(token);
    else if (open.at(-1) === '"' || open.at(-1) === '))') continue;
    else if (token === '(') open.push(')');
    else if (token === '))') open.splice(open.at(-2) === ')' ? -2 : -1);
    else if (token === '#' && !skipTo(/\n/)) return 'bare';
    else if (token === "'" && !skipTo(/'/)) return 'singleQuotes';
    else if (
      endWord &&
      script.includes('\n', syntax.lastIndex) &&
      !skipTo(new RegExp(`\\n\\t*${endWord}\\n`))
    ) {
      return quote ? 'literal' : 'expanding';
    }
  }
  return open.at(-1) === '"' || open.at(-1) === '))' ? 'expanding' : 'bare';
}

export interface Script {
  text: string;
  variables: Record<string, string>;
}

export function shellScript(pieces: readonly Piece[], paths: Record<string, string>): Script {
  const variables: Script['variables'] = {};
  const variableFor = (value: string): string => {
    const name = `PIPE_WORD_${Object.keys(variables).length}`;
    variables[name] = value;
    return `\${${name}}`;
  };
  let text = '';
  for (const piece of pieces) {
    if (typeof piece === 'string') {
      text += piece;
      continue;
    }
    const place = placeAfter(text);
    const words = wordsOf(piece, paths);
    if (place === 'literal') {
      throw new UserError(
        'A param cannot go into a here-document with a quoted end word. Hand it over under `env`.',
        ['run'],
      );
    }
    if (place === 'bare') text += words.map((word) => `"${variableFor(word)}"`).join(' ');
    else
      text += place === 'singleQuotes' ? `'"${variableFor(words.join(' '))}"'` : variableFor(words.join(' '));
  }
  return { text, variables };
}
