// Reads the metrics that a command wrote to the file named by $PIPE_METRICS.
import { existsSync, readFileSync } from 'node:fs';
import { errorMessage, UserError } from '../../common/errors.ts';
import { isPlainObject } from '../../common/identity.ts';
import { decodeText } from '../../common/text.ts';

/** Python's json module writes these as bare words, which JSON does not allow. */
const NOT_FINITE = /"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)/g;

function flattened(value: unknown, path: string): [string, number][] {
  if (isPlainObject(value))
    return Object.entries(value).flatMap(([name, item]) => flattened(item, path ? `${path}.${name}` : name));
  const isNotFinite = typeof value === 'string' && /^(NaN|-?Infinity)$/.test(value);
  if (typeof value === 'number' || typeof value === 'boolean' || isNotFinite) return [[path, Number(value)]];
  throw new UserError(`The command's metric "${path}" is ${JSON.stringify(value)}. Metrics must be numbers.`);
}

/** Takes NaN and the infinities too, which become texts. */
export function parseWithNotFinite(bytes: Uint8Array): unknown {
  return JSON.parse(decodeText(bytes).replaceAll(NOT_FINITE, (text, bare) => (bare ? `"${bare}"` : text)));
}

export function metricsIn(json: Record<string, unknown>): Record<string, number> {
  return Object.fromEntries(flattened(json, ''));
}

export function readMetrics(path: string): Record<string, number> {
  if (!existsSync(path)) return {};
  const advice = 'Write one JSON object of numbers to $PIPE_METRICS, such as {"rows": 120}.';
  let json: unknown;
  try {
    json = parseWithNotFinite(readFileSync(path));
  } catch (error) {
    throw new UserError(`The command's metrics are not JSON (${errorMessage(error)}). ${advice}`);
  }
  if (!isPlainObject(json)) throw new UserError(`The command's metrics have no names. ${advice}`);
  return metricsIn(json);
}
