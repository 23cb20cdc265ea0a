// Text files as editors save them: UTF-8, UTF-16 or Windows-1252.
import { isUtf8 } from 'node:buffer';
import { errorMessage, UserError } from './errors.ts';

/** UTF-16 starts with a byte-order mark, or else with an ASCII character, of which one byte is zero. */
export function encodingOf(bytes: Uint8Array): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first > 0 && second === 0)) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second > 0)) return 'utf-16be';
  return isUtf8(bytes) ? 'utf-8' : 'windows-1252';
}

/** The text, with no byte-order mark and with `\n` line ends. */
export function decodeText(bytes: Uint8Array): string {
  const decoder = new TextDecoder(encodingOf(bytes));
  // Without `stream`, Node 20 decodes Windows-1252 as Latin-1, and so loses curly quotes, dashes and the euro sign.
  const text = decoder.decode(bytes, { stream: true }) + decoder.decode();
  return text.replaceAll(/\r\n?/g, '\n');
}

export function decodeJson(bytes: Uint8Array, name: string): unknown {
  try {
    return JSON.parse(decodeText(bytes));
  } catch (error) {
    throw new UserError(`${name} is not JSON: ${errorMessage(error)}.`);
  }
}

/** JSON as a file that people read. */
export function jsonText(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}
