import * as z from 'zod';
import { mapValues, unique } from '../common/collections.ts';
import { within } from '../common/errors.ts';
import { isPlainObject } from '../common/identity.ts';
import { type PathLink, pathLink } from '../common/links.ts';
import type { Choice } from '../common/registry.ts';
import { complain, count, countFromZero, either, plainName } from '../common/schema.ts';
import { suggestion } from '../common/wording.ts';
import type { DataFacts } from '../data/columns.ts';
import { buildSplits } from '../data/dataset.ts';
import { readers } from '../data/readers/index.ts';
import type { Selection } from '../data/selection.ts';
import { countLengths, encodeSplit, hasText } from '../data/splits.ts';
import { defineNode } from '../engine/node-type.ts';

const file = pathLink('read');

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
    .describe("Each split's files: a path, or a map such as `{inputs, targets}`."),
  classes: z
    .array(either((value) => (typeof value === 'number' ? z.int().transform(String) : z.string())))
    .min(1)
    .refine((names) => unique(names).length === names.length, 'lists a class twice.')
    .optional()
    .describe("Keeps only these, numbered as listed. Default: the training split's, sorted."),
  holdout: z
    .record(plainName, holdoutSize)
    .optional()
    .describe('New splits, carved out of `train` class by class: `{valid: 0.1}`, or a number of samples.'),
  perClass: perSplit
    .optional()
    .describe('Keeps at most this many of each class in `train`, or `{SPLIT: n}`.'),
  limit: perSplit
    .optional()
    .describe('Keeps at most this many samples of `train`, or `{SPLIT: n}`, drawn at random.'),
  splitSeed: countFromZero
    .default(1)
    .describe('Seeds the last three. `seed` does not, so that runs with several seeds share one split.'),
});

type Options = z.output<typeof shape>;

function checkSplits({ format, splits, holdout = {}, ...options }: Options, context: z.RefinementCtx): void {
  const roles = [...readers.create(format).roles];
  const read = Object.keys(splits);
  if (read.length === 0) complain(context, 'needs at least one split, such as `train`.', ['splits']);
  for (const [split, files] of Object.entries(splits)) {
    if (Object.keys(files).length === 0)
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

interface Loading extends Selection {
  format: Choice;
}

/** For each split and role, the file's name as the pipeline spells it. */
type Names = Record<string, Record<string, string>>;

export const loadData = defineNode<Options, Loading, Names>({
  type: 'loadData',
  version: 1,
  description: 'Reads files into splits. Reports `SPLIT.count`.',
  offers: 'data',
  runsIn: 'worker',
  options: shape.superRefine(checkSplits, { when: ({ issues }) => issues.length === 0 }),

  async outline(node, plan) {
    const names = [...Object.keys(node.options.splits), ...Object.keys(node.options.holdout ?? {})];
    const metrics = Object.fromEntries(names.map((name) => [`${name}.count`, undefined]));
    return { facts: (await plan.result(node)).record?.facts, metrics, outputs: names };
  },

  plan({ options: { splits, ...options } }, planner) {
    const [firstRole] = readers.create(options.format).roles;
    const byRole = mapValues(splits, ({ '': bare, ...named }) => (bare ? { [firstRole]: bare } : named));
    const files = Object.entries(byRole).flatMap(([split, roles]) =>
      Object.entries(roles).map(([role, link]) => [`${split}.${role}`, link]),
    );
    const details = mapValues(byRole, (roles) => mapValues(roles, ({ text }) => text));
    return planner.step({ task: () => ({ options, files: Object.fromEntries(files), details }) });
  },

  async run({ options, details, files, write }) {
    const reader = readers.create(options.format);
    // In a fixed order, since the order in which a pipeline lists its splits is not in the key.
    const names = Object.keys(details).sort(
      (a, b) => +(b === 'train') - +(a === 'train') || (a < b ? -1 : 1),
    );
    const raw = names.map((split) => {
      const sources = mapValues(details[split], (name, role) => ({ name, path: files[`${split}.${role}`] }));
      return [split, within(['splits', split], () => reader.read(sources))];
    });
    const splits = buildSplits(Object.fromEntries(raw), options);
    const all = Object.entries(splits);
    const facts: DataFacts = {
      inputs: all[0][1].inputs,
      targets: all.find(([, { targets }]) => targets)?.[1].targets,
      splits: mapValues(splits, (split) => ({
        count: split.count,
        hasTargets: !!split.targets,
        lengths: hasText(split) ? countLengths(split) : undefined,
      })),
    };
    return {
      facts,
      metrics: Object.fromEntries(all.map(([name, split]) => [`${name}.count`, split.count])),
      outputs: await write(
        Object.fromEntries(all.map(([name, split]) => [`${name}.safetensors`, encodeSplit(split)])),
      ),
    };
  },
});
