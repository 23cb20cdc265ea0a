// What the passes over a data set share: scratch files, warnings, and decoding several samples at a time.
import { rmSync } from 'node:fs';
import { remember } from '../../common/collections.ts';
import { inputsOfSample, type Reading, type Sample, type Value } from '../formats/reader.ts';

export interface Workspace extends Pick<Reading, 'scratch' | 'warn'> {
  close(): void;
}

export function openWorkspace(freshPath: () => string, warn: (message: string) => void): Workspace {
  const [files, paths, warned] = [new Map<string, Promise<string>>(), [] as string[], new Set<string>()];
  return {
    scratch: (key, fill) =>
      remember(files, key, async () => {
        const path = freshPath();
        paths.push(path);
        await fill(path);
        return path;
      }),
    warn(message) {
      if (!warned.has(message)) warn(message);
      warned.add(message);
    },
    close() {
      for (const path of paths) rmSync(path, { force: true });
    },
  };
}

/**
 * Decodes up to `atOnce` samples at a time. They come out in the order in which they went in,
 * and so do their errors, so that nothing depends on `atOnce`.
 */
export async function* decoded<Item extends { sample: Sample }>(
  items: AsyncIterable<Item>,
  atOnce: number,
): AsyncGenerator<[Item, Value[]]> {
  const started: [Item, Promise<Value[]>][] = [];
  const oldest = async (): Promise<[Item, Value[]]> => {
    const [item, values] = started.shift() as [Item, Promise<Value[]>];
    return [item, await values];
  };
  for await (const item of items) {
    const values = inputsOfSample(item.sample);
    values.catch(() => undefined);
    started.push([item, values]);
    if (started.length >= atOnce) yield await oldest();
  }
  while (started.length > 0) yield await oldest();
}
