// The one place where bytes become text. jschardet tells the encoding, and the Encoding Standard's decoder reads it.
import { isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import { errorMessage, UserError } from './errors.ts';

// Both are slow to load, and UTF-8 needs neither. jschardet's version is pinned, since another may guess otherwise.
const load = createRequire(import.meta.url);
const guesser = (): typeof import('jschardet') => load('jschardet');
const standard = (): typeof import('@exodus/bytes/encoding.js') => load('@exodus/bytes/encoding.js');

/** What Excel and Notepad save text as, besides UTF-8: Python's names, which jschardet uses, and the standard's. */
const ENCODINGS: Record<string, string> = {
  ...Object.fromEntries([0, 1, 2, 3, 4, 5, 6, 7].map((last) => [`cp125${last}`, `windows-125${last}`])),
  cp874: 'windows-874',
  cp932: 'shift_jis',
  cp949: 'euc-kr',
  gb18030: 'gb18030',
  big5hkscs: 'big5',
  'utf-16-le': 'utf-16le',
  'utf-16-be': 'utf-16be',
};

/** One in eight short Western tables looks a little more like another alphabet, but hardly any twice as much. */
const PRIOR: Record<string, number> = { cp1252: 2 };

/** The standard's name for an encoding, given any of its labels or a usual name in Python. */
export function encodingNamed(label: string): string | undefined {
  const name = label.toLowerCase();
  const aliases: Record<string, string> = { ...ENCODINGS, cp936: 'gbk', cp950: 'big5', 'latin-1': 'latin1' };
  const found = standard().normalizeEncoding(Object.hasOwn(aliases, name) ? aliases[name] : name);
  return found && found !== 'replacement' ? found : undefined;
}

export function encodingOf(bytes: Uint8Array): string {
  if (isUtf8(bytes) && !bytes.includes(0)) return 'utf-8';
  const marked = standard().getBOMEncoding(bytes);
  if (marked) return marked;
  const options = { includeEncodings: Object.keys(ENCODINGS), ignoreThreshold: true, compatNames: false };
  const [best] = guesser()
    .chardet.detectAll(bytes, options)
    .map(({ encoding, confidence }) => ({ encoding, odds: confidence * (PRIOR[encoding ?? ''] ?? 1) }))
    .sort((a, b) => b.odds - a.odds);
  return ENCODINGS[best.encoding ?? 'cp1252'];
}

/** With `fatal`, it throws a TypeError for bytes that the encoding lacks. Node's own misreads some legacy encodings. */
export function decoderOf(encoding: string, fatal = false): InstanceType<typeof TextDecoder> {
  return new (encoding === 'utf-8' ? TextDecoder : standard().TextDecoder)(encoding, { fatal });
}

/** The text, with no byte-order mark and with `\n` line ends. */
export function decodeText(bytes: Uint8Array): string {
  return decoderOf(encodingOf(bytes)).decode(bytes).replaceAll(/\r\n?/g, '\n');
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
