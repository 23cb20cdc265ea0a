import './stepped.ts';
import './smooth.ts';

export { type ScheduleContext, schedules } from './schedule.ts';
