import {
  type DecodedSample,
  inputsOfSample,
  type Sample,
  type Value,
  withTarget,
} from '../formats/reader.ts';

type Decoded<Item> = [item: Omit<Item, 'sample'> & { sample: DecodedSample }, inputs: Value[]];

async function decode<Item extends { sample: Sample }>(item: Item): Promise<Decoded<Item>> {
  const inputs = await inputsOfSample(item.sample);
  if (typeof item.sample.target !== 'function') return [item as Decoded<Item>[0], inputs];
  return [{ ...item, sample: await withTarget(item.sample) }, inputs];
}

/**
 * Decodes up to `atOnce` samples at a time. They come out in the order in which they went in,
 * and so do their errors, so that nothing depends on `atOnce`.
 */
export async function* decoded<Item extends { sample: Sample }>(
  items: AsyncIterable<Item>,
  atOnce: number,
): AsyncGenerator<Decoded<Item>> {
  const started: Promise<Decoded<Item>>[] = [];
  const oldest = (): Promise<Decoded<Item>> => started.shift() as Promise<Decoded<Item>>;
  for await (const item of items) {
    const values = decode(item);
    values.catch(() => undefined);
    started.push(values);
    if (started.length >= atOnce) yield await oldest();
  }
  while (started.length > 0) yield await oldest();
}
