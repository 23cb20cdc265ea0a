// `eachFrame`: a model of pictures, applied to every frame of a video on its own.
import * as z from 'zod';
import { mapValues } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { count, withShorthand } from '../../common/schema.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { describeColumn, videoOf } from '../../data/columns.ts';
import { type Shape, sizeOf } from '../../tensors/arrays.ts';
import { architectures, type Blueprint, chain, type Module, onlyInput } from '../blueprint.ts';
import { ACTIVATIONS, dense } from '../layers/modules.ts';

/** The layer that shows a decoder's pictures. */
export const RECONSTRUCTION = 'reconstruction';

/** A reconstruction's side is this many times shorter than a frame's. */
const SHRINKING = 4;

function toUnitLength(rows: Tensor): Tensor {
  // The tiny term under the root keeps the gradient of a zero vector finite.
  return tf.div(rows, tf.add(tf.sqrt(tf.add(tf.sum(tf.square(rows), 1, true), 1e-24)), 1e-7));
}

function decoderOf(blueprint: Blueprint, units: number, hidden: number, frame: Shape): Module {
  const shape = [...frame.slice(0, 2).map((side) => Math.ceil(side / SHRINKING)), frame[2]];
  blueprint.startBlock('head');
  return chain([
    dense(blueprint, 'decoder.fc1', units, hidden),
    ACTIVATIONS.relu,
    dense(blueprint, 'decoder.fc2', hidden, sizeOf(shape)),
    (x) => tf.reshape(x, [-1, ...shape]),
    blueprint.layer(RECONSTRUCTION, shape),
  ]);
}

architectures.define({
  type: 'eachFrame',
  version: 1,
  description:
    'Applies a model of pictures to every frame of a video, and gives a vector for each. Weights and layers keep their names.',
  options: {
    arch: architectures.schema.describe('The model of one frame.'),
    units: count
      .optional()
      .describe('The size of its output layer, in place of the number of classes. Default: it has none.'),
    unitLength: z.boolean().default(false).describe('Scales each vector to length 1.'),
    decoder: withShorthand('hidden', z.strictObject({ hidden: count }))
      .optional()
      .describe(
        '`{hidden}`: two dense layers that redraw a frame from its vector, at a quarter of its side, as the layer `reconstruction`.',
      ),
  },
  create:
    ({ arch, units, unitLength, decoder }) =>
    (outer, purpose) => {
      const [, input] = onlyInput(purpose);
      const video = videoOf(purpose);
      if (!video) throw new UserError(`eachFrame needs videos, not ${describeColumn(input)}.`);
      const frame = video.shape.slice(1);
      const blueprint: Blueprint = {
        ...outer,
        layer: (name, shape) => outer.layer(name, [-1, ...shape]),
        features: (shape) => outer.features([-1, ...shape]),
      };
      const inputs = { image: { ...video, shape: frame } };
      const body = within(['arch'], () => architectures.create(arch)(blueprint, { inputs, outputs: units }));
      if (body.shape.length !== 1 || (units !== undefined && body.shape[0] !== units)) {
        throw new UserError(
          `This gives ${shapeText(body.shape)} for a frame, and must give ${units ? `[${units}]` : 'a vector'}. End it with \`flatten\`, if need be, and a \`dense\` with no \`units\`.`,
          ['arch'],
        );
      }
      const decode = decoder && decoderOf(blueprint, body.shape[0], decoder.hidden, frame);
      return {
        shape: [-1, ...body.shape],
        eachFrame: { unitLength },
        forward({ array }, pass) {
          const byVideo = (x: Tensor): Tensor =>
            tf.reshape(x, [-1, array.shape[1] as number, ...x.shape.slice(1)]);
          const raw = body.forward({ image: tf.reshape(array, [-1, ...frame]) }, pass);
          const vectors = unitLength ? toUnitLength(raw) : raw;
          decode?.(vectors, pass);
          Object.assign(pass.activations, mapValues(pass.activations, byVideo));
          return byVideo(vectors);
        },
      };
    },
});
