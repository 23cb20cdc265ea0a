// Where batches enter a network.
import type { Runtime, Session, SessionOptions } from '../compute/program.ts';
import { checkLength } from '../data/batching/collate.ts';
import { paddingOf } from '../data/columns.ts';
import { type MaybeDeferred, type NdArrays, rowOf } from '../tensors/arrays.ts';
import type { Network } from './network.ts';
import { asVariables } from './weights.ts';

/** A compiled program cannot refuse a text that is longer than the model's positions. Its inputs may be in groups, as `batch/tokens`. */
export function checkTextsFit({ definition, body: { maxLength } }: Network, inputs: NdArrays): void {
  if (!maxLength) return;
  const columns = new Map([
    ['tokens', definition.inputs.tokens],
    ['second', definition.inputs.tokens],
    ['previous', definition.targets],
  ]);
  for (const [name, texts] of Object.entries(inputs)) {
    const column = columns.get(name.slice(name.lastIndexOf('/') + 1));
    if (!column || texts.shape[1] <= maxLength) continue;
    const padding = paddingOf(column);
    for (let row = 0; row < texts.shape[0]; row++)
      checkLength(rowOf(texts, row).filter((token) => token !== padding).length, maxLength);
  }
}

/** A session in which no weight changes. It reads the arrays where they are, so they must be left alone. */
export function openForInference(
  runtime: Runtime,
  network: Network,
  weights: MaybeDeferred,
  precision?: SessionOptions['precision'],
): Session {
  const session = runtime.open(asVariables(weights), { constants: Object.keys(weights), precision });
  return {
    set: (given) => session.set(given),
    get: (names, inPlace) => session.get(names, inPlace),
    async run(program, inputs, random) {
      checkTextsFit(network, inputs);
      return session.run(program, inputs, random);
    },
    close: () => session.close(),
  };
}
