import './stepped.ts';
import './smooth.ts';

export { type Course, schedules } from './schedule.ts';
