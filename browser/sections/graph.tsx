// The pipeline's graph, with why each node ran and what it cost.
import type { Graph as Content, GraphNode } from '../../src/report/content/graph.ts';
import type { Layout } from '../../src/report/graph/layout.ts';
import { HEIGHT, LONGEST_LABEL, PADDING } from '../../src/report/graph/sizes.ts';
import { clipped, secondsText } from '../../src/runs/format.ts';
import { type Tip, withTip } from '../tooltip.tsx';

const timeText = (seconds: number): string => (seconds > 0 ? secondsText(seconds) : '');

function tipOf({ name, kind, tally, reasons, seconds, savedSeconds }: GraphNode): Tip {
  const rows = [
    { label: kind, value: tally },
    { label: 'took', value: timeText(seconds) },
    { label: 'the cache saved', value: timeText(savedSeconds) },
  ];
  return {
    title: name,
    rows: rows.filter(({ value }) => value),
    notes: reasons.map((reason) => clipped(reason, 300)),
  };
}

function Drawn({
  nodes,
  layout: { top, width, height, places, edges },
}: {
  nodes: GraphNode[];
  layout: Layout;
}) {
  return (
    <svg
      class="drawing graph"
      aria-label="The pipeline's graph"
      viewBox={`0 ${top} ${width} ${height}`}
      style={{ '--width': `${width}px` }}
    >
      <marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">
        <path d="M0 0L8 4L0 8z" />
      </marker>
      {edges.map((edge) => (
        <path class="link" d={edge} marker-end="url(#arrow)" />
      ))}
      {nodes.map((node, at) => (
        <g
          key={node.name}
          class={`box ${node.status}`}
          tabindex={0}
          transform={`translate(${places[at].x - places[at].width / 2} ${places[at].y - HEIGHT / 2})`}
          {...withTip(() => tipOf(node))}
        >
          <rect width={places[at].width} height={HEIGHT} rx="7" />
          <text class="title" x={PADDING} y="19">
            {clipped(node.name, LONGEST_LABEL)}
          </text>
          <text x={PADDING} y="34">
            {clipped(node.kind, LONGEST_LABEL)}
          </text>
          <text class="tally" x={PADDING} y="48">
            {node.tally}
          </text>
        </g>
      ))}
    </svg>
  );
}

export function Graph({ graph: { nodes, layout } }: { graph: Content }) {
  return (
    <>
      {layout ? (
        <div class="card scroll">
          <Drawn nodes={nodes} layout={layout} />
        </div>
      ) : (
        <p class="muted">
          {nodes.length} nodes are too many to draw here. <code>pipe graph --format dot</code> writes them
          all.
        </p>
      )}
      <details class="card">
        <summary>Why each node ran, and what it cost</summary>
        <div class="scroll">
          <table>
            <thead>
              <tr>
                <th>node</th>
                <th>steps</th>
                <th class="number">took</th>
                <th class="number">saved</th>
                <th>why</th>
              </tr>
            </thead>
            <tbody>
              {nodes.map(({ name, tally, seconds, savedSeconds, reasons }) => (
                <tr key={name}>
                  <td>{name}</td>
                  <td>{tally}</td>
                  <td class="number">{timeText(seconds)}</td>
                  <td class="number">{timeText(savedSeconds)}</td>
                  <td class="prose">{reasons.join('\n')}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </details>
    </>
  );
}
