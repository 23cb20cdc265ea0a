// The Vision Transformer, with timm's structure and parameter names.
import { count } from '../../common/schema.ts';
import { tf } from '../../compute/tf.ts';
import { architectures, chain, constantInit, normalInit, onlyImage } from '../blueprint.ts';
import { ACTIVATIONS, dense } from '../layers/modules.ts';
import { blockStack, checkHeads, repeatForBatch, stackOptions, timmLayout } from './blocks.ts';
import { learnedPositions, patches } from './sequences.ts';

architectures.define({
  type: 'vit',
  version: 1,
  description:
    "A Vision Transformer with a class token, and timm's parameter names. Its layers are `blocks.0`, …, `pooled` and `head`.",
  options: {
    ...stackOptions,
    patch: count.default(4).describe('A patch is a square of this many pixels a side.'),
  },
  derive: ({ width, feedForward = 4 * width }) => ({ feedForward }),
  create(options) {
    checkHeads(options);
    return (blueprint, purpose) => {
      const { width } = options;
      const imageShape = onlyImage(purpose, 'vit');
      blueprint.startBlock('projection');
      const embed = patches(blueprint, 'patch_embed.proj', imageShape, options.patch, width);
      const token = blueprint.weight('cls_token', [1, 1, width], normalInit(1e-6));
      const addPositions = learnedPositions(blueprint, 'pos_embed', embed.length + 1, width);
      const initialiser = normalInit(0.02);
      const blocks = blockStack(blueprint, timmLayout('', 'pre'), {
        ...options,
        activation: ACTIVATIONS.gelu,
        norm: 'pre',
        eps: 1e-6,
        initialiser: () => initialiser,
      });

      const top = [blueprint.layer('pooled', [width]), blueprint.features([width])];
      const { outputs } = purpose;
      if (outputs !== undefined) {
        blueprint.startBlock('head');
        top.push(
          dense(blueprint, 'head', width, outputs, { initialiser, biasInitialiser: constantInit(0) }),
          blueprint.layer('head', [outputs]),
        );
      }
      return {
        shape: [outputs ?? width],
        forward({ image }, pass) {
          const tokens = repeatForBatch(pass.weight(token), image.shape[0]);
          const sequence = tf.concat([tokens, embed.apply(image, pass)], 1);
          const states = blocks({ states: addPositions(sequence, pass) }, pass);
          return chain(top)(tf.reshape(tf.slice(states, [0, 0, 0], [-1, 1, -1]), [-1, width]), pass);
        },
      };
    };
  },
});
