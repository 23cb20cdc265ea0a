// Which of a data set's texts a model reads, and which it is scored on.
import { sameValue } from '../../common/identity.ts';
import { type RandomKey, randomStream } from '../../common/random.ts';
import {
  type Column,
  type Columns,
  END,
  hasOwnIds,
  NO_TOKEN,
  type OwnColumn,
  type TextColumn,
} from '../columns.ts';
import type { Texts } from '../formats/reader.ts';
import { storedText, storedTexts } from '../modalities/texts.ts';
import type { StoredSample } from '../splits/split.ts';
import { bareTokens, wordsOf } from '../text/tokenizers.ts';
import { padded, type TokenRows } from './padding.ts';
import { classNumbers, misfit, type Part, unknownClasses } from './parts.ts';
import {
  blockRows,
  causalRows,
  completionRows,
  decoderRows,
  inputRows,
  maskedRows,
  taggedRows,
  targetRows,
} from './texts.ts';

type Stored = readonly StoredSample[];

function part(column: TextColumn, rowsOf: (stored: Stored, key: RandomKey) => TokenRows[]): Part {
  return (stored, key, onTruncated) => padded(column, rowsOf(stored, key), onTruncated);
}

function textsAt(stored: Stored, field: 'tokens' | 'targets'): Texts[] {
  return stored.map((sample) => storedTexts(sample[field]));
}

export function textInputPart(data: TextColumn, model: TextColumn): Part {
  if (data.pair ? !model.pair : model.pair === 'joined') throw misfit(data, model, 'inputs');
  if (!model.own && sameValue(data, model))
    return part(model, (stored) => stored.map(({ tokens: [ids] }) => ({ rows: { tokens: ids.values } })));
  return part(model, (stored) => inputRows(model, textsAt(stored, 'tokens')));
}

/** A model that writes text takes a class as a text. */
function targetText(data: Column | undefined, model: TextColumn): (sample: StoredSample) => string {
  if (data?.kind === 'text') return ({ targets }) => storedText(targets);
  if (data?.kind !== 'classes') throw misfit(data, model, 'targets');
  return ({ targets }) => data.names[targets[0].values[0]];
}

function blockPart(data: TextColumn, model: TextColumn): Part {
  const hasSameIds = data.own && model.own ? data.tokenizer === model.tokenizer : sameValue(data, model);
  return part(model, (stored) =>
    stored.map(({ targets }) =>
      blockRows(model, hasSameIds ? targets[0].values : bareTokens(model, storedText(targets))),
    ),
  );
}

export function textTargetPart(data: Column, model: TextColumn): Part {
  if (data.kind === 'text' && data.block) return blockPart(data, model);
  if (!model.own && data.kind === 'classes') {
    const ids = data.names.map((name) => model.vocabulary.lastIndexOf(name));
    if (ids.includes(-1)) throw unknownClasses(data.names, model.vocabulary);
    return part(model, (stored) =>
      stored.map(({ targets }) => decoderRows([ids[targets[0].values[0]], END])),
    );
  }
  if (!model.own && sameValue(data, model))
    return part(model, (stored) => stored.map(({ targets }) => decoderRows(targets[0].values)));
  const textOf = targetText(data, model);
  return part(model, (stored) =>
    targetRows(
      model,
      stored.map((sample) => ({ text: textOf(sample) })),
    ),
  );
}

/** Where the texts that a model reads are stored: as the inputs, or in data that has none as the targets. */
function fieldToRead({ inputs, targets }: Columns, model: TextColumn): 'tokens' | 'targets' {
  const { tokens, ...others } = inputs;
  const given = Object.values(others)[0] ?? tokens ?? targets;
  if (given?.kind !== 'text' || (given.pair && !model.pair)) throw misfit(given, model, 'inputs');
  return tokens ? 'tokens' : 'targets';
}

function taggedPart(column: TextColumn, numbers: readonly number[]): Part {
  function rowsOf({ tokens, targets: [tags] }: StoredSample): TokenRows {
    const { text, words = wordsOf(text) } = storedTexts(tokens);
    return taggedRows(
      column,
      words,
      Array.from(tags.values, (tag: number) => numbers[tag]),
    );
  }
  return (stored, _, onTruncated) => padded(column, stored.map(rowsOf), onTruncated, NO_TOKEN);
}

function causalPart(data: Columns, column: OwnColumn): Part {
  if (data.targets?.kind === 'text' && data.targets.block) return blockPart(data.targets, column);
  const field = fieldToRead(data, column);
  if (field === 'targets' || !data.targets)
    return part(column, (stored) => causalRows(column, textsAt(stored, field)));
  const completionOf = targetText(data.targets, column);
  const textsOf = (sample: StoredSample): Texts => ({
    text: storedText(sample.tokens),
    second: completionOf(sample),
  });
  return part(column, (stored) => completionRows(column, stored.map(textsOf)));
}

/** For a tagger, or a model with a tokenizer's own ids, whose whole batch may come from the same tokens. */
export function jointPart(data: Columns, { inputs, targets }: Columns): Part | undefined {
  if (hasOwnIds(targets) && Object.keys(inputs).length === 0) return causalPart(data, targets);
  const column = inputs.tokens;
  if (column?.kind === 'text' && data.targets?.kind === 'tags' && targets?.kind === 'tags')
    return taggedPart(column, classNumbers(data.targets.names, targets.names));
  if (!hasOwnIds(column)) return undefined;
  const share = targets?.kind === 'text' ? targets.masked : undefined;
  if (share !== undefined) {
    const field = fieldToRead(data, column);
    return part(column, (stored, key) =>
      maskedRows(column, share, textsAt(stored, field), (row) => randomStream(...key, 'masked', row)),
    );
  }
  if (targets || Object.keys(data.inputs).length > 0) return undefined;
  const field = fieldToRead(data, column);
  return part(column, (stored) => inputRows(column, textsAt(stored, field)));
}

/** Whether the model makes its targets from the texts that it reads, so that the data needs none. */
export function makesOwnTargets(data: Columns, { inputs, targets }: Columns): boolean {
  return hasOwnIds(targets) && (!!targets.masked || (Object.keys(inputs).length === 0 && !data.targets));
}
