// A small diffusion model (Ho et al., 2020) with a cosine schedule. It predicts the clean picture, which suits a narrow network.
import { defineArchitecture, defineObjective, nn, tf, z } from 'pipe-ml';

const FREQUENCIES = [1, 2, 4, 8, 16, 32].map((cycles) => (cycles * Math.PI) / 2);

export const denoiser = defineArchitecture({
  type: 'denoiser',
  description:
    'A residual MLP that takes a noisy `image` and its time as a `vector`, and gives the clean one.',
  options: { width: z.int().min(1).default(256), blocks: z.int().min(1).default(2) },
  create:
    ({ width, blocks }) =>
    (blueprint, { inputs: { image: input } }) => {
      const shape = input && 'shape' in input ? input.shape : [];
      const pixels = shape.reduce((size, length) => size * length);
      const stem = nn.dense(blueprint, 'stem', pixels, width);
      const stack = Array.from({ length: blocks }, (_, index) => ({
        time: nn.dense(blueprint, `block${index}.time`, 2 * FREQUENCIES.length, width),
        norm: nn.layerNorm(blueprint, `block${index}.norm`, width),
        inner: nn.dense(blueprint, `block${index}.inner`, width, width),
        outer: nn.dense(blueprint, `block${index}.outer`, width, width),
      }));
      const head = nn.dense(blueprint, 'head', width, pixels);
      return {
        shape,
        forward({ image, vector }, pass) {
          const angles = tf.mul(vector, FREQUENCIES);
          const waves = tf.concat([tf.sin(angles), tf.cos(angles)], 1);
          let x = stem(tf.reshape(image, [-1, pixels]), pass);
          for (const { time, norm, inner, outer } of stack)
            x = tf.add(x, outer(tf.relu(tf.add(inner(norm(x, pass), pass), time(waves, pass))), pass));
          return tf.reshape(tf.tanh(head(x, pass)), [-1, ...shape]);
        },
      };
    },
});

export const diffusion = defineObjective({
  type: 'diffusion',
  description: 'Mixes each picture with noise, for a time from 0 to 1, and has the model restore it.',
  create: () => ({
    compute({ batch: { image }, models: { model }, random }) {
      const clean = tf.sub(tf.mul(image, 2), 1);
      const time = random.uniform('time', [image.shape[0], 1]);
      const angle = tf.reshape(tf.mul(time, Math.PI / 2), [-1, 1, 1, 1]);
      const noisy = tf.add(
        tf.mul(clean, tf.cos(angle)),
        tf.mul(random.normal('noise', image.shape), tf.sin(angle)),
      );
      return { loss: tf.mean(tf.squaredDifference(model({ image: noisy, vector: time }), clean)) };
    },
  }),
});
