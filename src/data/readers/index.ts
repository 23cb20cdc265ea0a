import './arrays.ts';
import './text.ts';

export { readers } from './reader.ts';
