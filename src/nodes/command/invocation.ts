// What `command` and `trainCommand` share: the options that say what to run, their part of the key, and the launch.
import { join, posix } from 'node:path';
import * as z from 'zod';
import { compareText, mapValues } from '../../common/collections.ts';
import { concealUrls, reveal } from '../../common/credentials.ts';
import { UserError, within } from '../../common/errors.ts';
import { suggestion } from '../../common/format.ts';
import { digestOf, hashOf } from '../../common/identity.ts';
import {
  findLinks,
  isLink,
  type NodeLink,
  type PathLink,
  pathLink,
  type Template,
} from '../../common/links.ts';
import { either, oneOrMany } from '../../common/schema.ts';
import type { Action, Inferred, Input, PipelineNode, Plan, Step } from '../../engine/node-type.ts';
import { note } from '../../engine/reasons.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Output } from '../../engine/store/records.ts';
import type { Store } from '../../engine/store/store.ts';
import { exportOutput } from '../../engine/store/trees.ts';
import { inferReads, type Reader } from './infer.ts';
import type { Launch } from './process.ts';
import { type Piece, plainText, shellScript } from './script.ts';
import { UNKNOWN } from './shell.ts';

const asTemplate = (word: unknown): Template => ({ $link: 'template', text: `${word}`, parts: [`${word}`] });
const [withParams, words] = [z.custom<Template>(), z.string().transform(asTemplate)];
const [number, truth] = [z.number().transform(asTemplate), z.boolean().transform(asTemplate)];

const text = either<Template>((value) => {
  if (isLink(value)) return withParams;
  if (typeof value === 'number') return number;
  return typeof value === 'boolean' ? truth : words;
});

/** A param that is a list, standing alone, becomes several arguments. */
const argumentList = z.preprocess((items) => (items as unknown[]).flat(), z.array(text).min(1));

export const invocationOptions = {
  run: either<Template | Template[]>((value) => (Array.isArray(value) ? argumentList : text)).describe(
    "A line for `/bin/sh`, or a program and its arguments. It runs in the pipeline's folder.",
  ),
  inputs: oneOrMany(pathLink('search'), 0)
    .optional()
    .describe(
      'The files, folders and globs that it reads, besides those that pipe finds in `run` and its scripts. The first download among them is at `$PIPE_DOWNLOAD_1`.',
    ),
  env: z.record(z.string(), text).optional().describe('Variables to set, besides the inherited ones.'),
};

type Options = z.output<z.ZodObject<typeof invocationOptions>>;
type Node = PipelineNode<Options>;

/** The downloads among a command's inputs lie in the store, so it is told their paths in variables, numbered from 1. */
const DOWNLOAD = 'PIPE_DOWNLOAD_';

export interface Invocation {
  /** One list of pieces for the shell, or one for each argument. */
  run: { shell: Piece[] } | { words: Piece[][] };
  env?: Record<string, Piece[]>;
  /** The digests of the inherited variables that it reads. */
  variables?: Record<string, string>;
  /** The version of the rule by which params are quoted, where the rule matters. */
  quoting?: number;
}

/** `outputs` are the paths that it writes, and `words` are texts that it is given, which may name paths. */
export function inferInvocation(
  given: Options,
  context: Pick<Reader, 'outputs' | 'folder' | 'isWritten' | 'words'>,
): Inferred {
  const { run, env = {}, inputs = [] } = given;
  // An upstream output is an input already, so its path is of no interest here.
  const piecesOf = ({ parts }: Template): Piece[] =>
    parts.map((part) => (isLink(part) ? { param: [UNKNOWN] } : part));
  const textOf = (template: Template): string => plainText(piecesOf(template), {});
  const script = Array.isArray(run) ? undefined : shellScript(piecesOf(run), {});
  const { paths, variables } = inferReads({
    run: script?.text ?? [run].flat().map(textOf),
    variables: { ...mapValues(env, textOf), ...script?.variables },
    inputs,
    ...context,
  });
  const digests = variables.flatMap((name) => {
    const value = process.env[name];
    return value === undefined ? [] : [[name, digestOf(concealUrls(value))]];
  });
  const literals = [run].flat().map(({ parts }) => parts.filter((part) => typeof part === 'string'));
  return {
    command: hashOf(literals).slice(0, 16),
    paths,
    hasListed: given.inputs !== undefined,
    excluded: [],
    variables: digests.length > 0 ? Object.fromEntries(digests) : undefined,
  };
}

/** A param that a shell could split or expand, in a script that has a here-document. */
function dependsOnQuoting(pieces: readonly Piece[]): boolean {
  const isFragile = (piece: Piece): boolean =>
    typeof piece !== 'string' && 'param' in piece && piece.param.some((word) => /^$|[\s*?[]/.test(word));
  return pieces.some(isFragile) && pieces.some((piece) => typeof piece === 'string' && piece.includes('<<'));
}

/** The output of another command that a reference means. It is read where it lies in the project. */
function projectFile({ id, member = '' }: NodeLink, plan: Plan): PathLink | undefined {
  const source = plan.node(id);
  if (source.type.type !== 'command') return undefined;
  const outputs = (source.options as { outputs?: PathLink[] }).outputs ?? [];
  const found = outputs.find(({ relative }) => relative === posix.join(member, '.'));
  if (found) return found;
  const names = outputs.map(({ relative }) => relative);
  throw new UserError(`${source.name} has no output "${member}". ${suggestion(member, names)}`);
}

export function invocationAction(
  { options: given, inferred }: Node,
  stepOf: (link: NodeLink) => Step,
  plan: Plan,
): Required<Pick<Action<Invocation>, 'options' | 'inputs' | 'files' | 'explain'>> {
  const read = given.inputs ?? [];
  const downloads = read.filter(({ download }) => download);
  const nameOf = (link: PathLink): string =>
    link.download ? `$${DOWNLOAD}${downloads.indexOf(link) + 1}` : link.relative;
  const files = Object.fromEntries(read.map((link) => [nameOf(link), link]));
  const inputs: Record<string, Input> = {};
  const pieceOf = (part: Template['parts'][number]): Piece => {
    if (!isLink(part)) return part;
    const file = projectFile(part, plan);
    if (file) files[file.relative] = file;
    if (file) return { param: [file.relative] };
    // Named by position, since a node's name is not part of any key.
    const input = `input${Object.keys(inputs).length}`;
    inputs[input] = { step: stepOf(part), output: part.member as string };
    return { input };
  };
  const piecesOf = ({ parts }: Template): Piece[] => parts.map(pieceOf);
  const run: Invocation['run'] = Array.isArray(given.run)
    ? { words: given.run.map(piecesOf) }
    : { shell: piecesOf(given.run) };
  // Sorted, since the inputs are numbered as they come.
  const variables = Object.entries(given.env ?? {}).sort(([a], [b]) => compareText(a, b));
  const env = given.env && Object.fromEntries(variables.map(([name, value]) => [name, piecesOf(value)]));
  return {
    options: {
      run,
      env,
      variables: inferred?.variables,
      quoting: 'shell' in run && dependsOnQuoting(run.shell) ? 2 : undefined,
    },
    inputs,
    files,
    explain({ name, before, after, inNode }) {
      if (name === 'quoting' && inNode('run').length === 0)
        return [note('this version of pipe quotes its params differently')];
      if (name !== 'variables') return inNode(name);
      const [old, now] = [before ?? {}, after ?? {}] as Record<string, string>[];
      const changed = Object.keys({ ...old, ...now }).filter((variable) => old[variable] !== now[variable]);
      return changed.map((variable) => note(`the variable ${variable} changed`));
    },
  };
}

/** Throws a UserError for a `${nodes.NAME.OUTPUT}` that names no output. */
export async function checkInvocation({ options: { run, env } }: Node, plan: Plan): Promise<void> {
  for (const { link, path } of findLinks({ run, env }, 'node')) {
    if (within(path, () => projectFile(link, plan))) continue;
    const known = (await plan.outline(link.id))?.outputs;
    const member = link.member as string;
    if (known && !known.includes(member))
      throw new UserError(`${link.name} has no output "${member}". ${suggestion(member, known)}`, path);
  }
}

/** Each stored input is copied out, so that no script can damage the store. Gives the copies' paths. */
export async function copyInputs(
  store: Store,
  inputs: Record<string, Output>,
  scratch: string,
): Promise<Record<string, string>> {
  const paths = mapValues(inputs, ({ extension = '' }, name) => join(scratch, name + extension));
  for (const [name, output] of Object.entries(inputs)) await exportOutput(store, output, paths[name]);
  return paths;
}

/** `paths` are those of the inputs' copies. */
export function launchOf(
  step: RunningStep<Invocation>,
  folder: string,
  paths: Record<string, string>,
): Launch {
  const { run, env = {} } = reveal(step.options);
  const script = 'shell' in run ? shellScript(run.shell, paths) : undefined;
  const textOf = (pieces: Piece[]): string => plainText(pieces, paths);
  const downloads = Object.entries(step.files).filter(([name]) => name.startsWith(`$${DOWNLOAD}`));
  return {
    argv: 'words' in run ? run.words.map(textOf) : ['/bin/sh', '-c', script?.text ?? ''],
    folder,
    variables: {
      ...mapValues(env, textOf),
      ...script?.variables,
      ...Object.fromEntries(downloads.map(([name, path]) => [name.slice(1), path])),
    },
  };
}
