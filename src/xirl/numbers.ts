import * as z from 'zod';

export const count = z.int().min(1);

export const range = (length: number): number[] => [...Array(length).keys()];
export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
export const mean = (values: readonly number[]): number => sum(values) / values.length;
export const dot = (a: readonly number[], b: readonly number[]): number => sum(a.map((x, at) => x * b[at]));
