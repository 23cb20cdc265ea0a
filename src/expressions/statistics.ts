// Student's t interval and test for the mean of a sample. A paired test is the test of the differences.
import { join } from 'node:path';
import { mean, sampleDeviation } from '../common/collections.ts';
import { packageFolder, requireOwn } from '../common/package.ts';

export type Alternative = 'greater' | 'less' | 'twoSided';

function distributions(): typeof import('./distributions.ts') {
  return requireOwn(join(packageFolder, 'dist', 'distributions.cjs'));
}

export function standardError(values: readonly number[]): number {
  return sampleDeviation(values) / Math.sqrt(values.length);
}

/** Half the width of the two-sided confidence interval of the mean. */
export function marginOfError(values: readonly number[], level: number): number {
  return distributions().tQuantile((1 + level) / 2, values.length - 1) * standardError(values);
}

/** The null hypothesis is that the mean is 0. */
export function pValue(values: readonly number[], alternative: Alternative): number {
  const t = mean(values) / standardError(values);
  const below = (x: number): number => distributions().tCdf(x, values.length - 1);
  if (alternative === 'twoSided') return 2 * below(-Math.abs(t));
  return below(alternative === 'less' ? t : -t);
}
