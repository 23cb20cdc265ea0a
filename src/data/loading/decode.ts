import { inputsOfSample, type Sample, type Value } from '../formats/reader.ts';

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
