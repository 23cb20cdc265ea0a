// Generates text with a model. One pass reads the inputs and the prompts, and each later pass reads a single token.
import { chunks, mapValues, range, sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { Program, Session } from '../../compute/program.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import type { Batch } from '../../data/batching/collate.ts';
import { bucketLength } from '../../data/batching/padding.ts';
import { NO_TOKEN, paddingOf, type TextColumn } from '../../data/columns.ts';
import type { KeyValueCache } from '../../models/blueprint.ts';
import type { Network } from '../../models/network.ts';
import { sharedProgram } from '../../models/programs.ts';
import { parameterCount } from '../../models/weights.ts';
import {
  copyOf,
  ints,
  type NdArray,
  type NdArrays,
  rowOf,
  sizeOf,
  takeRows,
  zeros,
} from '../../tensors/arrays.ts';
import { beamSearch, type NextTokens, type Prompt, type Search } from './beam-search.ts';
import { append, branch, type CacheArrays, withCapacity, withRows } from './cache.ts';
import { type Decoding, searchOf } from './options.ts';

/** The tokens that a pretrained model's cache holds at a time. For GPT-2 they take 600 MB. */
const MOST_CACHED = 8192;

/** A program's inputs and outputs are flat, so a group of them shares the start of their names. */
function named<Value>(group: string, values: Record<string, Value>): Record<string, Value> {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [`${group}/${name}`, value]));
}

function groupIn<Value>(group: string, values: Record<string, Value>): Record<string, Value> {
  const members = Object.entries(values).filter(([name]) => name.startsWith(`${group}/`));
  return Object.fromEntries(members.map(([name, value]) => [name.slice(group.length + 1), value]));
}

/** Scores the token after `previous`. In the first pass it has no `pastPositions`, and runs the encoder too. */
function decodingProgram(network: Network, givesLogits: boolean): Program {
  const { generator } = network.body;
  if (!generator) throw new UserError(`A ${network.definition.arch.type} cannot write text.`);
  return sharedProgram(network, ['decode', givesLogits], () => (inputs, effects) => {
    const { previous, positions, pastPositions } = inputs;
    const fixed = groupIn('fixed', inputs);
    const past = { ...groupIn('past', inputs), ...groupIn('cross', fixed) };
    const cache: KeyValueCache = { positions, pastPositions, past, added: {}, fixed: {} };
    const encoded = pastPositions
      ? groupIn('encoded', fixed)
      : generator.encode(groupIn('batch', inputs), network.pass(effects));
    const [rows, width] = previous.shape;
    const last: Tensor = tf.tensor1d([width - 1], 'int32');
    const logits = tf.reshape(
      generator.decode(encoded, previous, { ...network.pass(effects), cache }, last),
      [rows, -1],
    );
    if (Object.keys(cache.added).length === 0)
      throw new UserError(
        `To write text, a ${network.definition.arch.type} must keep its keys and values in \`pass.cache\`.`,
      );
    return {
      scores: givesLogits ? logits : tf.logSoftmax(logits),
      ...named('added', cache.added),
      ...(pastPositions
        ? {}
        : named('fixed', { ...named('encoded', encoded), ...named('cross', cache.fixed) })),
    };
  });
}

/** Padding comes first, so that every prompt ends in the last column. */
function leftPadded(rows: readonly (readonly number[])[], padding: number): NdArray {
  const longest = Math.max(...rows.map(({ length }) => length));
  const width = longest === 1 ? 1 : bucketLength(longest);
  return ints(
    [rows.length, width],
    rows.flatMap((row) => [...Array(width - row.length).fill(padding), ...row]),
  );
}

/** Each number of rows is compiled anew, so a batch shrinks only when the texts that are left fit into a quarter of it. */
function rowsFor(texts: number, rows: number): number {
  const smaller = Math.ceil(rows / 4);
  return rows > 4 && texts <= smaller ? rowsFor(texts, smaller) : rows;
}

/**
 * Each capacity is compiled anew too, and each pass reads all of it. So it doubles, and it starts where it is still
 * small beside the weights, which each pass reads anyway.
 */
function nextCapacity({ past, length }: CacheArrays, needed: number, parameters: number): number {
  const entry = sum(Object.values(past).map(({ shape }) => sizeOf(shape))) / length;
  const wanted = Math.max(2 * length, 16, parameters / 8 / entry);
  return Math.min(bucketLength(needed), 2 ** Math.ceil(Math.log2(wanted)));
}

/** A sample's place in the data, and the tokens that the decoder starts from. */
export type Opening = Omit<Prompt, 'maxLength'>;

/** Gives the tokens that follow each opening. `onToken` is called before each pass, and may throw to stop it. */
export type Decoder = (
  inputs: Batch,
  openings: readonly Opening[],
  onToken?: () => void,
) => Promise<number[][]>;

/** The most tokens that may follow a prompt, before the model runs out of positions. */
export function roomAfter({ body }: Network, prompt: readonly number[]): number {
  const room = (body.maxLength ?? Number.POSITIVE_INFINITY) - prompt.length;
  if (room > 0) return room;
  throw new UserError(
    `A prompt of ${prompt.length} tokens leaves no room to write, since the model reads at most ${body.maxLength}. Shorten it.`,
  );
}

export function decoder(session: Session, network: Network, targets: TextColumn, options: Decoding): Decoder {
  const search: Search = searchOf(options, network.definition, targets);
  // Only a beam adds scores up. transformers applies its penalties to the logits otherwise.
  const program = decodingProgram(network, search.beam === 1);
  const parameters = parameterCount(network.weights);
  const scoresIn = ({ scores }: NdArrays, rows: readonly number[]): Float32Array[] =>
    rows.map((row) => rowOf(scores, row) as Float32Array);

  function promptOf(opening: Opening): Prompt {
    const maxLength = Math.min(options.maxLength, roomAfter(network, opening.tokens));
    if ((options.minLength ?? 0) <= maxLength) return { ...opening, maxLength };
    throw new UserError(
      `A text can have at most ${maxLength} tokens here, and \`minLength\` is ${options.minLength}.`,
      ['decode'],
    );
  }

  async function writeTogether(
    inputs: Batch,
    prompts: readonly Prompt[],
    onToken?: () => void,
  ): Promise<number[][]> {
    const texts = prompts.map(({ tokens }) => tokens);
    const positions = leftPadded(
      texts.map(({ length }) => range(length)),
      NO_TOKEN,
    );
    onToken?.();
    const first = await session.run(program, {
      ...named('batch', inputs),
      previous: leftPadded(texts, paddingOf(targets)),
      positions,
    });
    const width = positions.shape[1];
    const needed = width + Math.max(...prompts.map(({ maxLength }) => maxLength));
    let cache: CacheArrays = {
      positions,
      past: groupIn('added', first),
      fixed: mapValues(groupIn('fixed', first), copyOf),
      length: width,
    };
    // For each text of the last pass: its row in the cache, and its number of tokens.
    let [rows, lengths] = [range(prompts.length), texts.map(({ length }) => length)];

    const next: NextTokens = async (extensions) => {
      onToken?.();
      const parents = extensions.map(({ parent }) => rows[parent]);
      const most = rowsFor(extensions.length, prompts.length * search.beam);
      const staysInPlace = most === cache.positions.shape[0];
      if (!staysInPlace) cache = withRows(cache, parents, most);
      rows = staysInPlace ? branch(cache, parents) : range(parents.length);
      lengths = extensions.map(({ parent }) => lengths[parent] + 1);
      if (cache.length === cache.positions.shape[1])
        cache = withCapacity(cache, nextCapacity(cache, needed, parameters));

      const [previous, places] = [zeros([most, 1], 'int32'), zeros([most, 1], 'int32')];
      for (const [at, row] of rows.entries()) {
        previous.values[row] = extensions[at].token;
        places.values[row] = lengths[at] - 1;
      }
      const results = await session.run(program, {
        ...named('past', cache.past),
        ...named('fixed', cache.fixed),
        previous,
        positions: places,
        pastPositions: cache.positions,
      });
      append(cache, places, groupIn('added', results));
      return scoresIn(results, rows);
    };
    return beamSearch(prompts, search, scoresIn(first, rows), next);
  }

  return async (inputs, openings, onToken) => {
    const prompts = openings.map(promptOf);
    const longest = Math.max(...prompts.map(({ tokens, maxLength }) => tokens.length + maxLength));
    const atOnce = targets.own ? Math.ceil(MOST_CACHED / longest / search.beam) : prompts.length;
    const written: number[][] = [];
    for (const rows of prompts.length > 0 ? chunks(range(prompts.length), atOnce) : []) {
      const own = mapValues(inputs, (array) => takeRows(array, rows));
      written.push(
        ...(await writeTogether(
          own,
          rows.map((row) => prompts[row]),
          onToken,
        )),
      );
    }
    return written;
  };
}
