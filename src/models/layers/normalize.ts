// Standardises each channel of an image or a video. It is part of the model, so it follows augmentation and is exported with it.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { either, oneOrMany, positive } from '../../common/schema.ts';
import { type Tensors, tf } from '../../compute/tf.ts';
import { type Columns, videoOf } from '../../data/columns.ts';
import type { Body } from '../blueprint.ts';

const moments = z.strictObject({
  mean: oneOrMany(z.number()).describe('This is subtracted from each channel.'),
  std: oneOrMany(positive).describe('Each channel is then divided by this.'),
});

type Moments = z.output<typeof moments>;

export const IMAGENET: Moments = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

export const normalizeSchema = either<Moments>((value) =>
  typeof value === 'string' ? z.literal('imagenet').transform(() => IMAGENET) : moments,
);

export function withNormalizedImages(body: Body, columns: Columns, { mean, std }: Moments): Body {
  const port = videoOf(columns) && !columns.inputs.image ? 'array' : 'image';
  const image = columns.inputs[port];
  if (image?.kind !== 'values') throw new UserError('The model reads no images. Remove this.');
  const channels = image.shape[image.shape.length - 1];
  const misfit = [mean, std].find(({ length }) => length !== 1 && length !== channels);
  if (misfit)
    throw new UserError(
      `This is for ${misfit.length} channels, and the images have ${counted(channels, 'channel')}.`,
    );
  const normalized = (batch: Tensors): Tensors =>
    batch[port] ? { ...batch, [port]: tf.div(tf.sub(batch[port], mean), std) } : batch;
  const { forward, generator } = body;
  return {
    ...body,
    forward: (batch, pass) => forward(normalized(batch), pass),
    generator: generator && {
      ...generator,
      encode: (batch, pass) => generator.encode(normalized(batch), pass),
    },
  };
}
