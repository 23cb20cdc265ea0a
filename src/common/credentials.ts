// Keeps passwords and tokens out of all that pipe writes or shows.
// As a pipeline is read, each is replaced by a placeholder, and only the code that hands it to its user puts it back.
import { scryptSync } from 'node:crypto';
import { unescape as urlDecoded, escape as urlEncoded } from 'node:querystring';
import { mapValues, remember } from './collections.ts';
import { UserError } from './errors.ts';
import { isPlainObject } from './identity.ts';

/** In machine learning, most tokens are pieces of text: `padToken`, `maxToken`, `costPerToken`. */
const TEXT_TOKEN =
  /\b(pad|padding|bos|eos|unk|unknown|oov|mask|cls|class|sep|separator|start|end|stop|first|last|next|special|blank|null|image|placeholder|sentinel|instance|trigger|prompt|prefix|suffix|target|label|audio|text|word|lang|language|task|max|min|num|per|by) token$/;
const KEY_OWNERS =
  'api|access|secret|private|auth|account|app|client|license|licence|master|service|signing|encryption|subscription|kaggle|openai|anthropic|wandb|comet|hf';
const PASS_OWNERS = 'db|database|user|admin|root|smtp|mail|ftp|ssh|proxy|mysql|pg|postgres|redis';
const TOKEN_OWNERS = 'api|access|auth|bearer|session|refresh|bot|hf|hub|github|gitlab|slack|wandb';
const LAST_WORD =
  /(token|password|passwd|passphrase|secret|credential)$|\b(secrets|credentials|auth|authorization|bearer|cookie)$/;
const ANY_WORD = new RegExp(
  `\\b(passwords?|passwd|passphrase|secret|(${TOKEN_OWNERS}) ?token|(${KEY_OWNERS}) ?key|(${PASS_OWNERS}) ?(pass|pwd|pw))\\b`,
);
/** These say where a credential is, or what it is like. */
const ABOUT_ONE = /\b(file|path|dir|folder|url|name|env|var|length|size|bits|type|count|column|field)$/;

const verdicts = new Map<string, boolean>();

/** True for `apiToken`, `HF_TOKEN` and `password`, and not for `maxTokens`, `padToken` or `TOKEN_FILE`. */
export function isCredentialName(name: string): boolean {
  return remember(verdicts, name, () => {
    const words = name
      .replaceAll(/(?<=[a-z\d])(?=[A-Z])/g, ' ')
      .toLowerCase()
      .replaceAll(/[^a-z]+/g, ' ')
      .trim();
    return LAST_WORD.test(words) ? !TEXT_TOKEN.test(words) : ANY_WORD.test(words) && !ABOUT_ONE.test(words);
  });
}

const URL_TEXT = /\b[a-z][a-z\d+.-]{0,30}:\/\/[^\s"'`<>]+/gi;
/** People leave `/` and `#` in a password unescaped. Digits before a `/` are a port. */
const PASSWORD = /(?<=^[^/]*\/\/[^/:]*:)(?:[^/]+|(?!\d+[/?#]).+?)(?=@)/g;
/** A token may stand in the place of the user's name. No name is that long. */
const TOKEN_AS_USER = /(?<=^http[^/]*\/\/)[\w-]{20,}(?=(:[^/]*)?@)/gi;
const QUERY_ENTRY = /(?<=[?&;]([\w.-]+)=)[^&;#|)]+/g;
const SIGNS_A_URL = /(^|-)(sig|signature|key)$/i;

export type Range = [start: number, end: number];

/** Where a text has the password of a URL, or the token or signature in its query. */
export function credentialsInUrls(text: string): Range[] {
  if (!text.includes('://')) return [];
  return [...text.matchAll(URL_TEXT)].flatMap(({ 0: url, index: offset }) => {
    const signing = [...url.matchAll(QUERY_ENTRY)].filter(
      ([, name]) => isCredentialName(name) || SIGNS_A_URL.test(name),
    );
    return [...url.matchAll(PASSWORD), ...url.matchAll(TOKEN_AS_USER), ...signing].map(
      ({ 0: value, index }): Range => [offset + index, offset + index + value.length],
    );
  });
}

const ASSIGNMENT =
  /(?<![\w-])(?:([\w-]+)["']?(?:=|:\s+)|(--[\w-]+) +)(?:Bearer |Basic )?(?=("[^"\n]*"|'[^'\n]*'|[^\s,&;})"']+))/g;

/** Where a text has `password: VALUE`, `HF_TOKEN=VALUE` or `--api-key VALUE`. */
export function credentialsInAssignments(text: string): Range[] {
  return [...text.matchAll(ASSIGNMENT)].flatMap(({ 0: lead, 1: name, 2: flag, 3: value, index }): Range[] => {
    const quotes = /^["']/.test(value) ? 1 : 0;
    const start = index + lead.length;
    return isCredentialName(name ?? flag) ? [[start + quotes, start + value.length - quotes]] : [];
  });
}

/** Workers and Slurm jobs get the values in this variable, since no file may hold them. */
const HANDED_OVER = 'PIPE_CREDENTIALS';
const PLACEHOLDER = /hidden-(\w+)-[0-9a-f]{24}/g;
const MASK = '***';
/** Hiding a shorter text would garble a log, and give the text away by what is left. */
const SHORTEST_REDACTED = 4;
const SHORTEST_INHERITED = 8;

/** By placeholder. */
const values = new Map<string, string>(JSON.parse(process.env[HANDED_OVER] ?? '[]'));
delete process.env[HANDED_OVER];

const placeholders = new Map<string, string>();

/**
 * The text that stands for a credential in options and keys. Another value gives another key, so nothing stale is served.
 * The hash is a slow one, since a key may be shared and a password guessed.
 */
export function conceal(name: string, value: string): string {
  return remember(placeholders, `${name}\0${value}`, () => {
    const label = name.replaceAll(/\W/g, '_');
    const placeholder = `hidden-${label}-${scryptSync(value, `pipe ${label}`, 12).toString('hex')}`;
    values.set(placeholder, value);
    return placeholder;
  });
}

export function hasCredentials(): boolean {
  return values.size > 0;
}

/** The name of the first credential that a text stands for, if any. */
export function concealedIn(text: string): string | undefined {
  return new RegExp(PLACEHOLDER).exec(text)?.[1];
}

function mapTexts<Value>(value: Value, change: (text: string) => string): Value {
  if (typeof value === 'string') return change(value) as Value;
  if (Array.isArray(value)) return value.map((item) => mapTexts(item, change)) as Value;
  return isPlainObject(value) ? (mapValues(value, (item) => mapTexts(item, change)) as Value) : value;
}

/** Plain data with its credentials put back, for the program or the server that needs them. */
export function reveal<Value>(value: Value): Value {
  return mapTexts(value, (text) =>
    text.replaceAll(PLACEHOLDER, (placeholder, name) => {
      const found = values.get(placeholder);
      if (found !== undefined) return found;
      throw new UserError(
        `This needs the credential ${name}, which pipe never stores. Run it from its pipeline, and give the value again.`,
      );
    }),
  );
}

/** For the environment of pipe's own child processes. */
export function credentialVariables(): Record<string, string> {
  return hasCredentials() ? { [HANDED_OVER]: JSON.stringify([...values]) } : {};
}

let inherited: string[] | undefined;

/** Longest first, so that one which holds another is hidden whole. */
export function credentialValues(): string[] {
  inherited ??= Object.entries(process.env).flatMap(([name, value = '']) =>
    isCredentialName(name) && value.length >= SHORTEST_INHERITED ? value : [],
  );
  // Output is read line by line, and a private key has several.
  return [...values.values(), ...inherited]
    .flatMap((value) => [...value.split('\n'), urlEncoded(Buffer.from(value).toString()), urlDecoded(value)])
    .filter((value) => value.length >= SHORTEST_REDACTED)
    .sort((a, b) => b.length - a.length);
}

export function replaceRanges(text: string, ranges: Range[], change: (part: string) => string): string {
  let [result, at] = ['', 0];
  for (const [start, end] of ranges.toSorted((a, b) => a[0] - b[0])) {
    if (start < at) continue;
    result += text.slice(at, start) + change(text.slice(start, end));
    at = end;
  }
  return result + text.slice(at);
}

export function concealUrls(text: string): string {
  return replaceRanges(text, credentialsInUrls(text), (part) => conceal('password', part));
}

/** A message, or a line that a program printed, with no credential in it. */
export function redact(text: string): string {
  const plain = credentialValues().reduce((rest, value) => rest.replaceAll(value, MASK), text);
  return withoutPlaceholders(replaceRanges(plain, credentialsInUrls(plain), () => MASK));
}

const QUOTED_VALUE = /(?<![\w-])([\w-]+)["']?\s*[:=]\s*["'`][^"'`\n]{6,}/g;

/** Whether a program's code quotes a known credential, or gives a text to a name such as `apiKey`. */
export function quotesCredential(code: string): boolean {
  return redact(code) !== code || [...code.matchAll(QUOTED_VALUE)].some(([, name]) => isCredentialName(name));
}

export function redactAll<Value>(value: Value): Value {
  return mapTexts(value, redact);
}

/** Options as a person should see them. */
export function withoutPlaceholders<Value>(value: Value): Value {
  return mapTexts(value, (text) => text.replaceAll(PLACEHOLDER, MASK));
}

/** A line of a pipeline, which may not have been understood yet. It keeps its length, so that an underline still fits. */
export function maskSource(line: string): string {
  const stars = (part: string): string => (/^(\$|\?\?\?)/.test(part) ? part : '*'.repeat(part.length));
  const plain = credentialValues().reduce((rest, value) => rest.replaceAll(value, stars), line);
  return replaceRanges(plain, [...credentialsInUrls(plain), ...credentialsInAssignments(plain)], stars);
}
