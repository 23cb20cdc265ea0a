import { createRequire } from 'node:module';
import { expect, onTestFinished, vi } from 'vitest';

const { InferenceSession } = createRequire(import.meta.url)('onnxruntime-node');

export const checkpointing = (nodes) => ({
  ...nodes,
  train: { ...nodes.train, gradientCheckpointing: true },
});

/** Trains in an in-process project with the option and without it, each in a store of its own. */
export async function expectSameBytes(project, nodes) {
  const loads = vi.spyOn(InferenceSession, 'create');
  onTestFinished(() => loads.mockRestore());
  const plain = await project.run(nodes, { store: 'plain' });
  const hasCopies = () => loads.mock.calls.some(([model]) => Buffer.from(model).includes('.again'));
  expect(hasCopies()).toBe(false);
  const recomputed = await project.run(checkpointing(nodes));
  expect(hasCopies()).toBe(true);

  expect(recomputed.metrics('train@1')).toEqual(plain.metrics('train@1'));
  for (const output of Object.keys(plain.step('train@1').outputs))
    expect(recomputed.digest('train@1', output), output).toBe(plain.digest('train@1', output));
}
