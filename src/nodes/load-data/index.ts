import * as z from 'zod';
import { compareText, mapValues, unique } from '../../common/collections.ts';
import { listed, suggestion } from '../../common/format.ts';
import { isPlainObject } from '../../common/identity.ts';
import { findLinks, mapLinks, type PathLink, pathLink } from '../../common/links.ts';
import { randomStream } from '../../common/random.ts';
import type { Choice } from '../../common/registry.ts';
import { complain, count, countFromZero, either, plainName } from '../../common/schema.ts';
import { readers } from '../../data/formats/index.ts';
import { type Reading, rolesOf, type Source } from '../../data/formats/reader.ts';
import { textOrNumber } from '../../data/formats/tables/index.ts';
import { buildSplits } from '../../data/loading/dataset.ts';
import { openWorkspace } from '../../data/loading/workspace.ts';
import { hasHoldout, type Selection } from '../../data/splits/selection.ts';
import { type Change, defineNode } from '../../engine/node-type.ts';
import { type Cause, Interrupted, note } from '../../engine/reasons.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Result } from '../../engine/store/records.ts';
import { scratchPath } from '../../engine/store/store.ts';
import { splitFolder } from './splits.ts';

/** Progress is reported, and a request to stop is heard, this often. */
const BREATHE_EVERY_MS = 100;

/** For each version in a key: the option that brings it in, and what the present one does. */
const REVISED: Record<string, [option: string, news: string]> = {
  holdoutVersion: ['holdout', 'a holdout now ranks samples by their content'],
  runningTextVersion: ['format', 'running text now keeps its blank lines and indentation'],
};

const file = pathLink('search');

/** A bare path stands under the empty role until the format is known. */
const splitFiles = either<Record<string, PathLink>>((value) =>
  isPlainObject(value) && !('url' in value)
    ? z.record(z.string(), file)
    : file.transform((path) => ({ '': path })),
);

const perSplit = either<Record<string, number>>((value) =>
  isPlainObject(value) ? z.record(plainName, count) : count.transform((size) => ({ train: size })),
);

const holdoutSize = z
  .number()
  .positive()
  .refine(
    (size) => size < 1 || Number.isInteger(size),
    'must be a share below 1, or a whole number of samples.',
  );

const shape = z.strictObject({
  format: readers.schema,
  splits: z
    .record(plainName, splitFiles)
    .describe("Each split's files: a path or a pattern, or a map such as `{inputs, targets}`."),
  target: textOrNumber.optional().describe('For a table: the column to predict.'),
  classes: z
    .array(
      either((value) =>
        typeof value === 'string' ? z.string() : z.union([z.number(), z.boolean()]).transform(String),
      ),
    )
    .min(1)
    .refine((names) => unique(names).length === names.length, 'lists a class twice.')
    .optional()
    .describe("Keeps only these, numbered as listed. Default: the training split's, sorted."),
  holdout: z
    .record(plainName, holdoutSize)
    .optional()
    .describe('New splits, carved out of `train` class by class: `{valid: 0.1}`, or a number of samples.'),
  groupBy: textOrNumber
    .optional()
    .describe(
      'Holds out whole groups, not class by class. For a table, a column. For files, a regular expression that finds the group in the path: `_([a-z]+)_`.',
    ),
  perClass: perSplit
    .optional()
    .describe('Keeps at most this many of each class in `train`, or `{SPLIT: n}`.'),
  limit: perSplit
    .optional()
    .describe('Keeps at most this many samples of `train`, or `{SPLIT: n}`, drawn at random.'),
  splitSeed: countFromZero
    .default(1)
    .describe(
      'Seeds `holdout`, `perClass`, `limit` and generated samples. `seed` does not, so that runs with several seeds share one split.',
    ),
});

type Options = z.output<typeof shape>;

function checkSplits({ format, splits, holdout = {}, ...options }: Options, context: z.RefinementCtx): void {
  const roles = rolesOf(readers.create(format));
  const read = Object.keys(splits);
  if (read.length === 0) complain(context, 'needs at least one split, such as `train`.', ['splits']);
  for (const [split, files] of Object.entries(splits)) {
    if (roles.length === 0 && Object.keys(files).length > 0) {
      complain(context, `The format ${format.type} reads no files. Write \`${split}: {}\`.`, [
        'splits',
        split,
      ]);
      continue;
    }
    if (roles.length > 0 && Object.keys(files).length === 0)
      complain(context, `needs files: ${roles.join(', ')}.`, ['splits', split]);
    for (const role of Object.keys(files).filter((each) => each !== '' && !roles.includes(each))) {
      complain(
        context,
        `A split in the format ${format.type} has no "${role}". ${suggestion(role, roles)}`,
        ['splits', split, role],
        true,
      );
    }
  }
  for (const split of Object.keys(holdout)) {
    if (read.includes(split))
      complain(
        context,
        `The split ${split} exists already. Give the holdout another name.`,
        ['holdout', split],
        true,
      );
    if (!read.includes('train'))
      complain(context, 'A holdout is carved out of `train`, and there is no such split.', ['holdout']);
  }
  const all = [...read, ...Object.keys(holdout)];
  for (const option of ['perClass', 'limit'] as const) {
    for (const split of Object.keys(options[option] ?? {}).filter((each) => !all.includes(each))) {
      complain(
        context,
        `There is no split "${split}" for \`${option}\`. ${suggestion(split, all)}`,
        [option, split],
        true,
      );
    }
  }
}

function checkOptions(options: Options, context: z.RefinementCtx): void {
  checkSplits(options, context);
  const { takes = [] } = readers.create(options.format);
  for (const option of ['target', 'groupBy'] as const) {
    if (options[option] !== undefined && !takes.includes(option))
      complain(
        context,
        `The format ${options.format.type} has no use for \`${option}\`. Remove it.`,
        [option],
        true,
      );
  }
  if (options.groupBy !== undefined && !options.holdout)
    complain(
      context,
      '`groupBy` only says how a `holdout` is drawn. Add one, or remove this.',
      ['groupBy'],
      true,
    );
}

export interface Loading extends Selection {
  /** A file among its options is a bare link, since only the file's content belongs in the key. */
  format: Choice;
  target?: string;
  groupBy?: string;
  /** The splits of a format that reads no files. */
  generated?: string[];
  /** The versions of what only some nodes use, so that raising one leaves the others' keys alone. */
  holdoutVersion?: number;
  runningTextVersion?: number;
}

interface Details {
  /** For each split and role, the name of its file among the action's. */
  splits: Record<string, Record<string, string>>;
  /** Each of those files, as the pipeline spells it. */
  spellings: Record<string, Omit<Source, 'path'>>;
}

function fileInFormat(path: readonly (string | number)[]): string {
  return `format ${path.join('.')}`;
}

function breather({
  signal,
  report,
}: RunningStep): (done: number, total: number) => Promise<void> | undefined {
  let last = performance.now();
  return (done, total) => {
    if (signal.aborted) throw new Interrupted();
    if (performance.now() - last < BREATHE_EVERY_MS) return undefined;
    last = performance.now();
    if (total > 0) report({ kind: 'progress', progress: { done, total } });
    return new Promise((resolve) => setImmediate(resolve));
  };
}

async function load(step: RunningStep<Loading, Details>): Promise<Result> {
  const { options, details, store } = step;
  const sourceOf = (name: string): Source => ({ ...details.spellings[name], path: step.files[name] });
  const reader = readers.create(
    mapLinks(options.format, (_, path) => sourceOf(fileInFormat(path))) as Choice,
  );
  const workspace = openWorkspace(
    () => scratchPath(store),
    (message) => step.report({ kind: 'notice', message }),
  );
  const reading = { ...workspace, target: options.target, groupBy: options.groupBy, skip: [store.folder] };
  const folders = mapValues({ ...details.splits, ...options.holdout }, () => splitFolder(store));
  try {
    const facts = await buildSplits({
      // In a fixed order, since the order in which a pipeline lists its splits is not in the key.
      sources: Object.keys(details.splits).sort(
        (a, b) => +(b === 'train') - +(a === 'train') || compareText(a, b),
      ),
      async *read(split) {
        const random: Reading['random'] = (...key) =>
          randomStream(options.splitSeed, 'samples', split, ...key);
        yield* reader.read(mapValues(details.splits[split], sourceOf), { ...reading, split, random });
      },
      filesOf: (split) =>
        listed(Object.values(details.splits[split]).map((name) => sourceOf(name).name)) ||
        `the format ${options.format.type}`,
      selection: options,
      decoders: 2 * step.settings.threads,
      fileWriter: (split) => folders[split].put,
      warn: workspace.warn,
      progress: breather(step),
    });
    const names = Object.keys(facts.splits);
    return {
      facts,
      metrics: Object.fromEntries(names.map((name) => [`${name}.count`, facts.splits[name].count])),
      outputs: Object.fromEntries(
        await Promise.all(names.map(async (name) => [name, await folders[name].close()])),
      ),
    };
  } finally {
    workspace.close();
  }
}

function explainVersion(name: string, inNode: Change['inNode']): Cause[] | undefined {
  const [option, news] = REVISED[name] ?? [];
  return option === undefined ? undefined : inNode(option).length > 0 ? [] : [note(news)];
}

export const loadData = defineNode<Options, Loading, Details>({
  type: 'loadData',
  version: 2,
  description: 'Reads files into splits. Reports `SPLIT.count`.',
  offers: 'data',
  runsIn: 'worker',
  options: shape.superRefine(checkOptions, { when: ({ issues }) => issues.length === 0 }),

  async outline(node, plan) {
    const names = [...Object.keys(node.options.splits), ...Object.keys(node.options.holdout ?? {})];
    const metrics = Object.fromEntries(names.map((name) => [`${name}.count`, undefined]));
    return { facts: (await plan.result(node)).record?.facts, metrics, outputs: names };
  },

  plan({ options: { splits, ...options } }, planner) {
    const [firstRole] = rolesOf(readers.create(options.format));
    const files = Object.fromEntries(
      findLinks(options.format, 'path').map(({ link, path }) => [fileInFormat(path), link]),
    );
    const byRole = mapValues(splits, ({ '': bare, ...named }) => (bare ? { [firstRole]: bare } : named));
    for (const [split, roles] of Object.entries(byRole)) {
      for (const [role, link] of Object.entries(roles)) files[`${split}.${role}`] = link;
    }
    const details = {
      splits: mapValues(byRole, (roles, split) => mapValues(roles, (_, role) => `${split}.${role}`)),
      spellings: mapValues(files, ({ text, glob }) => ({ name: text, glob })),
    };
    const format = mapLinks(options.format, ({ $link }) => ({ $link })) as Choice;
    // Other splits are in the key by their files.
    const generated = firstRole ? undefined : Object.keys(splits).sort(compareText);
    const versions = {
      holdoutVersion: hasHoldout(options) ? 2 : undefined,
      runningTextVersion: format.type === 'text' && format.length ? 2 : undefined,
    };
    return planner.step({
      action: () => ({
        options: { ...options, format, generated, ...versions },
        files,
        details,
        explain: ({ name, inNode }) => explainVersion(name, inNode),
      }),
    });
  },

  run: load,
});
