import './arrays.ts';
import './conll.ts';
import './images.ts';
import './masks/index.ts';
import './tables/index.ts';
import './text.ts';
import './videos.ts';
import './wav.ts';

export { readers } from './reader.ts';
