// What the run is, its main figures, and the steps that are running or have failed.
import type { Activity as Steps, Summary } from '../../src/report/content/summary.ts';
import { numberText } from '../../src/runs/format.ts';
import { State } from '../controls.tsx';

export function valuesText(values: Record<string, number> = {}): string[] {
  return Object.entries(values).map(([name, value]) => `${name} ${numberText(value)}`);
}

export function Header({ summary: { pipeline, name, state, line, figures } }: { summary: Summary }) {
  return (
    <header>
      <div>
        <h1>
          {pipeline} {name && <span class="muted">{name}</span>}
        </h1>
        <p class="muted">
          {state && <State state={state} />} {line}
        </p>
      </div>
      <ul class="figures">
        {figures.map(([figure, what]) => (
          <li key={what}>
            <b>{figure}</b> {what}
          </li>
        ))}
      </ul>
    </header>
  );
}

export function Activity({ activity: { isLive, running, failures } }: { activity: Steps }) {
  return (
    <div class="activity">
      {/* It keeps its height between steps, so that the page below stays still. */}
      {isLive && (
        <ul class="card active">
          {running.map(({ id, reason, progress }) => (
            <li key={id}>
              <b>{id}</b>
              {progress ? <progress value={progress.done} max={progress.total} /> : <progress />}
              <span class="muted">{progress ? valuesText(progress.values).join(' · ') : reason}</span>
            </li>
          ))}
          {running.length === 0 && <li class="muted">Between steps</li>}
        </ul>
      )}
      {failures.map(({ id, error }) => (
        <div key={id} class="card failure" role="alert">
          <b>{id} failed</b>
          <pre>{error}</pre>
        </div>
      ))}
    </div>
  );
}
