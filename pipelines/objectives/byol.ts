// BYOL (Grill et al., 2020): from one view of a picture, predict what a moving average of the model makes of another.
import { defineObjective, type Tensor, tf, z } from 'pipe-ml';

function unitLength(x: Tensor): Tensor {
  return tf.mul(x, tf.rsqrt(tf.maximum(tf.sum(tf.square(x), 1, true), 1e-24)));
}

function distance(prediction: Tensor, projection: Tensor): Tensor {
  return tf.mean(tf.sum(tf.squaredDifference(unitLength(prediction), unitLength(projection)), 1));
}

export const byol = defineObjective({
  type: 'byol',
  description: 'The model and a `predictor` learn to match a moving average of the model, on two views.',
  options: {
    decay: z.number().min(0).max(1).default(0.996).describe("The target's decay at the start."),
    totalUpdates: z.int().min(1).describe('The decay rises to 1 over this many updates.'),
  },
  create: ({ decay, totalUpdates }) => ({
    views: 2,
    models: {
      predictor: { role: 'trained', readsData: false },
      target: {
        role: 'average',
        decay: (update) =>
          1 - ((1 - decay) * (Math.cos(Math.PI * Math.min(1, update / totalUpdates)) + 1)) / 2,
      },
    },
    reports: { spread: 'max' },
    compute({ batch, models: { model, predictor, target } }) {
      const views = tf.split(batch.image, 2);
      const predictions = views.map((view) => predictor(model(view)));
      // As in the paper, the target's batchNorm uses the batch's statistics.
      const projections = views.map((view) => target(view, { training: true }));
      // It falls to 0 if the model collapses, and gives every picture the same vector.
      const spread = tf.sqrt(tf.sum(tf.moments(unitLength(projections[0]), 0).variance));
      const loss = tf.add(distance(predictions[0], projections[1]), distance(predictions[1], projections[0]));
      return { loss, metrics: { spread } };
    },
  }),
});
