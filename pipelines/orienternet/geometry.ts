// The conventions that the world, the model and the scores share. Lengths are in cells.

export const METRES_PER_CELL = 2;

/** How far the bird's-eye view reaches. A tile is scored up to this far from its edges. */
export const REACH = 6;

/** A track starts anywhere in a square of so many cells, as if GPS had said that much. */
export const PRIOR = 16;

/** The camera has a field of view of 90 degrees, and the horizon in the middle. */
export const VIEW = { height: 16, width: 32, focal: 16 };

/** x runs east and y south, with whole numbers at the middle of cells. Yaw is in radians, clockwise from north. */
export type Pose = [x: number, y: number, yaw: number];

export const TURN = 2 * Math.PI;

export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** The pose that `step` leads to. Its x is to the camera's right, and its y behind it. */
export function compose([x, y, yaw]: Pose, step: Pose): Pose {
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return [x + step[0] * cos - step[1] * sin, y + step[0] * sin + step[1] * cos, yaw + step[2]];
}

/** The step from one pose to another. */
export function between(from: Pose, to: Pose): Pose {
  return compose([0, 0, -from[2]], [to[0] - from[0], to[1] - from[1], to[2]]);
}

/** The pose that an entry of a volume of [y, x, yaw] stands for. */
export function poseAt(index: number, [, width, yaws]: readonly number[]): Pose {
  const cell = Math.floor(index / yaws);
  return [cell % width, Math.floor(cell / width), ((index % yaws) * TURN) / yaws];
}
