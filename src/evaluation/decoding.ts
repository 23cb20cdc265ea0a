// Lets a model write: its inputs are encoded once, and its decoder then runs once for each token.
import { filterEntries, mapValues, range } from '../common/collections.ts';
import { ints, takeRows } from '../compute/arrays.ts';
import type { Program, Session } from '../compute/program.ts';
import { tf } from '../compute/tf.ts';
import { type Batch, padRows, sampleCount } from '../data/collate.ts';
import { START } from '../data/columns.ts';
import type { Body } from '../models/blueprint.ts';
import type { Network } from '../models/network.ts';
import { beamSearch, type Search } from './beam.ts';

export function decoder(
  session: Session,
  network: Network,
  search: Search,
): (batch: Batch) => Promise<number[][]> {
  const writer = network.body.writer as NonNullable<Body['writer']>;
  const encode: Program = (inputs, effects) => writer.encode(inputs, network.pass(effects));
  const step: Program = ({ previous, position, ...encoded }, effects) => {
    const logits = tf.gather(writer.decode(encoded, previous, network.pass(effects)), position, 1);
    return { scores: tf.logSoftmax(tf.reshape(logits, [previous.shape[0], -1])) };
  };
  const maxLength = Math.min(search.maxLength, (network.body.longest ?? Number.POSITIVE_INFINITY) - 1);

  return async (batch) => {
    const samples = sampleCount(batch);
    const inputs = filterEntries(batch, (_, name) => name !== 'targets' && name !== 'previous');
    const rows = range(samples * search.beam).map((row) => Math.floor(row / search.beam));
    const encoded =
      Object.keys(inputs).length > 0
        ? mapValues(await session.run(encode, inputs), (array) => takeRows(array, rows))
        : {};
    return beamSearch(samples, { ...search, maxLength }, async (prefixes) => {
      const previous = padRows(prefixes.map((tokens) => [START, ...tokens]));
      return (await session.run(step, { ...encoded, previous, position: ints([1], [prefixes[0].length]) }))
        .scores;
    });
  };
}
