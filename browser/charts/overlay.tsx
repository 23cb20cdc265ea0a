// What lies over a chart and answers the mouse, touch and the keyboard. It is drawn alone, so the curves need not be.
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { pointed, togglePicked } from '../picks.ts';
import { hideTip, showTip } from '../tooltip.tsx';
import { moved, nearest, type Point, pixelsOf, pointsOf, tipOf } from './cursor.ts';
import { Clipped, TraceDrawing } from './drawing.tsx';
import type { Frame, Plot, Span } from './plot.ts';
import type { Zoom } from './zoom.ts';

/** In pixels. A drag must be this wide to zoom, and this tall to zoom the vertical axis too. A click picks a point this near. */
const [WIDE, TALL, NEAR] = [8, 24, 30];
const KEYS = 'The arrows move between its values, + and - zoom, 0 shows all, and Enter picks a curve.';

type Pixel = [x: number, y: number];

interface OverlayProps {
  title: string;
  plot: Plot;
  frame: Frame;
  onZoom(zoom: Zoom): void;
}

function boxOf(
  { left, right, top, bottom }: Frame,
  from: Pixel,
  to: Pixel,
): { x: Span; y: Span; isTall: boolean } | undefined {
  const span = (axis: 0 | 1, low: number, high: number): Span => [
    Math.max(low, Math.min(from[axis], to[axis])),
    Math.min(high, Math.max(from[axis], to[axis])),
  ];
  const [x, y] = [span(0, left, right), span(1, top, bottom)];
  const isTall = y[1] - y[0] >= TALL;
  return x[1] - x[0] >= WIDE ? { x, y: isTall ? y : [top, bottom], isTall } : undefined;
}

export function Overlay({ title, plot, frame, onZoom }: OverlayProps) {
  const element = useRef<HTMLDivElement>(null);
  // By its trace's id and its place, so that it stays put while a live page's data grows.
  const [cursor, setCursor] = useState<{ id: string; x: number; y: number }>();
  const [drag, setDrag] = useState<[from: Pixel, to: Pixel]>();
  const lit = pointed.use((keys) => keys?.[0]);
  const allPoints = useMemo(() => {
    let points: Point[][] | undefined;
    return () => (points ??= plot.traces.map((trace) => pointsOf(frame, trace)));
  }, [plot, frame]);

  const isAtCursor = ({ trace, index }: Point): boolean =>
    trace.x[index] === cursor?.x && (trace.shape === 'line' || trace.y[index] === cursor.y);
  const point =
    cursor &&
    allPoints()
      .find((own) => own[0]?.trace.id === cursor.id)
      ?.find(isAtCursor);
  useLayoutEffect(() => {
    const corner = point && element.current?.getBoundingClientRect();
    if (!point || !corner) return undefined;
    const [x, y] = pixelsOf(frame, point);
    showTip(element, tipOf(plot, allPoints(), point, title), corner.left + x, corner.top + y);
    return () => hideTip(element);
  }, [point, cursor]);

  function moveTo(next?: Point): void {
    setCursor(next && { id: next.trace.id, x: next.trace.x[next.index], y: next.trace.y[next.index] });
    pointed.set(next?.trace.keys);
  }

  function pixelOf({ clientX, clientY }: MouseEvent): Pixel {
    const { left = 0, top = 0 } = element.current?.getBoundingClientRect() ?? {};
    return [clientX - left, clientY - top];
  }

  function pick({ trace }: Point): void {
    if (trace.keys?.length && plot.traces.length > 1) togglePicked(trace.keys[0]);
  }

  function onPointerDown(event: PointerEvent): void {
    if (event.button !== 0) return;
    element.current?.setPointerCapture(event.pointerId);
    setDrag([pixelOf(event), pixelOf(event)]);
    moveTo(nearest(frame, allPoints(), ...pixelOf(event)));
  }

  function onPointerMove(event: PointerEvent): void {
    const at = pixelOf(event);
    if (drag) setDrag([drag[0], at]);
    const next = drag && boxOf(frame, drag[0], at) ? undefined : nearest(frame, allPoints(), ...at);
    if (next !== point) moveTo(next);
  }

  function onPointerUp(event: PointerEvent): void {
    const at = pixelOf(event);
    const box = drag && boxOf(frame, drag[0], at);
    setDrag(undefined);
    if (box) {
      const [x, y] = [box.x.map(frame.x.invert), box.y.map(frame.y.invert).reverse()] as Span[];
      onZoom({ x, y: box.isTall ? y : undefined });
    } else if (drag && point && event.pointerType !== 'touch') {
      const [x, y] = pixelsOf(frame, point);
      if (Math.hypot(x - at[0], y - at[1]) < NEAR) pick(point);
    }
  }

  function onKeyDown(event: KeyboardEvent): void {
    const { key, ctrlKey, metaKey, altKey } = event;
    if (ctrlKey || metaKey || altKey) return;
    const start = point ?? allPoints().find(({ length }) => length > 0)?.[0];
    const factor = { '+': 0.5, '=': 0.5, '-': 2 }[key];
    const next = start && moved(frame, allPoints(), start, key);
    if (next) moveTo(point || key === 'End' ? next : start);
    else if (key === '0') onZoom({});
    else if (key === 'Escape') moveTo(undefined);
    else if (key === 'Enter' && point) pick(point);
    else if (factor) {
      const centre = point ? pixelsOf(frame, point)[0] : (frame.left + frame.right) / 2;
      const ends = frame.x.domain.map((end) => frame.x.invert(centre + (frame.x(end) - centre) * factor));
      onZoom({ x: ends as Span });
    } else return;
    event.preventDefault();
  }

  const box = drag && boxOf(frame, ...drag);
  const [x, y] = point ? pixelsOf(frame, point) : [];
  const litTraces =
    plot.traces.length > 1 && lit !== undefined ? plot.traces.filter(({ keys }) => keys?.includes(lit)) : [];
  return (
    <div
      ref={element}
      class="overlay"
      role="application"
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it answers the keyboard, as its role says.
      tabIndex={0}
      aria-label={`${title}. ${KEYS}`}
      {...{ onPointerDown, onPointerMove, onPointerUp, onKeyDown }}
      onPointerLeave={({ pointerType }) => pointerType !== 'touch' && moveTo(undefined)}
      onPointerCancel={() => {
        setDrag(undefined);
        moveTo(undefined);
      }}
      onBlur={() => moveTo(undefined)}
      onDblClick={() => onZoom({})}
    >
      <svg width={frame.width} height={frame.height} aria-hidden="true">
        <Clipped frame={frame}>
          {litTraces.map((trace) =>
            trace.shape === 'line' ? (
              <TraceDrawing
                frame={frame}
                trace={{ ...trace, emphasis: 'strong', raw: undefined, spread: undefined }}
              />
            ) : (
              <TraceDrawing frame={frame} trace={{ ...trace, emphasis: 'strong', shape: 'ring' }} />
            ),
          )}
        </Clipped>
        {point?.trace.shape === 'line' && <path class="hair" d={`M${x} ${frame.top}V${frame.bottom}`} />}
        {point && <circle class="cursor" cx={x} cy={y} r="4.5" fill={point.trace.colour} />}
        {box && (
          <rect
            class="brush"
            x={box.x[0]}
            y={box.y[0]}
            width={box.x[1] - box.x[0]}
            height={box.y[1] - box.y[0]}
          />
        )}
      </svg>
    </div>
  );
}
