// The fingerprint of a sample's content, which does not depend on its name or its place. A holdout ranks samples by it.
import { inputsOfSample, type Part, type Sample, type Value, withTarget } from '../formats/reader.ts';
import { fingerprint } from './duplicates.ts';

function partsOf(value: Value): Part[] {
  switch (value.kind) {
    case 'picture':
      return value.frames.map(({ values }) => values);
    case 'mask':
      return [value.pixels.values];
    case 'sound':
      return [value.wave];
    case 'text':
      return [value.text, '\0', ...(value.second === undefined ? [] : [value.second, '\0'])];
    case 'tags':
      return [JSON.stringify(value.tags)];
    case 'row':
      return [JSON.stringify(value.cells)];
    default:
      return [value.values];
  }
}

/** A target counts only where there is no input, so that mending a label moves no sample. */
export async function sampleFingerprint(sample: Sample): Promise<number> {
  if (sample.identity) return fingerprint(await sample.identity());
  const inputs = await inputsOfSample(sample);
  if (inputs.length > 0) return fingerprint(inputs.flatMap(partsOf));
  const { target = '' } = await withTarget(sample);
  return fingerprint(typeof target === 'object' ? partsOf(target) : [String(target)]);
}
