// Layers, losses, optimizers and the like are components: named, versioned, and chosen in YAML by `type`.
import { AsyncLocalStorage } from 'node:async_hooks';
import * as z from 'zod';
import { remember } from './collections.ts';
import { UserError } from './errors.ts';
import { suggestion } from './format.ts';
import { inKeyOrder, isPlainData, isPlainObject, sameValue } from './identity.ts';
import { findLinks, type NodeLink, type PathLink } from './links.ts';
import { checkInner, complain, withForms } from './schema.ts';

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
  /** One of the built-in components, whatever a plugin has added under its name. */
  choose(input: unknown): Choice & Common;
  /** Each component that needs no option. */
  defaults(): (Choice & Common)[];
  all(): Component<z.ZodRawShape, Implementation>[];
}

type AnyComponent = Component<z.ZodRawShape, unknown>;

export interface AddedComponent {
  kind: string;
  component: AnyComponent;
}

/** A program may run several pipelines at once, each with plugins of its own. */
const inUse = new AsyncLocalStorage<readonly AddedComponent[]>();
/** Every plugin's component so far, by kind, type and version, which is all that a choice needs to find it. */
const everAdded = new Map<string, AnyComponent>();

/** Lets pipelines name these components, in the work that follows from this call. */
export function useComponents(added: readonly AddedComponent[]): void {
  for (const { kind, component } of added)
    everAdded.set(`${kind} ${component.type} ${component.version}`, component);
  // Following a context slows every promise a little, so it starts only with the first plugin.
  if (everAdded.size > 0) inUse.enterWith(added);
}

/** A choice goes into keys, and into models' definitions, from which it is read again. */
function pluginFault(schema: z.ZodType, parsed: unknown): string | undefined {
  if (!isPlainData(parsed)) return 'must be plain data';
  const readsBack = (stored: unknown): boolean => {
    const again = schema.safeParse(stored).data;
    return isPlainData(again) && sameValue(again, parsed);
  };
  // An option that is itself a component is read again without its version.
  return [parsed, withoutVersions(parsed)].some(readsBack)
    ? undefined
    : 'must stay the same when they are read again';
}

/** Links are for the options of node types. */
function linkAdvice(kind: string, link: NodeLink | PathLink): string {
  const refusal = `A plugin's ${kind} cannot have a link among its options.`;
  if (link.$link === 'path') return `${refusal} Take the path as text, and list the file in declareInputs.`;
  if (link.expects !== 'model') return `${refusal} Only a node type can, so use defineNode.`;
  const start =
    kind === 'objective'
      ? 'Declare the model'
      : 'To train with another model, use defineObjective, declare the model';
  return `${refusal} ${start} under its \`models\`, and name the node under trainEpoch's \`models\`.`;
}

export function createRegistry<Implementation, Common extends z.ZodRawShape = Record<never, never>>(
  kind: string,
  common: Common = {} as Common,
): Registry<Implementation, z.output<z.ZodObject<Common>>> {
  type Chosen = Choice & z.output<z.ZodObject<Common>>;
  type Own = Component<z.ZodRawShape, Implementation>;
  const builtIn = new Map<string, Own>();
  const schemas = new Map<Own, z.ZodType<Record<string, unknown>>>();

  function nameable(): ReadonlyMap<string, Own> {
    const added = (inUse.getStore() ?? []).filter((each) => each.kind === kind);
    if (added.length === 0) return builtIn;
    return new Map([
      ...builtIn,
      ...added.map(({ component }) => [component.type, component as Own] as const),
    ]);
  }

  function read(components: ReadonlyMap<string, Own>, input: unknown, context: z.RefinementCtx): Chosen {
    if (input === undefined) return complain(context, 'is missing. Add it.');
    const { type, ...given } = isPlainObject(input) ? input : { type: input };
    const names = [...components.keys()];
    if (typeof type !== 'string')
      return complain(context, `This ${kind} needs a \`type\`. ${suggestion('', names)}`);
    const component = components.get(type);
    if (!component)
      return complain(context, `Unknown ${kind} "${type}". ${suggestion(type, names)}`, ['type']);

    const own = remember(schemas, component, () => z.strictObject({ ...common, ...component.options }));
    const parsed = checkInner(own, given, context);
    if (context.issues.length > 0) return z.NEVER;
    const options = { ...parsed, ...component.derive?.(parsed) };
    const [link] =
      builtIn.get(type) === component ? [] : [...findLinks(options, 'node'), ...findLinks(options, 'path')];
    if (link) return complain(context, linkAdvice(kind, link.link), link.path);
    const fault = builtIn.get(type) === component ? undefined : pluginFault(own, options);
    if (fault)
      return complain(
        context,
        `The options of ${type} ${fault}. Convert them in \`create\`, and not in their schema.`,
      );
    try {
      component.create(options);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return complain(context, error.message, error.option);
    }
    return { type, version: component.version, ...options } as Chosen;
  }

  const all = (): Own[] => [...nameable().values()];
  const named = z.unknown().transform((input, context) => read(nameable(), input, context));
  const builtInSchema = z.unknown().transform((input, context) => read(builtIn, input, context));
  return {
    kind,
    common,
    schema: withForms(named, { kind: 'component', registry: { kind, common, all } }).meta({ kind }),
    all,
    choose: (input) => builtInSchema.parse(input),
    defaults: () => all().flatMap(({ type }) => named.safeParse(type).data ?? []),
    define(component) {
      if (builtIn.has(component.type))
        throw new UserError(`The ${kind} "${component.type}" is defined twice.`);
      builtIn.set(component.type, component as Own);
    },
    create(choice) {
      const added = everAdded.get(`${kind} ${choice.type} ${choice.version}`) as Own | undefined;
      const component = added ?? builtIn.get(choice.type);
      if (!component) throw new UserError(`Unknown ${kind} "${choice.type}".`);
      return component.create(added ? inKeyOrder(choice) : choice);
    },
  };
}

/** The version of a plugin's component is the hash of its code. */
export function isBuiltIn({ version }: Choice): boolean {
  return typeof version === 'number';
}

/** A choice as a pipeline would spell it: without the versions that were stamped on it. */
export function withoutVersions(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutVersions);
  if (!isPlainObject(value)) return value;
  const entries = Object.entries(value).filter(([name]) => name !== 'version' || !('type' in value));
  return Object.fromEntries(entries.map(([name, item]) => [name, withoutVersions(item)]));
}
