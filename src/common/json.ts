// JSON in which NaN and the infinities survive.
import { isPlainObject } from './identity.ts';

export function toJson(value: unknown): string {
  return JSON.stringify(value, (_, item) =>
    typeof item === 'number' && !Number.isFinite(item) ? { $number: String(item) } : item,
  );
}

function reviveNumber(_: string, item: unknown): unknown {
  return isPlainObject(item) && typeof item.$number === 'string' ? Number(item.$number) : item;
}

export function fromJson<Content>(text: string): Content {
  return JSON.parse(text, text.includes('"$number"') ? reviveNumber : undefined);
}
