import type * as z from 'zod';
import type { OptionPath } from '../../common/errors.ts';
import { complain } from '../../common/schema.ts';

/** Each reports a problem, and points at an option's value or at its name. An empty path is the whole node. */
export type Problems = Record<'atValue' | 'atKey', (path: OptionPath, message: string) => void>;

/** Adds rules about which options go together. They are checked once each option is valid by itself. */
export function withRules<Schema extends z.ZodType>(
  schema: Schema,
  rules: (options: z.output<Schema>, problems: Problems) => void,
): Schema {
  return schema.superRefine(
    (options, context) =>
      rules(options, {
        atValue: (path, message) => complain(context, message, path),
        atKey: (path, message) => complain(context, message, path, true),
      }),
    { when: ({ issues }) => issues.length === 0 },
  );
}
