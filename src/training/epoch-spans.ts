// Which batches and updates fall into each epoch of a stage. Of the data, it needs only the number of batches in a pass.

export interface EpochOptions {
  /** The batches in an update, for each epoch. The last number also holds for all later epochs. */
  accumulate: readonly number[];
  epochs?: number;
  maxUpdates?: number;
  updatesPerEpoch?: number;
  /** One pass over the data takes this many epochs. */
  shards: number;
}

/** Where a stage stands between two epochs. */
export interface Position {
  updates: number;
  batches: number;
}

export interface EpochSpan {
  start: Position;
  /** An update takes this many batches. The epoch's last may take fewer. */
  accumulate: number;
  batches: number;
  updates: number;
}

/** An epoch of more updates than this keeps nothing for each one: no list of rates, and a curve of `LONG_CURVE` entries. */
const MOST_LISTED_UPDATES = 5_000_000;
const LONG_CURVE = 10_000;

/** How many updates one entry of the epoch's curve stands for. */
export function strideOf({ updates }: EpochSpan): number {
  return updates > MOST_LISTED_UPDATES ? Math.ceil(updates / LONG_CURVE) : 1;
}

export function endOf({ start, batches, updates }: EpochSpan): Position {
  return { updates: start.updates + updates, batches: start.batches + batches };
}

/** A stage that goes on from `start` begins with a fresh pass, unless its data is one continuing stream. */
export function* epochSpans(
  options: EpochOptions,
  perPass: number,
  start: Position = { updates: 0, batches: 0 },
): Generator<EpochSpan> {
  const { epochs = Number.POSITIVE_INFINITY, maxUpdates = Number.POSITIVE_INFINITY } = options;
  const { updatesPerEpoch, shards } = options;
  const shardStart = (shard: number): number => Math.floor((perPass * shard) / shards);
  let shard = Math.ceil((start.batches * shards) / perPass);
  let position = updatesPerEpoch ? start : { ...start, batches: shardStart(shard) };

  for (let epoch = 1; epoch <= epochs && position.updates < maxUpdates; epoch++, shard++) {
    const accumulate = options.accumulate[Math.min(epoch, options.accumulate.length) - 1];
    const offered = updatesPerEpoch
      ? updatesPerEpoch * accumulate
      : shardStart(shard + 1) - shardStart(shard);
    const updates = Math.min(Math.ceil(offered / accumulate), maxUpdates - position.updates);
    const span = { start: position, accumulate, updates, batches: Math.min(offered, updates * accumulate) };
    yield span;
    position = endOf(span);
  }
}
