// What a layer gives for every frame of a split's videos.
import { chunks, range, remember } from '../../common/collections.ts';
import { permutation, randomStream } from '../../common/random.ts';
import type { Program } from '../../compute/program.ts';
import { tf } from '../../compute/tf.ts';
import { collateFrames } from '../../data/batching/frames.ts';
import { byLabel } from '../../data/splits/holdout.ts';
import type { Split } from '../../data/splits/split.ts';
import { MAIN_OUTPUT } from '../../models/definition.ts';
import { concatRows, type NdArray, takeRows } from '../../tensors/arrays.ts';
import type { Video } from './evaluator.ts';
import type { FeatureSource } from './features.ts';

/** Videos go through the model in pieces of one length, so that it is compiled once. */
const FRAMES_AT_ONCE = 32;

/** At most `most` of each class: the same ones at every epoch, and under every seed. */
function chosenVideos({ count, labels }: Split, most = count): number[] {
  return byLabel(permutation(randomStream('videos'), count), labels?.values)
    .flatMap((samples) => samples.slice(0, most))
    .sort((a, b) => a - b);
}

export async function readVideos(
  { session, network, layer = MAIN_OUTPUT, onProgress }: FeatureSource,
  splits: readonly Split[],
  maxVideos?: number,
): Promise<Video[][]> {
  const programs = new Map<string, Program>();
  const programFor = (name: string): Program =>
    remember(programs, name, () => (inputs, effects) => {
      const pass = network.pass(effects);
      const result = network.body.forward(inputs, pass);
      return { seen: tf.squeeze(name === MAIN_OUTPUT ? result : pass.activations[name], [0]) };
    });

  async function readVideo(split: Split, sample: number): Promise<Video> {
    const asBatch = (frames: readonly number[]): NdArray =>
      collateFrames(split, { inputs: network.definition.inputs }, [sample], () => [...frames]).array;
    async function read(name: string, frames: readonly number[]): Promise<NdArray> {
      const parts: NdArray[] = [];
      for (const piece of chunks(frames, FRAMES_AT_ONCE)) {
        const array = asBatch(range(FRAMES_AT_ONCE).map((at) => piece[at] ?? piece[0]));
        const { seen } = await session.run(programFor(name), { array });
        parts.push(takeRows(seen, range(piece.length)));
      }
      return concatRows(parts);
    }

    const [length] = split.read([sample])[0].array[0].shape;
    const features = await read(layer, range(length));
    const { targets, labels } = split;
    return {
      class: targets?.kind === 'classes' && labels ? targets.names[labels.values[sample]] : undefined,
      features: { ...features, shape: [length, features.values.length / length] },
      pixels(frames) {
        const batch = asBatch(frames);
        return { ...batch, shape: batch.shape.slice(1) };
      },
      layer: read,
    };
  }

  const chosen = splits.flatMap((split, index) =>
    chosenVideos(split, maxVideos).map((sample) => [index, sample]),
  );
  const videos = splits.map((): Video[] => []);
  for (const [done, [index, sample]] of chosen.entries()) {
    videos[index].push(await readVideo(splits[index], sample));
    onProgress(done + 1, chosen.length);
  }
  return videos;
}
