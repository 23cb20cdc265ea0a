import './schedules-stepped.ts';
import './schedules-smooth.ts';

export { type Course, schedules } from './schedule.ts';
