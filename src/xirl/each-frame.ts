// `eachFrame`: a model of pictures, applied to every frame of a video on its own.
import * as z from 'zod';
import {
  architectures,
  type Blueprint,
  defineArchitecture,
  type Module,
  nn,
  type Tensor,
  tf,
  UserError,
} from '../plugins/component-kit.ts';
import { count } from './numbers.ts';

/** The layer that shows a decoder's pictures. */
export const RECONSTRUCTION = 'reconstruction';

/** A reconstruction's side is this many times shorter than a frame's. */
const SHRINKING = 4;

function toUnitLength(rows: Tensor): Tensor {
  // The tiny term under the root keeps the gradient of a zero vector finite.
  return tf.div(rows, tf.add(tf.sqrt(tf.add(tf.sum(tf.square(rows), 1, true), 1e-24)), 1e-7));
}

function decoderOf(blueprint: Blueprint, units: number, hidden: number, frame: readonly number[]): Module {
  const shape = [Math.ceil(frame[0] / SHRINKING), Math.ceil(frame[1] / SHRINKING), frame[2]];
  blueprint.startBlock('head');
  const fc1 = nn.dense(blueprint, 'decoder.fc1', units, hidden);
  const fc2 = nn.dense(blueprint, 'decoder.fc2', hidden, shape[0] * shape[1] * shape[2]);
  const show = blueprint.layer(RECONSTRUCTION, shape);
  return (x, pass) => show(tf.reshape(fc2(tf.relu(fc1(x, pass)), pass), [-1, ...shape]), pass);
}

/** Makes an error in the inner model point at its own lines, under `arch`. */
function underArch<Result>(build: () => Result): Result {
  try {
    return build();
  } catch (error) {
    throw error instanceof UserError
      ? new UserError(error.message, ['arch', ...(error.option ?? [])])
      : error;
  }
}

const hidden = count.describe("The units of the decoder's hidden layer.");

export const eachFrame = defineArchitecture({
  type: 'eachFrame',
  description:
    'Applies a model of pictures to every frame of a video, and gives a vector for each. Weights and layers keep their names.',
  options: {
    arch: architectures.schema.describe('The model of one frame.'),
    units: count
      .optional()
      .describe('The size of its output layer, in place of the number of classes. Default: it has none.'),
    unitLength: z.boolean().default(false).describe('Scales each vector to length 1.'),
    decoder: z
      .union(
        [count.transform((hidden) => ({ hidden })), z.strictObject({ hidden })],
        'must be `{hidden: UNITS}`, or just that number.',
      )
      .optional()
      .describe(
        '`{hidden}`: two dense layers that redraw a frame from its vector, at a quarter of its side, as the layer `reconstruction`.',
      ),
  },
  create:
    ({ arch, units, unitLength, decoder }) =>
    (outer, purpose) => {
      const { array: video, ...others } = purpose.inputs;
      if (video?.kind !== 'values' || video.shape.length !== 4 || Object.keys(others).length > 0)
        throw new UserError(
          'eachFrame needs videos, of [frames, height, width, channels], and no other input.',
        );
      const frame = video.shape.slice(1);
      const blueprint: Blueprint = {
        ...outer,
        layer: (name, shape) => outer.layer(name, [-1, ...shape]),
        features: (shape) => outer.features([-1, ...shape]),
      };
      const inputs = { image: { ...video, shape: frame } };
      const body = underArch(() => architectures.create(arch)(blueprint, { inputs, outputs: units }));
      if (body.shape.length !== 1 || (units !== undefined && body.shape[0] !== units)) {
        throw new UserError(
          `This gives [${body.shape.join(', ')}] for a frame, and must give ${units ? `[${units}]` : 'a vector'}. End it with \`flatten\`, if need be, and a \`dense\` with no \`units\`.`,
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
          for (const [name, x] of Object.entries(pass.activations)) pass.activations[name] = byVideo(x);
          return byVideo(vectors);
        },
      };
    },
});
