// The page: its header, and those of its sections that have something to show.
import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Content } from '../src/report/content/index.ts';
import { setSettings, settingsNamed } from './address.ts';
import { State } from './controls.tsx';
import { Claims } from './sections/claims.tsx';
import { Compare } from './sections/compare.tsx';
import { Graph } from './sections/graph.tsx';
import { Activity, Header } from './sections/header.tsx';
import { Metrics } from './sections/metrics.tsx';
import { Mistakes } from './sections/mistakes.tsx';
import { Pictures } from './sections/pictures.tsx';
import { Provenance } from './sections/provenance.tsx';
import { Sweeps } from './sections/sweeps.tsx';
import { Texts } from './sections/texts.tsx';
import { Training } from './sections/training.tsx';
import { Tooltip } from './tooltip.tsx';

/** By their titles, in order. */
function sectionsOf(content: Content): Record<string, ComponentChildren> {
  const { claims, graph, training, sweeps, mistakes, texts, pictures, comparison, ownRun, provenance } =
    content;
  return {
    Claims: claims.length > 0 && <Claims claims={claims} />,
    Training: training.length > 0 && <Training training={training} sweeps={sweeps} />,
    Sweep: sweeps.tables.length + sweeps.eachSeed.length > 0 && <Sweeps sweeps={sweeps} />,
    Metrics: sweeps.plain && <Metrics grid={sweeps.plain} />,
    Mistakes: mistakes && <Mistakes mistakes={mistakes} />,
    Texts: texts && <Texts texts={texts} />,
    Pictures: pictures && <Pictures pictures={pictures} />,
    Graph: <Graph graph={graph} />,
    Compare: comparison && ownRun && <Compare own={ownRun} comparison={comparison} training={training} />,
    Provenance: <Provenance provenance={provenance} />,
  };
}

const idOf = (title: string): string => title.toLowerCase();

function goTo(id: string): void {
  document.getElementById(id)?.scrollIntoView();
}

function Report({ content }: { content: Content }) {
  const { summary, activity } = content;
  const sections = Object.entries(sectionsOf(content)).filter(([, body]) => body);
  useEffect(() => goTo(settingsNamed('at')[0] ?? ''), []);
  useEffect(() => {
    document.title = [summary.pipeline, summary.name, 'pipe'].filter(Boolean).join(' · ');
  }, [summary]);

  function open(id: string): void {
    setSettings({ at: id });
    goTo(id);
  }
  return (
    <main>
      <Header summary={summary} />
      <nav aria-label="Sections">
        {sections.map(([title]) => (
          <button type="button" key={title} onClick={() => open(idOf(title))}>
            {title}
          </button>
        ))}
        {/* So that a failure is seen from anywhere on a live page. */}
        {(activity.isLive || activity.failures.length > 0) && (
          <button type="button" key="state" class="status" onClick={() => scrollTo(0, 0)}>
            <State state={activity.failures.length > 0 ? 'failed' : 'running'} />
          </button>
        )}
      </nav>
      <Activity activity={activity} />
      {sections.map(([title, body]) => (
        <section key={title} id={idOf(title)}>
          <h2>{title}</h2>
          {body}
        </section>
      ))}
    </main>
  );
}

export function Page({ content, trouble }: { content: Partial<Content>; trouble?: string }) {
  return (
    <>
      {trouble && (
        <p class="trouble" role="alert">
          {trouble}
        </p>
      )}
      {content.summary ? (
        <Report content={content as Content} />
      ) : (
        <main>
          <h1>Waiting for a run</h1>
        </main>
      )}
      <Tooltip />
    </>
  );
}
