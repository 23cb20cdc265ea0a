import { expect, onTestFinished, vi } from 'vitest';
import { unique } from '../../src/common/collections.ts';
import * as passes from '../../src/compute/passes/checkpointing.ts';
import { DEFAULT_RUNTIME } from './runtimes.ts';

export const checkpointing = (nodes) => ({
  ...nodes,
  train: { ...nodes.train, gradientCheckpointing: true },
});

/** Trains in an in-process project with the option and without it, each in a store of its own. */
export async function expectSameBytes(project, nodes) {
  const orders = vi.spyOn(passes, 'checkpointedOrder');
  onTestFinished(() => orders.mockRestore());
  const hasCopies = () =>
    orders.mock.results.some(({ value }) => value.some(({ name }) => name.endsWith('.again')));
  for (const runtime of unique([DEFAULT_RUNTIME, 'onnx'])) {
    orders.mockClear();
    const plain = await project.run(nodes, { runtime, store: `plain-${runtime}` });
    expect(hasCopies()).toBe(false);
    const recomputed = await project.run(checkpointing(nodes), { runtime, store: runtime });
    expect(hasCopies()).toBe(true);

    expect(recomputed.metrics('train@1')).toEqual(plain.metrics('train@1'));
    for (const output of Object.keys(plain.step('train@1').outputs))
      expect(recomputed.digest('train@1', output), output).toBe(plain.digest('train@1', output));
  }
}
