// The JSON Schema of a pipeline's file, from the schemas that check it, so that editors complete and check options.
// It describes the file as written, so it is looser than the loader: any value may be a param or `null`,
// and no option is required, since `extends`, a `matrix` or `--set` may give it.
import * as z from 'zod';
import { filterEntries, mapValues } from '../common/collections.ts';
import { type Catalogue, countFromZero, type Forms, formsOf } from '../common/schema.ts';
import type { NodeTypes } from '../engine/node-type.ts';
import { resourcesSchema } from '../engine/resources.ts';
import { claimSchema } from './load.ts';
import { searchSchema } from './sweeps/draws.ts';

type Json = Record<string, unknown>;

/** By name: the parts that many places refer to. */
type Definitions = Record<string, Json>;

const LATER = { $ref: '#/definitions/givenLater' };

/** One of each shape that an `either` tells apart. */
const SAMPLES = ['text', 1, true, [], {}, { url: '' }];

function anyOf(forms: readonly Json[]): Json {
  const flat = forms.flatMap((form): Json[] =>
    Object.keys(form).join() === 'anyOf' ? (form.anyOf as Json[]) : [form],
  );
  const distinct = [...new Map<string, Json>(flat.map((form) => [JSON.stringify(form), form])).values()];
  return distinct.length === 1 ? distinct[0] : { anyOf: distinct };
}

function optionOf(schema: z.core.$ZodType, definitions: Definitions): Json {
  const { description } = schema as z.ZodType;
  const hasDefault = schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault;
  const given = hasDefault ? schema.def.defaultValue : undefined;
  return { description, default: given, ...anyOf([formOf(schema, definitions), LATER]) };
}

function mapOf(shape: z.ZodRawShape, definitions: Definitions, more: Json = {}): Json {
  const properties = { ...more, ...mapValues(shape, (option) => optionOf(option, definitions)) };
  // `null` takes away an inherited option, also one that the new `type` does not have.
  return { type: 'object', properties, additionalProperties: { type: 'null' } };
}

interface Kind {
  type: string;
  description: string;
  form: Json;
}

function namesOf(kinds: readonly Kind[]): Json {
  return anyOf(kinds.map(({ type, description }) => ({ const: type, description })));
}

/** A map whose `type` decides its other options. */
function byType(kinds: readonly Kind[]): Json {
  return {
    type: 'object',
    properties: { type: anyOf([namesOf(kinds), LATER]) },
    allOf: kinds.map(({ type, form }) => ({
      if: { properties: { type: { const: type } }, required: ['type'] },
      // biome-ignore lint/suspicious/noThenProperty: JSON Schema's own keyword
      then: form,
    })),
  };
}

function componentOf({ kind, common, all }: Catalogue, definitions: Definitions): Json {
  const name = kind.replaceAll(/\W/g, '-');
  if (!definitions[name]) {
    // Claimed first, since a component may hold others of its kind.
    definitions[name] = {};
    const kinds = all().map(({ type, description, options }) => ({
      type,
      description,
      form: mapOf({ ...common, ...options }, definitions, { type: true }),
    }));
    definitions[name] = anyOf([namesOf(kinds), byType(kinds)]);
  }
  return { $ref: `#/definitions/${name}` };
}

function reshapedOf(pipe: z.ZodPipe, forms: Forms, definitions: Definitions): Json {
  if (forms.kind === 'component') return componentOf(forms.registry, definitions);
  if (forms.kind === 'either') return anyOf(SAMPLES.map((sample) => formOf(forms.pick(sample), definitions)));
  const full = formOf(pipe.out, definitions);
  if (forms.kind === 'oneOrMany') return anyOf([formOf(forms.item, definitions), full]);
  const main = (full.properties as Record<string, Json> | undefined)?.[forms.main];
  return main ? anyOf([{ anyOf: main.anyOf }, full]) : {};
}

function formOf(schema: z.core.$ZodType, definitions: Definitions): Json {
  const inner = (item: z.core.$ZodType): Json => optionOf(item, definitions);
  const { def } = schema._zod;
  if ('innerType' in def) return formOf(def.innerType as z.ZodType, definitions);
  if (schema instanceof z.ZodObject) {
    const isOpen = schema.def.catchall instanceof z.ZodUnknown;
    return { ...mapOf(schema.shape, definitions), ...(isOpen && { additionalProperties: true }) };
  }
  if (schema instanceof z.ZodRecord) return { type: 'object', additionalProperties: inner(schema.valueType) };
  if (schema instanceof z.ZodArray) return { type: 'array', items: inner(schema.element) };
  if (schema instanceof z.ZodTuple) return { type: 'array', items: anyOf(schema.def.items.map(inner)) };
  if (schema instanceof z.ZodUnion) return anyOf(schema.options.map((each) => formOf(each, definitions)));
  if (schema instanceof z.ZodPipe) {
    const forms = formsOf(schema);
    if (forms) return reshapedOf(schema, forms, definitions);
    return formOf(schema.in instanceof z.ZodTransform ? schema.out : schema.in, definitions);
  }
  if (schema instanceof z.ZodLazy) return {};
  const plain = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  if (plain.maximum === Number.MAX_SAFE_INTEGER) delete plain.maximum;
  if (plain.minimum === Number.MIN_SAFE_INTEGER) delete plain.minimum;
  // Not every editor reads Unicode classes.
  delete plain.pattern;
  return filterEntries(plain, (_, name) => name !== '$schema' && name !== 'description');
}

export function pipelineSchema(types: NodeTypes): Json {
  const definitions: Definitions = {
    givenLater: { anyOf: [{ type: 'null' }, { type: 'string', pattern: String.raw`\$\{.*\}|^\?\?\?$` }] },
  };
  const seed = optionOf(countFromZero.describe('Seeds initial weights, shuffling and dropout.'), definitions);
  const resources = optionOf(resourcesSchema, definitions);
  const matrix = {
    description:
      'Makes one copy for each combination. An axis has a list of values, a map of named cases, or a distribution such as {logUniform: [1e-4, 0.1]}.',
    ...anyOf([
      { type: 'object', additionalProperties: anyOf([{ type: 'array' }, { type: 'object' }, LATER]) },
      LATER,
    ]),
  };
  const optionsFrom = optionOf(
    z.string().describe("A `select` node, whose winner's options this node takes."),
    definitions,
  );
  const nodes = Object.values(types).map(({ type, description, options }) => ({
    type,
    description,
    form: mapOf(options.shape, definitions, { type: true, seed, matrix, resources, optionsFrom }),
  }));
  const paths = anyOf([{ type: 'string' }, { type: 'array', items: { type: 'string' } }]);
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'A pipe pipeline',
    type: 'object',
    properties: {
      extends: { description: 'Pipelines to merge this one over.', ...paths },
      plugins: { description: 'TypeScript or JavaScript files that add components.', ...paths },
      params: { description: 'Values used as ${name}, and changed with --set.', type: 'object' },
      seed,
      search: optionOf(searchSchema.describe('For the axes that are drawn at random.'), definitions),
      nodes: {
        description: 'The graph, by name.',
        type: 'object',
        additionalProperties: anyOf([byType(nodes), { type: 'null' }]),
      },
      claims: optionOf(z.array(claimSchema).describe('A false claim fails the run.'), definitions),
    },
    patternProperties: { '^x-': true },
    additionalProperties: false,
    definitions,
  };
}
