// Correlations between a model's numbers and the targets.
import { mean, sum } from '../../common/collections.ts';
import { metrics } from './metric.ts';
import { ranksOf, type Series, seriesMetric } from './series.ts';

function pearson({ given, wanted }: Series): number {
  const [a, b] = [given, wanted].map((values) => {
    const middle = mean(values);
    return values.map((value) => value - middle);
  });
  const dot = (x: number[], y: number[]): number => sum(x.map((value, at) => value * y[at]));
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

function spearman({ given, wanted }: Series): number {
  return pearson({ given: ranksOf(given), wanted: ranksOf(wanted) });
}

metrics.define({
  type: 'pearson',
  version: 1,
  description: "Pearson's correlation between the predicted numbers and the targets.",
  options: {},
  create: () => seriesMetric('pearson', ['values'], (all) => mean(all.map(pearson))),
});

metrics.define({
  type: 'spearman',
  version: 1,
  description: "Spearman's correlation of ranks. Equal numbers share the mean of their ranks.",
  options: {},
  create: () => seriesMetric('spearman', ['values'], (all) => mean(all.map(spearman))),
});
