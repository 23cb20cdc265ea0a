// The messages between the engine and a worker process.
import type { Failure } from '../failures.ts';
import type { Report, StepSpec } from '../running-step.ts';
import type { Result } from '../store/records.ts';

export type Request = { kind: 'step'; spec: StepSpec } | { kind: 'stop' };

export type Reply = Report | { kind: 'done'; result: Result } | { kind: 'failed'; failure: Failure };
