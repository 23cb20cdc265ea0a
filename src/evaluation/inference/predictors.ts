// What each kind of model predicts for a batch of new samples.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { check, sentenceOf } from '../../common/schema.ts';
import type { Program, Session } from '../../compute/program.ts';
import { tf } from '../../compute/tf.ts';
import { batchesByLength, compacted } from '../../data/batching/by-length.ts';
import type { Batch } from '../../data/batching/collate.ts';
import { padded, type TokenRows } from '../../data/batching/padding.ts';
import { inputRows, wordRows } from '../../data/batching/texts.ts';
import {
  type Column,
  hasOwnIds,
  inputsOf,
  type MaskColumn,
  type OwnColumn,
  shapesOf,
  type TextColumn,
} from '../../data/columns.ts';
import type { NewText, UnlabelledBatch, UnlabelledSample } from '../../data/loading/unlabelled.ts';
import { chatPrompt, hasChatTemplate } from '../../data/text/chat.ts';
import { ownTokenizer } from '../../data/text/own.ts';
import { type Network, networkOf } from '../../models/network.ts';
import type { PretrainedArch } from '../../models/pretrained/architecture.ts';
import { sharedProgram } from '../../models/programs.ts';
import { decisionOf } from '../../models/thresholds.ts';
import { type NdArrays, rowOf, sizeOf } from '../../tensors/arrays.ts';
import { decoder, roomAfter } from '../decoding/decoder.ts';
import { type DecodeOptions, type Decoding, decodeOptions } from '../decoding/options.ts';
import { continuation, promptTokens, startOf } from '../decoding/prompts.ts';
import { segmented } from './masks.ts';
import { type Answer, filledIn, interpret, tagged, wordsIn } from './predictions.ts';

export interface WritingOptions extends Partial<Omit<DecodeOptions, 'promptLength'>> {
  /** Each prompt is a user's message, and goes through the model's chat template. */
  chat?: boolean;
}

/** A model in a session, and the output that is wanted of it. */
export interface Predicting {
  session: Session;
  network: Network;
  output: string;
  warn(message: string): void;
}

export type Predictor = (batch: UnlabelledBatch) => Promise<Answer[]>;

const LONGEST_TEXT = 128;

/** Each sample's result, or an error that names the sample. */
function ofEach<Result>(samples: readonly UnlabelledSample[], make: (text: NewText) => Result): Result[] {
  return samples.map(({ name, text }) => {
    try {
      return make(text as NewText);
    } catch (error) {
      throw error instanceof UserError ? new UserError(`${name}: ${error.message}`) : error;
    }
  });
}

function single(given: NewText): string {
  if (given.messages) throw new UserError('It is a conversation, and the model does not continue texts.');
  if (given.second !== undefined) throw new UserError('It is a pair of texts, and the model reads one.');
  return given.text;
}

function pair(given: NewText): NewText {
  if (given.second !== undefined) return given;
  throw new UserError('It is one text, and the model reads pairs. Give a table with a column for each.');
}

/** Runs `answer` on batches of texts that are about equally long, and gives its results in the order of `texts`. */
async function byLength(
  { network, warn }: Predicting,
  column: TextColumn,
  texts: readonly TokenRows[],
  answer: (batch: Batch, places: number[]) => Promise<Answer[]>,
): Promise<Answer[]> {
  if (texts.some(({ isTruncated }) => isTruncated))
    warn(`Some texts are longer than the model's ${column.own?.maxLength} tokens. Their ends are left out.`);
  const lengths = texts.map(({ rows }) => Math.max(...Object.values(rows).map(({ length }) => length)));
  const answers: Answer[] = [];
  for (const places of batchesByLength(lengths)) {
    const some = places.map((place) => texts[place]);
    const batch = column.own ? compacted(padded(column, some), network.definition) : padded(column, some);
    for (const [row, each] of (await answer(batch, places)).entries()) answers[places[row]] = each;
  }
  return answers;
}

function outputProgram({ network, output }: Predicting): Program {
  return sharedProgram(network, ['output', output], () => (batch, effects) => {
    const result = network.outputs[output].forward(batch, network.pass(effects));
    return { result, ...decisionOf(network, output, result) };
  });
}

/** An autoencoder predicts none of the targets that it was built with, although it may give as many numbers. */
function targetsOf({ network, output }: Predicting): Column | undefined {
  const { columns, shape } = network.outputs[output];
  const givesInput = Object.values(shapesOf(columns)).some((input) => sizeOf(input) === sizeOf(shape));
  const isAutoencoder = network.definition.objectives?.[output]?.objective && givesInput;
  return isAutoencoder ? undefined : columns.targets;
}

function scorer(model: Predicting): (batch: Batch) => Promise<Answer[]> {
  const { session, network, output } = model;
  const program = outputProgram(model);
  const loss = network.definition.objectives?.[output]?.loss?.type;
  return async (batch) => {
    const { result, decided } = await session.run(program, batch);
    return interpret(result, targetsOf(model), loss, decided);
  };
}

function segmenter(model: Predicting, column: MaskColumn): Predictor {
  const program = outputProgram(model);
  return async ({ batch, samples }) => {
    const { result } = await model.session.run(program, batch);
    return samples.map(({ size }, row) => segmented(rowOf(result, row) as Float32Array, column, size));
  };
}

/** The same weights embed a text, or give the cosine between the embeddings of a pair. */
function embedderFor(model: Predicting, column: OwnColumn, isPair: boolean): Predicting {
  const { definition } = model.network;
  if (isPair === !!column.pair) return model;
  const tokens: TextColumn = { ...column, pair: isPair ? 'apart' : undefined };
  const changed = {
    inputs: { tokens },
    targets: undefined,
    outputScale: undefined,
    objectives: undefined,
    thresholds: undefined,
  };
  return { ...model, network: networkOf({ ...definition, ...changed }) };
}

function textScorer(given: Predicting, column: OwnColumn): Predictor {
  const { arch, heads, targets } = given.network.definition;
  const embeds = !heads && ((arch as PretrainedArch).task === 'embedding' || !targets);
  return ({ samples }) => {
    const isPair = samples[0].text?.second !== undefined;
    const model = embeds ? embedderFor(given, column, isPair) : given;
    const { tokens } = model.network.definition.inputs as { tokens: TextColumn };
    const texts = inputRows(
      tokens,
      ofEach(samples, (text) => (isPair || tokens.pair ? pair(text) : { text: single(text) })),
    );
    return byLength(model, column, texts, scorer(model));
  };
}

/** For each token: the likeliest class, and its probability. The logits of a whole vocabulary stay in the runtime. */
function bestProgram({ network, output }: Predicting): Program {
  return sharedProgram(network, ['best', output], () => (batch, effects) => {
    const logits = network.outputs[output].forward(batch, network.pass(effects));
    return { ids: tf.argMax(logits, 2), shares: tf.max(tf.softmax(logits), 2) };
  });
}

function bestOfEachToken(model: Predicting): (batch: Batch) => Promise<NdArrays> {
  const program = bestProgram(model);
  return (batch) => model.session.run(program, batch);
}

function tagger(model: Predicting, column: TextColumn, names: readonly string[]): Predictor {
  const best = bestOfEachToken(model);
  return ({ samples }) => {
    const words = ofEach(samples, (text) => text.words ?? wordsIn(single(text)));
    const texts = words.map((each) => wordRows(column, each));
    return byLength(model, column, texts, async (batch, places) => {
      const { ids } = await best(batch);
      return places.map((place, row) => {
        const tags: string[] = [];
        for (const [at, word] of texts[place].firsts.entries())
          if (word >= 0) tags[word] = names[rowOf(ids, row)[at]];
        return tagged(samples[place].text?.text ?? '', words[place], tags, names);
      });
    });
  };
}

function filler(model: Predicting, column: OwnColumn): Predictor {
  const best = bestOfEachToken(model);
  const { special, decode } = ownTokenizer(column);
  const mask = special('mask');
  if (mask === undefined)
    throw new UserError('The tokenizer has no `mask_token`, so there is nothing to fill in.');
  const written = decode([mask], true).trim();
  return ({ samples }) => {
    const texts = ofEach(samples, (text) => {
      const [made] = inputRows(column, [{ text: single(text) }]);
      if (Array.from(made.rows.tokens).includes(mask)) return made;
      throw new UserError(
        `It has no ${written} for the model to fill in${made.isTruncated ? ', among the tokens that fit' : ''}.`,
      );
    });
    return byLength(model, column, texts, async (batch, places) => {
      const { ids, shares } = await best(batch);
      return places.map((place, row) => {
        const masks = range(batch.tokens.shape[1]).filter((at) => rowOf(batch.tokens, row)[at] === mask);
        const fillings = masks.map((at) => ({
          token: decode([rowOf(ids, row)[at]], true),
          share: rowOf(shares, row)[at],
        }));
        return filledIn(samples[place].text?.text ?? '', written, fillings);
      });
    });
  };
}

function writer(model: Predicting, targets: TextColumn, { chat, ...given }: WritingOptions): Predictor {
  const { session, network } = model;
  const checked = check(decodeOptions, {
    ...given,
    maxLength: given.maxLength ?? Math.max(LONGEST_TEXT, given.minLength ?? 0),
  });
  if (checked.complaints) throw new UserError(sentenceOf(checked.complaints[0]));
  const write = decoder(session, network, targets, checked.value as Decoding);
  const continues = inputsOf(network.definition).length === 0;
  if (chat && !(continues && hasChatTemplate(targets)))
    throw new UserError('The model has no chat template, so it cannot `chat`. Give it a text to go on from.');

  async function answer(inputs: Batch, samples: readonly UnlabelledSample[]): Promise<Answer[]> {
    const written = await write(
      inputs,
      samples.map(({ number }) => ({ number, tokens: startOf(targets) })),
    );
    return written.map((tokens) => ({ text: continuation(targets, [], tokens) }));
  }

  function promptOf(text: NewText): { tokens: number[]; isChat: boolean } {
    const messages = text.messages ?? (chat ? [{ role: 'user', content: single(text) }] : undefined);
    const asked = messages && chatPrompt(targets, messages);
    const tokens =
      asked === undefined
        ? promptTokens(targets, single(text))
        : ownTokenizer(targets as OwnColumn).split(asked);
    roomAfter(network, tokens);
    return { tokens, isChat: !!messages };
  }

  const { tokens: column } = network.definition.inputs;
  return async ({ batch, samples }) => {
    if (hasOwnIds(column)) {
      const texts = inputRows(
        column,
        ofEach(samples, (text) => (column.pair ? pair(text) : { text: single(text) })),
      );
      return byLength(model, column, texts, (some, places) =>
        answer(
          some,
          places.map((place) => samples[place]),
        ),
      );
    }
    if (!continues) return answer(batch, samples);
    const prompts = ofEach(samples, promptOf);
    const written = await write(
      {},
      prompts.map(({ tokens }, at) => ({ number: samples[at].number, tokens })),
    );
    return prompts.map(({ tokens, isChat }, at) => ({
      text: continuation(targets, isChat ? [] : tokens, written[at]),
    }));
  };
}

export function predictorFor(model: Predicting, options: WritingOptions): Predictor {
  const { inputs, targets } = model.network.outputs[model.output].columns;
  if (targets?.kind === 'text' && !targets.masked) return writer(model, targets, options);
  const [unused] = Object.entries(options).find(([, value]) => value !== undefined) ?? [];
  if (unused) throw new UserError(`\`${unused}\` is for a model that writes text, and this one does not.`);
  if (targets?.kind === 'masks' && targetsOf(model)) return segmenter(model, targets);
  const { tokens } = inputs;
  if (tokens?.kind === 'text' && targets?.kind === 'tags') return tagger(model, tokens, targets.names);
  if (!hasOwnIds(tokens)) {
    const score = scorer(model);
    return ({ batch }) => score(batch);
  }
  return targets?.kind === 'text' ? filler(model, tokens) : textScorer(model, tokens);
}
