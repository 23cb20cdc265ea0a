// Makes plugins' components known, for the work that follows from the call.
import { reveal } from '../common/credentials.ts';
import { errorMessage, UserError } from '../common/errors.ts';
import { suggestion } from '../common/format.ts';
import { type AddedComponent, useComponents } from '../common/registry.ts';
import { NAME, NAME_RULE } from '../common/schema.ts';
import { withSpan } from '../common/source.ts';
import { usersFrame } from '../common/stack.ts';
import type { NodeType, NodeTypes, Plugins } from '../engine/node-type.ts';
import type { RunningStep } from '../engine/running-step.ts';
import { type DefinedNode, NODE_PART } from '../nodes/define.ts';
import type { LinkedStep } from '../nodes/shared/linked.ts';
import type { Compiled, PluginFile } from '../pipeline/yaml/files.ts';
import { type Bundle, type Script, scriptOf } from './bundle.ts';
import { type ComponentDefinition, LISTENER_PART, type Part } from './define.ts';
import { evaluate } from './evaluate.ts';
import { hasChanged, versionWith } from './reads/recorded.ts';
import { checkRead, enter, load, type Watched } from './reads/watch.ts';

export { watchStep } from './reads/watch.ts';
export type { Bundle };

interface Plugin {
  bundle: Bundle;
  components: AddedComponent[];
  nodes: NodeType[];
  listeners: Part['definition'][];
  /** Of its components and node types, such as `loss "focal"`. */
  names: string[];
}

const NODE_FIELDS = [
  'description',
  'reports',
  'files',
  'givesModel',
  'givesData',
  'everyEpoch',
  'seeded',
  'run',
];

function isPart(value: unknown): value is Part {
  return typeof value === 'object' && value !== null && Object.hasOwn(value, 'pipePart');
}

function exportedParts(bundle: Script): Part[] {
  try {
    return [...new Set(Object.values(evaluate(bundle)).flat().filter(isPart))];
  } catch (error) {
    throw new UserError(`${bundle.name} failed as it was loaded: ${errorMessage(error)}${usersFrame(error)}`);
  }
}

function checkPart({ pipePart: kind, definition }: Part, file: string): void {
  const { type, options = {}, ...rest } = definition as ComponentDefinition<Record<string, never>, unknown>;
  const fault = (problem: string): UserError => new UserError(`In ${file}, the ${kind} "${type}" ${problem}`);
  if (typeof type !== 'string' || !NAME.test(type))
    throw fault(`needs a \`type\` that is a name. ${NAME_RULE}`);
  const main = kind === NODE_PART ? 'run' : 'create';
  if (typeof (rest as Record<string, unknown>)[main] !== 'function')
    throw fault(`needs a function \`${main}\`.`);
  const stray = kind === NODE_PART && Object.keys(rest).find((name) => !NODE_FIELDS.includes(name));
  if (stray) throw fault(`cannot have \`${stray}\`. ${suggestion(stray, ['options', ...NODE_FIELDS])}`);
  if (kind === LISTENER_PART && 'options' in definition)
    throw fault('cannot have options, since no pipeline names it. Read its settings from process.env.');
  if ('_zod' in options)
    throw fault('has a schema as its `options`. Give a plain object with a schema for each option.');
  for (const [name, schema] of Object.entries(options)) {
    if (!Object(schema)._zod)
      throw fault(`needs a schema for its option \`${name}\`, such as z.number().default(1).`);
    const reserved =
      kind === NODE_PART ? ['type', 'seed', 'matrix', 'resources', 'optionsFrom'] : ['type', 'version'];
    if (reserved.includes(name)) throw fault(`cannot have an option called \`${name}\`. Rename it.`);
  }
}

/** Wraps a component's function. From its first call on, this process checks that what the plugin read is unchanged. */
function checkedOnUse<Given, Result>(
  watched: Watched,
  call: (given: Given) => Result,
): (given: Given) => Result {
  return (given) => {
    enter(watched);
    return call(given);
  };
}

/** A bundle was hashed in another process, and must read here just what it read there. */
function readPlugin(script: Script | Bundle): Plugin {
  const hashed = 'reads' in script ? script : undefined;
  const { value: parts, watched } = load(script, hashed?.reads, () => exportedParts(script));
  const { reads, refusal } = watched;
  const bundle = hashed ?? { ...script, reads, version: versionWith(script.codeVersion, reads) };
  // Nothing that a listener does is cached.
  const cached = parts.filter((part) => part.pipePart !== LISTENER_PART);
  if (refusal && !hashed && cached.length > 0) throw refusal;
  if (parts.length === 0)
    throw new UserError(
      `${bundle.name} exports no component. Write, for one: export const focal = defineLoss({…})`,
    );
  const names = cached.map(({ pipePart: kind, definition }) => `${kind} "${definition.type}"`);
  const plugin: Plugin = { bundle, names, components: [], nodes: [], listeners: [] };
  const { version } = bundle;
  for (const part of parts) {
    checkPart(part, bundle.name);
    const defaults = { description: `From ${bundle.name}.`, options: {} };
    if (part.pipePart === LISTENER_PART) plugin.listeners.push(part.definition);
    else if (part.pipePart === NODE_PART) {
      const type = part as DefinedNode;
      const run = checkedOnUse(watched, (step: RunningStep) =>
        type.run({ ...step, checkRead } as LinkedStep),
      );
      plugin.nodes.push({ ...type, version, description: type.description || defaults.description, run });
    } else {
      const definition = part.definition as ComponentDefinition<Record<string, never>, unknown>;
      const create = checkedOnUse(watched, (options: Record<string, never>) =>
        definition.create(reveal(options)),
      );
      const component = { ...defaults, ...definition, create, version };
      plugin.components.push({ kind: part.pipePart, component });
    }
  }
  return plugin;
}

/** A script runs once in a process, however many steps use it, unless what it read has changed. */
const evaluated: Plugin[] = [];

function findOrRead(script: Script, fits: (bundle: Bundle) => boolean): Plugin {
  const known = evaluated.findLast(
    ({ bundle }) => bundle.path === script.path && bundle.codeVersion === script.codeVersion && fits(bundle),
  );
  if (known) return known;
  const plugin = readPlugin(script);
  evaluated.push(plugin);
  return plugin;
}

function pluginOf(bundle: Bundle): Plugin {
  return findOrRead(bundle, ({ version }) => version === bundle.version);
}

/** It runs the plugin's script, to learn what that reads. */
export function bundlePlugin(path: string, name: string, compiled?: Compiled): Bundle {
  return findOrRead(scriptOf(path, name, compiled), ({ reads }) => !reads.some(hasChanged)).bundle;
}

/** Gives the node types, with the plugins' own. These hide built-in ones, so a later pipe cannot take a plugin's name away. */
export function usePlugins(bundles: readonly Bundle[], builtIn: NodeTypes): NodeTypes {
  const plugins = bundles.map(pluginOf);
  const owners = new Map<string, string>();
  for (const { bundle, names } of plugins) {
    for (const name of names) {
      const owner = owners.get(name);
      if (owner)
        throw new UserError(`The ${name} is defined in ${owner}, and again in ${bundle.name}. Rename one.`);
      owners.set(name, bundle.name);
    }
  }
  useComponents(plugins.flatMap(({ components }) => components));
  const nodes = plugins.flatMap((plugin) => plugin.nodes);
  return { ...builtIn, ...Object.fromEntries(nodes.map((node) => [node.type, node])) };
}

/** For a pipeline's `plugins`. What is wrong with one of them is told at the place that lists it. */
export function loadPlugins(files: readonly PluginFile[], builtIn: NodeTypes): Plugins {
  const bundles: Bundle[] = [];
  for (const { path, name, span, compiled } of files) {
    try {
      bundles.push(bundlePlugin(path, name, compiled));
      usePlugins(bundles, builtIn);
    } catch (error) {
      throw withSpan(error, () => span);
    }
  }
  const listeners = bundles.flatMap((bundle) => pluginOf(bundle).listeners);
  // A worker has no use for a file that holds only listeners.
  const code = bundles.filter((bundle) => pluginOf(bundle).names.length > 0);
  return { code, listeners, use: () => usePlugins(bundles, builtIn) };
}
