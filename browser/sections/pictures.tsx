// The pictures that steps made. An SVG goes into an <img>, where it can run nothing and load nothing.
import { bytesText, counted } from '../../src/common/format.ts';
import type { Pictures as Content } from '../../src/report/content/pictures.ts';

export function Pictures({ pictures: { shown, leftOut, mostBytes } }: { pictures: Content }) {
  return (
    <>
      <div class="charts pictures">
        {shown.map(({ name, step, source }) => (
          <figure key={`${step} ${name}`} class="card">
            <figcaption>
              <span>
                {name} <span class="muted">{step}</span>
              </span>
            </figcaption>
            <img alt={name} src={source} />
          </figure>
        ))}
      </div>
      {leftOut > 0 && (
        <p class="foot">
          Left out: {counted(leftOut, 'picture')}, collected from the store or beyond {bytesText(mostBytes)}{' '}
          in all.
        </p>
      )}
    </>
  );
}
