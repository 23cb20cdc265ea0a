// Shared pieces of option schemas, and the messages for what is wrong with a value.
import * as z from 'zod';
import type { OptionPath } from './errors.ts';
import { inline, suggestion } from './format.ts';

export const count = z.int().min(1);
export const countFromZero = z.int().min(0);
export const positive = z.number().positive();
export const nonNegative = z.number().min(0);
export const share = z.number().min(0).max(1);
export const shareBelowOne = z.number().min(0).lt(1);

/** Which way a metric is better. */
export const direction = z.enum(['max', 'min']);

export type Direction = z.output<typeof direction>;

/** A name that can stand in a reference or a metric: no dots, brackets or spaces. */
export const NAME = /^[\p{L}_][\p{L}\p{N}_-]*$/u;
export const NAME_RULE = 'A name is letters, digits, _ and -, and starts with a letter or _.';
export const plainName = z.string().regex(NAME, NAME_RULE);

/** What a schema that reshapes its input accepts, for an editor, which cannot run it. */
export type Forms =
  | { kind: 'oneOrMany'; item: z.ZodType }
  | { kind: 'shorthand'; main: string }
  | { kind: 'either'; pick: (value: unknown) => z.ZodType }
  | { kind: 'component'; registry: Catalogue };

/** A registry, as far as its options go. */
export interface Catalogue {
  kind: string;
  common: z.ZodRawShape;
  all(): { type: string; description: string; options: z.ZodRawShape }[];
}

// By a pipe's first half, which `describe` and `refine` keep when they copy the pipe.
const forms = new WeakMap<z.core.$ZodType, Forms>();

export function withForms<Pipe extends { in: z.core.$ZodType }>(pipe: Pipe, accepted: Forms): Pipe {
  forms.set(pipe.in, accepted);
  return pipe;
}

export function formsOf(pipe: z.ZodPipe): Forms | undefined {
  return forms.get(pipe.in);
}

/** The name of the component that an option stands for when it is left out. */
export function defaultComponent(option: z.core.$ZodType | undefined): string | undefined {
  if (!(option instanceof z.ZodPrefault)) return undefined;
  const { innerType, defaultValue } = option.def;
  const isComponent = innerType instanceof z.ZodPipe && formsOf(innerType)?.kind === 'component';
  return isComponent && typeof defaultValue === 'string' ? defaultValue : undefined;
}

/** A list, for which a single item may stand. */
export function oneOrMany<Item extends z.ZodType>(item: Item, least = 1): z.ZodType<z.output<Item>[]> {
  const toList = (value: unknown): unknown => (value === undefined || Array.isArray(value) ? value : [value]);
  return withForms(z.preprocess(toList, z.array(item).min(least)), { kind: 'oneOrMany', item });
}

/** A map of options, for which the value of its main option may stand: `ema: 0.99`. */
export function withShorthand<Schema extends z.ZodType>(
  main: string,
  schema: Schema,
): z.ZodType<z.output<Schema>> {
  const isMap = (value: unknown): boolean => typeof value === 'object' && !Array.isArray(value);
  const toMap = (value: unknown): unknown =>
    value === undefined || isMap(value) ? value : { [main]: value };
  return withForms(z.preprocess(toMap, schema), { kind: 'shorthand', main });
}

const KINDS: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  tuple: 'a list',
  object: 'a map of options',
  record: 'a map',
};

function described(value: unknown): string {
  if (typeof value === 'string') return `the text "${value}"`;
  if (Array.isArray(value)) return 'a list';
  return typeof value === 'object' && value !== null ? 'a map' : String(value);
}

function typeHint(expected: string, value: unknown): string {
  if (expected === 'string' && typeof value !== 'object') return ' Put it in quotes.';
  if (typeof value !== 'string') return '';
  if (expected === 'boolean' && /^(yes|on|y|true)$/i.test(value)) return ' Write true.';
  if (expected === 'boolean' && /^(no|off|n|false)$/i.test(value)) return ' Write false.';
  if (expected === 'number' && /^-?\d+,\d+$/.test(value))
    return ' Write it with a decimal point, and no comma.';
  const digits = value.replaceAll('_', '');
  const isNumber =
    ['number', 'int'].includes(expected) && digits.trim() !== '' && Number.isFinite(Number(digits));
  return isNumber ? ` Write ${digits}, with no quotes.` : '';
}

function boundText(origin: string, limit: number | bigint, relation: string): string {
  if (origin === 'string') return 'cannot be empty.';
  if (origin === 'array') return `needs ${relation} ${limit} ${limit === 1 ? 'item' : 'items'}.`;
  return `must be ${relation} ${limit}.`;
}

/** A message that starts in lower case continues the option's name: "`lr` must be a number". */
function messageFor(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is missing. Add it.';
  switch (issue.code) {
    case 'invalid_type':
      return `must be ${KINDS[issue.expected] ?? issue.expected}, not ${described(issue.input)}.${typeHint(issue.expected, issue.input)}`;
    case 'too_small':
      return boundText(issue.origin, issue.minimum, issue.inclusive ? 'at least' : 'more than');
    case 'too_big':
      return boundText(issue.origin, issue.maximum, issue.inclusive ? 'at most' : 'less than');
    case 'invalid_value':
      return `cannot be "${inline(issue.input)}". ${suggestion(inline(issue.input), issue.values.map(String))}`;
    case 'invalid_key':
      return `cannot be used as a name. ${NAME_RULE}`;
    case 'unrecognized_keys': {
      const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
      return issue.keys.map((key) => `Unknown option "${key}". ${suggestion(key, known)}`).join('\0');
    }
    default:
      return undefined;
  }
}

export interface Complaint {
  path: OptionPath;
  message: string;
  /** The option's name is at fault, not its value. */
  atKey: boolean;
  isMissing: boolean;
  /** For a value of the wrong type: the right one, such as `string`. */
  expected?: string;
}

export type Checked<Value> = { value: Value; complaints?: undefined } | { complaints: Complaint[] };

function complaintsOf(issue: z.core.$ZodIssue): Complaint[] {
  const path = issue.path as OptionPath;
  if (issue.code === 'unrecognized_keys') {
    const messages = issue.message.split('\0');
    return issue.keys.map((key, index) => ({
      path: [...path, key],
      message: messages[index],
      atKey: true,
      isMissing: false,
    }));
  }
  const {
    atKey = false,
    isMissing = issue.input === undefined,
    expected = issue.code === 'invalid_type' ? issue.expected : undefined,
  } = (issue.code === 'custom' && issue.params) || {};
  return [{ path, message: issue.message, atKey, isMissing, expected }];
}

export function check<Value>(schema: z.ZodType<Value>, input: unknown): Checked<Value> {
  const result = schema.safeParse(input, { error: messageFor, reportInput: true });
  return result.success ? { value: result.data } : { complaints: result.error.issues.flatMap(complaintsOf) };
}

/** Reports a problem from inside a schema's transform or refinement. */
export function complain(
  context: z.RefinementCtx,
  message: string,
  path: OptionPath = [],
  atKey = false,
): never {
  context.issues.push({ code: 'custom', message, path: [...path], input: context.value, params: { atKey } });
  return z.NEVER;
}

/** Checks `input` from inside a transform, for a schema that depends on the value. */
export function checkInner<Value>(schema: z.ZodType<Value>, input: unknown, context: z.RefinementCtx): Value {
  const checked = check(schema, input);
  if (!checked.complaints) return checked.value;
  for (const { message, path, ...params } of checked.complaints)
    context.issues.push({ code: 'custom', message, path: [...path], input, params });
  return z.NEVER;
}

/** One of several forms, picked by looking at the value. A union could only say that none of them fits. */
export function either<Value>(pick: (value: unknown) => z.ZodType<Value>): z.ZodType<Value> {
  const schema = z.unknown().transform((value, context) => checkInner(pick(value), value, context));
  return withForms(schema, { kind: 'either', pick });
}

export function sentenceOf({ path, message }: Complaint): string {
  if (!/^[a-z]/.test(message)) return message;
  return `\`${path.findLast((segment) => typeof segment === 'string') ?? 'This'}\` ${message}`;
}
