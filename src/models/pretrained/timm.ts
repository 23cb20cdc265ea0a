// timm's config.json, which names neither a family nor a class, and has its own keys for the labels.
import * as z from 'zod';
import { range } from '../../common/collections.ts';
import { countFromZero } from '../../common/schema.ts';

/** transformers has this `model_type` for all of timm's models. */
export const TIMM_FAMILY = 'timm_wrapper';

export const TIMM_CLASSES = {
  classification: 'TimmWrapperForImageClassification',
  embedding: 'TimmWrapperModel',
};

const timmSchema = z.looseObject({
  architecture: z.string(),
  num_classes: countFromZero.max(1e6),
  label_names: z.array(z.coerce.string()).nullish(),
});

/** A config of timm's, with the keys that transformers' have. Any other stays as it is. */
export function withTimmKeys(config: unknown): unknown {
  const { data } = timmSchema.safeParse(config);
  if (!data) return config;
  const labels = range(data.num_classes).map((id) => [id, data.label_names?.[id] ?? `${id}`]);
  return {
    model_type: TIMM_FAMILY,
    architectures: [labels.length > 0 ? TIMM_CLASSES.classification : TIMM_CLASSES.embedding],
    id2label: Object.fromEntries(labels),
    ...data,
  };
}
