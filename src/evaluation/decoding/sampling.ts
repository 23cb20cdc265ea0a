// Draws the next token. The temperature applies first, then top-k, and then top-p, as in transformers.
import type { Random } from '../../common/random.ts';
import { argMax } from '../../tensors/arrays.ts';

export interface Sampling {
  temperature: number;
  topK?: number;
  topP?: number;
  seed: number;
}

function total(weights: Float64Array, least = 0): number {
  let found = 0;
  for (let at = 0; at < weights.length; at++) if (weights[at] >= least) found += weights[at];
  return found;
}

/** The smallest weight that may be drawn. */
function leastWeight(weights: Float64Array, { topK, topP = 1 }: Sampling): number {
  if (topK === undefined && topP >= 1) return 0;
  const largest = weights.toSorted().reverse().subarray(0, topK);
  let missing = topP * total(largest);
  for (const weight of largest) {
    missing -= weight;
    if (missing <= 0) return weight;
  }
  return largest[largest.length - 1];
}

/** Takes one number from `random`. */
export function drawToken(logits: Float32Array, sampling: Sampling, random: Random): number {
  const best = argMax(logits);
  const weights = new Float64Array(logits.length);
  for (let token = 0; token < logits.length; token++)
    weights[token] = Math.exp((logits[token] - logits[best]) / sampling.temperature);
  const least = leastWeight(weights, sampling);
  let left = random() * total(weights, least);
  for (let token = 0; token < weights.length; token++) {
    if (weights[token] >= least) left -= weights[token];
    if (left < 0) return token;
  }
  return best;
}
