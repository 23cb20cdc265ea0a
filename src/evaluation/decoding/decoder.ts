// Generates text with a model: its inputs are encoded once, and its decoder then runs once for each token.
import { filterEntries, mapValues, range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { Session } from '../../compute/program.ts';
import { tf } from '../../compute/tf.ts';
import { type Batch, padRows, sampleCount } from '../../data/batching/collate.ts';
import { START } from '../../data/columns.ts';
import type { Body } from '../../models/blueprint.ts';
import type { Network } from '../../models/network.ts';
import { sharedProgram } from '../../models/programs.ts';
import { copyOf, ints, takeRows } from '../../tensors/arrays.ts';
import { beamSearch, type Search } from './beam-search.ts';

/** Each batch size is compiled anew, so a batch shrinks only when the samples that are left fit into a quarter of it. */
function batchSizeFor(active: number, size: number): number {
  const smaller = Math.ceil(size / 4);
  return size > 4 && active <= smaller ? batchSizeFor(active, smaller) : size;
}

/** `onToken` is called before each run of the decoder, and may throw to stop it. */
export function decoder(
  session: Session,
  network: Network,
  search: Search,
): (batch: Batch, onToken: () => void) => Promise<number[][]> {
  const generator = network.body.generator as NonNullable<Body['generator']>;
  const encode = sharedProgram(
    network,
    'encode',
    () => (inputs, effects) => generator.encode(inputs, network.pass(effects)),
  );
  const step = sharedProgram(network, 'decode', () => ({ previous, position, ...encoded }, effects) => {
    const logits = generator.decode(encoded, previous, network.pass(effects), position);
    return { scores: tf.logSoftmax(tf.reshape(logits, [previous.shape[0], -1])) };
  });
  const maxLength = Math.min(search.maxLength, (network.body.maxLength ?? Number.POSITIVE_INFINITY) - 1);
  if (search.minLength > maxLength)
    throw new UserError(
      `A text can have at most ${maxLength} tokens here, and \`minLength\` is ${search.minLength}.`,
      ['decode'],
    );

  return async (batch, onToken) => {
    const samples = sampleCount(batch);
    const inputs = filterEntries(batch, (_, name) => name !== 'targets' && name !== 'previous');
    const encoded =
      Object.keys(inputs).length > 0 ? mapValues(await session.run(encode, inputs), copyOf) : {};
    return beamSearch(samples, { ...search, maxLength }, async (prefixes, active) => {
      onToken();
      // Spare rows repeat the last one.
      const rows = range(batchSizeFor(active.length, samples) * search.beam).map((row) =>
        Math.min(row, prefixes.length - 1),
      );
      const owners = rows.map((row) => active[Math.floor(row / search.beam)]);
      const { scores } = await session.run(step, {
        ...mapValues(encoded, (array) => takeRows(array, owners)),
        previous: padRows(rows.map((row) => [START, ...prefixes[row]])),
        position: ints([1], [prefixes[0].length]),
      });
      return scores;
    });
  };
}
