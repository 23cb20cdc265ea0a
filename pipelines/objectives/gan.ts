// A generative adversarial network (Goodfellow et al., 2014). In each update the discriminator learns first, and then the generator.
import { defineObjective, functional, type Tensor, type TurnContext, tf } from 'pipe-ml';

/** The binary cross entropy of logits that should all say "real". */
const doubt = (logits: Tensor): Tensor => tf.mean(functional.softplus(tf.neg(logits)));

/** Both turns draw under one name, and so get the same noise. */
function fakes({ batch, models: { model }, random }: TurnContext): Tensor {
  return model(random.normal('noise', [batch.image.shape[0], ...model.inputs.vector]));
}

export const gan = defineObjective({
  type: 'gan',
  description: 'The model turns noise into pictures, which a `discriminator` tells from real ones.',
  create: () => ({
    models: { model: { role: 'trained', readsData: false }, discriminator: { role: 'trained' } },
    reports: { real: null, fake: null, generator: null },
    turns: [
      {
        trains: ['discriminator'],
        compute(context) {
          const { discriminator } = context.models;
          return {
            loss: { real: doubt(discriminator()), fake: doubt(tf.neg(discriminator(fakes(context)))) },
          };
        },
      },
      {
        trains: ['model'],
        compute: (context) => ({ loss: { generator: doubt(context.models.discriminator(fakes(context))) } }),
      },
    ],
  }),
});
