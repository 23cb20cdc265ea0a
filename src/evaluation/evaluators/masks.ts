// Shows what a model that segments makes of a few pictures.
import { UserError } from '../../common/errors.ts';
import { count } from '../../common/schema.ts';
import { pictureGrid } from '../showing/picture-grid.ts';
import { evaluators } from './evaluator.ts';

evaluators.define({
  type: 'masks',
  version: 1,
  description:
    'For a model that segments: a picture of some samples, with their masks below them, and below those the predicted ones.',
  options: {
    count: count.max(64).default(8).describe('This many samples are shown, the same ones at every epoch.'),
  },
  create: (options) => ({
    reads: 'model',
    files: ['predicted.png'],
    async evaluate({ model, samples }) {
      const { image, targets } = samples.some(options.count, { model });
      const scores = image && model.classes && (await model.forward(image));
      if (scores?.shape.length !== 4)
        throw new UserError(
          'The evaluator masks is for a model that segments pictures, and this one does not.',
        );
      const rows = [image, ...(targets ? [targets] : []), { scores }];
      return { files: { 'predicted.png': pictureGrid(rows, { columns: Math.min(8, image.shape[0]) }) } };
    },
  }),
});
