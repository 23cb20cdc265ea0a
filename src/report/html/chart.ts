// What the page's script is given to draw. This file imports nothing, since the browser's code reads it too.
export type Point = [epoch: number, value: number];

export interface Line {
  /** Its place in the sweep. */
  label: string;
  /** Seeds of one setting share a colour. */
  colour: string;
  points: Point[];
  best?: Point;
  stop?: Point;
}

export interface Chart {
  title: string;
  /** Its points are within epochs, not only at their ends. */
  isFine: boolean;
  lines: Line[];
  unfreezes: { epoch: number; text: string }[];
}
