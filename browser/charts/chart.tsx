// A chart of lines or points, which can be questioned, zoomed and saved.
import { useMemo } from 'preact/hooks';
import { useSwitch } from '../address.ts';
import { Tool } from '../controls.tsx';
import { Drawing } from './drawing.tsx';
import { Figure, type FigureProps, useWidth } from './figure.tsx';
import { Overlay } from './overlay.tsx';
import { frameOf, type Plot } from './plot.ts';
import { useZoom } from './zoom.ts';

const HEIGHT = { usual: 224, wide: 400 };

interface ChartProps
  extends Pick<FigureProps, 'title' | 'note' | 'legend' | 'showsLegend'>,
    Partial<Pick<FigureProps, 'rows'>> {
  /** Names its settings in the address. */
  id: string;
  /** Keep the same object for as long as nothing changes, as with `useMemo`. `y.isLog` is only the default. */
  plot: Plot;
  /** Charts with the same group zoom together along the bottom. */
  group?: string;
}

function rowsOf({ x, y, traces }: Plot, title: string): unknown[][] {
  const points = traces.flatMap((trace) =>
    trace.x.map((across, at) => [
      trace.label,
      x.names?.[across] ?? across,
      y.names?.[trace.y[at]] ?? trace.y[at],
    ]),
  );
  return [['label', x.label ?? 'x', y.label ?? title], ...points];
}

export function Chart({ id, plot: given, group, rows, ...figure }: ChartProps) {
  const { title } = figure;
  const [box, width] = useWidth();
  const [isLog, toggleLog] = useSwitch(`log.${id}`, given.y.isLog);
  const [isWide, toggleWide] = useSwitch(`wide.${id}`);
  const [zoom, setZoom] = useZoom(id, group);
  const height = isWide ? HEIGHT.wide : HEIGHT.usual;
  const picture = useMemo(() => {
    if (width === 0) return undefined;
    const plot = { ...given, y: { ...given.y, isLog } };
    const frame = frameOf(plot, width, height, zoom);
    return (
      <>
        <Drawing title={title} plot={plot} frame={frame} />
        <Overlay title={title} plot={plot} frame={frame} onZoom={setZoom} />
      </>
    );
  }, [given, isLog, width, height, zoom, title, id, group]);

  const tools = (
    <>
      {(zoom.x || zoom.y) && (
        <Tool isOn onClick={() => setZoom({})}>
          reset zoom
        </Tool>
      )}
      {!given.y.names && (
        <Tool title="A logarithmic scale, which leaves out 0 and below" isOn={isLog} onClick={toggleLog}>
          log
        </Tool>
      )}
      <Tool title="Draw it across the page" isOn={isWide} onClick={toggleWide}>
        wide
      </Tool>
    </>
  );
  return (
    <Figure {...figure} tools={tools} isWide={isWide} rows={rows ?? (() => rowsOf(given, title))}>
      <div class="plot" ref={box} style={{ height: `${height}px` }}>
        {picture}
      </div>
    </Figure>
  );
}
