// Layers, losses, optimizers and the like are components: named, versioned, and chosen in YAML by `type`.
import * as z from 'zod';
import { UserError } from './errors.ts';
import { isPlainObject } from './identity.ts';
import { checkInner, complain, withForms } from './schema.ts';
import { suggestion } from './wording.ts';

/** A component as a pipeline chose it, with its defaults filled in. It goes into keys as it is. */
export interface Choice {
  type: string;
  version: number | string;
  [option: string]: unknown;
}

export interface Component<Shape extends z.ZodRawShape, Implementation> {
  type: string;
  /** Raise it whenever the component's results change, so that stored ones are not reused. */
  version: number | string;
  description: string;
  options: Shape;
  /** Fills in the defaults that depend on other options, so that spelling one out changes no key. */
  derive?(options: z.output<z.ZodObject<Shape>>): Partial<z.output<z.ZodObject<Shape>>>;
  /** May throw a UserError for options that do not go together. It must not use `tf`; what it returns may. */
  create(options: z.output<z.ZodObject<Shape>>): Implementation;
}

export interface Registry<Implementation, Common = unknown> {
  kind: string;
  /** The schema of an option that takes a component of this kind. */
  schema: z.ZodType<Choice & Common>;
  /** Options that every component of this kind has. */
  common: z.ZodRawShape;
  define<Shape extends z.ZodRawShape>(component: Component<Shape, Implementation>): void;
  create(choice: Choice): Implementation;
  /** As `schema` would read `input`. For defaults, and for choices read back from a file. */
  choose(input: unknown): Choice & Common;
  all(): Component<z.ZodRawShape, Implementation>[];
}

export function createRegistry<Implementation, Common extends z.ZodRawShape = Record<never, never>>(
  kind: string,
  common: Common = {} as Common,
): Registry<Implementation, z.output<z.ZodObject<Common>>> {
  type Chosen = Choice & z.output<z.ZodObject<Common>>;
  const components = new Map<string, Component<z.ZodRawShape, Implementation>>();
  const schemas = new Map<string, z.ZodType<Record<string, unknown>>>();

  function schemaOf({
    type,
    options,
  }: Component<z.ZodRawShape, Implementation>): z.ZodType<Record<string, unknown>> {
    if (!schemas.has(type)) schemas.set(type, z.strictObject({ ...common, ...options }));
    return schemas.get(type) as z.ZodType<Record<string, unknown>>;
  }

  function read(input: unknown, context: z.RefinementCtx): Chosen {
    if (input === undefined) return complain(context, 'is missing. Add it.');
    const { type, ...given } = isPlainObject(input) ? input : { type: input };
    const names = [...components.keys()];
    if (typeof type !== 'string')
      return complain(context, `This ${kind} needs a \`type\`. ${suggestion('', names)}`);
    const component = components.get(type);
    if (!component)
      return complain(context, `Unknown ${kind} "${type}". ${suggestion(type, names)}`, ['type']);

    const parsed = checkInner(schemaOf(component), given, context);
    if (context.issues.length > 0) return z.NEVER;
    const options = { ...parsed, ...component.derive?.(parsed) };
    try {
      component.create(options);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return complain(context, error.message, error.option);
    }
    return { type, version: component.version, ...options } as Chosen;
  }

  const all = (): Component<z.ZodRawShape, Implementation>[] => [...components.values()];
  const schema = withForms(z.unknown().transform(read), {
    kind: 'component',
    registry: { kind, common, all },
  }).meta({ kind });
  return {
    kind,
    common,
    schema,
    all,
    choose: (input) => schema.parse(input),
    define(component) {
      if (components.has(component.type))
        throw new UserError(`The ${kind} "${component.type}" is defined twice.`);
      components.set(component.type, component as Component<z.ZodRawShape, Implementation>);
    },
    create(choice) {
      const component = components.get(choice.type);
      if (!component) throw new UserError(`Unknown ${kind} "${choice.type}".`);
      return component.create(choice);
    },
  };
}

/** A choice as a pipeline would spell it: without the versions that were stamped on it. */
export function withoutVersions(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutVersions);
  if (!isPlainObject(value)) return value;
  const entries = Object.entries(value).filter(([name]) => name !== 'version' || !('type' in value));
  return Object.fromEntries(entries.map(([name, item]) => [name, withoutVersions(item)]));
}
