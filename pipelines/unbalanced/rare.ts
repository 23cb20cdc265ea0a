// Makes a task with one rare class out of data with many.
import { defineNode, link, z } from 'pipe-ml';

export const rareClass = defineNode({
  type: 'rareClass',
  description: 'Keeps only a few samples of one class, and calls all other classes `other`.',
  options: {
    data: link.data,
    class: z.string(),
    oneIn: z.int().min(1).describe('One in this many samples of the class is kept, in every split.'),
  },
  givesData: true,
  run({ options: { data, class: rare, oneIn } }) {
    function* thinned(split: string) {
      let seen = 0;
      for (const sample of data.samples(split)) {
        if (sample.target !== rare) yield { ...sample, target: 'other' };
        else if (seen++ % oneIn === 0) yield sample;
      }
    }
    return { splits: Object.fromEntries(data.splits.map((split) => [split, thinned(split)])) };
  },
});
