import { compareText, mapValues, unique } from '../../common/collections.ts';
import { withinAsync } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { isPlainObject } from '../../common/identity.ts';
import { findLinks, mapLinks, type PathLink } from '../../common/links.ts';
import { randomStream } from '../../common/random.ts';
import type { Choice } from '../../common/registry.ts';
import type { DataFacts } from '../../data/columns.ts';
import { findFfmpeg } from '../../data/formats/ffmpeg.ts';
import { readers } from '../../data/formats/index.ts';
import { type Reading, rolesOf, type Source } from '../../data/formats/reader.ts';
import { finalRoles } from '../../data/formats/tables/survey.ts';
import { openWorkspace } from '../../data/loading/workspace.ts';
import { hasHoldout, heldOutSplits } from '../../data/splits/selection.ts';
import { TOKENIZER_FILES } from '../../data/text/pretrained.ts';
import type { Change } from '../../engine/node-type.ts';
import { type Cause, note } from '../../engine/reasons.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Result } from '../../engine/store/records.ts';
import { scratchPath } from '../../engine/store/store.ts';
import { defineNode } from '../define.ts';
import { notifier } from '../shared/running.ts';
import { resolveSplits } from './folder-splits.ts';
import { EVERY_SPLIT, type Loading, loadOptions, type Options } from './options.ts';
import { storeSplits } from './splits.ts';

/** For each version in a key: the option that it belongs to, and what to tell users whose step it makes stale. */
const VERSION_NOTES: Record<string, [option: string, note: string]> = {
  holdoutVersion: ['holdout', 'a holdout now ranks samples by their content'],
  tokenizerVersion: ['format', 'a Hugging Face tokenizer now keeps its own ids'],
  filesVersion: [
    'format',
    'channels that come first are now moved, and folders such as site=north are columns',
  ],
};

interface Details {
  /** For each split and role, the name of its file among the action's. */
  splits: Record<string, Record<string, string>>;
  /** Each of those files, as the pipeline spells it. */
  spellings: Record<string, Omit<Source, 'path'>>;
  /** About the splits that a folder has. */
  notes: string[];
}

function isTokenizerFile(option: unknown): boolean {
  return isPlainObject(option) && option.type === 'huggingFace';
}

/** Of a pretrained model, a format reads only the tokenizer. */
function partRead(link: PathLink): PathLink {
  return link.access === 'checkpoint' ? { ...link, glob: `{${TOKENIZER_FILES.join()}}` } : link;
}

function fileInFormat(path: readonly (string | number)[]): string {
  return `format ${path.join('.')}`;
}

async function load(step: RunningStep<Loading, Details>): Promise<Result> {
  const { options, details, store } = step;
  const sourceOf = (name: string): Source => ({ ...details.spellings[name], path: step.files[name] });
  const reader = readers.create(
    mapLinks(options.format, (_, path) => sourceOf(fileInFormat(path))) as Choice,
  );
  const workspace = openWorkspace(() => scratchPath(store), notifier(step));
  for (const message of details.notes) workspace.warn(message);
  const sources = Object.keys(details.splits);
  const first = sources.includes('train') ? 'train' : sources.toSorted(compareText)[0];
  const sourcesOf = (split: string): Record<string, Source> => mapValues(details.splits[split], sourceOf);
  const guesses = new Set<string>();
  const readingOf = (split: string): Reading => ({
    onGuess: (encoding) => void guesses.add(encoding),
    ...workspace,
    target: options.target,
    groupBy: options.groupBy,
    skip: [store.folder],
    keyed: { ffmpeg: options.ffmpeg },
    split,
    isForScoring: first !== 'train',
    random: (...key) => randomStream(options.splitSeed, 'samples', split, ...key),
  });
  try {
    const surveying = reader.survey?.(sourcesOf(first), readingOf(first));
    const survey = surveying && (await withinAsync(['splits', first], surveying));
    const decimal = survey?.decimal;
    const result = await storeSplits(step, {
      sources,
      read: (split) => reader.read(sourcesOf(split), { ...readingOf(split), survey, usualDecimal: decimal }),
      filesOf: (split) =>
        listed(Object.values(details.splits[split]).map((name) => sourceOf(name).name)) ||
        `the format ${options.format.type}`,
      target: options.target,
      selection: options,
      warn: workspace.warn,
    });
    const roles = survey && finalRoles(survey, result.facts.roles);
    return { ...result, facts: { ...result.facts, roles, decimal, encoding: [...guesses][0] } };
  } finally {
    workspace.close();
  }
}

function explain({ name, inNode }: Change): Cause[] | undefined {
  if (!VERSION_NOTES[name]) return undefined;
  const [option, text] = VERSION_NOTES[name];
  return inNode(option).length > 0 ? [] : [note(text)];
}

export const loadData = defineNode<Options, Loading, Details>({
  type: 'loadData',
  version: 2,
  description: 'Reads files into splits. Reports `SPLIT.count`.',
  offers: 'data',
  runsIn: 'worker',
  numbered: { count: 'folds', axis: 'fold' },
  options: loadOptions,

  async outline(node, plan) {
    // The checks wait for the data, so that nothing is trained if it cannot be read.
    const facts = (await plan.result(node)).record?.facts as DataFacts | undefined;
    const given = Object.keys(node.options.splits).filter((name) => name !== EVERY_SPLIT);
    if (given.length === 0 && !facts) return {};
    const names = unique([...given, ...heldOutSplits(node.options), ...Object.keys(facts?.splits ?? {})]);
    const metrics = Object.fromEntries(names.map((name) => [`${name}.count`, undefined]));
    return { metrics, outputs: names };
  },

  action(node, _, plan) {
    const { splits: __, config: ___, ...options } = node.options;
    const { splits, notes } = resolveSplits(node.options);
    const reader = readers.create(options.format);
    const [firstRole] = rolesOf(reader);
    const files = Object.fromEntries(
      findLinks(options.format, 'path').map(({ link, path }) => [fileInFormat(path), partRead(link)]),
    );
    const byRole = mapValues(splits, ({ '': bare, ...named }) => (bare ? { [firstRole]: bare } : named));
    for (const [split, roles] of Object.entries(byRole)) {
      for (const [role, link] of Object.entries(roles)) files[`${split}.${role}`] = link;
    }
    const details = {
      splits: mapValues(byRole, (roles, split) => mapValues(roles, (_, role) => `${split}.${role}`)),
      spellings: mapValues(files, ({ text, glob }) => ({ name: text, glob })),
      notes,
    };
    const format = mapLinks(options.format, ({ $link }) => ({ $link })) as Choice;
    // Other splits are in the key by their files.
    const generated = firstRole ? undefined : Object.keys(splits).sort(compareText);
    const sources = Object.values(files).map(({ absolute: path, text: name, glob }) => ({
      path,
      name,
      glob,
    }));
    const versions = {
      filesVersion: sources.map((source) => reader.versionFor?.(source)).find(Boolean),
      holdoutVersion: hasHoldout(options) ? 2 : undefined,
      tokenizerVersion: Object.values(format).some(isTokenizerFile) ? 2 : undefined,
    };
    const mayNeedFfmpeg = sources.some((source) => reader.mayNeedFfmpeg?.(source));
    const ffmpeg = mayNeedFfmpeg ? (plan.once('ffmpeg', findFfmpeg)?.build ?? 'none') : undefined;
    return { options: { ...options, format, generated, ffmpeg, ...versions }, files, details, explain };
  },

  run: load,
});
