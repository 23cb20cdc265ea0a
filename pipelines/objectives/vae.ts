// A variational autoencoder (Kingma and Welling, 2014), as one model and its objective.
import { defineArchitecture, defineObjective, functional, nn, type Pass, type Tensor, tf, z } from 'pipe-ml';

export const variational = defineArchitecture({
  type: 'variational',
  description:
    'Encodes an `image`, adds `vector` as noise, and decodes that to logits. Without an image, it decodes the vector.',
  options: { hidden: z.int().min(1).default(256) },
  create:
    ({ hidden }) =>
    (blueprint, { inputs }) => {
      const [shape, [latent]] = [inputs.image, inputs.vector].map((input) =>
        input && 'shape' in input ? input.shape : [],
      );
      const pixels = shape.reduce((size, length) => size * length);
      const encoder = nn.dense(blueprint, 'encoder', pixels, hidden);
      // The objective reads these two layers by name.
      const moments = ['mean', 'logVariance'].map((name) => {
        const [dense, record] = [nn.dense(blueprint, name, hidden, latent), blueprint.layer(name, [latent])];
        return (x: Tensor, pass: Pass) => record(dense(x, pass), pass);
      });
      const [decoder, head] = [
        nn.dense(blueprint, 'decoder', latent, hidden),
        nn.dense(blueprint, 'head', hidden, pixels),
      ];

      function encode(image: Tensor, noise: Tensor | undefined, pass: Pass): Tensor {
        const x = tf.relu(encoder(tf.reshape(image, [-1, pixels]), pass));
        const [mean, logVariance] = moments.map((layer) => layer(x, pass));
        return noise ? tf.add(mean, tf.mul(noise, tf.exp(tf.mul(logVariance, 0.5)))) : mean;
      }
      return {
        shape,
        forward({ image, vector }, pass) {
          const code = image ? encode(image, vector, pass) : vector;
          return tf.reshape(head(tf.relu(decoder(code, pass)), pass), [-1, ...shape]);
        },
      };
    },
});

export const vae = defineObjective({
  type: 'vae',
  description: 'The negative evidence lower bound, in nats for each picture.',
  options: {
    warmupUpdates: z
      .int()
      .min(1)
      .default(1)
      .describe("The divergence's weight rises to 1 over this many updates."),
  },
  create: ({ warmupUpdates }) => ({
    reports: { reconstruction: 'min', divergence: 'min' },
    compute({ batch: { image }, models: { model }, random, position }) {
      const vector = random.normal('noise', [image.shape[0], ...model.inputs.vector]);
      const { output, layers } = model.withLayers(['mean', 'logVariance'], { image, vector });
      const { mean, logVariance } = layers;
      const errors = tf.sub(functional.softplus(output), tf.mul(output, image));
      const excess = tf.sub(tf.add(tf.square(mean), tf.exp(logVariance)), tf.add(logVariance, 1));
      const reconstruction = tf.div(tf.sum(errors), image.shape[0]);
      const divergence = tf.div(tf.sum(excess), 2 * image.shape[0]);
      const weight = tf.minimum(tf.div(tf.add(position.update, 1), warmupUpdates), 1);
      return {
        loss: tf.add(reconstruction, tf.mul(divergence, weight)),
        metrics: { reconstruction, divergence },
      };
    },
  }),
});
