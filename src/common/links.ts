// Options that point outside their node: at another node, at a file, or at metrics.
// A schema marks them, and the loader finds the marks, resolves them and draws the graph's edges.
import * as z from 'zod';
import { mapValues } from './collections.ts';
import type { OptionPath } from './errors.ts';
import { HUB_NAME_RULE, type HubModel, isHubName, parseHubName } from './hub-names.ts';
import { isPlainObject } from './identity.ts';
import { complain, either } from './schema.ts';

/** What a node gives to those that refer to it. */
export type Offer = 'data' | 'model' | 'state' | 'freeze' | 'metrics' | 'files';

/** `train[lr=0.1]@3`, or with a metric's or an output's name after a dot. */
export interface Reference {
  text: string;
  name: string;
  selector: Record<string, string>;
  epoch?: number | 'last';
  member?: string;
}

export interface NodeLink extends Reference {
  $link: 'node';
  /** The copy of the node that is meant. */
  id: string;
  expects?: Offer;
  /** The state of a user's own trainer will do in place of a model. */
  takesState?: true;
  /**
   * `perEpoch`: given a series, this node becomes a series too.
   * `feedback`: the target evaluates this node's epochs, so the edge runs from one epoch to the next.
   * `gather`: every copy along the axes `over` (default: all) is meant, and they are listed in `ids`.
   */
  role?: 'perEpoch' | 'feedback' | 'gather';
  over?: readonly string[];
  ids?: string[];
  /** With `feedback`: it ranks this node against its other copies along the axes `over`. */
  ranksCopies?: boolean;
  /** With `gather`: the metrics of all those copies are an input, with these outputs or else the usual ones. */
  table?: { outputs?: readonly string[] };
}

export interface Download {
  url: string;
  sha256: string;
  /** What is meant within it, if it is an archive. */
  path?: string;
}

export interface PathLink {
  $link: 'path';
  text: string;
  /** `read` is one file; `checkpoint` is a file or a folder; `search` is either, or a glob. */
  access: 'read' | 'checkpoint' | 'search' | 'write';
  absolute: string;
  /** Relative to the pipeline's folder, with forward slashes. */
  relative: string;
  /** For a glob, the pattern below `absolute`. */
  glob?: string;
  /** Another node writes it, so it need not exist yet. */
  awaited?: boolean;
  /** It lies in the store, and is there before the node that reads it is outlined or planned. */
  download?: Download;
  /** It is a folder of the Hub's cache. `absolute` and the commit are filled in before the node is outlined or planned. */
  hub?: HubModel;
}

export interface ExpressionLink {
  $link: 'expression';
  text: string;
}

/** Text whose params are kept apart from the words around them. */
export interface Template {
  $link: 'template';
  text: string;
  parts: (string | { param: string[] } | NodeLink)[];
}

export type Link = NodeLink | PathLink | ExpressionLink | Template;

const NAME = String.raw`[\p{L}_][\p{L}\p{N}_-]*`;
const SELECTOR = String.raw`\[((?:[^[\]]|\[[^[\]]*\])*)\]`;

/** Matches a reference up to its member: name, selector and epoch. */
export const REFERENCE_HEAD = String.raw`(${NAME})(?:${SELECTOR})?(?:@(\d+|last))?`;

/** Splits at the commas that no bracket encloses. */
function splitSelector(text: string): string[] {
  return text.match(/(?:[^,[{]|\[[^\]]*\]|\{[^}]*\})+/g) ?? [];
}

const REFERENCE = new RegExp(`^${REFERENCE_HEAD}(?:\\.(.+))?$`, 'u');

export function parseReference(text: string): Reference | undefined {
  const match = REFERENCE.exec(text.trim());
  if (!match) return undefined;
  const [, name, pins = '', epoch, member] = match;
  const pairs = splitSelector(pins).map((pin) => pin.split(/=(.*)/, 2).map((side) => side.trim()));
  if (pairs.some((pair) => pair.length !== 2)) return undefined;
  const chosen = epoch === undefined || epoch === 'last' ? epoch : Number(epoch);
  return { text, name, selector: Object.fromEntries(pairs), epoch: chosen, member };
}

export function nodeLink(expects: Offer | undefined, role?: NodeLink['role']): z.ZodType<NodeLink> {
  return z.string().transform((text, context): NodeLink => {
    const reference = parseReference(text);
    if (!reference || reference.member !== undefined) {
      return complain(context, `must name a node, such as train, train@3 or train[lr=0.1], not "${text}".`);
    }
    return { $link: 'node', ...reference, id: '', expects, role };
  });
}

/** For a node that never computes with the model, and so can take what a user's own trainer made too. */
export function modelOrStateLink(role?: NodeLink['role']): z.ZodType<NodeLink> {
  return nodeLink('model', role).overwrite((link) => ({ ...link, takesState: true as const }));
}

export type MetricLink = NodeLink & { member: string };

export function metricLink(role?: 'feedback'): z.ZodType<MetricLink> {
  return z.string().transform((text, context): MetricLink => {
    const reference = parseReference(text);
    if (reference?.member === undefined || reference.epoch !== undefined) {
      return complain(context, `must be NODE.METRIC, such as valid.loss, not "${text}".`);
    }
    return { $link: 'node', ...reference, member: reference.member, id: '', role };
  });
}

const download = z.strictObject({
  url: z
    .string()
    .refine((url) => /^https?:\/\//i.test(url) && URL.canParse(url), 'must start with https:// or http://.')
    .describe('The address to download from.'),
  sha256: z
    .string()
    .regex(/^(sha256:)?[0-9a-f]{64}$/i, 'must be the 64 hexadecimal digits that `sha256sum FILE` prints.')
    .transform((text) => text.slice(-64).toLowerCase())
    .describe("The checksum of the download's bytes."),
  path: z
    .string()
    .refine((path) => !/^[/\\]|(^|[/\\])\.\.([/\\]|$)/.test(path), 'must lie inside the archive.')
    .optional()
    .describe('Unpacks a zip, tar or tar.gz archive, and means this path in it. `.` is all of it.'),
});

/** With no password or query, since those may be secret. */
export function shownUrl(url: string): string {
  const { origin, pathname } = new URL(url);
  return origin + pathname;
}

const hubLink = z.string().transform((text, context): PathLink => {
  const hub = parseHubName(text);
  if (!hub) return complain(context, `is not a model's name. ${HUB_NAME_RULE}`);
  return { $link: 'path', text, access: 'checkpoint', absolute: '', relative: '', hub };
});

export function pathLink(access: PathLink['access']): z.ZodType<PathLink> {
  const path = z
    .string()
    .min(1)
    .transform((text): PathLink => ({ $link: 'path', text, access, absolute: '', relative: '' }));
  if (access === 'write') return path;
  const remote = download.transform((given): PathLink => {
    const text = shownUrl(given.url) + (given.path === undefined ? '' : `!/${given.path}`);
    return { $link: 'path', text, access, absolute: '', relative: '', download: given };
  });
  const isOnHub = (value: unknown): boolean =>
    access === 'checkpoint' && typeof value === 'string' && isHubName(value);
  return either((value) => (isPlainObject(value) ? remote : isOnHub(value) ? hubLink : path));
}

/** A file, a folder, a download or `hf:OWNER/NAME[@REVISION]`. */
export const checkpointLink: z.ZodType<PathLink> = pathLink('checkpoint');

export const expressionLink: z.ZodType<ExpressionLink> = z
  .string()
  .transform((text): ExpressionLink => ({ $link: 'expression', text }));

export function isLink(value: unknown): value is Link {
  return isPlainObject(value) && typeof value.$link === 'string';
}

/** A copy of `options` with each link replaced. The links inside a template are visited, then the template. */
export function mapLinks(
  options: unknown,
  replace: (link: Link, path: OptionPath) => unknown,
  path: OptionPath = [],
): unknown {
  if (Array.isArray(options)) return options.map((item, index) => mapLinks(item, replace, [...path, index]));
  if (!isPlainObject(options)) return options;
  if (isLink(options) && options.$link === 'template') {
    const parts = options.parts.map((part) => (isLink(part) ? replace(part, path) : part));
    return replace({ ...options, parts } as Template, path);
  }
  if (isLink(options)) return replace(options, path);
  return mapValues(options, (item, name) => mapLinks(item, replace, [...path, name]));
}

export interface Found<Kind extends Link> {
  link: Kind;
  path: OptionPath;
}

export function findLinks<Tag extends Link['$link']>(
  options: unknown,
  tag: Tag,
): Found<Extract<Link, { $link: Tag }>>[] {
  const found: Found<Link>[] = [];
  const path: (string | number)[] = [];
  // Not by mapLinks: this runs several times for each node, and has nothing to copy.
  function visit(value: unknown): void {
    if (isLink(value)) {
      if (value.$link === 'template') value.parts.forEach(visit);
      if (value.$link === tag) found.push({ link: value, path: [...path] });
    } else if (Array.isArray(value) || isPlainObject(value)) {
      for (const name of Array.isArray(value) ? value.keys() : Object.keys(value)) {
        path.push(name);
        visit((value as Record<string, unknown>)[name]);
        path.pop();
      }
    }
  }
  visit(options);
  return found as Found<Extract<Link, { $link: Tag }>>[];
}

/** The paths among a node's options that it writes, or else those that it reads. */
export function findPaths(options: unknown, use: 'read' | 'write'): Found<PathLink>[] {
  return findLinks(options, 'path').filter(({ link }) => (link.access === 'write') === (use === 'write'));
}
