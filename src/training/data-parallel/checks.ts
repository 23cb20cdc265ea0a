// A rank sees only its own samples. If a layer mixes samples, replicas would train a different model from one process.
import { UserError } from '../../common/errors.ts';
import type { Graph } from '../../compute/ir/graph.ts';
import { mixesSamples } from '../../compute/passes/samples.ts';
import type { Tensor, Tensors } from '../../compute/tf.ts';
import { trace } from '../../compute/trace/tracer.ts';
import type { Network } from '../../models/network.ts';
import { sharedProgram } from '../../models/programs.ts';
import type { Spec } from '../../tensors/arrays.ts';

/** The forward pass in training, on the whole batch, since a rank's part may be a single sample. */
export function forwardGraph(
  network: Network,
  output: string,
  statistics: readonly string[],
  batch: Record<string, Spec>,
  variables: Record<string, Spec>,
): Graph {
  const program = sharedProgram(network, ['whole', output, statistics], () => (inputs, effects) => {
    const observed: Tensors = {};
    const observe = (name: string, value: Tensor): unknown => Object.assign(observed, { [name]: value });
    const total = Object.values(inputs)[0].shape[0];
    const share = { rows: total, total, sumOverRanks: effects.sumOverRanks };
    const pass = network.pass(effects, { training: true, live: new Set(statistics), observe, share });
    const result = network.outputs[output].forward(inputs, pass);
    return { ...observed, '': result };
  });
  return trace(program, batch, (name) => variables[name]).graph;
}

export function checkNoMixing(...given: Parameters<typeof forwardGraph>): void {
  const count = Object.values(given[3])[0].shape[0];
  if (count < 2 || !mixesSamples(forwardGraph(...given), count)) return;
  throw new UserError(
    "A layer of this model mixes the samples of a batch, and each replica would see only its own. Remove `replicas`, or take the batch's statistics with `nn.batchNorm`.",
    ['replicas'],
  );
}
