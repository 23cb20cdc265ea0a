import type { Definition } from '../../models/definition.ts';
import { isPretrained } from '../../models/pretrained/architecture.ts';

/** The most samples in a batch, unless the user says otherwise. A pretrained model's texts are cut by their tokens too. */
export function defaultBatchSize({ arch, inputs, targets }: Definition): number {
  return (isPretrained(arch) && inputs.image) || targets?.kind === 'masks' ? 8 : 128;
}
