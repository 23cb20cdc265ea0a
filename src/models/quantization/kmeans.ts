import { range } from '../../common/collections.ts';
import { permutation, type Random } from '../../common/random.ts';

export interface Clustering {
  centroids: Float32Array;
  codes: Uint8Array;
}

type Assignment = { codes: Uint8Array; errors: Float64Array };

/** The nearest centroid of each point, and the squared distance to it. */
function assign(points: Float32Array, size: number, centroids: Float32Array): Assignment {
  const codes = new Uint8Array(points.length / size);
  const errors = new Float64Array(codes.length).fill(Number.POSITIVE_INFINITY);
  for (let point = 0; point < codes.length; point++) {
    for (let start = 0; start < centroids.length; start += size) {
      let error = 0;
      for (let axis = 0; axis < size; axis++) {
        const difference = points[point * size + axis] - centroids[start + axis];
        error += difference * difference;
      }
      if (error >= errors[point]) continue;
      errors[point] = error;
      codes[point] = start / size;
    }
  }
  return { codes, errors };
}

/** Lloyd's method on points of `size` numbers each, started from random points. At most 256 clusters. */
export function kMeans(
  points: Float32Array,
  size: number,
  clusters: number,
  iterations: number,
  random: Random,
): Clustering {
  const pointAt = (index: number): Float32Array => points.subarray(index * size, (index + 1) * size);
  const centroids = new Float32Array(clusters * size);
  const starts = permutation(random, points.length / size).slice(0, clusters);
  for (const [cluster, index] of starts.entries()) centroids.set(pointAt(index), cluster * size);

  for (const _ of range(iterations)) {
    const { codes, errors } = assign(points, size, centroids);
    const [totals, members] = [new Float64Array(centroids.length), new Int32Array(clusters)];
    for (const [point, cluster] of codes.entries()) {
      members[cluster]++;
      for (let axis = 0; axis < size; axis++) totals[cluster * size + axis] += points[point * size + axis];
    }
    for (const cluster of range(clusters)) {
      if (members[cluster] > 0) {
        centroids.set(
          totals.subarray(cluster * size, (cluster + 1) * size).map((total) => total / members[cluster]),
          cluster * size,
        );
        continue;
      }
      // An empty cluster moves to the point that is served worst.
      const worst = errors.reduce((best, error, point) => (error > errors[best] ? point : best), 0);
      centroids.set(pointAt(worst), cluster * size);
      errors[worst] = 0;
    }
  }
  return { centroids, codes: assign(points, size, centroids).codes };
}
